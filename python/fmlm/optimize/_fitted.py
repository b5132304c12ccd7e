"""The result of `Curve.fit`."""

import math
from typing import Any, NamedTuple

import numpy as np

from fmlm._checks import numbers, one_of
from fmlm.optimize import _data, _named
from fmlm.optimize._one_curve import solve_curve
from fmlm.optimize._profile import profile_end
from fmlm.optimize._report import report
from fmlm.optimize._settings import EPSILON, Array, Function, Settings
from fmlm.optimize._solution import Solution, message

_coverage = numbers(lambda value: 0 < value < 1, "between 0 and 1")


class Task(NamedTuple):
    """All that a fit needs but a start. Equal bounds fix a parameter."""

    model: Function
    jac: str | Function
    data: _data.Data
    lower: Array
    upper: Array
    settings: Settings
    # Whether the noise's size is known, and not estimated from the residuals.
    absolute: bool


class FittedCurve:
    """A `Curve` fitted to data. Print it for a report.

    Attributes
    ----------
    params, stderr : dict
        Each parameter's value and standard error, by name. The error is 0 for a fixed parameter,
        and infinite for one that the data do not determine.
    covariance, correlation : ndarray of shape (n, n)
        In the order of `params`.
    fixed, at_bound : tuple of str
        The parameters that were not fitted, and those that ended on a bound.
    x, y, sigma
        The points that were fitted.
    residuals : ndarray
        ``y`` less the model.
    chi2, reduced_chi2, dof
        The sum of the squared weighted residuals, of their robust loss, or the Poisson deviance;
        that divided by `dof`; and the number of points less that of the fitted parameters.
    aic, bic : float
        For comparing models on the same data; lower is better.
    r2 : float
        The share of the data's unweighted variance that the model explains.
    success, message, nfev
        Whether the fit converged, why it ended, and the calls of the model.
    """

    def __init__(self, task: Task, names: list[str], solution: Solution) -> None:
        self._task, self._values = task, solution.x
        self._free = task.lower < task.upper
        self.params = dict(zip(names, solution.x.tolist(), strict=True))
        self.covariance: Array = solution.covariance
        self.stderr = dict(zip(names, np.sqrt(np.diag(self.covariance)).tolist(), strict=True))
        held = (solution.x == task.lower) | (solution.x == task.upper)
        self.fixed = tuple(names[j] for j in np.flatnonzero(~self._free))
        self.at_bound = tuple(names[j] for j in np.flatnonzero(held & self._free))
        self.x, self.y, self.sigma = task.data[:3]
        self.loss = task.settings.loss
        self.success = solution.status > 0
        self.message = message(solution, lambda: names)
        self.nfev = solution.calls

        points, fitted = len(solution.residuals), len(names) - len(self.fixed)
        self.dof = points - fitted
        self.chi2 = 2 * solution.cost
        self.reduced_chi2 = self.chi2 / self.dof if self.dof > 0 else math.nan
        # −2 log L, up to a constant. An unknown noise level takes its most likely value.
        misfit = self.chi2 if task.absolute else points * math.log(max(self.chi2 / points, 1e-300))
        self.aic = misfit + 2 * fitted
        self.bic = misfit + math.log(points) * fitted

    @property
    def residuals(self) -> Any:
        return self.y - self.predict(self.x)

    @property
    def r2(self) -> float:
        variance = np.var(self.y)
        return float(1 - np.mean(np.abs(self.residuals) ** 2) / variance) if variance else math.nan

    @property
    def correlation(self) -> Array:
        errors = np.sqrt(np.diag(self.covariance))
        with np.errstate(invalid="ignore", divide="ignore"):
            return self.covariance / errors / errors[:, None]

    def __repr__(self) -> str:
        return report(self, getattr(self._task.model, "__name__", "the model"))

    def interval(self, name: str, coverage: float = 0.6827) -> tuple[float, float]:
        """The values of a parameter that the data allow, when the others are fitted again for each.

        Unlike the standard error, such a profile interval may be lopsided. An end that the data do
        not set is the parameter's bound, or infinite. The default coverage is that of one standard
        error.
        """
        j = _named.position(name, list(self.params), "`interval`")
        task, best = self._task, self.params[name]
        limit = self._quantile(coverage) * self._noise
        if not self._free[j] or limit == 0:
            return best, best
        if not math.isfinite(limit):
            return float(task.lower[j]), float(task.upper[j])
        settings = task.settings._replace(search_rounds=0, restarts=False)

        def refit(start: Array) -> tuple[float, Array]:
            lower, upper = task.lower.copy(), task.upper.copy()
            lower[j] = upper[j] = start[j]
            solution = solve_curve(task.model, task.jac, task.data, start, (lower, upper), settings)
            return math.sqrt(max(2 * solution.cost - self.chi2, 0)) / limit, solution.x

        # Where the errors are normal, each end is one such step away.
        step = np.zeros(len(self._values))
        if 0 < self.stderr[name] < math.inf:
            step = self.covariance[j] * self._quantile(coverage) / self.stderr[name]
        else:
            step[j] = 0.1 * abs(best) or 1
        low, high = (
            profile_end(refit, self._values, j, side * step, task.lower, task.upper)
            for side in (-1, 1)
        )
        return low, high

    def predict(self, x: Any, return_std: bool = False) -> Any:
        """The fitted curve at `x`, and if asked its standard error, which leaves out the noise.

        For a complex model, the error's two parts are those of the curve's two parts.
        """
        x = _data.usable_xdata(self._task.model, _data.read_xdata(x), x, self._values)
        values = self._evaluate(x, self._values)
        if not return_std:
            return values
        slopes = self._slopes(x, values)
        return values, _by_part(self._standard_error, slopes)

    def predict_interval(
        self, x: Any, coverage: float = 0.9, kind: str = "prediction", sigma: Any = None
    ) -> tuple[Any, Any]:
        """The lower and upper edges of a band around the curve.

        A ``"prediction"`` band holds a new measurement at `x`, and a ``"confidence"`` band the true
        curve. `sigma` is that of the new measurements, on the scale of the fit's; by default, the
        root mean square of those.
        """
        one_of("prediction", "confidence")("kind", kind)
        quantile = self._quantile(coverage)
        values, error = self.predict(x, return_std=True)
        if kind == "prediction" and self.loss == "poisson":
            return _count_interval(values, error, coverage)
        if kind == "prediction":
            noise = self._noise * (
                self._usual_sigma if sigma is None else _data.numeric_array(sigma)
            )
            if np.iscomplexobj(error) and not np.iscomplexobj(noise):
                noise = noise * (1 + 1j)
            error = _by_part(np.hypot, error, noise)
        return values - quantile * error, values + quantile * error

    @property
    def _noise(self) -> float:
        """The standard deviation of a weighted residual."""
        return 1.0 if self._task.absolute else math.sqrt(self.reduced_chi2)

    @property
    def _usual_sigma(self) -> Any:
        if self.sigma is None:
            return 1.0
        if self.sigma.shape == (self.y.size, self.y.size):
            return np.sqrt(np.diag(self.sigma).mean())
        return _by_part(lambda part: np.sqrt(np.mean(part**2)), self.sigma)

    def _quantile(self, coverage: float) -> float:
        """Normal if the noise's size is known, and else Student's."""
        from scipy.special import ndtri, stdtrit

        share = 0.5 + _coverage("coverage", coverage) / 2
        return float(ndtri(share) if self._task.absolute else stdtrit(self.dof, share))

    def _evaluate(self, x: Any, params: Array) -> Any:
        values = _data.numeric_array(self._task.model(x, *params))
        if values.ndim == 0 and isinstance(x, np.ndarray):  # a constant
            values = np.full(x.shape[-1:], values)
        return values.astype(complex) if np.iscomplexobj(self.y) else values

    def _slopes(self, x: Any, values: Any) -> Any:
        """By central differences over a small part of each parameter's error, within the bounds.

        That is the error with the others fixed, which stays small along a narrow valley.
        """
        errors = np.sqrt(np.diag(self.covariance))
        known = (errors > 0) & (errors < np.inf)
        steps = 1e-4 * np.where(self._values == 0, 1, np.abs(self._values))
        precisions = np.diag(np.linalg.pinv(self.correlation[np.ix_(known, known)], 1e-15))
        steps[known] = 0.1 * errors[known] / np.sqrt(precisions)
        steps = np.maximum(steps, 64 * EPSILON * np.abs(self._values))
        slopes = np.zeros((*values.shape, len(steps)), values.dtype)
        for j in np.flatnonzero(self._free):
            low, high = self._values.copy(), self._values.copy()
            low[j] = max(low[j] - steps[j], self._task.lower[j])
            high[j] = min(high[j] + steps[j], self._task.upper[j])
            slopes[..., j] = (self._evaluate(x, high) - self._evaluate(x, low)) / (high[j] - low[j])
        return slopes

    def _standard_error(self, slopes: Array) -> Array:
        known = np.isfinite(np.diag(self.covariance))
        some = slopes[..., known]
        variance = np.sum(some @ self.covariance[np.ix_(known, known)] * some, axis=-1)
        return np.where(slopes[..., ~known].any(axis=-1), np.inf, np.sqrt(np.maximum(variance, 0)))


def _by_part(function: Function, *arrays: Any) -> Any:
    """A real function, applied to the real and the imaginary parts apart."""
    real = function(*map(np.real, arrays))
    if not np.iscomplexobj(arrays[0]):
        return real
    return np.stack([real, function(*map(np.imag, arrays))], axis=-1).view(complex)[..., 0]


def _count_interval(mean: Array, error: Array, coverage: float) -> tuple[Array, Array]:
    """A Poisson count whose mean is gamma-distributed is negative binomial."""
    from scipy.stats import nbinom

    mean = np.maximum(mean, 1e-100)
    excess = np.clip(error**2 / mean, 1e-9, 1e100)
    low, high = nbinom.interval(coverage, mean / excess, 1 / (1 + excess))
    return low, np.where(np.isinf(error), np.inf, high)
