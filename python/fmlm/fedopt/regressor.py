"""FedOpt across sites, ending in an ordinary regressor."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from fmlm.estimators import LMRegressor
from fmlm.estimators.learned import Learned
from fmlm.estimators.remote import columns_at, introduce
from fmlm.federated.engine import Engine, Message, Replies
from fmlm.federated.simulation import engine_for
from fmlm.fedopt.network_model import NetworkModel
from fmlm.fedopt.site import TrainingSite
from fmlm.fedopt.training import run
from fmlm.network import Network
from fmlm.training.fit import Fit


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


def fit_regressor(
    sites: Mapping[Any, Any] | Engine,
    hidden_layer_sizes: tuple[int, ...] = (30,),
    activation: str = "tanh",
    *,
    rounds: int,
    seed: int = 0,
    **options: Any,
) -> LMRegressor:
    """Train one network on all sites' raw rows by `run`, and return it as an `LMRegressor`.

    The sites first report their columns' means and spreads, by which all are standardised alike.
    The model predicts in the data's units, and can be saved and exported like any other.

    Parameters
    ----------
    sites : mapping of label to (X, y), or FlowerSites
    hidden_layer_sizes, activation
        As in `LMRegressor`.
    rounds, seed, **options
        As in `run`, but for ``validation``. The losses that a ``callback`` sees are standardised.
        ``client_rate`` is by default 1 over the widest layer, up to 0.1, which keeps SGD stable.

    Examples
    --------
    >>> import numpy as np
    >>> from fmlm import fedopt
    >>> X = np.linspace(300, 400, 200)[:, None]
    >>> sites = {site: (X[site::4], (X[site::4] - 350) ** 2) for site in range(4)}
    >>> fedopt.fit_regressor(sites, (8,), rounds=200, epochs=5).score(X, (X - 350) ** 2) > 0.99
    True
    """
    if "validation" in options:
        raise TypeError("fit_regressor takes no validation rows; score the model that it returns")
    model = LMRegressor(hidden_layer_sizes, activation, alpha=0, random_state=seed)
    with engine_for(sites, TrainingSite, options.get("n_jobs")) as engine:
        if not engine.labels:
            raise ValueError("there are no sites")
        met = introduce(model, engine, {0: sorted(engine.labels, key=str)}, "FedOpt")
        task, _ = model._setup()(met.labels, met.summarize(), model._generator())
        context = {"the sites' checksums": met.checksums, "the columns": met.alignment.input_names}
        options["context"] = {**context, **(options.get("context") or {})}
        options.setdefault("client_rate", min(0.1, 1 / max(task.architecture.widths[:-1])))
        result = run(
            NetworkModel(task.architecture.widths, activation, seed=seed),
            _Clients(engine, met.headers(task)[0]),
            rounds=rounds,
            seed=seed,
            **options,
        )
    network = Network(
        task.architecture, result.weights.astype(float), task.inputs[0], task.targets[0]
    )
    message = f"Ran {len(result.history)} rounds of FedOpt."
    model._learned = Learned(
        [Fit.of(network, task.loss, "max_iter", message)], *columns_at(model, met.alignment)
    )
    return model
