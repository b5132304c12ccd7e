"""Real worker processes, on loopback."""

import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial

import numpy as np
import pandas as pd
import psutil
import pytest

import fmlm
from federated.cases import assert_same, in_process, regressor, rows, three_sites
from fmlm import fedopt
from fmlm.federated import Limits, SiteError

distributed = pytest.importorskip("distributed")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")

from fmlm.federated import DaskSites  # noqa: E402
from fmlm.fedopt import DaskClients  # noqa: E402

DATA = three_sites()


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 100}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        yield cluster


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster) as client:
        client.wait_for_workers(2, timeout=60)
        yield client


def loaders(data):
    return {label: partial(tuple, tables) for label, tables in data.items()}


def holders(client):
    """The workers that hold data."""
    return [worker for worker, keys in client.has_what().items() if keys]


def kill_a_worker(client):
    psutil.Process(client.run(os.getpid)[holders(client)[0]]).kill()


@pytest.mark.parametrize("method", ["joint", "average"])
def test_every_kind_of_source_gives_the_bits_of_a_local_fit(client, method):
    data = DATA | {"east": rows(5), "centre": rows(6)}
    sites = {
        "west": data["west"],
        "north": loaders(data)["north"],
        "south": client.submit(loaders(data)["south"]),
        "east": tuple(client.scatter(list(data["east"]))),
        "centre": (da.from_array(data["centre"][0], 100), data["centre"][1].tolist()),
    }
    model = regressor(method=method, max_iter=6).fit_sites(DaskSites(client, sites))
    assert_same(model, in_process(data, method=method, max_iter=6), data)


def test_gas_turbine(client, data_dir):
    frame = pd.read_csv(data_dir / "multisite/gas_turbine.csv")
    inputs = frame.columns.drop(["year", "NOX", "CO"])
    data = {k: (part[inputs].to_numpy(), part["NOX"]) for k, part in frame.groupby("year")}
    sites = DaskSites(client, data)
    model = regressor(hidden_layer_sizes=30).fit_sites(sites)
    assert_same(model, in_process(data, hidden_layer_sizes=30), data)
    assert len(holders(client)) == 2


@pytest.mark.parametrize("source", [dict, loaders])
def test_a_killed_worker_changes_nothing(client, source):
    model = regressor(callback=lambda epoch: epoch.number == 4 and kill_a_worker(client))
    assert_same(model.fit_sites(DaskSites(client, source(DATA))), in_process(DATA), DATA)


def test_rows_that_only_a_killed_worker_had_are_named_and_the_fit_resumes(client, tmp_path):
    def scattered():
        return DaskSites(
            client, {k: tuple(client.scatter(list(v), hash=False)) for k, v in DATA.items()}
        )

    model = regressor(callback=lambda epoch: epoch.number == 4 and kill_a_worker(client))
    with pytest.raises(SiteError, match=r"site '\w+' was lost"):
        model.fit_sites(scattered(), tmp_path / "file")
    client.wait_for_workers(2, timeout=60)
    assert_same(regressor().fit_sites(scattered(), tmp_path / "file"), in_process(DATA), DATA)


COORDINATOR = """
import sys, distributed, psutil
from federated.cases import regressor, three_sites
from fmlm.federated import DaskSites
model = regressor(callback=lambda epoch: epoch.number == 5 and psutil.Process().kill())
model.fit_sites(DaskSites(distributed.Client(sys.argv[1]), three_sites()), sys.argv[2])
"""


def test_a_killed_coordinator_resumes(client, tmp_path):
    command = [sys.executable, "-c", COORDINATOR, client.scheduler.address, tmp_path / "file"]
    assert subprocess.run(command, cwd=os.path.dirname(os.path.dirname(__file__))).returncode
    steps = []
    model = regressor(callback=lambda epoch: steps.append(epoch.number))
    model.fit_sites(DaskSites(client, DATA), tmp_path / "file")
    assert steps[0] == 6
    assert_same(model, in_process(DATA), DATA)


def test_ctrl_c_during_an_exchange_keeps_the_steps_so_far(client, request):
    # A job that a shell starts in the background ignores the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(partial(signal.signal, signal.SIGINT, before))

    def interrupt(epoch):
        if epoch.number == 3:
            threading.Timer(0.005, signal.raise_signal, [signal.SIGINT]).start()

    model = regressor(callback=interrupt, max_iter=1000, tol=0)
    with pytest.raises(KeyboardInterrupt):
        model.fit_sites(DaskSites(client, DATA))
    assert model.result_.reason == "interrupted"
    assert_same(model, in_process(DATA, max_iter=model.n_iter_, tol=0), DATA)


