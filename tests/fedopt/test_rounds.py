"""The rounds, against clients and engines whose answers are known."""

import math
import threading
import tracemalloc
from collections import Counter
from dataclasses import dataclass
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fmlm import fedopt
from fmlm.federated.engine import ThreadEngine
from fmlm.storage.formats import ROUNDS


@dataclass
class Linear:
    """Least squares in plain NumPy: the rounds know no model, so any will do."""

    n_trained: int = 2
    description = "linear"

    def __post_init__(self):
        self.initial_weights = np.zeros(self.n_trained)
        self.batches = []

    def prepare(self, X, y):
        return X.astype(float), y.astype(float)

    def train(self, weights, X, y, order, *, batch_size, rate, seed):
        weights, total = weights.copy(), 0.0
        for rows in np.split(order, range(batch_size, len(order), batch_size)):
            errors = X[rows] @ weights - y[rows]
            weights -= rate * 2 * errors @ X[rows] / len(rows)
            total += errors @ errors
            if self.batches is not None:
                self.batches.append(rows)
        return weights, total / len(order), math.nan

    def evaluate(self, weights, X, y):
        return np.mean((X @ weights - y) ** 2), math.nan

    def predict(self, weights, X):
        return X @ weights


def rows(size, columns=2):
    generator = np.random.default_rng(size)
    X = generator.normal(size=(size, columns))
    return X, X[:, 0] - 2 * X[:, 1] + 0.1 * generator.normal(size=size)


def clients(*sizes):
    return {f"n{size}": rows(size) for size in sizes}


def sends(change=0.0, rows=1, **fields):
    reply = {"change": np.full(2, change), "rows": rows, "epochs": 1, "loss": 1.0, "accuracy": 0.5}
    return lambda _: reply | fields


def run_on(sites, timeout=30, **settings):
    with ThreadEngine(sites, timeout=timeout) as engine:
        return fedopt.run(Linear(), engine, **{"rounds": 1} | settings)


def assert_same(first, second):
    np.testing.assert_array_equal(first.weights, second.weights)
    np.testing.assert_array_equal(first.history, second.history)


def test_changes_are_weighted_by_rows():
    result = run_on({"a": sends(0.0, 1, loss=8.0), "b": sends(4.0, 3, loss=0.0)})
    assert result.weights.tolist() == [3, 3]
    assert result.history[0].train_loss == 2
    assert run_on({"a": sends(4.0)}, server=fedopt.FedAvg(rate=0.5)).weights.tolist() == [2, 2]


@pytest.mark.parametrize(
    ("corrected", "expected"), [(True, [0.050000, 0.108518]), (False, [0.041482, 0.111248])]
)
def test_both_forms_of_fedadam(corrected, expected):
    server = fedopt.FedAdam(0.1, beta1=0.9, beta2=0.99, tau=1e-3, bias_correction=corrected)
    weights = [run_on({"a": sends(0.01)}, rounds=n, server=server).weights[0] for n in (1, 2)]
    assert weights == pytest.approx(expected, abs=5e-7)


@given(st.sets(st.integers(1, 40), min_size=1, max_size=6))
def test_one_full_batch_step_is_gradient_descent_on_the_pooled_rows(sizes):
    data = clients(*sizes)
    X, y = map(np.concatenate, zip(*data.values(), strict=True))
    result = fedopt.run(Linear(), data, rounds=1, batch_size=40, validation=(X, y))
    np.testing.assert_allclose(result.weights, 0.1 * 2 * y @ X / len(y))
    assert result.history[0].train_loss == pytest.approx(np.mean(y**2))
    assert result.history[0].validation_loss == pytest.approx(np.mean((result.predict(X) - y) ** 2))


def test_batches_run_across_epochs_and_the_history_counts_them():
    model = Linear()
    record = fedopt.run(model, clients(21), rounds=1, epochs=3).history[0]
    assert list(map(len, model.batches)) == [20, 20, 20, 3]
    epochs = np.concatenate(model.batches).reshape(3, 21)
    assert (np.sort(epochs) == np.arange(21)).all()
    assert len(np.unique(epochs, axis=0)) == 3
    assert (record.examples, record.local_epochs, record.clients) == (63, 3, 1)
    assert (record.bytes_down, record.bytes_up) == (16 + len("train") + 8 * 8, 16 + 4 * 8)


