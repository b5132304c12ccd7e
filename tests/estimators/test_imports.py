import subprocess
import sys

HEAVY = ["sklearn", "numba", "scipy", "pandas", "matplotlib", "torch", "onnx", "dask", "flwr"]


def run(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)


def loaded_by(code):
    report = f"print(*[name for name in {HEAVY} if name in sys.modules])"
    return set(run(f"import sys, fmlm\n{code}\n{report}").stdout.split())


def test_a_bare_import_loads_nothing_heavy():
    assert not loaded_by("")


def test_a_fit_in_one_process_never_enters_federated(tmp_path):
    code = f"""
import pickle, sys, fmlm
X, y = [[0], [1], [2], [3]], [0, 1, 0, 1]
multi = fmlm.MultiDatasetRegressor(method="average", uncertainty=True).fit(X, y, y)
multi.add_dataset(X, y, 2)
for model in multi, fmlm.LMRegressor().fit(X, y), fmlm.LMClassifier().fit(X, y):
    fmlm.save(pickle.loads(pickle.dumps(model)), {str(tmp_path / "model")!r})
    fmlm.load({str(tmp_path / "model")!r})
print([name for name in sys.modules if name.startswith("fmlm.federated")])
"""
    assert run(code).stdout.strip() == "[]"


def test_every_name_resolves_without_numba_or_an_extra():
    code = (
        "[getattr(fmlm, name) for name in fmlm.__all__]; fmlm.LMRegressor().fit([[0], [1]], [0, 1])"
    )
    assert loaded_by(code) <= {"sklearn", "scipy", "pandas"}  # scikit-learn imports pandas itself
