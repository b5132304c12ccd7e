"""What a fit asks of the sites that hold its rows."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol

from fmlm import _core
from fmlm.network import Array
from fmlm.sharing import Links
from fmlm.training.summary import Summary
from fmlm.training.task import Task


@dataclass(frozen=True)
class LocalRequest:
    """Asks one site for its own steps. The vectors run over the stored weights that it uses."""

    links: Links
    weights: Array
    penalties: Array
    thresholds: Array  # Huber's, for each output
    dampings: Array
    float32: bool  # float32 tiles will do
    dual: bool
    wants_determined: bool


@dataclass(frozen=True)
class LocalSteps:
    steps: Array  # a row for each damping
    determined: Array  # how far the site's rows determine each weight, if that was wanted
    float32: bool  # float32 tiles will still do


class Sites(Protocol):
    """The datasets of a fit, wherever their rows are, always in the order of the labels."""

    @property
    def labels(self) -> Sequence[Hashable]: ...

    def summarize(self) -> list[Summary]: ...

    def connect(self, task: Task, team: _core.Team) -> _core.Sums:
        """The source of losses, gradients and curvatures for a task."""

    def local_steps(
        self, task: Task, requests: Sequence[LocalRequest], team: _core.Team
    ) -> Iterable[LocalSteps]:
        """Answer one request for each dataset."""
