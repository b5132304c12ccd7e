"""What the three estimators share."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from fmlm._dask import together
from fmlm._interrupts import Interrupts
from fmlm._tables import read_matrix, read_weights
from fmlm._threads import thread_count
from fmlm.estimators.columns import Columns
from fmlm.estimators.learned import Learned
from fmlm.estimators.outcome import warn_if_unfinished
from fmlm.estimators.parameters import check_parameters, layer_sizes
from fmlm.network import Architecture, Array, Loss
from fmlm.storage import released, schema
from fmlm.training.datasets import LocalSites
from fmlm.training.fit import Fit
from fmlm.training.holdout import hold_out
from fmlm.training.monitors import EarlyStopping, Epoch, Watcher, progress_bar
from fmlm.training.planning import check_size
from fmlm.training.progress import Result, Snapshot
from fmlm.training.run import fit
from fmlm.training.sites import Sites
from fmlm.training.starts import continued, fresh, given
from fmlm.training.summary import Inquiry, Summary
from fmlm.training.task import Options, Task

# Makes a fit's task and its starting point.
Setup = Callable[[list[Hashable], list[Summary], np.random.Generator], tuple[Task, Snapshot]]


# The columns that the inputs and the targets must have, if any.
Known = tuple[Columns | None, Columns | None]


@contextmanager
def validation_rows(validation: Any, *optional: str) -> Iterator[list[Any]]:
    """``X``, ``y`` and the others or None. An error in the block says that it is about them."""
    most = 2 + len(optional)
    if not isinstance(validation, tuple | list) or not 2 <= len(validation) <= most:
        raise ValueError(
            f"validation must be a tuple (X, y), which may go on with {' and '.join(optional)}; "
            f"got a {type(validation).__name__}"
        )
    try:
        yield [*together(*validation), *[None] * (most - len(validation))]
    except ValueError as error:
        raise ValueError(f"In validation: {error}") from error


def _without_snapshot(watcher: Callable[[Epoch], object], epoch: Epoch, _: Snapshot) -> object:
    return watcher(epoch)


# As dataclasses, the estimators get the constructors that scikit-learn requires, which only store.
@dataclass(eq=False, repr=False)
class LMEstimator(BaseEstimator):
    hidden_layer_sizes: tuple[int, ...] = (30,)
    activation: str = "tanh"
    _: KW_ONLY
    alpha: float | str = "auto"
    goal: float = 0.0
    tol: float = 2e-4
    max_iter: int = 1000
    max_time: float | None = None
    early_stopping: bool = False
    validation_fraction: float = 0.15
    n_iter_no_change: int = 10
    curvature: str = "auto"
    warm_start: bool = False
    random_state: int | np.random.RandomState | np.random.Generator | None = None
    n_jobs: int | None = None
    verbose: bool = False
    callback: Callable[[Epoch], object] | None = None

    @property
    def n_iter_(self) -> int:
        return self.result_.epochs

    @property
    def loss_curve_(self) -> list[float]:
        return self._state.fits[-1].snapshot.losses.tolist()

    @property
    def damping_curve_(self) -> list[float]:
        return self._state.fits[-1].snapshot.dampings.tolist()

    @property
    def validation_curve_(self) -> list[float]:
        return self._state.fits[-1].validation_losses.tolist()

    @property
    def n_effective_weights_(self) -> float | None:
        return self._state.fits[-1].effective_weights

    @property
    def result_(self) -> Result:
        return self._state.fits[-1].result

    @property
    def n_features_in_(self) -> int:
        return self._state.inputs.count

    @property
    def feature_names_in_(self) -> Array:
        if not self._state.inputs.textual:
            raise AttributeError("feature_names_in_ needs a fit on a frame with text column names")
        return np.array(self._state.inputs.names, object)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds what was learned as the records of a model file."""
        state = dict(super().__getstate__())
        if learned := state.pop("_learned", None):
            state["_saved"] = (schema.VERSION, learned.record())
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if "_learned" in state:
            state["_learned"] = Learned.read(released.learned(state["_learned"]))
        elif "_saved" in state:
            version, saved = state.pop("_saved")
            if version > schema.VERSION:
                raise ValueError(f"This pickle has the newer format {version}. Upgrade fmlm.")
            state["_learned"] = Learned.read(saved)
        super().__setstate__(state)

    def __sklearn_is_fitted__(self) -> bool:
        return "_learned" in vars(self)

    @property
    def _state(self) -> Learned:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call 'fit' first.")
        return self._learned

    @property
    def _loss(self) -> Loss:
        raise NotImplementedError

    @property
    def _keeps_posterior(self) -> bool:
        return False

    @property
    def _warm(self) -> bool:
        return bool(self.warm_start) and self.__sklearn_is_fitted__()

    @property
    def _continues(self) -> bool:
        """Whether the next fit keeps the columns and the scaling. Given weights have neither."""
        return self._warm and self.result_.reason != "given"

    @property
    def _known_columns(self) -> Known:
        return (self._state.inputs, self._state.targets) if self._continues else (None, None)

    def _read_inputs(self, X: Any, columns: Columns | None = None) -> Array:
        """The matrix of an ``X`` that must have these columns, or else those of the fit."""
        columns = columns or self._state.inputs
        matrix = read_matrix(columns.align(X, "X"), "X")
        self._require_features(matrix.shape[1], columns)
        return matrix

    @staticmethod
    def _read_weights(sample_weight: Any, rows: int) -> Array | None:
        if (weights := read_weights(sample_weight, rows)) is None:
            return None
        if not weights.any():
            raise ValueError("Every sample_weight is zero; at least one must be non-zero.")
        # Sums of such weights would leave the range of floats, and they cannot be meant as counts.
        return weights if 1e-30 < (most := weights.max()) < 2**53 else weights / most

    def _require_features(self, count: int, columns: Columns) -> None:
        if count != columns.count:
            raise ValueError(
                f"X has {count} features, but {type(self).__name__} is expecting "
                f"{columns.count} features as input."
            )

    def _require_targets(self, y: Any) -> None:
        check_parameters(self)
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )

    def _architecture(self, inputs: int, outputs: int) -> Architecture:
        hidden = tuple(map(int, layer_sizes(self.hidden_layer_sizes)))
        return Architecture((inputs, *hidden, outputs), (self.activation,) * len(hidden))

    def _options(self, steps_taken: int = 0) -> Options:
        return Options(
            alpha=None if isinstance(self.alpha, str) else float(self.alpha),
            goal=float(self.goal),
            tol=float(self.tol),
            max_iter=min(steps_taken + int(self.max_iter), 2**31 - 1),
            max_time=np.inf if self.max_time is None else float(self.max_time),
            exact=self.curvature == "exact",
        )

    def _inquiry(self, classes: int = 0) -> Inquiry:
        tuned = isinstance(self.alpha, str)
        return Inquiry(
            self._loss, tuned or self._keeps_posterior, tuned, classes, thread_count(self.n_jobs)
        )

    def _setup(self, outputs: int | None = None, sharing: Any = None) -> Setup:
        """The setup of an ordinary fit: from new weights, or with ``warm_start`` from the last."""

        def setup(
            labels: list[Hashable], summaries: list[Summary], rng: np.random.Generator
        ) -> tuple[Task, Snapshot]:
            first = summaries[0]
            architecture = self._architecture(
                len(first.inputs.mean), outputs or len(first.targets.mean)
            )
            rows = sum(summary.rows for summary in summaries)
            check_size(architecture, rows, len(labels), sharing, self._options().exact)
            if not self._warm:
                return fresh(
                    architecture, self._loss, sharing, labels, summaries, self._options(), rng
                )
            fits, options = self._state.fits, self._options(self.n_iter_)
            if not self._continues:
                return given(fits[0].networks[0], architecture, self._loss, first, options)
            return continued(fits, architecture, self._loss, labels, summaries, options)

        return setup

    def _train(
        self,
        sites: Sites,
        setup: Setup,
        learned: Callable[[Fit], Learned],
        *,
        method: str = "joint",
        held_out: LocalSites | None = None,
        watcher: Watcher | None = None,
    ) -> None:
        """Fit, and adopt what ``learned`` makes of it. A failure leaves the estimator as it was."""
        threads, rng = thread_count(self.n_jobs), self._generator()
        if isinstance(sites, LocalSites) and sites.inquiry.tames:
            sites = replace(sites, datasets=[dataset.tamed() for dataset in sites.datasets])
        if self.early_stopping and not held_out:
            sites, held_out = hold_out(sites, self.validation_fraction, rng)
        task, start = setup(list(sites.labels), sites.summarize(), rng)
        with Interrupts() as interrupts, self._watchers(task.options.max_iter) as users:
            watchers = [] if watcher is None else [watcher]
            watchers += [partial(_without_snapshot, user) for user in users]
            fitted = fit(
                sites,
                task,
                start,
                interrupts,
                method=method,
                threads=threads,
                uncertainty=self._keeps_posterior,
                stopping=EarlyStopping(held_out, self.n_iter_no_change) if held_out else None,
                watchers=watchers,
            )
            self._learned = learned(fitted)
        if fitted.result.reason == "interrupted":
            raise KeyboardInterrupt(fitted.result.message)
        warn_if_unfinished(type(self).__name__, task, fitted)

    @contextmanager
    def _watchers(self, steps: int) -> Iterator[list[Callable[[Epoch], object]]]:
        """The user's callback and the progress bar."""
        with progress_bar(steps) if self.verbose else nullcontext() as bar:
            yield [watcher for watcher in (self.callback, bar) if watcher is not None]

    def _generator(self) -> np.random.Generator:
        seed = self.random_state
        if isinstance(seed, np.random.RandomState):
            return np.random.default_rng(seed.randint(2**31))
        return np.random.default_rng(seed)
