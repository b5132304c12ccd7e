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


def test_every_name_resolves_without_numba_or_an_extra():
    code = (
        "[getattr(fmlm, name) for name in fmlm.__all__]; fmlm.LMRegressor().fit([[0], [1]], [0, 1])"
    )
    assert loaded_by(code) <= {"sklearn", "scipy", "pandas"}  # scikit-learn imports pandas itself
