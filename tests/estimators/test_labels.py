import datetime as dt
import enum

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fmlm

X = np.random.default_rng(0).uniform(-2, 2, (40, 2))
CODES = np.tile([0, 1], 20)
y = X[:, 0] + 10 * CODES
FRAME = pd.DataFrame({"u": X[:, 0], "site": np.array(["a", "b"])[CODES], "v": X[:, 1]})


def multi(**settings):
    return fmlm.MultiDatasetRegressor((3,), max_iter=5, random_state=0, **settings)


EXPECTED = multi().fit(X, y, CODES).predict(X, CODES)
HOLDERS = [list, tuple, np.array, pd.Series, pd.Index, pd.Categorical, pl.Series, pd.DataFrame]


@pytest.mark.parametrize("hold", HOLDERS)
@pytest.mark.parametrize(
    "pair",
    [
        ["north", "south"],
        [-3, 2**40],
        [0.5, 2.0],
        [False, True],
        [b"a", b"b"],
        [dt.date(2020, 1, 1), dt.date(2021, 1, 1)],
        [dt.datetime(2020, 1, 1, 5), dt.datetime(2020, 1, 1, 6)],
        [dt.timedelta(1), dt.timedelta(2)],
    ],
    ids=lambda pair: type(pair[0]).__name__,
)
def test_a_label_is_the_same_from_any_container(pair, hold):
    labels = pair * 20
    model = multi().fit(X, y, hold(labels))
    assert_array_equal(model.predict(X, labels), EXPECTED)
    assert_array_equal(model.predict(X[1::2], pair[1]), EXPECTED[1::2])


@pytest.mark.parametrize("kind", ["M8", "m8"])
@pytest.mark.parametrize("unit", ["D", "s", "ns"])
def test_times_in_any_unit(kind, unit):
    days = (CODES + 1).astype(f"{kind}[D]")
    model = multi().fit(X, y, days.astype(f"{kind}[{unit}]"))
    assert_array_equal(model.predict(X, days), EXPECTED)
    assert_array_equal(model.predict(X[::2], pd.Series(days)[0]), EXPECTED[::2])


@pytest.mark.parametrize("pair", [[("a", 1), ("a", 2)], [1, "1"], list(enum.Enum("Side", "L R"))])
def test_labels_that_only_a_list_can_hold(pair):
    model = multi().fit(X, y, pair * 20)
    assert model.datasets_ == pair
    assert_array_equal(model.predict(X[1:4:2], pair[1]), EXPECTED[1:4:2])  # as many rows as entries


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (None, "pass the rows' labels"),
        (CODES[1:], "X has 40 rows and dataset has 39"),
        (["a", None] * 20, "label is missing"),
        (np.where(CODES, np.nan, 1), "label is missing"),
        (pd.Series([1, None] * 20, dtype="Int64"), "label is missing"),
        (pd.Series(["a", None] * 20, dtype="string"), "label is missing"),
        (pd.Series([pd.Timestamp(0), pd.NaT] * 20), "label is missing"),
        (pl.Series(["a", None] * 20), "label is missing"),
        (np.ma.masked_equal(CODES, 1), "label is missing"),
        (CODES.astype("M8[ns]"), "less than a microsecond"),
        (np.ones((40, 2)), "one for each row"),
        (iter(CODES), "one for each row"),
        ({"a", "b"}, "one for each row"),
        ([["a"]] * 40, "must be hashable"),
    ],
)
def test_bad_labels(labels, message):
    with pytest.raises((ValueError, TypeError), match=message):
        multi().fit(X, y, labels)


@pytest.mark.parametrize("labels", ["c", ["a", "c"] * 20])
def test_an_unknown_label_lists_the_known_ones(labels):
    model = multi().fit(X, y, FRAME.site)
    for call in (model.predict, model.jacobian, lambda *args: model.score(X, y, args[1])):
        with pytest.raises(ValueError, match=r"never trained on dataset 'c'\. It knows 'a', 'b'"):
            call(X, labels)


def test_a_dataset_with_no_weight_is_absent():
    model = multi().fit(X, y, CODES, sample_weight=CODES)
    assert model.datasets_ == [1]
    assert_allclose(model.predict(X, 1), multi().fit(X[1::2], y[1::2], 1).predict(X, 1))


