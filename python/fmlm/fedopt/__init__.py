"""Federated optimisation by local SGD: FedAvg, FedAdam and the Poisson epoch controller."""

from typing import TYPE_CHECKING

from fmlm._lazy import lazy_names
from fmlm.fedopt.client import Client, Model
from fmlm.fedopt.epochs import PoissonEpochs
from fmlm.fedopt.result import Result, Round
from fmlm.fedopt.rounds import ClientWarning, RoundError
from fmlm.fedopt.server import FedAdam, FedAvg
from fmlm.fedopt.training import run

if TYPE_CHECKING:
    from fmlm.fedopt.dask_clients import DaskClients as DaskClients
    from fmlm.fedopt.network_model import NetworkModel as NetworkModel
    from fmlm.fedopt.pytorch.model import TorchModel as TorchModel
    from fmlm.fedopt.regressor import fit_regressor as fit_regressor

__all__ = [
    "Client",
    "ClientWarning",
    "FedAdam",
    "FedAvg",
    "Model",
    "PoissonEpochs",
    "Result",
    "Round",
    "RoundError",
    "run",
]

# Imported on first use: they need Dask, the compiled core, PyTorch or scikit-learn.
_HOMES = {
    "DaskClients": "dask_clients",
    "NetworkModel": "network_model",
    "TorchModel": "pytorch.model",
    "fit_regressor": "regressor",
}
__getattr__ = lazy_names(__name__, _HOMES)
