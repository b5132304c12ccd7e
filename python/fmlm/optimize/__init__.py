"""Curve fitting and general least squares, with SciPy's signatures and results."""

from fmlm.optimize._curve import Curve
from fmlm.optimize._curve_fit import curve_fit
from fmlm.optimize._fitted import FittedCurve
from fmlm.optimize._least_squares import least_squares
from fmlm.optimize._leastsq import leastsq
from fmlm.optimize._many import CurveFits, curve_fit_many

__all__ = [
    "Curve",
    "CurveFits",
    "FittedCurve",
    "curve_fit",
    "curve_fit_many",
    "least_squares",
    "leastsq",
]
