"""Rounds and bytes to the same test error: joint LM, the averaged step, FedAvg and FedAdam.

    FMLM_DATA=... python -m benchmarks.fedopt_rounds [gas_turbine] [beijing_air]

All train one 30-unit network, wholly shared, from the same weights and with the same scaling. A
round is one request to every site and its replies; bytes are those of the values, both ways.
"""

import sys
import warnings
from functools import partial
from itertools import product

import numpy as np

import fmlm
from benchmarks.data import site_table
from benchmarks.engines import Metered
from benchmarks.sites import split
from fmlm import fedopt
from fmlm.federated import Site, ThreadEngine

HIDDEN = 30
ROWS_A_SITE = 4000
MARGINS = (0.25, 0.10, 0.05)  # the targets, above the test error that joint LM ends on
MOST_EPOCHS = 150

CLIENT_RATES = (0.003, 0.01, 0.03, 0.1)
LOCAL_EPOCHS = (1, 5)
SERVERS = {
    "FedAvg": [fedopt.FedAvg(rate) for rate in (0.5, 1, 2)],
    "FedAdam": [fedopt.FedAdam(rate, beta2=0.99, tau=1e-3) for rate in (0.01, 0.03, 0.1, 0.3)],
}
# Successive halving: how many of the best settings run for how many rounds.
RUNGS = ((None, 40), (6, 200), (2, 1500))


class Comparison:
    """One table's split. Each method gives a trace: rows of rounds, bytes and test error."""

    def __init__(self, name):
        X, y, sites = site_table(name)
        train, test = split(sites, ROWS_A_SITE, seed=0)
        labels = np.unique(sites).tolist()
        own = [train[sites[train] == label] for label in labels]
        self.sites = {
            label: Site(X[rows], y[rows]) for label, rows in zip(labels, own, strict=True)
        }
        self.model = fedopt.NetworkModel((X.shape[1], HIDDEN, 1))

        everything = [np.ones(shape) for shape in self.model.architecture.shapes]
        self.estimator = partial(
            fmlm.MultiDatasetRegressor,
            (HIDDEN,),
            sharing=dict.fromkeys(labels, everything),
            tol=0,
            random_state=0,
        )
        (start,) = (
            self.estimator(max_iter=0).fit_sites(self.sites)._state.fits
        )  # weights and scaling
        self.model.initial_weights = start.snapshot.weights.astype(np.float32)

        places = np.searchsorted(labels, sites)
        center, scale = (
            np.array([getattr(each, part)[0] for each in start.targets])[places]
            for part in ("center", "scale")
        )
        X, scaled = (X - start.inputs.center) * start.inputs.gain, (y - center) / scale
        self.clients = {site: (X[rows], scaled[rows]) for site, rows in enumerate(own)}
        self.test = X[test].astype(np.float32), scaled[test], scale[test] / y[test].std()

    def error(self, weights):
        """Test RMSE over the target's standard deviation."""
        X, y, scale = self.test
        return np.sqrt(np.mean(((self.model.predict(weights, X) - y) * scale) ** 2))

    def lm(self, method, slow=False):
        trace = []

        def watch(epoch):
            trace.append(
                (sites.exchanges, sites.down + sites.up, self.error(epoch.snapshot.weights))
            )

        with ThreadEngine(self.sites) as engine:
            sites = Metered(engine, slow)
            self.estimator(method=method, max_iter=MOST_EPOCHS, callback=watch).fit_sites(sites)
        return np.array(trace)

    def sgd(self, settings, rounds, goal):
        trace, (server, rate, epochs) = [], settings

        def watch(result):
            record = result.history[-1]
            sent = record.bytes_down + record.bytes_up + (trace[-1][1] if trace else 0)
            trace.append((record.round, sent, self.error(result.weights)))
            return trace[-1][2] <= goal

        try:
            with warnings.catch_warnings(action="error", category=fedopt.ClientWarning):
                fedopt.run(
                    self.model,
                    self.clients,
                    rounds=rounds,
                    server=server,
                    epochs=epochs,
                    client_rate=rate,
                    clients_per_round=len(self.clients),
                    callback=watch,
                )
        except (fedopt.RoundError, fedopt.ClientWarning):
            trace.append((rounds, np.inf, np.inf))  # diverged
        return np.array(trace)

    def tuned(self, servers, goal):
        """The longest trace of every setting. They are tuned on the test error, in their favour."""
        settings = list(product(servers, CLIENT_RATES, LOCAL_EPOCHS))
        traces, ranking = {}, range(len(settings))
        for count, rounds in RUNGS:
            traces |= {k: self.sgd(settings[k], rounds, goal) for k in ranking[:count]}
            ranking = sorted(ranking[:count], key=lambda k: traces[k][:, 2].min())
        return [(settings[k], trace) for k, trace in traces.items()]


def cell(runs, target):
    """The fewest rounds in which any of the runs reached the target, and the bytes until then."""
    hits = [
        tuple(trace[trace[:, 2] <= target][0]) for _, trace in runs if trace[:, 2].min() <= target
    ]
    if not hits:
        return f"not in {max(trace[-1, 0] for _, trace in runs):,.0f}"
    rounds, sent, _ = min(hits)
    return f"{rounds:,.0f}; {sent / 1e6:.3g} MB"


def main():
    for name in sys.argv[1:] or ("gas_turbine", "beijing_air"):
        comparison = Comparison(name)
        joint = comparison.lm("joint", slow=True)
        targets = [joint[-1, 2] * (1 + margin) for margin in MARGINS]
        methods = {
            "joint LM, as on Flower": [(None, joint)],
            "joint LM, as on Dask": [(None, comparison.lm("joint"))],
            "averaged step": [(None, comparison.lm("average"))],
        }
        for method, servers in SERVERS.items():
            methods[method] = comparison.tuned(servers, targets[-1])

        columns = (f"To {t:.4f} (+{m:.0%})" for t, m in zip(targets, MARGINS, strict=True))
        print(f"| {name} | {' | '.join(columns)} | Lowest error | Its rates, epochs |")
        print("| --- " * (len(targets) + 3) + "|")
        for method, runs in methods.items():
            settings, trace = min(runs, key=lambda run: run[1][:, 2].min())
            tuning = f"{settings[0].rate:g}, {settings[1]:g}, {settings[2]}" if settings else ""
            cells = " | ".join(cell(runs, target) for target in targets)
            print(f"| {method} | {cells} | {trace[:, 2].min():.4f} | {tuning} |", flush=True)
        print()


if __name__ == "__main__":
    main()