def test_sites_that_fail_or_hang_are_named(client, tmp_path):
    missing = partial(np.load, tmp_path / "missing.npy")
    with pytest.raises(SiteError, match="site 'south' raised FileNotFoundError"):
        regressor().fit_sites(DaskSites(client, DATA | {"south": missing}))
    X, y = DATA["west"]
    with pytest.raises(SiteError, match="site 'west' refused: y contains NaN"):
        regressor().fit_sites(DaskSites(client, DATA | {"west": (X, y * np.nan)}))
    with pytest.raises(SiteError, match=r"site 'a' did not answer within 0.3 s"):
        regressor().fit_sites(DaskSites(client, {"a": partial(time.sleep, 2)}, timeout=0.3))


def partitioned(kind, X, y):
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=y)
    parts = dd.from_pandas(frame, npartitions=4)
    # The first partition of this one is empty.
    padded = dd.from_pandas(pd.concat([frame * np.nan, frame], ignore_index=True), 3)
    padded = padded.repartition(npartitions=4).dropna()
    return {
        "arrays": (da.from_array(X, (250, 2)), da.from_array(y, 400)),
        "array and NumPy": (da.from_array(X, (250, 3)), y),
        "frames": (parts[["a", "b", "c"]], parts["y"]),
        "filtered frames": (padded[["a", "b", "c"]], padded[["y"]]),
        "frame and pandas": (parts[["a", "b", "c"]], frame[["y"]]),
        "frame and array": (parts[["a", "b", "c"]], da.from_array(y, 700)),
    }[kind]


@pytest.mark.parametrize(
    "kind",
    [
        "arrays",
        "array and NumPy",
        "frames",
        "filtered frames",
        "frame and pandas",
        "frame and array",
    ],
)
def test_partitions_are_one_dataset(client, kind):
    X, y = rows(0, 900)
    weights = {"arrays": np.arange(900) % 3, "frames": 2.0}.get(kind)
    settings = {"hidden_layer_sizes": 4, "max_iter": 6, "random_state": 0, "curvature": "exact"}
    model = fmlm.LMRegressor(**settings).fit(*partitioned(kind, X, y), weights)
    assert model.result_.kernel == "remote"
    local = fmlm.LMRegressor(**settings).fit(X, y, weights)
    np.testing.assert_allclose(model.predict(X), local.predict(X), rtol=0, atol=1e-8)
    assert hasattr(model, "feature_names_in_") == ("frame" in kind)


def test_rows_keep_their_targets_through_a_merge(client):
    X, y = rows(0, 900)
    frame = merged_frame()
    model = fmlm.LMRegressor(4, max_iter=10, random_state=0).fit(frame[["a", "b", "c"]], frame.y)
    assert model.score(X, y) > 0.98


def merged_frame():
    X, y = rows(0, 900)
    inputs = pd.DataFrame(X, columns=["a", "b", "c"]).assign(key=range(900))
    targets = pd.DataFrame({"key": range(900), "y": y, "high": y > np.median(y)}).iloc[::-1]
    return dd.from_pandas(inputs, 4).merge(dd.from_pandas(targets, 4), on="key")


@pytest.mark.parametrize("call", ["score", "classify", "datasets", "sites", "validation"])
def test_every_entry_computes_a_shuffled_frame_once(client, call):
    frame, settings = merged_frame(), {"hidden_layer_sizes": 4, "max_iter": 10, "random_state": 0}
    X, local = frame[["a", "b", "c"]], frame.compute()
    test = local[["a", "b", "c"]], local.y
    model, multi = fmlm.LMRegressor(**settings), fmlm.MultiDatasetRegressor(**settings)
    score = {
        "score": lambda: model.fit(*test).score(X, frame.y),
        "classify": lambda: fmlm.LMClassifier(**settings).fit(X, frame.high).score(X, frame.high),
        "datasets": lambda: multi.fit(X, frame.y, frame.high).score(X, frame.y, frame.high),
        "sites": lambda: multi.fit_sites(DaskSites(client, {0: (X, frame.y)})).score(*test, 0),
        "validation": lambda: model.fit(X, frame.y, validation=(X, frame.y)).score(*test),
    }[call]()
    assert score > 0.9


@pytest.mark.parametrize(("cases", "copies"), [(60, 3), (400, 4)])
def test_copies_in_different_partitions_are_found(client, cases, copies):
    X, y = (np.concatenate([table] * copies) for table in rows(0, cases))
    settings = {"hidden_layer_sizes": 6, "max_iter": 7, "random_state": 0, "curvature": "exact"}
    model = fmlm.LMRegressor(**settings).fit(da.from_array(X, cases), da.from_array(y, cases))
    local = fmlm.LMRegressor(**settings).fit(X, y)
    np.testing.assert_allclose(model.predict(X), local.predict(X), atol=1e-4)


