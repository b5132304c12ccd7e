"""fmlm's test error as a fit goes on."""

import time
import warnings

import fmlm
from benchmarks.large import problem, test_error, widths
from benchmarks.networks.peers import torch_layers
from fmlm.network import Network


def trace(name, hidden, threads, seconds, target=0.0, **parameters):
    """(seconds since the call of ``fit``, test error) after each step. The fit is not told of the
    time that it has, and scoring is not counted. A regressor starts from the peers' weights; a
    classifier takes no given ones."""
    X, y, X_test, _ = problem(name)
    if y.ndim == 1:
        model = fmlm.LMClassifier(hidden, random_state=0)
    else:
        layers = torch_layers(widths(name, hidden), 0)
        model = fmlm.LMRegressor.from_weights([a[:-1] for a in layers], [a[-1] for a in layers])
    model.set_params(warm_start=True, n_jobs=threads, **parameters)
    setup, train, tasks, points = model._setup, model._train, [], []

    def remembering(**named):
        def made(*given):
            tasks.append(setup(**named)(*given))
            return tasks[0]

        return made

    def watcher(_, snapshot):
        nonlocal started
        now, task = time.perf_counter(), tasks[0][0]
        weights = task.sharing.networks(snapshot.weights)[0]
        network = Network(task.architecture, weights, task.inputs[0], task.targets[0])
        points.append((now - started, test_error(name, network.predict(X_test, threads))))
        started += time.perf_counter() - now
        return points[-1][0] > seconds or points[-1][1] <= target

    model._setup = remembering
    model._train = lambda *arguments, **named: train(*arguments, **named, watcher=watcher)
    with warnings.catch_warnings(action="ignore"):
        started = time.perf_counter()
        model.fit(X, y)
    return points
