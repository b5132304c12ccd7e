"""Without the extras the package works, and each feature that needs one names it."""

import subprocess
import sys

import pytest

PACKAGES = ["dask", "distributed", "flwr", "h5py", "matplotlib", "onnx", "torch"]
PACKAGES += ["cryptography", "dp_accounting"]
WITHOUT_EXTRAS = f"""
import sys

class Absent:
    def find_spec(name, *_):
        if name in {PACKAGES}:
            raise ModuleNotFoundError(f"No module named {{name!r}}", name=name)

sys.meta_path.insert(0, Absent)
import fmlm
from fmlm.experiments.command import app

def fitted():
    return fmlm.LMRegressor(max_iter=1).fit([[0], [1]], [0, 1])
"""


def run(code, folder):
    command = [sys.executable, "-c", WITHOUT_EXTRAS + code]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_the_rest_works(tmp_path):
    done = run(
        """
sites = {"a": ([[0], [1]], [0, 1]), "b": ([[0], [1]], [1, 2])}
fmlm.save(fmlm.MultiDatasetRegressor().fit_sites(sites), "model")
fmlm.load("model").predict([[0]], "a")
fmlm.fedopt.fit_regressor(sites, rounds=1)
fmlm.curve_fit(lambda x, a: a * x, [1, 2], [1, 3])
app(["demo", "--neurons", "100", "--points", "100"])
""",
        tmp_path,
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("extra", "code"),
    [
        ("onnx", "fmlm.interop.to_onnx(fitted())"),
        ("torch", "fmlm.interop.fit_torch(None, [[0]], [0])"),
        ("torch", "fmlm.fedopt.TorchModel"),
        ("plot", "fmlm.plot.history(fitted())"),
        ("plot", "app(['demo', '--plots', 'figures'])"),
        ("dask", "fmlm.federated.DaskSites"),
        ("dask", "fmlm.fedopt.DaskClients"),
        ("privacy", "fmlm.federated.Site([[0]], [0], limits=fmlm.federated.Limits())"),
        ("privacy", "fmlm.federated.public_key"),
        ("flower", "import fmlm.flower.server"),
        ("emnist", "app(['emnist', '--data', 'x', '--out', 'y'])"),
        ("emnist", "app(['emnist-grid', '--data', 'x', '--out', 'y'])"),
    ],
)
def test_a_missing_extra_is_named(extra, code, tmp_path):
    done = run(code, tmp_path)
    assert done.returncode
    assert f"fmlm[{extra}]" in done.stderr.splitlines()[-1]
