"""Fits whose rows stay in other processes."""

import os
import zlib
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fmlm._frames import Names
from fmlm.estimators.base import LMEstimator, Setup
from fmlm.estimators.columns import Columns
from fmlm.estimators.labels import group_rows
from fmlm.estimators.learned import Learned
from fmlm.estimators.parameters import check_parameters, layer_sizes
from fmlm.federated.checkpoint import Checkpoint
from fmlm.federated.engine import Engine
from fmlm.federated.remote import RemoteSites
from fmlm.federated.simulation import engine_for
from fmlm.federated.site import Site
from fmlm.training.fit import Fit
from fmlm.training.progress import Snapshot
from fmlm.training.task import Summary, Task

Path = str | os.PathLike[str]

# These decide when a fit stops, or what is shown and kept, but not its steps.
_FREE_TO_CHANGE = ("max_iter", "max_time", "n_jobs", "verbose", "callback", "uncertainty")


def fit_sites(
    model: LMEstimator, sites: Any, setup: Setup, method: str, checkpoint: Path | None
) -> None:
    """Fit a dataset for each site of an engine or a mapping."""
    with engine_for(sites, Site, model.n_jobs) as engine:
        datasets = _datasets(model, engine)
        speculate = method == "joint" and getattr(engine, "slow", False)
        fit_remote(model, introduce(model, engine, datasets, speculate), setup, method, checkpoint)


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


def fit_partitions(model: Any, X: Any, y: Any, sample_weight: Any) -> None:
    """Fit one dataset, which is all the partitions of a Dask array or frame."""
    import dask

    from fmlm.federated.dask_partitions import partition_sites

    model._require_targets(y)
    engine = partition_sites(X, y, sample_weight)
    if engine is None:
        model.fit(*dask.compute(X, y, sample_weight, traverse=False))
    else:
        fit_remote(model, introduce(model, engine, {0: engine.labels}), model._setup())


def introduce(
    model: LMEstimator,
    engine: Engine,
    datasets: Mapping[Hashable, Sequence[Hashable]],
    speculate: bool = False,
) -> RemoteSites:
    """Meet the sites. A fit that goes on from the last keeps its order of columns."""
    check_parameters(model)
    names: tuple[Names, Names] = (None, None)
    if model._continues:
        names = (model._state.inputs.names, model._state.targets.names)
    return RemoteSites(engine, datasets, names, speculate, model._loss.robust)


def fit_remote(
    model: LMEstimator,
    sites: RemoteSites,
    setup: Setup,
    method: str = "joint",
    checkpoint: Path | None = None,
) -> None:
    if checkpoint is None:
        fit = model._train(sites, setup, method)
    else:
        file = Checkpoint(checkpoint, _identity(model, sites))

        def resume(
            labels: list[Hashable], summaries: list[Summary], rng: np.random.Generator
        ) -> tuple[Task, Snapshot]:
            return file.open(*setup(labels, summaries, rng))

        fit = model._train(sites, resume, method, file.record)
    model._keep(replace(model._state, fits=[fit]) if model._continues else learned_at(sites, fit))


def learned_at(sites: RemoteSites, fit: Fit) -> Learned:
    inputs = Columns(fit.architecture.widths[0], sites.input_names, sites.text_names)
    return Learned([fit], inputs, Columns(fit.architecture.outputs, sites.target_names, False))


def _identity(model: LMEstimator, sites: RemoteSites) -> dict[str, Any]:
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
        **{
            f"the checksum of site {label!r}": checksums
            for label, checksums in zip(sites.labels, sites.checksums, strict=True)
        },
    }


def _checksum(arrays: list[Any]) -> int:
    return zlib.crc32(b"".join(array.tobytes() for array in arrays))