def test_an_empty_client_changes_nothing():
    with_empty = fedopt.run(Linear(), clients(0, 1, 19, 21) | {"list": ([], [])}, rounds=3)
    without = fedopt.run(Linear(), clients(1, 19, 21), rounds=3)
    np.testing.assert_array_equal(with_empty.weights, without.weights)
    assert with_empty.history[-1].train_loss == without.history[-1].train_loss


def test_a_round_of_empty_clients_leaves_the_optimiser_untouched():
    empty = fedopt.Client(Linear(), *rows(0))
    gappy = {"a": lambda request: (empty if request["round"] == 2 else sends(0.01))(request)}
    skipped = run_on(gappy, rounds=3, server=fedopt.FedAdam())
    unbroken = run_on({"a": sends(0.01)}, rounds=2, server=fedopt.FedAdam())
    np.testing.assert_array_equal(skipped.weights, unbroken.weights)
    assert [record.clients for record in skipped.history] == [1, 0, 1]


@pytest.mark.parametrize(
    ("site", "reason"),
    [
        (sends(math.nan), "NaN or infinity"),
        (sends(loss=math.inf), "NaN or infinity"),
        (lambda _: sends()(_) | {"change": np.ones(1)}, r"shape \(1,\)"),
        (lambda _: sends()(_) | {"change": None}, "no array"),
        (sends(rows=-5), "-5 as its number of rows"),
        (sends(rows=2.5), "2.5 as its number of rows"),
        (sends(epochs=0), "0 as its number of epochs"),
        (sends(loss="low"), "no loss"),
        (lambda _: None, "number of rows"),
    ],
)
def test_a_bad_reply_is_named_and_gets_no_weight(site, reason):
    with pytest.warns(fedopt.ClientWarning, match=f"client 'bad' .*{reason}") as caught:
        result = run_on({"bad": site, "good": sends(1.0)})
    assert caught[0].filename == __file__
    assert result.weights.tolist() == [1, 1]
    assert (result.history[0].clients, result.history[0].rejected) == (1, 1)


def test_a_step_that_overflows_is_an_error():
    with pytest.raises(fedopt.RoundError, match="overflowed"):
        run_on({"a": sends(1e200)}, server=fedopt.FedAdam())


ADAPTIVE = {
    "server": fedopt.FedAdam(rate=0.1),
    "epochs": fedopt.PoissonEpochs(10),
    "clients_per_round": 3,
    "drop_rate": 0.2,
    "validation": rows(1000),
    "validate_every": 2,
}


def test_neither_threads_nor_the_order_of_work_change_the_bits():
    class Backwards:
        """An engine whose sites finish in the opposite order."""

        labels = tuple(reversed(data := clients(5, 19, 21, 40, 77, 300)))

        def exchange(self, requests):
            replies = {
                label: fedopt.Client(Linear(), *self.data[label])(requests[label])
                for label in reversed(requests)
            }
            yield from reversed(replies.items())

    state = np.random.get_state()[1].copy()  # noqa: NPY002
    serial = fedopt.run(Linear(), Backwards.data, rounds=8, n_jobs=1, **ADAPTIVE)
    assert_same(serial, fedopt.run(Linear(), Backwards.data, rounds=8, n_jobs=2, **ADAPTIVE))
    assert_same(serial, fedopt.run(Linear(), Backwards(), rounds=8, **ADAPTIVE))
    other = fedopt.run(Linear(), Backwards.data, rounds=8, seed=1, **ADAPTIVE)
    assert (other.weights != serial.weights).all()
    assert (np.random.get_state()[1] == state).all()  # noqa: NPY002


