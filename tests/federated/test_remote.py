import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import fmlm
from federated.cases import (
    Wire,
    assert_same,
    documented_fields,
    in_process,
    regressor,
    rows,
    three_sites,
)
from fmlm.federated import Limits, Site, SiteError
from fmlm.federated.engine import Failure

DATA = three_sites()


@pytest.mark.parametrize("slow", [False, True])
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"loss": "huber"},
        {"sharing": fmlm.RandomMasks(), "hidden_layer_sizes": (8, 5)},
        {"method": "average"},
        {"method": "average", "sharing": fmlm.RandomMasks(), "loss": "huber"},
        {"goal": 0.004, "alpha": 0, "hidden_layer_sizes": (20,), "max_iter": 100},
        {"hidden_layer_sizes": ()},
    ],
)
def test_a_remote_fit_has_the_bits_of_a_local_one(parameters, slow):
    data = three_sites(outputs=2)
    model = regressor(**parameters).fit_sites(Wire(data, slow))
    assert_same(model, in_process(data, **parameters), data)
    assert model.result_.kernel == "remote"


def test_weights_error_bars_and_saving(tmp_path):
    rng = np.random.default_rng(0)
    data = {k: (X.astype("f4"), y, rng.integers(0, 3, len(y))) for k, (X, y) in DATA.items()}
    fmlm.save(regressor(uncertainty=True).fit_sites(Wire(data)), tmp_path / "model")
    model, local = fmlm.load(tmp_path / "model"), in_process(data, uncertainty=True)
    X = DATA["west"][0]
    np.testing.assert_array_equal(model.predict(X, "west", True), local.predict(X, "west", True))
    assert model.similarity_ == local.similarity_


@pytest.mark.parametrize("loss", ["squared_error", "huber"])
def test_a_slow_engine_needs_about_one_exchange_an_epoch(loss):
    wire = Wire(DATA, slow=True)
    model = regressor(loss=loss, max_iter=40, tol=0).fit_sites(wire)
    assert model.n_iter_ == 40 and model.result_.rejected_steps > 0
    assert wire.exchanges <= 1.15 * model.n_iter_


@pytest.mark.parametrize("max_iter", [1, 12])
def test_the_averaged_step_never_sends_a_curvature(max_iter):
    wire = Wire(DATA, slow=True)
    regressor(method="average", max_iter=max_iter).fit_sites(wire)
    assert not any(np.size(reply.get("curvatures", [])) for _, reply in wire.messages)


@pytest.mark.parametrize(("method", "slow"), [("joint", False), ("joint", True), ("average", True)])
def test_messages_hold_the_documented_fields_and_do_not_grow_with_the_rows(method, slow):
    fields, largest = documented_fields(), []
    for count in (300, 30_000):
        wire, sizes = Wire(three_sites(count), slow), {}
        regressor(method=method, max_iter=4).fit_sites(wire)
        for request, reply in wire.messages:
            task = request["task"]
            header = set() if task == "summary" else fields["later", "request"]
            assert set(request) == fields[task, "request"] | header
            assert set(reply) == fields[task, "reply"]
            for name, value in {**request, **reply}.items():
                assert np.asarray(value).dtype.kind in "bifU"
                size = len(value) if isinstance(value, str) else np.size(value)
                sizes[task, name] = max(size, sizes.get((task, name), 0))
        octaves = sizes.pop(("summary", "point_weights")), sizes.pop(("summary", "point_counts"))
        assert max(octaves) < 10
        largest.append(sizes)
    assert largest[0] == largest[1]


@pytest.mark.parametrize(
    ("exchange", "change", "message"),
    [
        (1, lambda r: r | {"rows": -3}, "sent -3 as its rows"),
        (1, lambda r: r | {"weight": np.nan}, "sent nan as its weight"),
        (1, lambda r: r | {"input_squares": -r["input_squares"]}, "negative input_squares"),
        (1, lambda r: r | {"input_names": '["a"]'}, "do not fit its 3 columns"),
        (1, lambda r: {"rows": 0}, "has no rows"),
        (4, lambda r: r | {"gradients": r["gradients"] * np.nan}, "NaN or infinity in its grad"),
        (4, lambda r: r | {"curvatures": r["curvatures"] + np.inf}, "NaN or infinity in its curv"),
        (4, lambda r: r | {"curvatures": r["curvatures"][:, 1:]}, "curvatures of shape"),
        (4, lambda r: r | {"losses": -r["losses"]}, "negative losses"),
        (4, lambda r: {}, "no array of float as its losses"),
        (4, lambda r: None, "NoneType"),
        (4, lambda r: Failure("did not answer", lost=True), "did not answer"),
    ],
)
def test_a_bad_reply_names_its_sender_and_leaves_the_model_alone(exchange, change, message):
    model = regressor().fit_sites(Wire(DATA))
    wire = Wire(DATA, True, lambda *call: change(call[2]) if call[:2] == bad else call[2])
    bad = ("south", exchange)
    with pytest.raises(SiteError, match=f"site 'south' .*{message}") as caught:
        model.fit_sites(wire)
    assert caught.value.site == "south"
    assert_same(model, in_process(DATA), DATA)


