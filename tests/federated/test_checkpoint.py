import shutil

import pytest

import fmlm
from federated.cases import Wire, assert_same, regressor, three_sites
from fmlm.federated import SiteError
from fmlm.federated.engine import Failure

DATA = three_sites()


@pytest.mark.parametrize(
    "parameters",
    [
        {"max_iter": 500, "tol": 2e-3},
        {"loss": "huber", "hidden_layer_sizes": 25},
        {"goal": 0.004, "max_iter": 500},
        {"sharing": fmlm.RandomMasks(), "random_state": None},
        {"method": "average", "max_iter": 25},
        {"method": "average", "sharing": fmlm.RandomMasks(), "loss": "huber", "max_iter": 20},
    ],
)
def test_a_fit_resumed_after_any_step_ends_as_an_unbroken_one(tmp_path, parameters):
    def keep(epoch):
        shutil.copy(tmp_path / "whole", tmp_path / f"step{epoch.number}")

    unbroken = regressor(**parameters, callback=keep).fit_sites(Wire(DATA), tmp_path / "whole")
    assert unbroken.n_iter_ > 3
    for step in range(1, unbroken.n_iter_ + 1):
        resumed = regressor(**parameters).fit_sites(Wire(DATA, True), tmp_path / f"step{step}")
        assert_same(resumed, unbroken, DATA)
        assert resumed.result_.reason == unbroken.result_.reason


def test_a_lost_site_ends_the_fit_and_no_step_is_lost(tmp_path):
    def lose(label, number, reply):
        return Failure("is gone", lost=True) if label == "west" and number > 9 else reply

    with pytest.raises(SiteError, match="'west' is gone"):
        regressor().fit_sites(Wire(DATA, True, lose), tmp_path / "new/file")
    steps = []
    resumed = regressor(callback=lambda epoch: steps.append(epoch.number))
    resumed.fit_sites(Wire(DATA), tmp_path / "new/file")
    assert steps == [7, 8, 9, 10, 11, 12]
    assert_same(resumed, regressor().fit_sites(Wire(DATA)), DATA)


def test_max_iter_may_be_raised(tmp_path):
    regressor(max_iter=5).fit_sites(Wire(DATA), tmp_path / "file")
    longer = regressor(n_jobs=1).fit_sites(Wire(DATA), tmp_path / "file")
    assert_same(longer, regressor().fit_sites(Wire(DATA)), DATA)


@pytest.mark.parametrize(
    ("parameters", "data", "message"),
    [
        ({"alpha": 0.1}, DATA, "alpha was auto, and is now 0.1"),
        ({"random_state": 1}, DATA, "random_state was 0"),
        ({"sharing": fmlm.RandomMasks()}, DATA, "sharing was"),
        ({"hidden_layer_sizes": 7}, DATA, "hidden_layer_sizes was"),
        ({}, {"west": DATA["west"], "north": DATA["north"]}, "site 'south' was .* now None"),
        ({}, DATA | {"west": (DATA["west"][0], DATA["west"][1][::-1])}, "checksum of site 'west'"),
    ],
)
def test_another_fit_is_refused_and_the_file_kept(tmp_path, parameters, data, message):
    file = tmp_path / "file"
    regressor(max_iter=3).fit_sites(Wire(DATA), file)
    before = file.read_bytes()
    with pytest.raises(ValueError, match=message):
        regressor(**parameters).fit_sites(Wire(data), file)
    assert file.read_bytes() == before


def test_other_files_are_refused_and_kept(tmp_path):
    file = tmp_path / "file"
    model = regressor(max_iter=3).fit_sites(Wire(DATA), file)
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(ValueError, match="truncated"):
        regressor().fit_sites(Wire(DATA), file)
    fmlm.save(model, file)
    with pytest.raises(ValueError, match="not an fmlm checkpoint"):
        regressor().fit_sites(Wire(DATA), file)
    assert fmlm.load(file).n_iter_ == 3
