"""A network's shape, its loss, its scaling and its predictions."""

from fmlm.network.architecture import ACTIVATIONS, Architecture, Array
from fmlm.network.loss import LOSSES, Loss
from fmlm.network.network import Network
from fmlm.network.scaling import Moments, Scaling

__all__ = [
    "ACTIVATIONS",
    "LOSSES",
    "Architecture",
    "Array",
    "Loss",
    "Moments",
    "Network",
    "Scaling",
]