def test_six_rounds_equal_three_a_restart_and_three(tmp_path):
    data, path = clients(5, 19, 21, 40, 77), tmp_path / "new" / "run"
    first = fedopt.run(Linear(), data, rounds=3, checkpoint=path, **ADAPTIVE)
    assert math.isfinite(first.history[-1].validation_loss)
    played = []
    resumed = fedopt.run(
        Linear(),
        data,
        rounds=6,
        checkpoint=path,
        callback=lambda result: played.append(len(result.history)),
        **ADAPTIVE,
    )
    assert played == [4, 5, 6]
    assert_same(resumed, fedopt.run(Linear(), data, rounds=6, **ADAPTIVE))


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("error", "round 3: client 'a' raised OSError: disk"),
        ("nan", "(?s)no client's.*'a' sent NaN.*'b' sent NaN"),
        ("silence", "'b' did not answer"),
    ],
)
def test_a_failed_round_ends_the_run_with_the_last_good_state_saved(tmp_path, fault, message):
    release, settings = threading.Event(), {"rounds": 5, "server": fedopt.FedAdam()}
    good = {label: fedopt.Client(Linear(), *rows(size)) for label, size in (("a", 9), ("b", 30))}

    def failing(label):
        def site(request):
            if request["round"] == 3 and fault == "error":
                raise OSError("disk")
            if request["round"] == 3 and fault == "nan":
                return sends(math.nan)(request)
            if request["round"] == 3 and label == "b":
                release.wait()
            return good[label](request)

        return site

    path = tmp_path / "run"
    with pytest.raises(fedopt.RoundError, match=message):
        run_on({label: failing(label) for label in good}, 0.5, checkpoint=path, **settings)
    release.set()
    assert ROUNDS.read(path)["history"]["round"].tolist() == [1, 2]
    assert_same(run_on(good, checkpoint=path, **settings), run_on(good, **settings))


def test_ctrl_c_saves_and_a_callback_can_stop(tmp_path):
    def interrupt(result):
        if len(result.history) == 4:
            raise KeyboardInterrupt

    settings = {"rounds": 9, "checkpoint": tmp_path / "run"}
    with pytest.raises(KeyboardInterrupt):
        fedopt.run(Linear(), clients(30), callback=interrupt, **settings)
    assert len(fedopt.run(Linear(), clients(30), callback=lambda _: True, **settings).history) == 5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 1}, "seed was 0, and is now 1"),
        ({"client_rate": 0.2}, "client rate was 0.1"),
        ({"server": fedopt.FedAdam()}, "server was FedAvg"),
        ({"epochs": fedopt.PoissonEpochs(1)}, "epoch_rate"),
        ({"clients": {"n30": rows(31)}}, "checksum of the clients"),
        ({"validation": rows(5)}, "validation rows"),
        ({"context": {"site": "x"}}, "site was None"),
        ({"rounds": 1}, "at round 2, past the 1"),
    ],
)
def test_a_checkpoint_of_another_run_is_refused_and_kept(tmp_path, change, message):
    path = tmp_path / "run"
    settings = {"model": Linear(), "clients": clients(30), "rounds": 2, "checkpoint": path}
    fedopt.run(**settings)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        fedopt.run(**settings | change)
    assert path.read_bytes() == before


