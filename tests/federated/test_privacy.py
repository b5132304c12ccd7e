"""What a private site lets out, whatever it is asked."""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.stats import kstest, norm

from federated.cases import Wire, documented_fields, private, regressor, rows, three_sites
from fmlm.federated import Limits, Refusal, Site, public_key
from fmlm.federated.privacy import guard, queries
from fmlm.federated.privacy.guard import decode
from fmlm.fedopt.site import TrainingSite

X, y = rows(0, 200)
WITH_AN_EXTREME_ROW = np.vstack([X, [30, 900, -40]]), np.append(y, 1e4)


def mu_of(epsilon, delta=1e-5):
    """From the curve of Dong, Roth and Su, "Gaussian Differential Privacy"."""

    def curve(mu):
        return norm.cdf(mu / 2 - epsilon / mu) - np.exp(epsilon) * norm.cdf(-mu / 2 - epsilon / mu)

    return brentq(lambda mu: curve(mu) - delta, 1e-3, 20)


def requests_of_a_run(outputs=1, **parameters):
    data = {"a": rows(0, 200, outputs), "b": (*rows(1, 200, outputs), np.arange(200.0))}
    wire = Wire(private(data))
    regressor(hidden_layer_sizes=(2,), max_iter=6, **parameters).fit_sites(wire)
    return [request for request, _ in wire.messages if request.get("site") == "a"]


def counting(cost, number=0, **more):
    orders = {"input_order": np.arange(3), "target_order": np.arange(1)}
    return (
        {"task": "rows", "run": "r", "number": number, "cost": cost, "masked": False}
        | orders
        | more
    )


def histogram(cost, bins=4000, **more):
    edges = 1e6 + np.arange(bins)[None]  # all but the first bin are empty
    return counting(cost, task="counts", columns=np.zeros(1, int), edges=edges, **more)


def audited_mu(runs=150):
    """The planted row's shift over the noise's deviation, on the best statistic of a whole run."""
    tables, scores = [(X, y), WITH_AN_EXTREME_ROW], np.zeros((2, runs))
    sites = [[Site(*table, limits=Limits()) for _ in range(runs)] for table in tables]
    for request in requests_of_a_run():
        without, within = (decode(Site(*table)(request)["total"]) for table in tables)
        best = request["cost"] * (within - without)
        scores += [[best @ decode(site(request)["total"]) for site in each] for each in sites]
    return np.diff(scores.mean(axis=1))[0] / np.sqrt(scores.var(axis=1, ddof=1).mean())


def test_an_audit_finds_the_stated_budget():
    assert audited_mu(300) == pytest.approx(mu_of(8), abs=0.25)


def test_the_audit_catches_half_the_noise(monkeypatch):
    monkeypatch.setattr(guard, "noise_share", lambda _: 0.25)
    assert audited_mu(40) > 1.5 * mu_of(8)


def test_the_audit_catches_a_missing_clip(monkeypatch):
    monkeypatch.setattr(queries, "_clipped_sum", lambda vectors: vectors.sum(axis=0))
    assert audited_mu(10) > 1.5 * mu_of(8)


@pytest.mark.parametrize("epsilon", [0.5, 8, 20])
def test_the_budget_is_that_of_the_gaussian_curve(epsilon):
    terms = Site(X, y, limits=Limits(epsilon=epsilon))({"task": "summary"})
    assert terms["budget"] == pytest.approx(mu_of(epsilon) ** 2, rel=1e-6)


@pytest.mark.parametrize("outputs", [1, 3])
def test_no_request_lets_a_row_move_a_sum_by_more_than_one(outputs):
    """Nor does a row decide whether a request fails. The rows span more than one block."""
    rng, (inputs, targets) = np.random.default_rng(outputs), rows(2, 600, outputs)
    table = np.column_stack([inputs, targets, np.ones(600)])
    odd = [0, -1, 1e-300, 1e-8, 1e8, 1e30, 1e300, np.inf, np.nan]
    honest = list({request["task"]: request for request in requests_of_a_run(outputs)}.values())
    answered = 0
    for trial in range(400):
        request = dict(honest[trial % len(honest)])
        floats = [k for k, v in request.items() if np.asarray(v).dtype == float and k != "cost"]
        for name in rng.choice(floats, rng.integers(3)) if floats else ():
            with np.errstate(all="ignore"):
                request[name] = [
                    request[name] * rng.choice(odd),
                    request[name] * rng.normal(size=np.shape(request[name])),
                    request[name] * rng.lognormal(size=(512, *np.shape(request[name]))),
                ][rng.choice(3, p=[0.6, 0.3, 0.1])]
        planted = np.abs(table[0]) * 10.0 ** rng.choice([-200, 0, 0, 2, 20, 200], table.shape[1])
        totals = []
        for part in (table, np.vstack([planted, table]), table[:0]):
            site = Site(part[:, :3], part[:, 3:-1], part[:, -1] if len(part) else None)
            with suppress(ValueError, TypeError, IndexError):
                totals.append(decode(site(request)["total"]))
        assert len(totals) in (0, 3)
        if totals:
            answered += 1
            assert np.linalg.norm(totals[1] - totals[0]) <= 1
    assert answered > 300


