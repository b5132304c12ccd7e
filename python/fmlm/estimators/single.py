"""The estimators for one dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.special import log_expit, log_softmax
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin

from fmlm._dask import is_partitioned, together
from fmlm._lazy import public
from fmlm._tables import read_matrix, require_rows
from fmlm._threads import thread_count
from fmlm.estimators.base import Known, LMEstimator, validation_rows
from fmlm.estimators.classes import class_dataset, class_factors, read_classes
from fmlm.estimators.columns import Columns
from fmlm.estimators.layers import read_network
from fmlm.estimators.learned import Learned
from fmlm.network import Array, Network
from fmlm.network.loss import CROSS_ENTROPY, LOSSES, Loss
from fmlm.training.datasets import Dataset, LocalSites
from fmlm.training.fit import Fit


class _OneNetwork(LMEstimator):
    @property
    def coefs_(self) -> list[Array]:
        return [layer[:-1] for layer in self._network.layers()]

    @property
    def intercepts_(self) -> list[Array]:
        return [layer[-1] for layer in self._network.layers()]

    @property
    def _network(self) -> Network:
        return self._state.fits[0].networks[0]

    def _read_training_inputs(self, X: Any, known: Columns | None) -> tuple[Array, Columns]:
        if known:
            return self._read_inputs(X, known), known
        matrix = read_matrix(X, "X")
        return matrix, Columns.of(X, matrix.shape[1])


@dataclass(eq=False, repr=False, kw_only=True)
class Regression(MultiOutputMixin, RegressorMixin, LMEstimator):
    """What the two regressors share."""

    loss: str = "squared_error"
    uncertainty: bool = False

    @property
    def _loss(self) -> Loss:
        return LOSSES[self.loss]

    @property
    def _keeps_posterior(self) -> bool:
        return self.uncertainty

    def _read_targets(self, y: Any, rows: int, known: Columns | None) -> tuple[Array, Columns]:
        """``y`` must have any ``known`` columns."""
        matrix = read_matrix(known.align(y, "y") if known else y, "y")
        require_rows(matrix, "y", rows)
        columns = known or Columns.of(y, matrix.shape[1])
        if matrix.shape[1] != columns.count:
            raise ValueError(
                f"y has {matrix.shape[1]} columns, but the model has {columns.count} outputs"
            )
        return matrix, columns


def drop_single_output(values: Array) -> Array:
    """One output has no axis of its own, as in ``MLPRegressor``."""
    return values[:, 0] if values.shape[1] == 1 else values


@public
class LMRegressor(_OneNetwork, Regression):
    """A neural network for regression, fitted by Levenberg-Marquardt.

    Inputs and targets are scaled inside, and by default the penalty on the weights is tuned during
    the fit (Bayesian regularisation), so raw data and default settings are a good start.

    Parameters
    ----------
    hidden_layer_sizes : tuple of int, default=(30,)
        The units in each hidden layer.
    activation : {"tanh", "logistic", "relu", "softplus", "identity"}, default="tanh"
    loss : {"squared_error", "huber"}, default="squared_error"
        Huber's threshold follows the residuals, at 1.345 robust standard deviations.
    alpha : "auto" or float, default="auto"
        A number adds ``alpha`` times the sum of squared weights (not biases) to the sum of squared
        errors, on scaled data; 0 is plain Levenberg-Marquardt. ``"auto"`` tunes the penalties by
        MacKay's evidence.
    goal : float, default=0.0
        Stop at this training MSE, the mean over rows and outputs in the target's units.
    tol : float, default=2e-4
        Stop when recent steps lower the objective by less than this share each. 0 turns that off.
    max_iter : int, default=1000
        The most accepted steps in one call of ``fit``.
    max_time : float or None, default=None
        Stop after the step that passes this many seconds.
    early_stopping : bool, default=False
        Hold out ``validation_fraction`` of the rows, stop when their loss has not improved for
        ``n_iter_no_change`` steps, and restore the best weights.
    validation_fraction : float, default=0.15
    n_iter_no_change : int, default=10
    uncertainty : bool, default=False
        Keep the factored curvature, which ``return_std`` needs. It can reveal training rows.
    curvature : {"auto", "exact"}, default="auto"
        ``"exact"`` takes the textbook step from every row. ``"auto"`` may sample rows for the
        curvature, corrects each step for bending, and fits a larger network on batches.
    warm_start : bool, default=False
        Go on from the last fit, with its scaling and history.
    random_state : int, NumPy generator or None, default=None
        Seeds the initial weights and the validation split.
    n_jobs : int or None, default=None
        Threads; ``None`` is every core, up to ``OMP_NUM_THREADS``. It never changes the result.
    verbose : bool, default=False
        Show a progress bar with the loss and the damping.
    callback : callable or None, default=None
        Called after each accepted step with an `Epoch`. A true result ends the fit.

    Attributes
    ----------
    coefs_, intercepts_ : list of ndarray
        Copies of each layer's weights and biases, as in ``MLPRegressor``, for unscaled data.
    n_iter_ : int
        Accepted steps.
    loss_curve_, validation_curve_, damping_curve_ : list of float
        The training MSE, the validation MSE and the damping at each step.
    n_effective_weights_ : float or None
        How many weights the data determine. It needs ``alpha="auto"`` or ``uncertainty=True``.
    result_ : Result
        Why the fit stopped, and its time by phase.

    Examples
    --------
    >>> import numpy as np, fmlm
    >>> X = np.linspace(0, 6, 200)[:, None]
    >>> model = fmlm.LMRegressor(random_state=0).fit(X, np.sin(X[:, 0]))
    >>> model.predict([[np.pi / 2]]).round(2)
    array([1.])
    """

    @classmethod
    def from_weights(
        cls,
        coefs: Sequence[Any],
        intercepts: Sequence[Any],
        activation: str | Sequence[str] = "tanh",
    ) -> Self:
        """A fitted regressor with the given layers, such as an ``MLPRegressor``'s.

        With ``warm_start=True``, ``fit`` goes on from these weights.

        Parameters
        ----------
        coefs, intercepts : sequences of array-like
            Each layer's weights, shaped (inputs, units), and its biases, in the data's units.
        activation : str or sequence of str, default="tanh"
            Of all hidden layers, or of each.

        Examples
        --------
        >>> import fmlm
        >>> model = fmlm.LMRegressor.from_weights([[[1, -1]], [[1], [1]]], [[0, 0], [0]], "relu")
        >>> model.predict([[-3], [2]])
        array([3., 2.])
        """
        network = read_network(coefs, intercepts, activation)
        inputs, *hidden, outputs = network.architecture.widths
        model = cls(tuple(hidden), (*network.architecture.activations, cls.activation)[0])
        fit = Fit.of(network, model._loss, "given", "The weights were given, not fitted.")
        model._learned = Learned([fit], Columns(inputs, None, False), Columns(outputs, None, False))
        return model

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, validation: Any = None) -> Self:
        """Fit to ``y``, which has a column for each output. A whole weight counts as repeats.

        ``validation``, a tuple ``(X, y)`` or ``(X, y, sample_weight)``, turns on early stopping
        with those rows. The partitions of Dask collections stay on the current client's workers.
        """
        self._require_targets(y)
        if is_partitioned(X):
            from fmlm.estimators.remote import fit_partitions

            if fit_partitions(self, X, y, sample_weight, partial(self._held_out, validation)):
                return self
        sites, columns = self._read(X, y, sample_weight, self._known_columns)
        self._train(
            sites,
            self._setup(),
            lambda fit: Learned([fit], *columns),
            held_out=self._held_out(validation, columns),
        )
        return self

    def _read(
        self, X: Any, y: Any, sample_weight: Any, known: Known
    ) -> tuple[LocalSites, tuple[Columns, Columns]]:
        X, y, sample_weight = together(X, y, sample_weight)
        inputs, input_columns = self._read_training_inputs(X, known[0])
        targets, target_columns = self._read_targets(y, len(inputs), known[1])
        dataset = Dataset.weighted(inputs, targets, self._read_weights(sample_weight, len(inputs)))
        return LocalSites([0], [dataset], self._inquiry()), (input_columns, target_columns)

    def _held_out(self, validation: Any, columns: Known) -> LocalSites | None:
        if validation is None:
            return None
        with validation_rows(validation, "sample_weight") as (X, y, sample_weight):
            return self._read(X, y, sample_weight, columns)[0]

    def predict(self, X: Any, return_std: bool = False) -> Array | tuple[Array, Array]:
        """Predict, with the standard deviation of a new observation if ``return_std``."""
        inputs, threads = self._read_inputs(X), thread_count(self.n_jobs)
        mean = drop_single_output(self._network.predict(inputs, threads))
        if not return_std:
            return mean
        return mean, drop_single_output(self._state.fits[0].deviation(0, inputs))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The coefficient of determination, R², averaged over the outputs."""
        X, y, sample_weight = together(X, y, sample_weight)
        return super().score(X, self._state.targets.align(y, "y"), sample_weight)

    def jacobian(self, X: Any) -> Array:
        """The derivatives of ``predict``: shaped (rows, inputs), or (rows, outputs, inputs)."""
        inputs = self._read_inputs(X)
        return drop_single_output(self._network.input_jacobian(inputs, thread_count(self.n_jobs)))


