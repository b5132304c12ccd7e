"""The ServerApp. ``docs/flower.md`` lists the keys of its run configuration."""

import json
from logging import getLogger
from pathlib import Path
from typing import Any

from fmlm import fedopt
from fmlm._extras import needs_extra
from fmlm.estimators import LMRegressor, MultiDatasetRegressor, save
from fmlm.flower.engine import FlowerSites
from fmlm.flower.wire import listed
from fmlm.sharing import PartialPooling, RandomMasks

with needs_extra("flower"):
    from flwr.app import Context
    from flwr.serverapp import Grid, ServerApp

app = ServerApp()

_SHARINGS = {"pooling": PartialPooling, "masks": RandomMasks}
_SERVERS = {"fedavg": fedopt.FedAvg, "fedadam": fedopt.FedAdam}
_STEPS = ("joint", "average")
# The keys that are passed on as they are.
_OF_STEPS = ("activation", "loss", "alpha", "goal", "tol", "max_iter", "max_time", "uncertainty")
_OF_ROUNDS = ("activation", "rounds", "epochs", "client_rate", "batch_size", "clients_per_round")
_OWN = (
    "sites",
    "output",
    "method",
    "hidden_layer_sizes",
    "sharing",
    "server_rate",
    "seed",
    "epsilon",
)
_OF_ENGINE = ("timeout", "retries")


@app.main()
def _main(grid: Grid, context: Context) -> None:
    config = {key.replace("-", "_"): value for key, value in context.run_config.items()}
    if unknown := set(config) - {*_OWN, *_OF_STEPS, *_OF_ROUNDS, *_OF_ENGINE}:
        raise ValueError(f"the run configuration has the unknown keys {sorted(unknown)}")
    output = Path(str(config.get("output", "")))
    if not output.is_absolute() or output.is_dir():
        raise ValueError("output must be the absolute path of a file on the SuperLink's machine")
    sites = FlowerSites(grid, listed(config.get("sites", "")), **_among(config, _OF_ENGINE))
    checkpoint = output.with_name(f"{output.name}.checkpoint")
    model = _train(sites, config, checkpoint)
    save(model, output)
    facts = {"reason": model.result_.reason, "epochs": model.n_iter_, "exchanges": sites.exchanges}
    for site, spent in (getattr(model, "privacy_", None) or {}).items():
        getLogger("flwr").info("Site %r: %s", site, spent)
    getLogger("flwr").info("%s Saved %s. %s", model.result_.message, output, json.dumps(facts))


def _train(
    sites: FlowerSites, config: dict[str, Any], checkpoint: Path
) -> MultiDatasetRegressor | LMRegressor:
    log = getLogger("flwr").info
    hidden = tuple(map(int, listed(config.get("hidden_layer_sizes", 30))))
    method, seed = _choice(config, "method", [*_STEPS, *_SERVERS]), config.get("seed", 0)
    if method in _STEPS:
        return MultiDatasetRegressor(
            hidden,
            method=method,
            sharing=_SHARINGS[_choice(config, "sharing", list(_SHARINGS))](),
            random_state=seed,
            callback=lambda epoch: log("epoch %d: loss %.6g", epoch.number, epoch.loss),
            **_among(config, _OF_STEPS),
        ).fit_sites(sites, checkpoint, epsilon=config.get("epsilon") or None)
    rate = [config["server_rate"]] if config.get("server_rate") else []
    options = {"rounds": 100, **_among(config, _OF_ROUNDS)}
    if not options.get("client_rate"):
        options.pop("client_rate", None)
    return fedopt.fit_regressor(
        sites,
        hidden,
        seed=seed,
        checkpoint=checkpoint,
        checkpoint_seconds=0,
        server=_SERVERS[method](*rate),
        callback=lambda run: log("round %d: loss %.6g", *run.history[-1][:2]),
        **options,
    )


def _choice(config: dict[str, Any], key: str, choices: list[str]) -> str:
    """The first choice is the default."""
    if (value := config.get(key, choices[0])) not in choices:
        raise ValueError(f"{key} must be one of {choices}, got {value!r}")
    return value


def _among(config: dict[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: config[key] for key in keys if key in config}
