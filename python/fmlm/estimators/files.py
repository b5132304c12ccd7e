"""Saves and loads fitted estimators."""

import os

from fmlm.estimators.learned import Learned
from fmlm.estimators.multi import MultiDatasetRegressor
from fmlm.estimators.parameters import check_parameters
from fmlm.estimators.single import LMClassifier, LMRegressor
from fmlm.storage import schema
from fmlm.storage.consistency import check_learned
from fmlm.storage.formats import MODEL
from fmlm.storage.parameters import parameters_record, read_parameters

Estimator = LMRegressor | LMClassifier | MultiDatasetRegressor

_ESTIMATORS = {kind.__name__: kind for kind in (LMRegressor, LMClassifier, MultiDatasetRegressor)}


def save(model: Estimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to one file, with no pickle.

    The file replaces ``path`` only once it is complete. It has every parameter but ``callback``,
    which is code, and all that ``warm_start`` and ``add_dataset`` need to go on exactly.

    Examples
    --------
    >>> import fmlm
    >>> model = fmlm.LMRegressor(random_state=0).fit([[0], [1], [2]], [0, 1, 2])
    >>> fmlm.save(model, "line.fmlm")
    >>> fmlm.load("line.fmlm").predict([[1]]).round(2)
    array([1.])
    """
    if type(model) not in _ESTIMATORS.values():
        raise TypeError(
            f"save takes one of {', '.join(_ESTIMATORS)} and then a path, got a "
            f"{type(model).__name__}"
        )
    learned = model._state.record()
    check_parameters(model)
    parameters = parameters_record(model.get_params(deep=False))
    MODEL.write(
        path, schema.Model(estimator=type(model).__name__, parameters=parameters, learned=learned)
    )


def load(path: str | os.PathLike[str]) -> Estimator:
    """Read an estimator that `save` wrote. Its ``callback`` is ``None``.

    A file that is truncated, corrupt, foreign or of a newer format raises a ``ValueError`` that
    says so. Nothing in a file is ever run.
    """
    return MODEL.read(path, _restore)


def _restore(saved: schema.Model) -> Estimator:
    if saved["estimator"] not in _ESTIMATORS:
        raise ValueError("it holds no estimator")
    model = _ESTIMATORS[saved["estimator"]](**read_parameters(saved["parameters"]))
    check_parameters(model)
    model._learned = Learned.read(saved["learned"])
    several = isinstance(model, MultiDatasetRegressor)
    check_learned(saved["learned"], model._learned.fits, model._loss.classifies, several)
    return model