def test_a_paused_worker_is_given_no_rows(client):
    def set_status(name, dask_worker):
        dask_worker.memory_manager.memory_pause_fraction = False
        dask_worker.status = distributed.core.Status[name]

    paused = [min(client.nthreads())]
    client.run(set_status, "paused", workers=paused)
    try:
        while len(client.sync(client.scheduler.ncores_running)) > 1:
            time.sleep(0.05)
        assert_same(
            regressor().fit_sites(DaskSites(client, DATA, timeout=20)), in_process(DATA), DATA
        )
    finally:
        client.run(set_status, "running", workers=paused)


def test_a_download_is_not_cut_short_by_the_polling(client, monkeypatch):
    fetch = distributed.Future.result

    def slow(future, timeout=None):
        if timeout is not None and timeout < 5:
            raise TimeoutError
        return fetch(future, timeout)

    monkeypatch.setattr(distributed.Future, "result", slow)
    assert regressor(max_iter=1).fit_sites(DaskSites(client, DATA, timeout=20)).n_iter_ == 1


def test_partitions_that_do_not_match_are_refused(client):
    X, y = partitioned("frames", *rows(0, 900))
    with pytest.raises(SiteError, match="different indexes"):
        fmlm.LMRegressor().fit(X, y.map_partitions(lambda part: part[::-1]))
    with pytest.raises(ValueError, match="X has 900 rows"):
        fmlm.LMRegressor().fit(X, np.zeros(899))


def test_without_a_cluster_collections_are_computed_here():
    X, y = rows(0)
    model = fmlm.LMRegressor(4, random_state=0).fit(da.from_array(X, 100), da.from_array(y, 100))
    assert model.loss_curve_ == fmlm.LMRegressor(4, random_state=0).fit(X, y).loss_curve_


@pytest.mark.parametrize("width", [8, 70_000])
def test_fedopt_has_the_bits_of_a_local_run_though_a_worker_dies(client, width):
    rng = np.random.default_rng(0)
    tables = [pd.DataFrame(rng.normal(size=(20 * k, 2)), columns=["a", "b"]) for k in range(6)]
    data = {k: (X[["b", "a"]] if k % 2 else X, X["a"] ** 2) for k, X in enumerate(tables)}
    model = fedopt.NetworkModel((2, width, 1))
    options = {"rounds": 4, "clients_per_round": 4, "server": fedopt.FedAdam(), "client_rate": 1e-5}

    def watch(result):
        if len(result.history) == 2:
            assert len(holders(client)) == 2
            kill_a_worker(client)

    remote = fedopt.run(model, DaskClients(client, model, data), callback=watch, **options)
    local, reordered = fedopt.run(model, data, **options), data[5][0]
    np.testing.assert_array_equal(remote.weights, local.weights)
    np.testing.assert_array_equal(remote.predict(reordered), local.predict(reordered))


def test_fedopt_trains_a_torch_model(client):
    torch = pytest.importorskip("torch")
    data = {k: (X - X.mean(axis=0), y) for k, (X, y) in DATA.items()}
    model = fedopt.TorchModel(torch.nn.Linear(3, 1), "squared_error")
    local = fedopt.run(model, data, rounds=2, client_rate=1e-3)
    remote = fedopt.run(model, DaskClients(client, model, data), rounds=2, client_rate=1e-3)
    np.testing.assert_array_equal(remote.weights, local.weights)


def test_a_budget_outlives_its_worker(client):
    def kill(epoch):
        if epoch.number == 5:
            kill_a_worker(client)

    sites = DaskSites(client, loaders(DATA), limits=Limits())
    model = regressor(max_iter=25, callback=kill).fit_sites(sites)
    assert model.privacy_["west"].epsilon == pytest.approx(8)
    assert np.mean([model.score(*DATA[name], name) for name in DATA]) > 0.7
    with pytest.raises(SiteError, match="epsilon=8 is spent"):
        regressor().fit_sites(sites)


def test_each_site_can_have_its_own_limits(client, tmp_path):
    limits = {"west": Limits(epsilon=3, ledger=tmp_path / "west"), "north": Limits(), "south": None}
    spent = regressor(max_iter=2).fit_sites(DaskSites(client, DATA, limits=limits)).privacy_
    assert [spent[name].epsilon for name in DATA] == pytest.approx([3, 8, np.inf])
    with pytest.raises(SiteError, match="epsilon=3 is spent"):
        regressor().fit_sites(DaskSites(client, DATA, limits=limits))
    with pytest.raises(ValueError, match="cannot share a key or a ledger"):
        DaskSites(client, DATA, limits=limits["west"])
    with pytest.raises(ValueError, match="the same labels"):
        DaskSites(client, DATA, limits={"west": None})