def test_damaged_checkpoints(tmp_path, monkeypatch):
    path = tmp_path / "run"
    settings = {"model": Linear(), "clients": clients(30), "checkpoint": path}
    fedopt.run(rounds=2, **settings)
    whole = path.read_bytes()

    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", lambda _: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            fedopt.run(rounds=3, **settings)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == whole

    for content in (whole[: len(whole) // 2], b"", b"text", b"PK\x03\x04"):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=r"truncated|corrupt|not an fmlm FedOpt checkpoint"):
            fedopt.run(rounds=3, **settings)
    path.write_bytes(whole[:8] + b"\x03" + whole[9:])
    with pytest.raises(ValueError, match="newer format 3"):
        fedopt.run(rounds=3, **settings)


def test_memory_is_flat_over_500_rounds():
    model, used = Linear(5000), []
    model.batches = None
    data = {size: rows(size, 5000) for size in range(1, 13)}
    tracemalloc.start()
    try:
        fedopt.run(
            model,
            data,
            rounds=500,
            clients_per_round=4,
            drop_rate=0.3,
            client_rate=1e-5,
            server=fedopt.FedAdam(1e-4),
            callback=lambda _: used.append(tracemalloc.get_traced_memory()[0]),
        )
    finally:
        tracemalloc.stop()
    # A history row is some 400 bytes. One weight vector kept a round would be 40,000.
    assert max(used[400:]) - max(used[:100]) < 400 * 1000


def test_cohorts_are_uniform_and_some_drop_out():
    seen = []
    sites = {k: lambda request, k=k: seen.append(k) or sends()(request) for k in range(10)}
    result = run_on(sites, rounds=1000, clients_per_round=4, drop_rate=0.25)
    assert max(record.clients for record in result.history) == 4
    assert list(Counter(seen).values()) == pytest.approx([300] * 10, abs=50)


@pytest.mark.parametrize(
    ("controller", "mean"),
    [
        (fedopt.PoissonEpochs(10), 1.79),
        (fedopt.PoissonEpochs(1), 2.0),
        (fedopt.PoissonEpochs(10, rate=10 / 1500), 9.99),
        (fedopt.PoissonEpochs(2, rate=1, direction="down"), 1 + math.exp(-1)),
        (fedopt.PoissonEpochs(3, rate=0), 3),
    ],
)
def test_the_controller_has_its_mean(controller, mean):
    drawn, client = {}, fedopt.Client(Linear(), *rows(1))

    def site(request):
        reply = client(request)
        drawn.setdefault(request["round"], []).append(reply["epochs"])
        return reply

    sites = dict.fromkeys(range(50), site)
    run_on(sites, rounds=20, clients_per_round=50, epochs=controller, client_rate=1e-3)
    epochs = np.array(list(drawn.values()))
    assert controller.mean == pytest.approx(mean, abs=0.005)
    assert epochs.mean() == pytest.approx(mean, abs=0.12)
    assert 1 <= epochs.min() <= epochs.max() <= 10
    assert mean > 2 or np.ptp(epochs, axis=1).all()  # each client draws its own


def test_columns_are_aligned_or_refused_by_name():
    data = clients(20, 30)
    frames = {label: (pd.DataFrame(X, columns=["u", "v"]), y) for label, (X, y) in data.items()}
    X, y = frames["n30"]
    result = fedopt.run(Linear(), frames | {"n30": (X[["v", "u"]], y)}, rounds=2)
    np.testing.assert_array_equal(result.weights, fedopt.run(Linear(), data, rounds=2).weights)
    np.testing.assert_allclose(result.predict(X[["v", "u"]]), result.predict(X.to_numpy()))
    with pytest.raises(ValueError, match=r"client 'n30': X has the unseen columns \['w'\]"):
        fedopt.run(Linear(), frames | {"n30": (X.rename(columns={"v": "w"}), y)}, rounds=1)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rounds": 0}, "rounds must be"),
        ({"epochs": 1.5}, "epochs must be"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"client_rate": math.nan}, "client_rate must be"),
        ({"drop_rate": 1}, "drop_rate must be"),
        ({"seed": -1}, "seed must be"),
        ({"timeout": 0}, "timeout must be"),
        ({"server": "fedadam"}, "server must be"),
        ({"model": object()}, "model must be"),
        ({"clients": {}}, "no clients"),
        ({"clients": [rows(3)]}, "clients must map"),
        ({"clients": {"a": np.zeros((2, 2))}}, "client 'a' must be a pair"),
        ({"clients": {"a": ([[0, 1]], [1, 2])}}, "client 'a': .*X has 1 rows and y has 2"),
        ({"clients": {"a": ([[0, math.nan]], [1])}}, "X contains NaN in column 1, first at row 0"),
        ({"clients": {"a": (pd.DataFrame({"t": ["x"]}), [1])}}, "column 't' is not numeric"),
        ({"clients": {"a": ([[0, 1]], np.ma.masked_all(1))}}, "y contains NaN"),
        ({"clients": {"a": (pl.DataFrame({"a": [0.5], "t": [date.min]}), [1])}}, "'t' holds dates"),
        ({"validation": rows(0)}, "validation has no rows"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fedopt.run(**{"model": Linear(), "clients": clients(5), "rounds": 1} | change)
