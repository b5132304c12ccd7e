"""Levenberg-Marquardt for small and medium neural networks and for curves."""

from typing import TYPE_CHECKING

from fmlm._lazy import lazy_names

if TYPE_CHECKING:
    from fmlm import federated, fedopt, interop, plot
    from fmlm.estimators import LMClassifier, LMRegressor, MultiDatasetRegressor, load, save
    from fmlm.optimize import Curve, curve_fit, curve_fit_many, least_squares, leastsq
    from fmlm.sharing import PartialPooling, RandomMasks

__all__ = [
    "Curve",
    "LMClassifier",
    "LMRegressor",
    "MultiDatasetRegressor",
    "PartialPooling",
    "RandomMasks",
    "curve_fit",
    "curve_fit_many",
    "federated",
    "fedopt",
    "interop",
    "least_squares",
    "leastsq",
    "load",
    "plot",
    "save",
]

# Each name is imported on first use, so that a curve fit does not wait for scikit-learn or Numba.
__getattr__ = lazy_names(
    __name__,
    dict.fromkeys(["LMClassifier", "LMRegressor", "MultiDatasetRegressor"], "estimators")
    | dict.fromkeys(
        ["Curve", "curve_fit", "curve_fit_many", "least_squares", "leastsq"], "optimize"
    )
    | dict.fromkeys(["PartialPooling", "RandomMasks"], "sharing")
    | dict.fromkeys(["load", "save"], "estimators")
    | {name: name for name in ["federated", "fedopt", "interop", "plot"]},
)


def __dir__() -> list[str]:
    return __all__
