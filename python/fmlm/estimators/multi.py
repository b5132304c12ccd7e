"""The estimator for several datasets."""

import os
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.metrics import r2_score

from fmlm import _checks
from fmlm._dask import is_partitioned, together
from fmlm._lazy import public
from fmlm._tables import read_matrix
from fmlm._threads import thread_count
from fmlm.estimators.base import Known, validation_rows
from fmlm.estimators.columns import Columns
from fmlm.estimators.finishing import finished
from fmlm.estimators.labels import (
    Groups,
    canonical,
    find_column,
    group_rows,
    same_groups,
    table_width,
    take_column,
)
from fmlm.estimators.learned import Learned
from fmlm.estimators.single import LMRegressor, Regression, drop_single_output
from fmlm.network import Array, Network
from fmlm.sharing import PartialPooling, RandomMasks
from fmlm.training.adding import added
from fmlm.training.datasets import Dataset, LocalSites
from fmlm.training.fit import Fit
from fmlm.training.progress import Spending


@public
@dataclass(eq=False, repr=False, kw_only=True)
class MultiDatasetRegressor(Regression):
    """One network for several datasets, each of which uses it through its own weights or mask.

    Parameters
    ----------
    sharing : PartialPooling, RandomMasks, dict or None, default=None
        ``None`` is ``PartialPooling()``. A dict gives each label a list of 0/1 masks, one for each
        layer, shaped like ``coefs_`` or with one more row for the biases.
    method : {"joint", "average"}, default="joint"
        ``"joint"`` takes the step of all datasets' stacked Jacobians. ``"average"`` averages each
        dataset's own step, as Akbal and Efe's Algorithm 2 does.
    dataset_column : str, int or None, default=None
        The name or position of a column of ``X`` that holds the labels, so that they pass through
        pipelines and cross-validation.

    The other parameters are those of `LMRegressor`. ``goal`` must hold for every dataset.

    Attributes
    ----------
    datasets_ : list
        The labels.
    dataset_losses_ : dict
        Each dataset's training MSE.
    similarity_ : dict
        Under partial pooling, for each dataset, the share of the variance explained in it that the
        shared network explains alone: 1 if it is like the others, 0 if it is not at all.
    privacy_ : dict or None
        After the private step, what it cost each site: ``epsilon``, ``delta`` and the number of
        ``sharing_sites``. ``None`` after a fit to exact sums.
    coefs_, intercepts_ : dict
        Each dataset's network, as in `LMRegressor`.
    masks_ : dict
        The weights that each dataset fits, layer by layer, with the biases as a last row.

    The history and ``result_`` are as in `LMRegressor`, for the last ``fit`` or ``add_dataset``.

    Examples
    --------
    >>> import numpy as np, fmlm
    >>> X = np.tile(np.linspace(0, 3, 50), 2)[:, None]
    >>> site = np.repeat(["north", "south"], 50)
    >>> y = np.sin(X[:, 0]) + (site == "south")
    >>> model = fmlm.MultiDatasetRegressor(random_state=0).fit(X, y, dataset=site)
    >>> model.predict([[np.pi / 2]], dataset="south").round(1)
    array([2.])
    """

    sharing: PartialPooling | RandomMasks | Mapping[Hashable, Any] | None = None
    method: str = "joint"
    dataset_column: str | int | None = None

    __metadata_request__fit: ClassVar = {"dataset": True}
    __metadata_request__predict: ClassVar = {"dataset": True}
    __metadata_request__score: ClassVar = {"dataset": True}

    @property
    def datasets_(self) -> list[Hashable]:
        return list(self._places)

    @property
    def dataset_losses_(self) -> dict[Hashable, float]:
        return self._by_label(lambda fit, d: float(fit.errors[d]))

    @property
    def similarity_(self) -> dict[Hashable, float]:
        if self._state.fits[0].similarity is None:
            raise AttributeError("similarity_ needs partial pooling of at least two datasets")
        return self._by_label(
            lambda fit, d: 0.0 if fit.similarity is None else float(fit.similarity[d])
        )

    @property
    def privacy_(self) -> dict[Hashable, Spending] | None:
        first = self._state.fits[0]
        return (
            None if first.privacy is None else dict(zip(first.labels, first.privacy, strict=True))
        )

    @property
    def coefs_(self) -> dict[Hashable, list[Array]]:
        return self._by_label(lambda fit, d: [layer[:-1] for layer in fit.networks[d].layers()])

    @property
    def intercepts_(self) -> dict[Hashable, list[Array]]:
        return self._by_label(lambda fit, d: [layer[-1] for layer in fit.networks[d].layers()])

    @property
    def masks_(self) -> dict[Hashable, list[Array]]:
        return self._by_label(lambda fit, d: fit.architecture.split(fit.links.of(d).live[0]))

    def fit(
        self,
        X: Any,
        y: Any,
        dataset: Any = None,
        sample_weight: Any = None,
        *,
        validation: Any = None,
    ) -> Self:
        """Fit to all datasets at once. ``dataset`` has a label for each row.

        ``validation``, a tuple of the same arguments such as ``(X, y, dataset)``, turns on early
        stopping with those rows.
        """
        self._require_targets(y)
        datasets, columns = self._read_datasets(X, y, dataset, sample_weight, self._known_columns)
        sites = LocalSites(list(datasets), list(datasets.values()), self._inquiry())
        self._train(
            sites,
            self._setup(sharing=self._sharing),
            lambda fit: Learned([fit], *columns),
            method=self.method,
            held_out=self._held_out(validation, sites, columns),
        )
        return self

    def fit_sites(
        self,
        sites: Any,
        checkpoint: str | os.PathLike[str] | None = None,
        *,
        epsilon: float | None = None,
    ) -> Self:
        """Fit to datasets whose rows stay where they are, such as `fmlm.federated.DaskSites`.

        A dict of ``(X, y)`` or of `fmlm.federated.Site` by label runs the same exchanges in this
        process. If any site keeps its rows private, the fit takes the private step. It spends all
        that is left of each site's budget, or at most ``epsilon``.

        ``checkpoint`` names a file that is written after every step. If it exists, the fit goes on
        from it and ends in the same model as an unbroken one.
        """
        from fmlm.estimators.remote import fit_sites

        fit_sites(self, sites, self._sharing, self.method, checkpoint, epsilon)
        return self

    def add_dataset(
        self, X: Any, y: Any, dataset: Any = None, sample_weight: Any = None, new_units: int = 0
    ) -> Self:
        """Learn one more dataset, without the earlier rows and without changing their predictions.

        The fitted network is frozen. The new dataset gets its own offsets to the output layer, and
        ``new_units`` hidden units of its own in the last hidden layer.
        """
        self._require_targets(y)
        new_units = _checks.count("new_units", new_units)
        label, rows = self._read_one("add_dataset", X, y, dataset, sample_weight)
        if label in self._places:
            raise ValueError(f"the model already has a dataset {label!r}")
        return self._add(self._state, label, rows, new_units)

    def finish(self, X: Any, y: Any, dataset: Any = None, sample_weight: Any = None) -> LMRegressor:
        """A site's best model, from this one and the site's own rows. This one does not change.

        It mixes three networks by their errors on held-out rows: this model's, the same adapted to
        the rows, and a fit to the rows alone. It depends on them exactly, so keep it at the site.
        """
        self._require_targets(y)
        label, rows = self._read_one("finish", X, y, dataset, sample_weight)
        state, (fit, number) = self._state, self._place(label)
        hidden, activations = state.fits[0].architecture.widths[1:-1], fit.architecture.activations
        activation = (*activations, self.activation)[0]
        settings = {
            name: getattr(self, name) for name in ("loss", "alpha", "random_state", "n_jobs")
        }

        def alone(part: Dataset) -> Network:
            model = LMRegressor(hidden, activation, **settings)
            sites = LocalSites([0], [part], model._inquiry())
            model._train(sites, model._setup(), lambda own: replace(state, fits=[own]))
            return model._network

        def adapted(part: Dataset) -> Network:
            model = MultiDatasetRegressor(hidden, activation, **settings)
            return model._add(state, label, part, (0, *hidden)[-1])._state.fits[-1].networks[0]

        network = finished(
            [alone, adapted, lambda _: fit.networks[number]], rows, self._generator()
        )
        model = LMRegressor(network.architecture.widths[1:-1], activation, **settings)
        mix = Fit.of(network, fit.loss, "given", "The weights are a mix of fitted networks.")
        model._learned = Learned([mix], state.inputs.without_labels(), state.targets)
        return model

    def _read_one(
        self, method: str, X: Any, y: Any, dataset: Any, sample_weight: Any
    ) -> tuple[Hashable, Dataset]:
        known = self._state.inputs, self._state.targets
        datasets, _ = self._read_datasets(X, y, dataset, sample_weight, known)
        if len(datasets) > 1:
            raise ValueError(f"{method} takes one dataset at a time, got {_listed(list(datasets))}")
        return next(iter(datasets.items()))

    def _add(self, state: Learned, label: Hashable, rows: Dataset, new_units: int) -> Self:
        self._train(
            LocalSites([label], [rows], replace(self._inquiry(), loss=state.fits[0].loss)),
            lambda _, summaries, rng: added(
                state.fits[0], rows, summaries[0], new_units, self._options(), rng
            ),
            lambda fit: replace(state, fits=[*state.fits, fit]),
        )
        return self

    def predict(
        self, X: Any, dataset: Any = None, return_std: bool = False
    ) -> Array | tuple[Array, Array]:
        """Predict. ``dataset`` is one label for each row, or one for all."""
        inputs, groups, _ = self._read(X, dataset, self._state.inputs)
        threads = thread_count(self.n_jobs)
        mean = self._apply(
            inputs, groups, lambda fit, d, rows: fit.networks[d].predict(rows, threads)
        )
        if not return_std:
            return mean
        return mean, self._apply(inputs, groups, Fit.deviation)

    def jacobian(self, X: Any, dataset: Any = None) -> Array:
        """The derivatives of ``predict``: shaped (rows, inputs), or (rows, outputs, inputs)."""
        inputs, groups, _ = self._read(X, dataset, self._state.inputs)
        threads = thread_count(self.n_jobs)
        return self._apply(
            inputs, groups, lambda fit, d, rows: fit.networks[d].input_jacobian(rows, threads)
        )

    def score(self, X: Any, y: Any, dataset: Any = None, sample_weight: Any = None) -> float:
        """The coefficient of determination, R², over all rows and averaged over the outputs."""
        X, y, dataset, sample_weight = together(X, y, dataset, sample_weight)
        predicted = self.predict(X, dataset)
        return float(
            r2_score(self._state.targets.align(y, "y"), predicted, sample_weight=sample_weight)
        )

    @property
    def _places(self) -> dict[Hashable, tuple[Fit, int]]:
        return self._state.places

    def _by_label(self, value: Callable[[Fit, int], Any]) -> dict[Hashable, Any]:
        return {label: value(*place) for label, place in self._places.items()}

    @property
    def _sharing(self) -> Any:
        if isinstance(self.sharing, Mapping):
            return {canonical(label): masks for label, masks in self.sharing.items()}
        return PartialPooling() if self.sharing is None else self.sharing

    def _read_datasets(
        self, X: Any, y: Any, dataset: Any, sample_weight: Any, known: Known
    ) -> tuple[dict[Hashable, Dataset], tuple[Columns, Columns]]:
        """The datasets that have rows of positive weight."""
        X, y, dataset, sample_weight = together(X, y, dataset, sample_weight)
        inputs, groups, input_columns = self._read(X, dataset, known[0])
        targets, target_columns = self._read_targets(y, len(inputs), known[1])
        weights = self._read_weights(sample_weight, len(inputs))
        datasets = {
            label: Dataset.weighted(inputs, targets, weights, rows)
            for label, rows in groups.items()
        }
        present = {label: rows for label, rows in datasets.items() if len(rows)}
        return present, (input_columns, target_columns)

    def _held_out(self, validation: Any, sites: LocalSites, columns: Known) -> LocalSites | None:
        if validation is None:
            return None
        with validation_rows(validation, "dataset", "sample_weight") as (X, y, dataset, weights):
            datasets, _ = self._read_datasets(X, y, dataset, weights, columns)
            if unknown := [label for label in datasets if label not in sites.labels]:
                raise ValueError(f"there are no training rows of dataset {_listed(unknown)}")
        empty = replace(sites.datasets[0], index=np.empty(0, int))
        return replace(sites, datasets=[datasets.get(label, empty) for label in sites.labels])

    def _read(self, X: Any, dataset: Any, known: Columns | None) -> tuple[Array, Groups, Columns]:
        """The inputs and each label's rows. ``X`` must have any ``known`` columns."""
        X, dataset = together(X, dataset)
        if is_partitioned(X):  # its labels and its other columns would be computed apart
            X = X.compute()
        features, position = X, None
        labels = self._places if known and self.__sklearn_is_fitted__() else {}
        if known:
            features, position = known.align(X, "X"), known.labels_at
        elif self.dataset_column is not None:
            position = find_column(X, self.dataset_column)
        if position is not None:
            if known:
                self._require_features(table_width(features), known)
            inputs, in_column = take_column(features, position)
            groups = group_rows(in_column, len(inputs))
            stated = groups if dataset is None else group_rows(dataset, len(inputs), groups)
            if not same_groups(stated, groups):
                raise ValueError("the labels are in X's dataset_column; dataset= contradicts them")
        elif dataset is None:
            raise ValueError("pass the rows' labels as dataset=, or fit with a dataset_column")
        else:
            inputs = read_matrix(features, "X")
            if known:
                self._require_features(inputs.shape[1], known)
            groups = group_rows(dataset, len(inputs), labels)
        if known:
            return inputs, groups, known
        return inputs, groups, Columns.of(X, inputs.shape[1] + (position is not None), position)

    def _place(self, label: Any) -> tuple[Fit, int]:
        self._require_known([label := canonical(label)])
        return self._places[label]

    def _require_known(self, labels: Iterable[Hashable]) -> None:
        places = self._places
        if unknown := [label for label in labels if label not in places]:
            raise ValueError(
                f"The model was never trained on dataset {_listed(unknown)}. It knows "
                f"{_listed(list(places))}. Use add_dataset to learn a new one."
            )

    def _apply(
        self, inputs: Array, groups: Groups, action: Callable[[Fit, int, Array], Array]
    ) -> Array:
        """Gather what ``action`` gives for each dataset's rows."""
        self._require_known(groups)
        places = self._places
        result = None
        for label, rows in groups.items():
            if len(groups) == 1:
                return drop_single_output(action(*places[label], inputs))
            part = action(*places[label], inputs[rows])
            if result is None:
                result = np.empty((len(inputs), *part.shape[1:]))
            result[rows] = part
        assert result is not None
        return drop_single_output(result)


def _listed(labels: list[Hashable], most: int = 50) -> str:
    more = f" and {len(labels) - most} more" if len(labels) > most else ""
    return ", ".join(map(repr, labels[:most])) + more
