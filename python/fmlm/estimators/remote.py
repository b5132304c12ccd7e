"""Fits whose rows stay in other processes."""

import os
import zlib
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np

from fmlm._frames import Names
from fmlm._interrupts import Interrupts
from fmlm.estimators.base import Known, LMEstimator, Setup
from fmlm.estimators.columns import Columns
from fmlm.estimators.labels import group_rows
from fmlm.estimators.learned import Learned
from fmlm.estimators.parameters import check_parameters, layer_sizes
from fmlm.estimators.private import PrivateRun
from fmlm.federated.alignment import Alignment
from fmlm.federated.checkpoint import Checkpoint
from fmlm.federated.engine import Engine
from fmlm.federated.limits import EPSILON
from fmlm.federated.remote import Datasets, RemoteSites, greet, require_trust
from fmlm.federated.replies import Reply
from fmlm.federated.simulation import engine_for
from fmlm.federated.site import Site
from fmlm.training.datasets import LocalSites

Path = str | os.PathLike[str]

# These decide when a fit stops, or what is shown and kept, but not its steps.
_FREE_TO_CHANGE = ("max_iter", "max_time", "n_jobs", "verbose", "callback", "uncertainty")
_NOT_PRIVATE = {"method": "average", "curvature": "exact", "uncertainty": True}


def fit_sites(
    model: LMEstimator,
    sites: Any,
    sharing: Any,
    method: str,
    checkpoint: Path | None,
    epsilon: float | None,
) -> None:
    """Fit a dataset for each site of an engine or a mapping, privately if any site asks."""
    check_parameters(model)
    epsilon = None if epsilon is None else EPSILON("epsilon", epsilon)
    with engine_for(sites, Site, model.n_jobs) as engine:
        datasets = _datasets(model, engine)
        greetings = greet(engine, datasets, model._inquiry())
        if any(reply.terms() for reply in greetings.values()):
            for name, value in _NOT_PRIVATE.items():
                if getattr(model, name) == value:
                    require_trust(greetings, f"{name}={value!r}")
            labels = list(datasets)
            _fit_privately(model, engine, greetings, labels, sharing, checkpoint, epsilon)
        elif epsilon is not None:
            raise ValueError("epsilon is a share of the sites' budgets, but no site has one")
        else:
            speculate = method == "joint" and getattr(engine, "slow", False)
            met = RemoteSites(
                engine, datasets, model._inquiry(), greetings, _names(model), speculate
            )
            _fit(model, met, model._setup(sharing=sharing), method, checkpoint)


def _fit_privately(
    model: LMEstimator,
    engine: Engine,
    greetings: Mapping[Hashable, Reply],
    labels: list[Hashable],
    sharing: Any,
    checkpoint: Path | None,
    epsilon: float | None,
) -> None:
    if model.early_stopping:
        raise ValueError("early_stopping needs the rows in this process")
    alignment = Alignment(
        {site: reply.header() for site, reply in greetings.items()}, _names(model)
    )
    identity = _identity(model, alignment) | {"the sites": list(map(repr, labels))}
    run = PrivateRun(model, engine, greetings, labels, alignment)
    with Interrupts() as interrupts:
        fit = run.fit(sharing, epsilon, checkpoint, identity, interrupts)
        model._learned = Learned([fit], *columns_at(model, alignment))
    if fit.result.reason == "interrupted":
        raise KeyboardInterrupt(fit.result.message)


def _datasets(model: LMEstimator, engine: Engine) -> dict[Hashable, list[Hashable]]:
    if getattr(model, "dataset_column", None) is not None:
        raise ValueError("fit_sites takes the labels from the sites: set dataset_column=None")
    keys = list(engine.labels)
    if not keys:
        raise ValueError("fit_sites needs at least one site")
    datasets = {}
    for label, numbers in group_rows(keys, len(keys)).items():
        assert numbers is not None
        datasets[label] = [keys[number] for number in numbers]
        if len(numbers) > 1:
            raise ValueError(f"the sites {datasets[label]} have one and the same label")
    return datasets


def fit_partitions(
    model: LMEstimator,
    X: Any,
    y: Any,
    sample_weight: Any,
    held_out: Callable[[Known], LocalSites | None],
) -> bool:
    """Fit one dataset, which is all the partitions of a Dask collection, if there is a cluster."""
    from fmlm.federated.dask_partitions import partition_sites

    if (engine := partition_sites(X, y, sample_weight)) is None:
        return False
    sites = introduce(model, engine, {0: engine.labels}, "a fit to partitions")
    columns = columns_at(model, sites.alignment)
    model._train(
        sites, model._setup(), lambda fit: Learned([fit], *columns), held_out=held_out(columns)
    )
    return True


def introduce(model: LMEstimator, engine: Engine, datasets: Datasets, what: str) -> RemoteSites:
    """Meet the sites, for something that takes exact sums."""
    check_parameters(model)
    greetings = greet(engine, datasets, model._inquiry())
    require_trust(greetings, what)
    return RemoteSites(engine, datasets, model._inquiry(), greetings, _names(model))


def _names(model: LMEstimator) -> tuple[Names, Names]:
    """A fit that goes on from the last keeps its order of columns."""
    inputs, targets = model._known_columns
    return (inputs.names, targets.names) if inputs and targets else (None, None)


def _fit(
    model: LMEstimator, sites: RemoteSites, setup: Setup, method: str, checkpoint: Path | None
) -> None:
    checksums = {
        f"the checksum of site {label!r}": checksums
        for label, checksums in zip(sites.labels, sites.checksums, strict=True)
    }
    identity = _identity(model, sites.alignment) | checksums
    file = None if checkpoint is None else Checkpoint(checkpoint, identity)
    columns = columns_at(model, sites.alignment)
    model._train(
        sites,
        setup if file is None else lambda *arguments: file.open(*setup(*arguments)),
        lambda fit: Learned([fit], *columns),
        method=method,
        watcher=file.record if file else None,
    )


def columns_at(model: LMEstimator, sites: Alignment) -> tuple[Columns, Columns]:
    inputs, targets = model._known_columns
    return (
        inputs or Columns(sites.widths[0], sites.input_names, sites.text_names),
        targets or Columns(sites.widths[1], sites.target_names, False),
    )


def _identity(model: LMEstimator, sites: Alignment) -> dict[str, Any]:
    """What must be the same for a checkpoint to belong to a fit."""
    settings = model.get_params(deep=False)
    sharing, seed = settings.get("sharing"), settings["random_state"]
    if isinstance(sharing, Mapping):
        sharing = {
            str(label): _checksum([np.asarray(mask, bool) for mask in masks])
            for label, masks in sharing.items()
        }
    settings |= {
        "hidden_layer_sizes": list(map(int, layer_sizes(settings["hidden_layer_sizes"]))),
        "sharing": sharing if isinstance(sharing, dict) else repr(sharing),
        "random_state": seed if isinstance(seed, int | np.integer) else None,
        "warm_start": model._continues and _checksum([model._state.fits[0].snapshot.weights]),
    }
    return {
        **{name: value for name, value in settings.items() if name not in _FREE_TO_CHANGE},
        "the columns": [sites.input_names, sites.target_names],
    }


def _checksum(arrays: list[Any]) -> int:
    return zlib.crc32(b"".join(array.tobytes() for array in arrays))
