"""Data as users hold it gives the result of clean data, or an error that names the cause."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import fmlm

X = np.random.default_rng(0).integers(0, 100, (40, 3)).astype(float)
y = np.round(X[:, 0] * X[:, 1] / 100 + X[:, 2])
NAMES = ["a", "b", "c"]
FRAME = pd.DataFrame(X, columns=NAMES)
SMALL = {"hidden_layer_sizes": (3,), "max_iter": 4, "random_state": 0}


def regressor():
    return fmlm.LMRegressor(**SMALL)


def read_only(values):
    values = values.copy()
    values.flags.writeable = False
    return values


def in_records(values):
    records = np.zeros(values.shape, [("flag", "u1"), ("value", "f8")])
    records["value"] = values
    return records["value"]


HOLDERS = {
    "float32": lambda v: v.astype(np.float32),
    "float16": lambda v: v.astype(np.float16),
    "longdouble": lambda v: v.astype(np.longdouble),
    "int64": lambda v: v.astype(np.int64),
    "uint8": lambda v: v.astype(np.uint8),
    "object": lambda v: v.astype(object),
    "swapped": lambda v: v.astype(v.dtype.newbyteorder()),
    "fortran": np.asfortranarray,
    "strided": lambda v: np.repeat(v, 2, axis=-1)[..., ::2],
    "reversed": lambda v: np.flip(np.flip(v).copy()),
    "read-only": read_only,
    "unaligned": in_records,
    "masked": np.ma.masked_invalid,
    "list": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "nullable": lambda v: pd.DataFrame(v).astype("Int64"),
    "categorical": lambda v: pd.DataFrame(v).astype("category"),
    "polars": lambda v: pl.Series(v) if v.ndim == 1 else pl.DataFrame(v).cast(pl.Int16),
}


@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
@pytest.mark.parametrize("weights", [1.0 + np.arange(40) % 3, 50.0 + np.arange(40)])
def test_any_container_gives_the_same_model(hold, weights):
    clean = regressor().fit(X, y, weights)
    model = regressor().fit(hold(X), hold(y), hold(weights))
    assert_array_equal(model.predict(hold(X)), clean.predict(X), strict=True)
    assert_array_equal(model.jacobian(hold(X)), clean.jacobian(X))


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        pl.DataFrame,
        lambda columns: pd.DataFrame(columns).convert_dtypes(),
        lambda columns: pytest.importorskip("pyarrow").table(columns),
    ],
)
def test_a_narrow_column_does_not_round_a_wide_one(make):
    stamps = 1_700_000_000 + X[:, 0].astype(np.int32)
    columns = {"x": X[:, 1].astype(np.float32) + 0.5, "time": stamps, "flag": X[:, 2] > 50}
    clean = np.column_stack(list(columns.values()))
    model = regressor().fit(make(columns), y)
    assert list(model.feature_names_in_) == list(columns)
    reordered = make(dict(reversed(columns.items())))
    assert_array_equal(model.predict(reordered), regressor().fit(clean, y).predict(clean))


def test_the_callers_arrays_are_not_changed_or_kept():
    rows, targets = X.copy(), y.copy()
    model = regressor().fit(rows, targets)
    assert_array_equal(rows, X)
    assert_array_equal(targets, y)
    before = model.predict(X)
    rows[:] = model.coefs_[0][:] = 0
    assert_array_equal(model.predict(X), before)


def test_y_as_a_vector_and_as_a_column():
    vector, column = regressor().fit(X, y), regressor().fit(X, y[:, None])
    assert_array_equal(vector.coefs_[0], column.coefs_[0])
    assert vector.predict(X).shape == column.predict(X).shape == (40,)


@pytest.mark.parametrize("names", [NAMES, [2, 0, 1], ["a", 1, ("b", 2)], ["columns", "x", "dtype"]])
def test_reordered_columns_are_aligned(names):
    frame = pd.DataFrame(X, columns=names)
    model = regressor().fit(frame, y)
    assert_array_equal(model.predict(frame.iloc[:, ::-1]), model.predict(X))
    assert hasattr(model, "feature_names_in_") == all(isinstance(name, str) for name in names)


def test_frames_of_either_library_and_reordered_targets():
    targets = pd.DataFrame({"p": y, "q": -2 * y})
    model = regressor().fit(FRAME, targets)
    other = pl.DataFrame(X, NAMES)[["c", "a", "b"]]
    assert model.score(other, targets[["q", "p"]]) == model.score(X, targets.to_numpy())
    twin = regressor().fit(FRAME, targets).set_params(warm_start=True).fit(FRAME, targets)
    model.set_params(warm_start=True).fit(other, targets[["q", "p"]])
    assert_array_equal(model.predict(X), twin.predict(X))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (FRAME.rename(columns={"b": "z"}), r"unseen columns \['z'\] and lacks \['b'\]"),
        (FRAME[["a", "b"]], r"lacks \['c'\]"),
        (FRAME.assign(d=1), r"unseen columns \['d'\]"),
        (FRAME[["a", "a", "c"]], r"lacks \['b'\]"),
        (pd.DataFrame(X), "unseen columns"),
        (X[:, :2], "X has 2 features, but LMRegressor is expecting 3"),
        (X[0], "Reshape your data"),
        (FRAME.iloc[0], "2-dimensional"),
    ],
)
def test_other_columns_at_predict(table, message):
    with pytest.raises(ValueError, match=message):
        regressor().fit(FRAME, y).predict(table)


def spoiled(values, bad):
    values = values.astype(object if isinstance(bad, str | None) else float)
    values[(7, 1)[: values.ndim]] = bad
    return values


DAYS = np.arange(40).astype("M8[D]")
BAD_X = [
    (spoiled(X, np.nan), "X contains NaN in column 1, first at row 7"),
    (spoiled(X, -np.inf).astype(np.float32), "X contains infinity in column 1"),
    (spoiled(X, None), "X contains NaN in column 1"),
    (np.ma.masked_equal(spoiled(X, -999), -999), "X contains NaN in column 1"),
    (pd.DataFrame(spoiled(X, np.nan), columns=NAMES).astype("Int64"), "NaN in column 'b'"),
    (pl.DataFrame(spoiled(X, np.nan), NAMES).fill_nan(None), "NaN in column 'b'"),
    (spoiled(X, "n/a"), "X, whose column 1 is not numeric"),
    (FRAME.assign(b="text"), "X, whose column 'b' is not numeric"),
    (FRAME.assign(b=pd.Categorical(["u", "v"] * 20)), "column 'b' is not numeric"),
    (pl.DataFrame(X, NAMES).with_columns(b=pl.lit("text")), "column 'b' is not numeric"),
    (pl.DataFrame(X, NAMES).with_columns(b=pl.lit("u", pl.Categorical)), "'b' is not numeric"),
    (FRAME.assign(b=DAYS), "column 'b' holds dates or times"),
    (FRAME.assign(b=pd.Categorical(DAYS)), "column 'b' holds dates or times"),
    (pl.DataFrame(X, NAMES).with_columns(b=dt.date(2020, 1, 1)), "'b' holds dates or times"),
    ([[1.0, day, 2.0] for day in DAYS], "column 1 holds dates or times"),
    (X[:0], "Cannot use X.*0 sample"),
    (FRAME[:0], "Cannot use X.*0 sample"),
    (X[:, :0], "Cannot use X.*0 feature"),
    (X[:, :, None], "Cannot use X.*2-dimensional"),
    (X + 1j, "Cannot use X.*Complex"),
    ([[1, 2, 3], [1, 2]], "Cannot use X"),
    (scipy.sparse.csr_array(X), "Cannot use X.*Sparse"),
    (None, "Cannot use X"),
    ("table.csv", "Cannot use X"),
]


@pytest.mark.parametrize(("table", "message"), BAD_X)
def test_bad_inputs(table, message):
    fitted = regressor().fit(X, y)
    for call in (
        lambda: regressor().fit(table, y),
        lambda: fmlm.LMClassifier().fit(table, y > 70),
        lambda: fmlm.MultiDatasetRegressor().fit(table, y, "a"),
        lambda: fitted.predict(table),
        lambda: fitted.jacobian(table),
    ):
        with pytest.raises((ValueError, TypeError), match=message):
            call()


@pytest.mark.parametrize(
    ("targets", "weights", "message"),
    [
        (spoiled(y, np.nan), None, "y contains NaN in column 0, first at row 7"),
        (pd.Series(spoiled(y, np.inf), name="t"), None, "y contains infinity"),
        (pd.DataFrame({"p": y, "q": "text"}), None, "y, whose column 'q' is not numeric"),
        (y[1:], None, "X has 40 rows and y has 39"),
        (1e200 * y, None, "y's column 0 is too large"),
        (DAYS, None, "y, whose column 0 holds dates"),
        (None, None, "requires y to be passed"),
        (3.0, None, "Cannot use y"),
        (y, spoiled(y, -1), "sample_weight is negative at row 7"),
        (y, spoiled(y, np.nan), "sample_weight contains NaN"),
        (y, y[1:], "one value for each of X's 40 rows"),
        (y, np.zeros(40), "Every sample_weight is zero"),
        (y, "balanced", "sample_weight"),
    ],
)
def test_bad_targets_and_weights(targets, weights, message):
    with pytest.raises((ValueError, TypeError), match=message):
        regressor().fit(X, targets, weights)


@pytest.mark.parametrize("size", [1e-320, 1e-200, 1e30, 1e200, 1e308])
def test_equal_weights_of_any_size(size):
    model = fmlm.LMRegressor(alpha=0, **SMALL).fit(X, y, np.full(40, size))
    expected = fmlm.LMRegressor(alpha=0, **SMALL).fit(X, y).predict(X)
    assert_allclose(model.predict(X), expected, rtol=1e-5)


@pytest.mark.parametrize(
    "hold", [list, pd.Series, pd.Categorical, pl.Series, lambda v: pd.Series(v).convert_dtypes()]
)
@pytest.mark.parametrize("classes", [["no", "yes"], [False, True], [-1, 2**60 + 1]])
def test_classes_come_back_as_they_were_given(hold, classes):
    labels = [classes[int(value > 70)] for value in y]
    model = fmlm.LMClassifier(**SMALL).fit(X, hold(labels))
    assert repr(model.classes_.tolist()) == repr(classes)
    assert np.mean(model.predict(X) == np.array(labels)) > 0.9


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a"] * 40, "at least two classes"),
        (y + 0.5, "Unknown label type"),
        (["a", "b", None, "a"] * 10, "y has a missing label, first at row 2"),
        (["a", "b", np.nan, "a"] * 10, "y has a missing label, first at row 2"),
        (pd.Series(["a", "b", None, "a"] * 10, dtype="string"), "y has a missing label"),
        ([0, 1, np.nan, 1] * 10, "y.* NaN"),
        (["a", 1] * 20, "y mixes labels"),
        (np.ones((40, 2)), "1d array"),
    ],
)
def test_bad_classes(labels, message):
    with pytest.raises(ValueError, match=message):
        fmlm.LMClassifier().fit(X, labels)
