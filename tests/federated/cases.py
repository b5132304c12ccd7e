"""Small federations, and engines to watch or spoil their messages."""

import re
from pathlib import Path

import numpy as np

import fmlm
from fmlm.federated import Limits, Site, public_key


def rows(seed, count=300, outputs=1):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(count, 3)) * [1, 10, 0.1] + [0, 100, 5]
    y = np.sin(X[:, :1] + np.arange(outputs)) + 0.02 * (1 + seed % 3) * X[:, 1:2]
    return X, (y + rng.normal(0, 0.05, y.shape)).squeeze()


def three_sites(count=300, outputs=1):
    labels = ["west", "north", "south"]
    return {label: rows(k, count + 50 * k, outputs) for k, label in enumerate(labels)}


def regressor(**parameters):
    defaults = {"hidden_layer_sizes": (6,), "max_iter": 12, "random_state": 0}
    return fmlm.MultiDatasetRegressor(**defaults | parameters)


def in_process(data, **parameters):
    X, y, *weights = map(np.concatenate, zip(*data.values(), strict=True))
    labels = np.repeat(list(data), [len(part[0]) for part in data.values()])
    return regressor(curvature="exact", **parameters).fit(X, y, labels, *weights)


def assert_same(model, other, data):
    assert (model.datasets_, model.loss_curve_) == (other.datasets_, other.loss_curve_)
    for label, (X, *_) in data.items():
        np.testing.assert_array_equal(model.predict(X, label), other.predict(X, label))


def private(data, folder=None, **limits):
    """Sites with a budget. Given a folder for their keys, they share the noise."""
    own = {label: {} for label in data}
    if folder:
        keys = {label: folder / f"{label}.key" for label in data}
        peers = [public_key(path) for path in keys.values()]
        own = {label: {"key": path, "peers": peers} for label, path in keys.items()}
    return {label: Site(*data[label], limits=Limits(**own[label], **limits)) for label in data}


def documented_fields(name="federation"):
    page = (Path(__file__).parents[2] / f"docs/{name}.md").read_text()
    table = re.findall(r"^\| (\w+) (request|reply) \|(.*)\|$", page, re.MULTILINE)
    return {(task, way): set(re.findall(r"`(\w+)`", text)) for task, way, text in table}


class Wire:
    """An engine that keeps every message, and lets `tamper` change the replies."""

    def __init__(self, data, slow=False, tamper=lambda label, number, reply: reply):
        self.sites = {
            label: part if isinstance(part, Site) else Site(*part) for label, part in data.items()
        }
        self.labels, self.slow, self.tamper = list(data), slow, tamper
        self.exchanges, self.messages = 0, []

    def exchange(self, requests):
        self.exchanges += 1
        for label, request in requests.items():
            reply = self.sites[label](request)
            self.messages.append((request, reply))
            yield label, self.tamper(label, self.exchanges, reply)