def test_a_bad_averaged_step_names_its_sender():
    def spoil(label, _, reply):
        return reply | {"steps": reply["steps"] * np.nan} if "steps" in reply else reply

    with pytest.raises(SiteError, match="site 'north' sent NaN or infinity in its steps"):
        regressor(method="average").fit_sites(Wire(DATA, tamper=spoil))


def test_a_trial_that_overflows_at_a_site_is_a_rejected_step():
    def overshoot(label, number, reply):
        if (label, number) != ("north", 4):
            return reply
        request = wire.messages[-1][0]
        return wire.sites[label](request | {"weights": request["weights"] * 1e200})

    wire = Wire(DATA, tamper=overshoot)
    model = regressor().fit_sites(wire)
    assert model.damping_curve_[0] > in_process(DATA).damping_curve_[0]
    assert model.score(*DATA["north"], "north") > 0.95


def frames(kind=pd.DataFrame):
    tables = {}
    for k, (label, (X, y)) in enumerate(three_sites(outputs=2).items()):
        inputs = {"abc"[c]: X[:, c] for c in np.roll(range(3), k - 1)}
        tables[label] = kind(inputs), kind({"uv"[c]: y[:, c] for c in np.roll(range(2), k - 1)})
    return tables


@pytest.mark.parametrize("library", ["pandas.DataFrame", "polars.DataFrame", "pyarrow.table"])
def test_columns_are_aligned_by_name(library):
    module, kind = library.split(".")
    tables, data = frames(getattr(pytest.importorskip(module), kind)), three_sites(outputs=2)
    model = regressor().fit_sites(Wire(tables))
    assert list(model.feature_names_in_) == ["a", "b", "c"]
    assert_same(model, in_process(data), data)
    assert model.score(*frames()["west"], "west") == model.score(*data["west"], "west")


def test_a_warm_start_keeps_the_order_of_the_first_fit():
    data, tables = three_sites(outputs=2), frames()
    model, local = regressor(warm_start=True).fit_sites(Wire(tables)), in_process(data)
    turned = {label: (X[["c", "b", "a"]], y[["v", "u"]]) for label, (X, y) in tables.items()}
    local.set_params(warm_start=True).fit_sites(Wire(data))
    assert_same(model.fit_sites(Wire(turned)), local, data)


def test_other_columns_are_refused_by_name():
    tables = frames()
    X, y = tables["south"]
    tables["south"] = X.rename(columns={"b": "beta"}), y
    with pytest.raises(
        SiteError, match=r"'south' has other.* X has the unseen columns \['beta'\] .*\['b'\]"
    ):
        regressor().fit_sites(Wire(tables))
    X, y = rows(0)
    with pytest.raises(SiteError, match="'west' has 2 columns in X, not 3"):
        regressor().fit_sites(Wire(DATA | {"west": (X[:, :2], y)}))


def test_what_cannot_be_done_remotely_is_refused():
    with pytest.raises(TypeError, match="DaskSites"):
        regressor().fit_sites(list(DATA.values()))
    with pytest.raises(ValueError, match="early_stopping"):
        regressor(early_stopping=True).fit_sites(Wire(DATA))
    with pytest.raises(ValueError, match="dataset_column"):
        regressor(dataset_column=0).fit_sites(Wire(DATA))
    with pytest.raises(ValueError, match=r"never trained on dataset 'east'.*'north', 'south'"):
        regressor().fit_sites(Wire(DATA)).predict(rows(0)[0], "east")


def test_a_site_imports_nothing_heavy():
    code = (
        "import sys; from fmlm.federated import Site; Site([[1.0]], [1.0])({'task': 'summary'});"
        "assert not {'sklearn', 'scipy', 'numba', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_mapping_of_tables_or_sites_is_a_federation_in_this_process():
    data = three_sites()
    sites = data | {"west": Site(*data["west"], limits=Limits(trust_coordinator=True))}
    assert_same(regressor().fit_sites(sites), in_process(data), data)
    with pytest.raises(SiteError, match="site 'west' refused: it has too few rows"):
        regressor(hidden_layer_sizes=(100,)).fit_sites(sites)
