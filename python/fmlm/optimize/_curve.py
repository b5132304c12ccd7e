"""A model whose parameters go by name."""

import inspect
from collections.abc import Mapping
from numbers import Real
from typing import Any

from numpy.typing import ArrayLike

from fmlm._lazy import public
from fmlm.optimize import _data, _named
from fmlm.optimize._fitted import FittedCurve, Task
from fmlm.optimize._one_curve import solve_curve, warn_undetermined
from fmlm.optimize._settings import Function, make_settings
from fmlm.optimize._solution import message


@public
class Curve:
    """A model ``f(x, a, b, ...)`` to be fitted, with its parameters named as in its signature.

    Parameters
    ----------
    f : callable
        The model. It may be compiled with `numba.njit`. The parameters from the first whose default
        is not a number are not fitted. Those of ``f(x, *p)`` are named by `start`, in its order.
    start : dict, optional
        Starting values for some or all parameters. The others are searched for in the data.
    fixed : dict, optional
        The values of the parameters that are not to be fitted.
    bounds : dict, optional
        ``(lower, upper)`` for some parameters, with None for an open side.
    loss : str or callable
        ``"poisson"`` for counts, or a loss of `least_squares`.
    f_scale, jac, max_nfev, restarts
        As in `curve_fit`. `jac` returns a column for every parameter, fixed or not.

    Examples
    --------
    >>> import numpy as np
    >>> def decay(t, height, tau, floor):
    ...     return height * np.exp(-t / tau) + floor
    >>> t = np.linspace(0, 900, 40)
    >>> fit = Curve(decay, fixed={"floor": 0}).fit(t, decay(t, 5, 200, 0) + 0.01 * np.cos(t))
    >>> round(fit.params["tau"])
    200
    """

    def __init__(
        self,
        f: Function,
        start: Mapping[str, float] | None = None,
        fixed: Mapping[str, float] | None = None,
        bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
        *,
        loss: str | Function = "linear",
        f_scale: float = 1.0,
        jac: str | Function | None = None,
        max_nfev: int | None = None,
        restarts: int | None = None,
    ) -> None:
        self.f = f
        self.start = start
        self.fixed = fixed
        self.bounds = bounds
        self.loss = loss
        self.f_scale = f_scale
        self.jac = jac
        self.max_nfev = max_nfev
        self.restarts = restarts

    def fit(
        self,
        x: Any,
        y: ArrayLike,
        sigma: ArrayLike | None = None,
        absolute_sigma: bool = False,
        nan_policy: str | None = None,
    ) -> FittedCurve:
        """Fit one curve. The arguments, errors and warnings are those of `curve_fit`."""
        defaults = self._defaults()
        names = list(defaults)
        given = _named.numbers(self.start, names, "start")
        fixed = _named.numbers(self.fixed, names, "fixed")
        lower, upper = _named.limits(self.bounds, names)
        start = _data.feasible_start(lower, upper)
        for j, default in enumerate(defaults.values()):
            if default is not None and lower[j] < default < upper[j]:
                start[j] = default
        start[list(given)] = list(given.values())
        start, lower, upper = _named.hold(fixed, start, lower, upper, names)
        free = [j for j in range(len(names)) if j not in fixed]
        hints = [j for j in free if j in given]

        data = _data.read_data(x, y, sigma, None, nan_policy, self.loss)
        data = data._replace(x=_data.usable_xdata(self.f, data.x, x, start))
        jac = "2-point" if self.jac is None else self.jac
        settings = make_settings(
            len(names),
            jac,
            loss=self.loss,
            f_scale=self.f_scale,
            max_nfev=self.max_nfev,
            restarts=self.restarts,
        )
        absolute = bool(absolute_sigma) or self.loss == "poisson"
        solution = solve_curve(
            *(self.f, jac, data, start, (lower, upper), settings),
            absolute_sigma=absolute,
            hints=None if hints == free else hints,
            names=lambda: names,
        )
        if solution.status <= 0 and not solution.leaves_noise:
            raise RuntimeError(f"Optimal parameters not found: {message(solution, lambda: names)}")
        if not solution.determined:
            warn_undetermined(solution, lambda: names)
        return FittedCurve(
            Task(self.f, jac, data, lower, upper, settings, absolute), names, solution
        )

    def _defaults(self) -> dict[str, Any]:
        """Each parameter's name, with its default or None."""
        defaults: dict[str, Any] = {}
        for each in _data.positional_parameters(self.f):
            number = isinstance(each.default, Real) and not isinstance(each.default, bool)
            if not number and each.default is not each.empty:
                break
            defaults[each.name] = each.default if number else None
        else:
            kinds = [each.kind for each in inspect.signature(self.f).parameters.values()]
            if inspect.Parameter.VAR_POSITIONAL in kinds and isinstance(self.start, Mapping):
                defaults |= {name: None for name in self.start if name not in defaults}
        if not defaults:
            raise ValueError(
                "The model's signature names no parameter after x. For f(x, *p), name them all in "
                "`start`."
            )
        return defaults
