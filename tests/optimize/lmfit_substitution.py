"""A pytest plugin that puts fmlm under lmfit, as the manual shows."""

import lmfit.minimizer

import fmlm

lmfit.minimizer.scipy_leastsq = fmlm.leastsq
lmfit.minimizer.least_squares = fmlm.least_squares
