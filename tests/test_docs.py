"""Runs the code in the manual, the docstrings and the examples."""

import doctest
import importlib
import inspect
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import is_typeddict

import pytest

import fmlm
from fmlm.storage import schema

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^( *)```python\n(.*?)^\1```", re.S | re.M)
EXTRAS = {"dask", "distributed", "flwr", "h5py", "matplotlib", "onnx", "onnxruntime", "torch"}
PACKAGE = Path(fmlm.__file__).parent


def read(path):
    return path.read_text(encoding="utf-8")


def skip_if_an_extra_is_missing(traceback):
    missing = re.search(
        r"ModuleNotFoundError: (?:No module named '|This feature needs )(\w+)", traceback
    )
    if missing and missing[1] in EXTRAS:
        pytest.skip(f"needs {missing[1]}")


def run(code, folder):
    """What the code prints, in a new interpreter."""
    strict = ["-W", "error::UserWarning", "-W", "error::RuntimeWarning"]
    done = subprocess.run(
        [sys.executable, *strict, "-c", code],
        cwd=folder,
        env={k: v for k, v in os.environ.items() if k != "FMLM_DATA"} | {"MPLBACKEND": "Agg"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    if done.returncode:
        skip_if_an_extra_is_missing(done.stderr)
        pytest.fail(done.stderr, pytrace=False)
    return done.stdout


@pytest.mark.parametrize("page", [p for p in PAGES if BLOCK.search(read(p))], ids=lambda p: p.name)
def test_pages(page, tmp_path):
    text, code = read(page), ""
    for block in BLOCK.finditer(text):  # padded, so that a traceback has the page's line numbers
        code += "\n" * (text.count("\n", 0, block.start(2)) - code.count("\n"))
        code += textwrap.dedent(block[2])
    run(code, tmp_path)


@pytest.mark.parametrize(
    "module",
    [
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
        for path in sorted(PACKAGE.rglob("*.py"))
        if ">>> " in read(path)
    ],
)
def test_docstrings(module, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    try:
        found = importlib.import_module(module)
        # Public classes call fmlm their module, so the finder passes over them.
        classes = [
            getattr(found, name)
            for name in re.findall(r"@public\n(?:@.*\n)?class (\w+)", inspect.getsource(found))
        ]
        tests = [
            test
            for each in (found, *classes)
            for test in doctest.DocTestFinder().find(
                each, module=found if each is found else False, globs=vars(found)
            )
        ]
    except ModuleNotFoundError as error:
        skip_if_an_extra_is_missing(f"ModuleNotFoundError: {error}")
        raise
    runner, report = doctest.DocTestRunner(verbose=False), []
    for test in tests:
        runner.run(test, out=report.append)
    skip_if_an_extra_is_missing("".join(report))
    assert runner.tries
    assert not runner.failures, "".join(report)


@pytest.mark.parametrize(
    ("name", "ranges"),
    {
        "surrogate": {
            "test RMSE": (0.45, 0.65),
            "share within the 90% interval": (0.83, 0.96),
            "best temperature": (358, 362),
            "best pressure": (2.85, 3.15),
            "largest difference in ONNX Runtime": (0, 1e-10),
        },
        "stations": {
            "new station's RMSE, added to the model": (0.9, 1.5),
            "new station's RMSE, on its own rows": (2, 20),
            "largest change at the old stations": (0, 0),
        },
        "clinics": {
            "epsilon spent": (7.9, 8),
            "RMSE of the shared model": (0.9, 4),  # the noise has no seed
            "RMSE once finished": (0.9, 1.2),
        },
        "spectra": {
            "fitted": (1999, 1999),
            "RMS error of the centres": (0, 0.1),
            "share within one standard error": (0.64, 0.72),
        },
    }.items(),
)
def test_examples(name, ranges, tmp_path):
    lines = run(read(ROOT / "examples" / f"{name}.py"), tmp_path).splitlines()
    printed = dict(line.split(": ", 1) for line in lines)
    for title, (low, high) in ranges.items():
        assert low <= float(printed[title]) <= high, title


@pytest.mark.parametrize(
    "record",
    [each for each in vars(schema).values() if is_typeddict(each)],
    ids=lambda record: record.__name__,
)
def test_the_file_format_names_every_field(record):
    page = read(ROOT / "docs" / "file-format.md")
    (row,) = re.findall(rf"^\| `{record.__name__}` \|.*", page, re.M)
    assert [name for name in record.__annotations__ if f"`{name}`" not in row] == []
