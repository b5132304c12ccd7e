from .curves import *  # noqa: F403
from .network import *  # noqa: F403
from .sgd import *  # noqa: F403
from .solver import *  # noqa: F403

LEVEL: str
LEVELS: tuple[str, ...]
