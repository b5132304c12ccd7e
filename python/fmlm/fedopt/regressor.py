"""FedOpt across sites, ending in an ordinary regressor."""

import os
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fmlm import fedopt
from fmlm.estimators import LMRegressor
from fmlm.estimators.remote import fit_remote, introduce
from fmlm.federated.engine import Engine, Message, Replies
from fmlm.federated.progress import Snapshot
from fmlm.federated.task import Summary, Task


@dataclass(frozen=True)
class _Clients:
    """An engine that tells each site, with every request, the network and the scaling."""

    engine: Engine
    headers: Mapping[Hashable, Message]

    @property
    def labels(self) -> Sequence[Hashable]:
        return list(self.headers)

    def exchange(self, requests: Mapping[Any, Message]) -> Replies:
        return self.engine.exchange(
            {site: {**self.headers[site], **request} for site, request in requests.items()}
        )


def fit_by_rounds(
    engine: Engine,
    hidden_layer_sizes: tuple[int, ...] = (30,),
    activation: str = "tanh",
    seed: int = 0,
    checkpoint: str | os.PathLike[str] | None = None,
    **options: Any,
) -> LMRegressor:
    """One network for all sites' rows, standardised together. ``options`` go to `fedopt.run`."""
    model = LMRegressor(hidden_layer_sizes, activation, alpha=0, max_iter=0, random_state=seed)
    sites = introduce(model, engine, {0: sorted(engine.labels, key=str)})

    def trained(
        labels: list[Hashable], summaries: list[Summary], rng: np.random.Generator
    ) -> tuple[Task, Snapshot]:
        task, start = model._setup()(labels, summaries, rng)
        result = fedopt.run(
            fedopt.NetworkModel(task.architecture.widths, activation, seed=seed),
            _Clients(engine, sites.headers(task)[0]),
            seed=seed,
            checkpoint=checkpoint,
            checkpoint_seconds=0,
            context={"the sites' checksums": sites.checksums, "the columns": sites.input_names},
            **options,
        )
        return task, replace(start, weights=result.weights.astype(float))

    # A fit of no steps from FedOpt's weights measures them, and makes them a model.
    fit_remote(model, sites, trained)
    (fit,) = model._state.fits
    result = replace(fit.result, message=f"Ran {options['rounds']} rounds of FedOpt.")
    model._learned = replace(model._state, fits=[replace(fit, result=result)])
    return model.set_params(max_iter=LMRegressor.max_iter)
