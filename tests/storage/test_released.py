"""What release 0.1 stored must open, whole, for ever."""

import io
import json
import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

import fmlm
from storage import stored
from storage.stored import FOLDER, ROWS, SITES, X, Y

EXPECTED = json.loads((FOLDER / "expected.json").read_text())

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
]


def unpickled(name):
    return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())


def assert_whole(model, name):
    facts = stored.facts(model, name)
    for title, values in EXPECTED[name].items():
        close = [v if isinstance(v, str) else pytest.approx(v, 1e-8, 1e-12) for v in values]
        assert facts[title] == close, title


@pytest.fixture(params=["file", "pickle"])
def opened(request):
    if request.param == "file":
        return lambda name: fmlm.load(FOLDER / f"{name}.fmlm")
    return unpickled("models").get


@pytest.mark.parametrize("name", ROWS)
def test_a_model_tells_all_that_it_did(opened, name):
    assert_whole(opened(name), name)


@pytest.mark.parametrize("name", ROWS)
def test_a_model_can_be_stored_again(opened, name, tmp_path):
    fmlm.save(opened(name), tmp_path / "again")
    assert_whole(fmlm.load(tmp_path / "again"), name)
    assert_whole(pickle.loads(pickle.dumps(opened(name))), name)


@pytest.mark.parametrize("name", [name for name in ROWS if name != "multi"])
def test_a_model_can_be_fitted_further(opened, name):
    model = opened(name)
    curve, score = model.loss_curve_, model.score(*ROWS[name])
    model.set_params(warm_start=True).fit(*ROWS[name])
    assert model.loss_curve_[: len(curve)] == curve
    assert model.score(*ROWS[name]) > score - 0.03


def test_a_model_can_learn_another_dataset(opened):
    assert opened("multi").add_dataset(X, Y + 1, "d").score(X, Y + 1, "d") > 0.9


def test_a_pipeline_with_the_epochs_that_its_callback_kept():
    pipeline = unpickled("pipeline")
    assert stored.leaves(pipeline.predict(X[::15])) == pytest.approx(EXPECTED["pipeline"])
    epochs = pipeline[-1].callback.__self__
    assert [epoch.loss for epoch in epochs] == pipeline[-1].loss_curve_
    assert pipeline.set_params(lmregressor__warm_start=True).fit(X, Y)[-1].n_iter_ == 10
    assert pickle.loads(pickle.dumps(pipeline)).score(X, Y) == pipeline.score(X, Y)


def test_a_pickle_opens_before_anything_is_imported():
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer)['multi'].datasets_)"
    content = (FOLDER / "models.pickle").read_bytes()
    done = subprocess.run([sys.executable, "-c", code], input=content, capture_output=True)
    assert done.stdout.decode().strip() == "['a', 'b', 'c']", done.stderr


@pytest.mark.parametrize("name", stored.CHECKPOINTS)
def test_a_checkpoint_goes_on_from_its_last_step(name, tmp_path):
    path, steps = shutil.copy(FOLDER / f"{name}.checkpoint", tmp_path), []
    reached = stored.fit_sites(name, path, 4, callback=steps.append)
    assert not steps
    assert stored.leaves(reached.predict(X[::15], SITES[::15])) == pytest.approx(EXPECTED[name])
    stored.fit_sites(name, path, 12, callback=steps.append)
    further = stored.fit_sites(name, path, 80, callback=steps.append)
    assert steps[0].number == 5
    assert further.loss_curve_[:4] == reached.loss_curve_
    assert further.score(X, Y, SITES) > reached.score(X, Y, SITES)


def test_a_fedopt_checkpoint_ends_as_an_unbroken_run(tmp_path):
    path = shutil.copy(FOLDER / "fedopt.npz", tmp_path)
    stored.run_fedopt(path, 6)
    result = stored.run_fedopt(path, 9)
    np.testing.assert_allclose(
        stored.leaves([result.weights, result.history]), EXPECTED["rounds"], rtol=1e-3, atol=1e-5
    )


@pytest.mark.parametrize("name", ROWS)
def test_a_new_pickle_names_only_public_classes(name):
    class Listing(pickle.Unpickler):
        def find_class(self, module, kind):
            assert module.startswith(("numpy", "datetime")) or (module, kind in fmlm.__all__) == (
                "fmlm",
                True,
            )
            return super().find_class(module, kind)

    assert_whole(Listing(io.BytesIO(pickle.dumps(unpickled("models")[name]))).load(), name)
