"""A pytest plugin that runs SciPy's installed tests against fmlm's functions.

Only the test modules' names are replaced, so what fmlm passes on to SciPy still reaches SciPy.
"""

from types import SimpleNamespace

import fmlm


def pytest_collection_modifyitems(items):
    for module in {item.module for item in items}:
        module.least_squares = fmlm.least_squares
        module.curve_fit = fmlm.curve_fit
        module.leastsq = fmlm.leastsq
        module.optimize = SimpleNamespace(curve_fit=fmlm.curve_fit, leastsq=fmlm.leastsq)
