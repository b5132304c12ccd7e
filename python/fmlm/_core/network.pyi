from collections.abc import Iterable, Sequence
from enum import Enum
from typing import Any, Protocol, TypeAlias

from numpy.typing import NDArray

from .solver import Problem, StepControl, Team

_Array: TypeAlias = NDArray[Any]

class Activation(Enum):
    identity = 0
    tanh = 1
    logistic = 2
    relu = 3
    softplus = 4

class Loss:
    def divisor(self, outputs: int, /) -> int: ...

SQUARED_ERROR: Loss
HUBER: Loss
CROSS_ENTROPY: Loss

class Moments:
    weight: float
    mean: _Array
    squares: _Array
    least: _Array
    greatest: _Array

class Neighbourhoods:
    weight: _Array
    copies: _Array
    sums: _Array
    squares: _Array
    distance: _Array
    nearest: _Array

class Rows:
    def __init__(
        self,
        inputs: _Array,
        input_center: _Array,
        input_gain: _Array,
        targets: _Array | None = None,
        target_center: _Array = ...,
        target_gain: _Array = ...,
        weights: _Array | None = None,
        weight_gain: float = 1.0,
        index: _Array | None = None,
    ) -> None: ...
    def moments(self, limit: float = ...) -> Moments: ...
    def find_neighbours(
        self, points: _Array, radius: float, classes: int, threads: int, /
    ) -> Neighbourhoods: ...

class Architecture:
    pass_cost: float
    def __init__(self, widths: Sequence[int], activations: Sequence[Activation]) -> None: ...
    def predict(
        self, weights: _Array, rows: Rows, threads: int, center: _Array, scale: _Array
    ) -> _Array: ...
    def input_jacobian(self, weights: _Array, rows: Rows, threads: int) -> _Array: ...
    def weight_jacobian(self, weights: _Array, rows: Rows, threads: int) -> _Array: ...

class Sharing:
    def __init__(self, shared: _Array, own: _Array, base: _Array) -> None: ...
    def networks(self, stored: _Array) -> _Array: ...

class Terms:
    output_weights: _Array
    thresholds: _Array
    float32: bool
    def __init__(self, output_weights: _Array, thresholds: _Array, float32: bool) -> None: ...

class Request:
    weights: _Array
    terms: Terms
    def __init__(self, weights: _Array, terms: Terms) -> None: ...

class Sums:
    def evaluate(self, request: Request) -> tuple[_Array, _Array]: ...
    def losses(self, request: Request, /) -> _Array: ...

class LocalSums(Sums):
    def __init__(
        self, network: Architecture, loss: Loss, sharing: Sharing, rows: Sequence[Rows], team: Team
    ) -> None: ...
    def curvature(self, request: Request) -> list[_Array]: ...
    def pack_rows(self) -> None: ...
    def curvature_times(self, request: Request, directions: _Array) -> _Array: ...
    def plan(self, dataset: int) -> tuple[str, float]: ...

class _Proxy(Protocol):
    def evaluate(self, request: Request) -> tuple[_Array, _Array]: ...
    def curvature(self, request: Request) -> Iterable[_Array]: ...
    def anticipate(self, requests: list[Request]) -> None: ...

class RemoteSums(Sums):
    def __init__(self, sharing: Sharing, proxy: _Proxy, batches: bool) -> None: ...

class ByGroup:
    inputs: _Array
    layers: _Array
    hidden_biases: float
    output_biases: float
    weight_offsets: float
    bias_offsets: float
    all: _Array
    def __init__(
        self,
        *,
        inputs: _Array,
        layers: _Array,
        hidden_biases: float,
        output_biases: float,
        weight_offsets: float,
        bias_offsets: float,
    ) -> None: ...
    def with_values(self, values: _Array, /) -> ByGroup: ...

class Groups:
    ratios: ByGroup
    def __init__(self, network: Architecture, sharing: Sharing, /) -> None: ...
    def by_weight(self, values: ByGroup, /) -> _Array: ...
    def in_output_layer(self, there: float, elsewhere: float, /) -> ByGroup: ...
    def fixed_penalties(self, alpha: float, /) -> ByGroup: ...

FEW: float
NOISE_POWER: float

class Observations:
    def __init__(
        self,
        point_weights: _Array,
        point_counts: _Array,
        rows: _Array,
        breadths: _Array,
        scatter: _Array,
        information: float,
        imbalance: float,
    ) -> None: ...

class Noise:
    variance: float
    free_share: float
    by_output: _Array

class Evidence:
    penalties: ByGroup
    gamma: ByGroup | None
    noise: Noise
    overlap: float
    def __init__(
        self,
        loss: Loss,
        groups: Groups,
        observations: Observations,
        penalties: ByGroup,
        ceiling: float,
    ) -> None: ...
    def estimate(self, determined: _Array, sums: _Array, terms: Terms, epoch: int) -> None: ...
    def tune_penalties(self, weights: _Array) -> None: ...
    def tuned_thresholds(self, sums: _Array, terms: Terms) -> _Array: ...
    @staticmethod
    def is_due(epoch: int) -> bool: ...

class NetworkSettings:
    def __init__(
        self,
        counts: _Array,
        units: _Array,
        goal: float = 0.0,
        dual: bool = False,
        shortcuts: bool = False,
    ) -> None: ...

class NetworkProblem(Problem):
    weights: _Array
    evidence: Evidence
    terms: Terms
    sampled: bool
    def __init__(
        self,
        network: Architecture,
        loss: Loss,
        sharing: Sharing,
        sums: Sums,
        team: Team,
        settings: NetworkSettings,
        penalties: _Array | Evidence,
        terms: Terms,
        weights: _Array,
        epoch: int = 0,
    ) -> None: ...
    def step(self, damping: float) -> _Array | None: ...
    def determined(self) -> _Array: ...
    def posterior(self, floor: float) -> list[_Array]: ...
    def errors(self) -> _Array: ...

class Pace(StepControl):
    def __init__(self, tolerance: float, /) -> None: ...

class MinibatchProblem(Problem):
    weights: _Array
    evidence: Evidence
    terms: Terms
    work: float
    judge: LocalSums
    def __init__(
        self,
        sums: LocalSums,
        team: Team,
        settings: NetworkSettings,
        evidence: Evidence,
        terms: Terms,
        weights: _Array,
        epoch: int,
        most_work: float,
    ) -> None: ...
    def finish_within(self, seconds: float, /) -> None: ...
    def posterior(self) -> list[_Array]: ...
    def errors(self) -> _Array: ...