def test_the_noise_is_normal_of_the_stated_size_and_takes_no_seed():
    noise = decode(Site(X, y, limits=Limits())(histogram(0.25))["total"])[1:]
    assert kstest(noise, norm(0, 2).cdf).pvalue > 1e-3
    code = (
        "import random, numpy, fmlm.federated.privacy.guard as g; random.seed(0);"
        "numpy.random.seed(0); print(type(g._RANDOM).__name__)"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "SystemRandom\n"


def test_the_greeting_does_not_depend_on_the_rows():
    tables = [(X, y), WITH_AN_EXTREME_ROW, (X[:1], y[:1]), (X[:0], y[:0])]
    first, *others = (Site(*table, limits=Limits())({"task": "summary"}) for table in tables)
    assert all(other == first for other in others)


def test_messages_hold_the_documented_fields():
    fields, wire = documented_fields("privacy"), Wire(private(three_sites()))
    regressor().fit_sites(wire)
    for request, reply in wire.messages:
        if (task := request["task"]) == "summary":
            assert set(reply) == fields["summary", "reply"]
        else:
            assert set(request) == fields["every", "request"] | fields[task, "request"]
            assert set(reply) == fields["every", "reply"]


@pytest.mark.parametrize("task", ["sums", "steps", "train"])
def test_exact_requests_are_refused(task):
    wire = Wire({"a": (X, y)})
    regressor(max_iter=1).fit_sites(wire)
    with pytest.raises(Refusal, match="trust_coordinator"):
        TrainingSite(X, y, limits=Limits())({**wire.messages[-1][0], "task": task})


@pytest.mark.parametrize("cost", [0, -1, np.nan, np.inf, 2.8])
def test_a_request_cannot_cost_nothing_or_more_than_is_left(cost):
    site = Site(X, y, limits=Limits())
    with pytest.raises(Refusal, match=r"at least|is spent"):
        site(counting(cost))
    assert site({"task": "summary"})["spent"] == 0


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_repeated_request_is_free_and_any_other_with_its_number_is_refused(tmp_path, on_disk):
    limits = Limits(ledger=tmp_path / "ledger" if on_disk else None)
    site = Site(X, y, limits=limits)
    first = site(counting(2))["total"]
    later = Site(X[:9], y[:9], limits=limits) if on_disk else pickle.loads(pickle.dumps(site))
    assert later(counting(2))["total"] == first and later({"task": "summary"})["spent"] == 2
    with pytest.raises(Refusal, match="already answered another"):
        later(counting(0.1))
    with pytest.raises(Refusal, match=r"epsilon=8 is spent\. Its owner can raise epsilon"):
        later(counting(2, 1))


def test_sites_that_race_for_one_ledger_cannot_overdraw_it(tmp_path):
    def ask(number):
        with suppress(Refusal):
            return Site(X, y, limits=Limits(ledger=tmp_path / "ledger"))(counting(0.5, number))

    with ThreadPoolExecutor(8) as pool:
        assert sum(map(bool, pool.map(ask, range(16)))) == int(mu_of(8) ** 2 / 0.5)


def test_a_damaged_ledger_is_not_replaced(tmp_path):
    (path := tmp_path / "ledger").write_text("not a database" * 100)
    with pytest.raises(Refusal, match="ledger cannot be opened"):
        Site(X, y, limits=Limits(ledger=path))
    assert path.read_text() == "not a database" * 100


@pytest.mark.parametrize("count", [2, 3, 6])
def test_masks_hide_each_reply_and_cancel_in_the_total(tmp_path, count):
    sites = private(dict.fromkeys(range(count), (X, y)), tmp_path).values()
    replies = np.array([site(histogram(1.0, masked=True))["total"] for site in sites])
    for some in (replies[0], replies[1:].sum(axis=0)):
        assert kstest(some / 2.0**64, "uniform").pvalue > 1e-6
    total = decode(replies.sum(axis=0))
    assert total[0] == pytest.approx(count * 200, abs=6)
    assert total[1:].var() == pytest.approx(count / (count - 1), rel=0.1)


@pytest.mark.parametrize("change", [{"cost": 1.5}, {"number": 1}, {"run": "other"}])
def test_masks_cancel_only_for_the_same_noise_and_occasion(tmp_path, change):
    first, *others = private(dict.fromkeys(range(3), (X, y)), tmp_path).values()
    request = histogram(1.0, masked=True)
    total = sum(site(request)["total"] for site in others) + first(request | change)["total"]
    assert kstest(total / 2.0**64, "uniform").pvalue > 1e-6


def test_only_the_owner_can_name_peers(tmp_path):
    wishes = {"masked": True, "peers": public_key(tmp_path / "key"), "group": "a b c d"}
    alone = decode(Site(X, y, limits=Limits())(histogram(1.0, **wishes))["total"])
    unmasked = decode(private(three_sites(), tmp_path)["west"](histogram(1.0))["total"])
    assert [alone[1:].std(), unmasked[1:].std()] == pytest.approx([1, 1], rel=0.05)


def test_a_key_is_made_once_and_kept_secret(tmp_path):
    assert public_key(tmp_path / "a") == public_key(tmp_path / "a") != public_key(tmp_path / "b")
    assert os.name != "posix" or (tmp_path / "a").stat().st_mode & 0o077 == 0
    (tmp_path / "notes").write_text("not a key")
    with pytest.raises(ValueError, match="holds no X25519 key"):
        public_key(tmp_path / "notes")
    for peer in ("north", "00" * 32):
        with pytest.raises(ValueError, match="peers must come from public_key"):
            Site(X, y, limits=Limits(key=tmp_path / "a", peers=[peer]))


@pytest.mark.parametrize(
    "settings",
    [
        {"epsilon": 0},
        {"epsilon": np.inf},
        {"delta": 1},
        {"peers": "ab"},
        {"peers": ["ab"]},
        {"ledger": 3},
        {"trust_coordinator": "no"},
    ],
)
def test_bad_limits_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        Limits(**settings)
