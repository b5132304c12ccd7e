"""Fits by the private step."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning

import fmlm
from federated.cases import Wire, assert_same, private, regressor, rows, three_sites
from fmlm import fedopt
from fmlm.federated import Limits, Site, SiteError, public_key
from fmlm.federated.engine import Failure
from fmlm.fedopt.site import TrainingSite

DATA = three_sites(500)


def fit(sites, **parameters):
    """On one thread, so that the sites draw the seeded noise in turn."""
    return regressor(**{"max_iter": 1000} | parameters).fit_sites(Wire(sites))


def unexplained(model, data):
    return max(1 - model.score(X, y, label) for label, (X, y, *_) in data.items())


def test_a_default_fit_is_private_good_and_saved(tmp_path):
    model = fmlm.MultiDatasetRegressor(random_state=0, n_jobs=1).fit_sites(private(DATA, tmp_path))
    assert unexplained(model, DATA) < 0.15
    assert (model.result_.reason, model.n_iter_) == ("budget", len(model.loss_curve_))
    for spent in model.privacy_.values():
        assert (spent.delta, spent.sharing_sites) == (1e-5, 3) and 7.999 < spent.epsilon <= 8
    fmlm.save(model, tmp_path / "model")
    for copy in (fmlm.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert_same(copy, model, DATA)
        assert copy.privacy_ == model.privacy_
    assert regressor().fit_sites(DATA).privacy_ is None


@pytest.mark.parametrize(
    ("shift", "gain"), [(0, 1e-12), (0, 1e15), (1013, 5), (-40, 3), (1.7e9, 1e6), (2015, 1)]
)
def test_columns_in_any_units(shift, gain):
    rng, data = np.random.default_rng(1), {}
    for label in "abc":
        z = rng.normal(size=(600, 2))
        flag, constant = rng.random(600) < 0.3, np.full(600, 7.3)
        y = np.sin(z[:, 0]) + z[:, 1] / 2 + flag + rng.normal(0, 0.1, 600)
        data[label] = (
            np.column_stack([shift + gain * z, flag, constant, 0 * constant]),
            shift + gain * y,
        )
    model = fit(private(data))
    assert unexplained(model, data) < 0.08
    assert not model.coefs_["a"][0][3:].any()


@pytest.mark.parametrize("distance", [1, 10, 100])
def test_each_site_has_its_level(tmp_path, distance):
    data = {k: (rows(0, 600)[0], rows(0, 600)[1] + distance * k) for k in range(4)}
    assert unexplained(fit(private(data, tmp_path)), data) < 0.1


def test_wild_cells_do_not_spoil_the_fit():
    clean = {k: rows(3 * k, 600) for k in range(3)}
    spoiled = {k: (X.copy(), y.copy()) for k, (X, y) in clean.items()}
    for X, y in spoiled.values():
        X[:10, 0], X[10:20, 1], y[20:30] = -999_999, 0, 1e300
    assert unexplained(fit(private(spoiled)), clean) < 0.1


@pytest.mark.parametrize("size", [1e-6, 1, 1e6])
def test_sample_weights_of_any_size_count(size):
    clean = {k: rows(3 * k, 1000) for k in range(3)}
    is_good = np.arange(1000) % 3 > 0
    weights = size * np.where(is_good, 1, 1e-3)
    data = {k: (X, np.where(is_good, y, 4 - y), weights) for k, (X, y) in clean.items()}
    assert unexplained(fit(private(data)), clean) < 0.1


@pytest.mark.parametrize(
    "parameters",
    [
        {"hidden_layer_sizes": (6, 6)},
        {"activation": "relu", "hidden_layer_sizes": (20,)},
        {"loss": "huber"},
        {"alpha": 0.1},
        {"sharing": fmlm.RandomMasks(), "hidden_layer_sizes": (20,)},
    ],
)
def test_other_networks_and_several_outputs(tmp_path, parameters):
    data = {k: rows(3 * k, 1000, outputs=2) for k in range(3)}
    model = fit(private(data, tmp_path), **parameters)
    assert unexplained(model, data) < 0.1
    assert model.masks_[0][0].all() == ("sharing" not in parameters)
    fmlm.save(model, tmp_path / "model")
    assert_same(fmlm.load(tmp_path / "model"), model, data)


def test_with_next_to_no_noise_a_line_is_that_of_least_squares():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 3)) @ (np.eye(3) + 0.5)
    y = X @ [1, -2, 3] + rng.normal(0, 0.1, 3000)
    for alpha, tolerance in ((0, 0.01), (1000, 0.1)):
        model = fit(private({"a": (X, y)}, epsilon=1e4), hidden_layer_sizes=(), alpha=alpha)
        ridge = np.linalg.solve(
            np.cov(X.T) + alpha / 3000 * np.diag(X.var(0)), np.cov(X.T, y)[3, :3]
        )
        np.testing.assert_allclose(model.coefs_["a"][0][:, 0], ridge, rtol=tolerance)


def test_frames_are_aligned_and_types_do_not_matter():
    def table(X, order):
        return pd.DataFrame(X.astype(np.float32), columns=list("abc"))[list(order)]

    data = {
        k: (table(X, o), y)
        for (k, (X, y)), o in zip(DATA.items(), ["abc", "cab", "bca"], strict=True)
    }
    model = fit(private(data))
    assert list(model.feature_names_in_) == list("cab") and unexplained(model, data) < 0.2


def test_one_private_site_makes_the_step_private():
    sites = private(DATA, epsilon=2) | {"north": Site(*DATA["north"])}
    sites["south"] = Site(*DATA["south"], limits=Limits(trust_coordinator=True))
    model = fit(sites)
    assert [model.privacy_[name].epsilon for name in DATA] == pytest.approx([2, np.inf, np.inf])
    assert unexplained(model, DATA) < 0.2


@pytest.mark.parametrize(
    "parameters", [{"method": "average"}, {"curvature": "exact"}, {"uncertainty": True}]
)
def test_what_cannot_be_private_is_refused_for_free(parameters):
    sites = private(DATA)
    with pytest.raises(SiteError, match=f"{next(iter(parameters))}=.* trust_coordinator"):
        fit(sites, **parameters)
    with pytest.raises(SiteError, match=r"FedOpt cannot be private.* trust_coordinator"):
        fedopt.fit_regressor({"a": TrainingSite(*DATA["west"], limits=Limits())}, rounds=1)
    with pytest.raises(ValueError, match="at most 5,000"):
        fit(sites, hidden_layer_sizes=(100, 100))
    assert not any(site({"task": "summary"})["spent"] for site in sites.values())


def test_runs_add_up_and_can_go_on_from_each_other():
    wire, model = Wire(private(DATA)), regressor(max_iter=25, warm_start=True)
    assert model.fit_sites(wire, epsilon=4).privacy_["west"].epsilon == pytest.approx(4)
    assert 6 < model.fit_sites(wire).privacy_["west"].epsilon < 7
    assert unexplained(model, DATA) < 0.2
    exchanges = wire.exchanges
    with pytest.raises(SiteError, match=r"epsilon=8 is spent\. Its owner can raise epsilon"):
        model.fit_sites(wire)
    assert wire.exchanges == exchanges + 1
    with pytest.raises(ValueError, match="no site has one"):
        regressor().fit_sites(DATA, epsilon=1)


def test_peers_who_are_absent_or_disagree_add_their_own_noise(tmp_path):
    sites = private(DATA, tmp_path)
    others = [public_key(tmp_path / "north.key")]
    sites["south"] = Site(*DATA["south"], limits=Limits(key=tmp_path / "south.key", peers=others))
    with pytest.warns(UserWarning, match="adds the full noise"):
        model = fit(sites)
    assert {spent.sharing_sites for spent in model.privacy_.values()} == {1}
    assert unexplained(model, DATA) < 0.2


@pytest.mark.parametrize("lost_at", [2, 4, 12, 20])
def test_a_broken_run_resumes_at_no_cost(tmp_path, lost_at):
    def lose(label, number, reply):
        return Failure("was lost") if (label, number) == ("north", lost_at) else reply

    sites, path = private(DATA, tmp_path), tmp_path / "checkpoint"
    broken, resumed = Wire(sites, tamper=lose), Wire(sites)
    with pytest.raises(SiteError, match="was lost"):
        regressor(max_iter=25, random_state=None).fit_sites(broken, path)
    model = regressor(max_iter=25, random_state=None).fit_sites(resumed, path)
    np.testing.assert_array_equal(broken.messages[-1][1]["total"], resumed.messages[3][1]["total"])
    assert model.privacy_["west"].epsilon == pytest.approx(8) and unexplained(model, DATA) < 0.25
    assert_same(regressor(max_iter=25, random_state=None).fit_sites(sites, path), model, DATA)
    with pytest.raises(ValueError, match="max_iter was 25"):
        regressor(max_iter=26, random_state=None).fit_sites(sites, path)


def test_a_callback_and_ctrl_c_end_the_fit_and_keep_the_rest_of_the_budget():
    model = fit(private(DATA), callback=lambda epoch: epoch.number == 8)
    assert (model.result_.reason, model.n_iter_) == ("callback", 8)
    assert 3 < model.privacy_["west"].epsilon < 6

    def interrupt(epoch):
        if epoch.number == 8:
            raise KeyboardInterrupt

    model = regressor(max_iter=40, callback=interrupt)
    with pytest.raises(KeyboardInterrupt):
        model.fit_sites(Wire(private(DATA)))
    assert model.result_.reason == "interrupted" and unexplained(model, DATA) < 0.5


@pytest.mark.parametrize(("count", "epsilon"), [(0, 8), (3, 8), (20, 8), (60, 8), (300, 0.1)])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore:The noise hides")
def test_too_few_rows_give_a_harmless_model(count, epsilon, seed):
    (X, y), data = rows(0), {k: rows(3 * k + 9 * seed, count) for k in range(2)}
    model = fit(private(data, epsilon=epsilon), random_state=seed)
    assert np.sqrt(np.mean((model.predict(X, 0) - y) ** 2)) < 2 * np.sqrt(np.mean(y**2))


def test_a_constant_model_is_announced_and_saves_the_budget():
    with pytest.warns(ConvergenceWarning, match="more rows, a larger epsilon"):
        model = fit(private({"a": (rows(0)[0], np.full(300, 5.0))}))
    assert (
        model.predict(rows(0)[0], "a") == pytest.approx(5, rel=1e-4)
        and model.privacy_["a"].epsilon < 4
    )


def test_a_faulty_total_names_its_site():
    def spoil(label, number, reply):
        return {"total": reply["total"][1:]} if (label, number) == ("north", 3) else reply

    with pytest.raises(SiteError, match="'north' sent total of shape"):
        regressor().fit_sites(Wire(private(DATA), tamper=spoil))
