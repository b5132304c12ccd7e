"""Public names: imported on first use, and independent of the module that defines them."""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)


def public(kind: Class) -> Class:
    """Have pickles name a class as ``fmlm.Name``, so that it can move."""
    kind.__module__ = "fmlm"
    return kind


def lazy_names(package: str, homes: Mapping[str, str]) -> Callable[[str], Any]:
    """A package's ``__getattr__``. ``homes`` gives each name's submodule, or the name of one."""

    def resolve(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        module = import_module(f"{package}.{homes[name]}")
        value = module if homes[name] == name else getattr(module, name)
        setattr(sys.modules[package], name, value)
        return value

    return resolve
