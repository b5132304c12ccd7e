"""The records of model files, checkpoints and pickles. ``docs/file-format.md`` describes them.

They are plain dicts and name no class, so classes can change freely. A change here needs a new
``VERSION``, and a migration from the old one in ``released.py``.
"""

from collections.abc import Hashable
from typing import Any, TypedDict

from numpy import ndarray

VERSION = 2


class Columns(TypedDict):
    count: int
    names: list[str] | None
    textual: bool
    labels_at: int | None


class Scaling(TypedDict):
    center: ndarray
    scale: ndarray


class Links(TypedDict):
    shared: ndarray
    own: ndarray
    base: ndarray


class Penalties(TypedDict):
    inputs: ndarray
    layers: ndarray
    hidden_biases: float
    output_biases: float
    weight_offsets: float
    bias_offsets: float


class Snapshot(TypedDict):
    weights: ndarray
    penalties: Penalties
    output_weights: ndarray
    thresholds: ndarray
    float32: bool
    damping: ndarray
    ceiling: float
    rejected_steps: int
    losses: ndarray
    dampings: ndarray
    decreases: ndarray


class Result(TypedDict):
    reason: str
    message: str
    epochs: int
    rejected_steps: int
    time: float
    phase_times: dict[str, float]
    kernel: str
    sampled: bool
    precision: str
    level: str
    threads: int


class Posterior(TypedDict):
    form: str
    factors: list[ndarray]
    penalties: ndarray
    scale: float
    noise: ndarray


class Spending(TypedDict):
    epsilon: float
    delta: float
    sharing_sites: int


class Fit(TypedDict):
    labels: list[Hashable]
    widths: list[int]
    activations: list[str]
    loss: str
    links: Links
    inputs: list[Scaling]
    targets: list[Scaling]
    snapshot: Snapshot
    result: Result
    errors: ndarray
    effective_weights: float | None
    similarity: ndarray | None
    validation_losses: ndarray
    posterior: Posterior | None
    privacy: list[Spending] | None


class Learned(TypedDict):
    fits: list[Fit]
    inputs: Columns
    targets: Columns
    classes: ndarray | None


class Model(TypedDict):
    estimator: str
    parameters: dict[str, Any]
    learned: Learned


class Checkpoint(TypedDict):
    identity: dict[str, Any]
    links: Links
    inputs: list[Scaling] | None
    targets: list[Scaling] | None
    snapshot: Snapshot


class Journal(TypedDict):
    identity: dict[str, Any]
    run: str
    seed: int
    budgets: list[float]
    totals: list[ndarray]
    pending: dict[str, Any] | None


class Rounds(TypedDict):
    identity: dict[str, Any]
    weights: ndarray
    memory: dict[str, ndarray]
    history: dict[str, ndarray]
