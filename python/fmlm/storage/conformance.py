"""Checks that a value has the types that the schema gives it."""

from functools import cache
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints, is_typeddict

_fields = cache(get_type_hints)


def require_type(value: Any, annotation: Any, name: str) -> None:
    """Raise a ``ValueError`` that names the first part of ``value`` which does not conform."""
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if annotation is Any:
        return
    if origin in (Union, UnionType):  # the schema's only unions are of one type with None
        if value is not None:
            require_type(value, arguments[0], name)
        return
    is_record = is_typeddict(origin)
    allowed: Any = dict if is_record else int | float if origin is float else origin
    if not isinstance(value, allowed):
        raise ValueError(f"its {name} cannot be a {type(value).__name__}")
    if is_record:
        if odd := value.keys() ^ _fields(origin).keys():
            raise ValueError(f"its {name} has or lacks the fields {sorted(map(str, odd))}")
        for field, kind in _fields(origin).items():
            require_type(value[field], kind, f"{name}.{field}")
    elif origin is dict:
        for pair in value.items():
            for part, kind in zip(pair, arguments, strict=True):
                require_type(part, kind, name)
    elif origin is list:
        for item in value:
            require_type(item, arguments[0], name)
