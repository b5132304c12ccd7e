"""SciPy's own tests of `least_squares`, `leastsq` and `curve_fit`, run against fmlm's."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import scipy.optimize

# Each is explained in docs/curves.md.
DIFFERENCES = {
    # They expect method="lm" to refuse what it now solves.
    "TestLM::test_bounds_not_supported",
    "TestLM::test_loss",
    "TestLM::test_m_less_n_not_supported",
    "TestLM::test_rosenbrock_cropped",
    "test_small_tolerances_for_lm",
    "TestCurveFit::test_bounds",
    "TestCurveFit::test_data_point_number_validation",
    # They expect the stop of SciPy's own solver.
    "test_gh_18793_and_19351",
    "TestDogbox::test_numerical_jac",
    "TestTRF::test_numerical_jac",
    # It expects a parameter without an effect to make every variance infinite.
    "TestCurveFit::test_pcov",
}


@pytest.mark.skipif(not scipy.__version__.startswith("1.17."), reason="the list is for SciPy 1.17")
def test_only_the_listed_differences_fail(tmp_path):
    folder = Path(scipy.optimize.__file__).with_name("tests")
    paths = [str(Path(__file__).parent), *os.environ.get("PYTHONPATH", "").split(os.pathsep)]
    (tmp_path / "empty.ini").touch()
    run = subprocess.run(
        [
            *(sys.executable, "-m", "pytest", "-q", "--tb=no", "-rfE", "-c", "empty.ini"),
            *("-p", "no:cacheprovider", "-p", "scipy_substitution"),
            f"{folder / 'test_least_squares.py'}",
            f"{folder / 'test_minpack.py'}::TestCurveFit",
            f"{folder / 'test_minpack.py'}::TestLeastSq",
        ],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
    )
    assert set(re.findall(r"^(?:FAILED|ERROR) \S*?::(\S+)", run.stdout, re.M)) == DIFFERENCES
    assert int(re.search(r"(\d+) passed", run.stdout)[1]) >= 177
