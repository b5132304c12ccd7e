"""The scikit-learn faces."""

from fmlm.estimators.files import load, save
from fmlm.estimators.multi import MultiDatasetRegressor
from fmlm.estimators.single import LMClassifier, LMRegressor

__all__ = ["LMClassifier", "LMRegressor", "MultiDatasetRegressor", "load", "save"]