@public
@dataclass(eq=False, repr=False, kw_only=True)
class LMClassifier(ClassifierMixin, _OneNetwork):
    """A neural network for classification, fitted by Levenberg-Marquardt on the cross-entropy.

    It has the parameters and attributes of `LMRegressor`, but for ``loss`` and ``uncertainty``.
    ``goal`` and ``loss_curve_`` are the mean cross-entropy. Two classes share one output.

    Parameters
    ----------
    class_weight : "balanced", dict or None, default=None
        Multiplies the weights of each class. ``"balanced"`` gives all classes the same total.

    Attributes
    ----------
    classes_ : ndarray
        The labels, in the order of ``predict_proba``'s columns.

    Examples
    --------
    >>> import fmlm
    >>> from sklearn.datasets import load_wine
    >>> X, y = load_wine(return_X_y=True)
    >>> fmlm.LMClassifier(random_state=0).fit(X, y).predict(X[[0, -1]])
    array([0, 2])
    """

    class_weight: str | Mapping[Any, float] | None = None

    @property
    def classes_(self) -> Array:
        assert self._state.classes is not None
        return self._state.classes

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, validation: Any = None) -> Self:
        """Fit to one label for each row. A whole weight counts as repeats.

        ``validation`` is as in `LMRegressor.fit`.
        """
        self._require_targets(y)
        X, y, sample_weight = together(X, y, sample_weight)
        inputs, columns = self._read_training_inputs(X, self._known_columns[0])
        labels = read_classes(y, len(inputs))
        weights = self._read_weights(sample_weight, len(inputs))
        classes = self._classes(np.unique(labels if weights is None else labels[weights[:, 0] > 0]))
        factors = class_factors(self.class_weight, classes, labels, weights)
        inquiry, held_out = self._inquiry(len(classes)), None
        sites = LocalSites([0], [class_dataset(inputs, labels, weights, classes, factors)], inquiry)
        if validation is not None:
            with validation_rows(validation, "sample_weight") as (X, y, sample_weight):
                inputs = self._read_inputs(X, columns)
                labels = read_classes(y, len(inputs))
                weights = self._read_weights(sample_weight, len(inputs))
                dataset = class_dataset(inputs, labels, weights, classes, factors)
                held_out = LocalSites([0], [dataset], inquiry)
        self._train(
            sites,
            self._setup(outputs=len(classes) if len(classes) > 2 else 1),
            lambda fit: Learned([fit], columns, Columns(1, None, False), classes),
            held_out=held_out,
        )
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of the rows whose class is predicted."""
        return super().score(*together(X, y, sample_weight))

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row."""
        logits = self._logits(X)
        return self.classes_[
            (logits[:, 0] > 0).astype(int) if logits.shape[1] == 1 else logits.argmax(axis=1)
        ]

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of each class's probability, shaped (rows, classes)."""
        logits = self._logits(X)
        return log_expit(logits * [-1, 1]) if logits.shape[1] == 1 else log_softmax(logits, axis=1)

    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, shaped (rows, classes)."""
        return np.exp(self.predict_log_proba(X))

    def jacobian(self, X: Any) -> Array:
        """The derivatives of ``predict_proba``, shaped (rows, classes, inputs)."""
        slopes = self._network.input_jacobian(self._read_inputs(X), thread_count(self.n_jobs))
        if slopes.shape[1] == 1:
            slopes = slopes * [[0], [1]]
        shares = self.predict_proba(X)[:, :, None]
        return shares * (slopes - (shares * slopes).sum(axis=1, keepdims=True))

    @property
    def _loss(self) -> Loss:
        return CROSS_ENTROPY

    def _logits(self, X: Any) -> Array:
        return self._network.predict(self._read_inputs(X), thread_count(self.n_jobs))

    def _classes(self, present: Array) -> Array:
        if not self._continues:
            if len(present) < 2:
                raise ValueError(f"y needs at least two classes, but has only one class: {present}")
            return present
        if not np.isin(present, self.classes_).all():
            raise ValueError(f"warm_start needs the fitted classes, {self.classes_}, got {present}")
        return self.classes_
