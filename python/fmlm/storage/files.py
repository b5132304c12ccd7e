"""Saves and loads fitted estimators."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fmlm._records import Format
from fmlm.estimators import LMClassifier, LMRegressor, MultiDatasetRegressor
from fmlm.estimators.base import Learned
from fmlm.estimators.columns import Columns
from fmlm.estimators.parameters import check_parameters
from fmlm.federated.fit import Fit
from fmlm.federated.posterior import Posterior
from fmlm.federated.progress import Result, Snapshot
from fmlm.network import Architecture, Scaling
from fmlm.sharing import Links, PartialPooling, RandomMasks
from fmlm.storage.consistency import check_learned
from fmlm.storage.generators import RandomStream

Estimator = LMRegressor | LMClassifier | MultiDatasetRegressor

_ESTIMATORS = {kind.__name__: kind for kind in (LMRegressor, LMClassifier, MultiDatasetRegressor)}


@dataclass(frozen=True)
class Model:
    """The value in a model file."""

    estimator: str
    parameters: dict[str, Any]
    learned: Learned


_LEARNED = (Learned, Columns, Fit, Architecture, Links, Scaling, Snapshot, Result, Posterior)
_PARAMETERS = (PartialPooling, RandomMasks, RandomStream)
FORMAT = Format("fmlm model", b"\x89fmlm\r\nM", 1, (Model, *_LEARNED, *_PARAMETERS))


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
    learned = model._state
    check_parameters(model)
    parameters = {name: _plain(value) for name, value in model.get_params(deep=False).items()}
    del parameters["callback"]
    FORMAT.write(path, Model(type(model).__name__, parameters, learned))


def load(path: str | os.PathLike[str]) -> Estimator:
    """Read an estimator that `save` wrote. Its ``callback`` is ``None``.

    A file that is truncated, corrupt, foreign or of a newer format raises a ``ValueError`` that
    says so. Nothing in a file is ever run.
    """
    return FORMAT.read(path, _restore)


def _plain(value: Any) -> Any:
    """A parameter in the types that a file can hold."""
    if isinstance(value, np.random.RandomState | np.random.Generator):
        return RandomStream.of(value)
    if isinstance(value, RandomMasks):
        return replace(value, private=_plain(value.private))
    if hasattr(value, "__array__") and not isinstance(value, np.generic):
        return np.asarray(value)
    if hasattr(value, "items"):
        return {label: _plain(masks) for label, masks in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return tuple(map(_plain, value)) if isinstance(value, tuple | range) else value


def _restore(saved: Any) -> Estimator:
    if not isinstance(saved, Model) or saved.estimator not in _ESTIMATORS:
        raise ValueError("it holds no estimator")
    model = _ESTIMATORS[saved.estimator](**saved.parameters)
    if isinstance(stream := saved.parameters.get("random_state"), RandomStream):
        model.random_state = stream.generator()
    check_parameters(model)
    check_learned(
        saved.learned, isinstance(model, LMClassifier), isinstance(model, MultiDatasetRegressor)
    )
    model._learned = saved.learned
    return model
