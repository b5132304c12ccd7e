"""Runs on a real SuperLink: ``python -m benchmarks.engines.on_flower PART``.

The parts are ``turbine [MAX_ITER]``, ``pace``, ``methods``, ``faults`` and ``private``.
"""

import json
import re
import sys
import tempfile
import time
from contextlib import contextmanager

import numpy as np
from examples.flower.federation import Federation, measurements

import fmlm
from benchmarks.data import generated
from benchmarks.engines import gap, gas_turbine, header, in_process, row
from fmlm import fedopt
from fmlm.federated import Limits, Site
from fmlm.federated.privacy.accounting import epsilon_of
from fmlm.federated.privacy.ledger import Ledger
from fmlm.storage.formats import CHECKPOINT, JOURNAL

TRUST = {"trust_coordinator": True}
SMALL = {"north": measurements(0.2, 0), "south": measurements(0.4, 1)}


@contextmanager
def running(sites, trust=True):
    with tempfile.TemporaryDirectory() as folder, Federation(folder) as federation:
        federation.start_link()
        for name, rows in sites.items():
            federation.add_site(name, *rows)
        limits = dict.fromkeys(sites, TRUST) if trust else federation.share_noise(sites)
        for name in sites:
            federation.start_node(name, **limits[name])
        yield federation


def submit(federation, sites, name, **config):
    output = federation.folder / f"{name}.fmlm"
    return federation.submit(sites=",".join(sites), output=str(output), **config), output


def train(federation, sites, name, **config):
    """The model, its exchanges and its seconds."""
    started = time.monotonic()
    run, output = submit(federation, sites, name, **config)
    facts = json.loads(re.findall(r'{"reason".*}', federation.wait(run))[-1])
    return fmlm.load(output), facts["exchanges"], time.monotonic() - started


def turbine(max_iter=1000):
    sites = gas_turbine()
    with running(sites) as federation:
        model, exchanges, seconds = train(federation, sites, "model", max_iter=int(max_iter))
    reference, epochs = in_process(sites, max_iter=int(max_iter)), model.n_iter_
    header("Epochs", "Exchanges", "An epoch", "Seconds an exchange", "Gap to the in-process fit")
    row(epochs, exchanges, exchanges / epochs, seconds / exchanges, gap(model, reference, sites))


def pace():
    """What an exchange takes when there is next to nothing to compute."""
    with running(SMALL) as federation:
        model, exchanges, total = train(federation, SMALL, "m", hidden_layer_sizes="5", max_iter=5)
    X, y = generated(1_000_000, 10, 1)
    started = time.perf_counter()
    Site(X, y, limits=Limits(**TRUST))
    checking = time.perf_counter() - started
    header("Exchanges", "Seconds in all", "Seconds an exchange", "To check a million rows")
    row(exchanges, total, model.result_.time / (exchanges - 2), checking)  # less the first and last


def methods():
    header("Method", "Exchanges", "Gap to the in-process run")
    with running(SMALL) as federation:
        small = {"federation": federation, "sites": SMALL, "hidden_layer_sizes": "5"}
        model, exchanges, _ = train(**small, name="average", method="average", max_iter=3)
        reference = in_process(SMALL, hidden_layer_sizes=(5,), method="average", max_iter=3)
        row("average, 3 epochs", exchanges, gap(model, reference, SMALL))

        model, exchanges, _ = train(**small, name="rounds", method="fedadam", rounds=4)
    X, y = map(np.concatenate, zip(*SMALL.values(), strict=True))
    scaled = {
        name: ((X_site - X.mean(0)) / X.std(0), (y_site - y.mean()) / y.std())
        for name, (X_site, y_site) in SMALL.items()
    }
    result = fedopt.run(fedopt.NetworkModel((2, 5, 1)), scaled, rounds=4, server=fedopt.FedAdam())
    expected = result.predict((X - X.mean(0)) / X.std(0)) * y.std() + y.mean()
    row("fedadam, 4 rounds", exchanges, np.abs(model.predict(X) - expected).max())


def faults():
    config = {"hidden_layer_sizes": "5", "max_iter": 6}
    unbroken = in_process(SMALL, hidden_layer_sizes=(5,), max_iter=6)
    header("Killed after step 2", "What happened", "Gap to an unbroken fit")

    def until_step_two(federation, name, **more):
        run, output = submit(federation, SMALL, name, **config, **more)
        checkpoint, deadline = output.with_suffix(".fmlm.checkpoint"), time.monotonic() + 600
        while not checkpoint.exists() or len(CHECKPOINT.read(checkpoint)["snapshot"]["losses"]) < 2:
            assert time.monotonic() < deadline
            time.sleep(0.2)
        return run, output

    def restart(federation, name):
        time.sleep(65)  # the SuperLink admits a key again once two heartbeats were missed
        federation.start_node(name, **TRUST)

    with running(SMALL) as federation:
        run, output = until_step_two(federation, "returns")
        federation.kill("south")
        restart(federation, "south")
        federation.wait(run)
        row("a SuperNode, which returns", "went on", gap(fmlm.load(output), unbroken, SMALL))

        run, _ = until_step_two(federation, "lost", timeout=45)
        federation.kill("south")
        try:
            federation.wait(run)
        except RuntimeError as error:
            named = re.findall(r"SiteError: (.*)", str(error))[-1]
        restart(federation, "south")
        model, exchanges, _ = train(federation, SMALL, "lost", **config)
        row(
            "a SuperNode", f"{named}; resumed in {exchanges} exchanges", gap(model, unbroken, SMALL)
        )

        until_step_two(federation, "coordinator")
        federation.kill("link")
        federation.start_link()
        model, exchanges, _ = train(federation, SMALL, "coordinator", **config)
        resumed = f"resumed in {exchanges} exchanges"
        row("the SuperLink and the ServerApp", resumed, gap(model, unbroken, SMALL))


def private():
    """A default run on three nodes, in which a node and then the coordinator are killed."""
    shifts = {"north": 0.2, "south": 0.3, "west": 0.5}
    sites = {name: measurements(shifts[name], seed) for seed, name in enumerate(shifts)}

    def wait_for(totals):
        checkpoint, deadline = output.with_suffix(".fmlm.checkpoint"), time.monotonic() + 900
        while not checkpoint.exists() or len(JOURNAL.read(checkpoint)["totals"]) < totals:
            assert time.monotonic() < deadline
            time.sleep(0.2)
        time.sleep(2.5)  # so that some nodes are at work on the next request

    with running(sites, trust=False) as federation:
        _, output = submit(federation, sites, "model")
        wait_for(10)
        federation.kill("south")
        time.sleep(65)
        federation.start_node("south", **federation.share_noise(sites)["south"])
        wait_for(20)
        federation.kill("link")
        federation.start_link()
        model, exchanges, seconds = train(federation, sites, "model")
        header("Site", "R² on new rows", "ε reported", "ε in its ledger", "Sharing sites")
        for name, spent in model.privacy_.items():
            charged = epsilon_of(Ledger(federation.folder / f"{name}.py.load.ledger").spent, 1e-5)
            score = model.score(*measurements(shifts[name], 9), name)
            row(name, score, f"{spent.epsilon:.9f}", f"{charged:.9f}", spent.sharing_sites)
    print(f"{model.n_iter_} rounds. After the restart, {exchanges} exchanges in {seconds:.0f} s.")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (turbine, pace, methods, faults, private)}
    parts[sys.argv[1]](*sys.argv[2:])
