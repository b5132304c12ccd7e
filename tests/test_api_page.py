"""The reference lists every public name, with its present signature."""

import inspect
import re
from pathlib import Path

import pytest

import fmlm

PAGE = (Path(__file__).parents[1] / "docs" / "api.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"^```text\n(.*?)^```", PAGE, re.S | re.M)
ENTRIES = [" ".join(entry.split()) for block in BLOCKS for entry in re.split(r"\n(?=\S)", block)]
DOCUMENTED = {entry.partition("(")[0]: entry for entry in ENTRIES}


def public_names(module):
    for name in {*module.__all__, *getattr(module, "_HOMES", ())}:
        try:
            value = getattr(module, name)
        except ImportError:  # it needs an extra that is not installed
            value = None
        if inspect.ismodule(value):
            yield from public_names(value)
            continue
        yield f"{module.__name__}.{name}", value
        if hasattr(value, "get_params"):
            for method, function in inspect.getmembers(value, inspect.isroutine):
                if not method.startswith("_") and function.__module__.startswith("fmlm"):
                    yield f"{name}.{method}", function


def entry(name, value):
    """Exceptions and protocols, which users do not construct, are listed by name alone."""
    if inspect.isclass(value) and (issubclass(value, Exception) or vars(value).get("_is_protocol")):
        return name
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name != "self"
    ]
    return f"{name}{inspect.Signature(parameters)}".replace("'", '"')


PUBLIC = dict(sorted(public_names(fmlm)))


def test_the_page_lists_exactly_the_public_names():
    assert set(DOCUMENTED) == set(PUBLIC)


@pytest.mark.parametrize("name", PUBLIC)
def test_signatures(name):
    if PUBLIC[name] is None:
        pytest.skip("needs an extra")
    assert DOCUMENTED.get(name) == entry(name, PUBLIC[name])