def test_the_dataset_column_after_the_fit():
    model = multi(dataset_column="site").fit(FRAME, y).set_params(dataset_column="u")
    for table in (FRAME, FRAME[["site", "v", "u"]], FRAME.to_numpy()):
        assert_array_equal(model.predict(table), EXPECTED)
    assert_array_equal(model.predict(FRAME, FRAME.site), EXPECTED)
    assert model.jacobian(FRAME).shape == (40, 2)
    for labels in ("a", FRAME.site[::-1]):
        with pytest.raises(ValueError, match="contradicts"):
            model.predict(FRAME, labels)
    with pytest.raises(ValueError, match=r"X has 2 features, but .* expecting 3"):
        model.predict(X, "a")
    with pytest.raises(ValueError, match="NaN in column 'v'"):
        model.predict(FRAME.assign(v=np.nan))
    with pytest.raises(ValueError, match="NaN in column 2"):
        model.predict(FRAME.assign(v=np.nan).to_numpy())


@pytest.mark.parametrize(
    ("table", "column", "message"),
    [
        (FRAME, "place", r"among X's columns, \['u', 'site', 'v'\]"),
        (X, "site", "among X's columns, 0 to 1"),
        (X, 2, "among X's columns"),
        (FRAME.set_axis([1, 0, 2], axis=1), 0, "ambiguous"),
        (FRAME[["site"]], "site", "no columns but"),
        (CODES, 0, "must be a table"),
    ],
)
def test_bad_dataset_columns(table, column, message):
    with pytest.raises(ValueError, match=message):
        multi(dataset_column=column).fit(table, y)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X, y, 1), "already has a dataset 1"),
        ((X, y, CODES + 5), "one dataset at a time"),
        ((X[:, :1], y, "new"), "expecting 2 features"),
        ((X, X, "new"), "y has 2 columns"),
        ((X, y, "new", None, -1), "new_units must be"),
    ],
)
def test_a_refused_dataset_changes_nothing(arguments, message):
    model = multi().fit(X, y, CODES)
    with pytest.raises(ValueError, match=message):
        model.add_dataset(*arguments)
    assert model.datasets_ == [0, 1]
    with pytest.raises(ValueError, match="not fitted"):
        multi().add_dataset(X, y, "new")


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("role", ["X", "y", "dataset", "column", "classes", "curve"])
def test_nulls_in_an_arrow_dictionary_are_missing(role, chunked):
    pa = pytest.importorskip("pyarrow")
    holed = pa.array([1, 2, None, 1] * 10).dictionary_encode()
    holed = pa.chunked_array([holed[:7], holed[7:]]) if chunked else holed
    table = pa.table({"u": X[:, 0], "v": holed})
    with pytest.raises(ValueError, match=r"missing|NaN"):
        {
            "X": lambda: multi().fit(table, y, CODES),
            "y": lambda: multi().fit(X, holed, CODES),
            "dataset": lambda: multi().fit(X, y, holed),
            "column": lambda: multi(dataset_column="v").fit(table, y),
            "classes": lambda: fmlm.LMClassifier().fit(X, holed),
            "curve": lambda: fmlm.curve_fit(lambda x, a: a * x, X[:, 0], holed),
        }[role]()


AUTUMN = pd.date_range("2021-11-07 05:00", periods=2, freq="h", tz="UTC").tz_convert("US/Eastern")
ZONED = {
    "index": lambda times: times,
    "series": pd.Series,
    "list": lambda times: list(times.to_pydatetime()),
    "polars": lambda times: pl.from_pandas(pd.Series(times)),
    "elsewhere": lambda times: times.tz_convert("Asia/Tokyo"),
}


@pytest.mark.parametrize("fitted", ZONED)
def test_times_with_zones_are_instants_even_when_the_clock_repeats(fitted, tmp_path):
    fmlm.save(multi().fit(X, y, ZONED[fitted](AUTUMN[CODES])), tmp_path / "model")
    model = fmlm.load(tmp_path / "model")
    assert model.datasets_ == list(AUTUMN.tz_convert("UTC"))
    for hold in ZONED.values():
        assert_array_equal(model.predict(X, hold(AUTUMN[CODES])), EXPECTED)
