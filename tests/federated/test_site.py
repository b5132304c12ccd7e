import pickle

import numpy as np
import pandas as pd
import pytest

import fmlm
from federated.cases import Wire, regressor, rows
from fmlm.federated import Limits, Site
from fmlm.federated.engine import Refusal

TRUSTING = Limits(trust_coordinator=True)
X, y = rows(0, 2000)


def with_column(apart, rest=0.0, value=1.0):
    column = np.full(len(X), 0.0) + rest
    column[100 : 100 + apart] = value
    return np.column_stack([X, column])


@pytest.mark.parametrize(
    "inputs",
    [
        with_column(1),
        with_column(9),
        with_column(9, rest=1.7e9, value=1.7e9 - 5),
        with_column(3, value=[1, -2, 3]),
        with_column(1, rest=1e-9 * X[:, 0]),
        with_column(len(X) - 109)[100:-5],
    ],
)
def test_a_column_that_sets_few_rows_apart_is_refused(inputs):
    targets = y[: len(inputs)]
    with pytest.raises(Refusal, match="X's column 3 sets fewer than 10 rows apart"):
        Site(inputs, targets, limits=TRUSTING)
    assert (
        Site(inputs, targets, limits=Limits(rows_apart=0, trust_coordinator=True))(
            {"task": "summary"}
        )["rows"]
        > 0
    )


@pytest.mark.parametrize("inputs", [with_column(0), with_column(10), np.exp(2 * with_column(0))])
def test_constant_common_and_skewed_columns_pass(inputs):
    inputs = inputs[:, [0, 3]]
    assert Site(inputs, y, limits=TRUSTING)({"task": "summary"})["rows"] == len(X)


def test_targets_and_rows_of_no_weight_count_too():
    with pytest.raises(Refusal, match="y's column 0 sets fewer"):
        Site(X, with_column(2)[:, 3], limits=TRUSTING)
    weights = np.arange(len(X)) > 105
    with pytest.raises(Refusal, match="column 3 sets fewer"):
        Site(with_column(10), y, weights, limits=TRUSTING)
    with pytest.raises(Refusal, match="fewer than 10 rows"):
        Site(X[:1], y[:1], limits=TRUSTING)


@pytest.mark.parametrize("method", ["joint", "average"])
def test_a_network_with_more_weights_than_rows_is_refused(method):
    wire = Wire({"a": (X[:31], y[:31])})
    wire.sites["a"] = Site(X[:31], y[:31], limits=TRUSTING)
    assert regressor(method=method).fit_sites(wire).n_iter_ > 0  # 31 weights
    with pytest.raises(Refusal, match="too few rows for a network of 36 weights"):
        regressor(method=method, hidden_layer_sizes=7).fit_sites(wire)


def test_rows_that_changed_during_a_fit_are_refused():
    def swap(label, number, reply):
        wire.sites[label] = Site(X, y[::-1])
        return reply

    wire = Wire({"a": (X, y)}, tamper=swap)
    with pytest.raises(Refusal, match="rows have changed"):
        regressor().fit_sites(wire)


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        (
            (pd.DataFrame({"age": [41, 42], "name": ["Secret", "x"]}), [1, 2]),
            "'name' is not numeric",
        ),
        ((pd.DataFrame({"a": pd.array([41, None])}), [1, 2]), "column 'a'"),
        ((pd.DataFrame({"day": pd.to_datetime(["2041-01-01"])}), [1]), "'day' holds dates"),
        (([[41.0, np.inf]], [1]), "X contains infinity in column 1"),
        (([[41.0]], np.ma.masked_all(1)), "y contains NaN"),
        (([[41j]], [1]), "Complex"),
        (([[41.0]], [1, 2]), "inconsistent numbers"),
        (([41.0], [1]), "2-dimensional"),
        (([[41.0]], [1], [-41]), "is negative"),
        (([[41.0]],), r"must be \(X, y\)"),
    ],
)
def test_bad_tables_are_named_without_their_values(tables, message):
    with pytest.raises(Refusal, match=message) as caught:
        Site.holding(tables)
    assert "41" not in str(caught.value) and "Secret" not in str(caught.value)


@pytest.mark.parametrize("method", ["joint", "average"])
def test_a_request_that_does_not_fit_is_an_error_and_no_crash(method):
    wire = Wire({"a": (X, y)})
    regressor(method=method, max_iter=1).fit_sites(wire)
    request = next(request for request, _ in wire.messages[2:])
    arrays = [name for name, value in request.items() if isinstance(value, np.ndarray)]
    for name in set(arrays) - {"dampings"}:
        with pytest.raises((ValueError, IndexError, TypeError)):
            wire.sites["a"](request | {name: request[name][..., :-1]})


def test_limits_are_checked():
    with pytest.raises(ValueError, match="rows_apart"):
        Limits(rows_apart="10")


def test_a_site_that_has_answered_can_move_to_another_worker():
    site = Site(X, y)
    first = fmlm.MultiDatasetRegressor((3,), max_iter=2, random_state=0).fit_sites({0: site})
    curve, moved = first.loss_curve_, pickle.loads(pickle.dumps(site))
    assert first.fit_sites({0: moved}).loss_curve_ == curve
