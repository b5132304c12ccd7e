"""Files of records, written as JSON and raw arrays. ``docs/file-format.md`` has the layout.

Reading runs no code that a file names, and allocates only in proportion to the file's size.
"""

import datetime as dt
import json
import math
import os
import re
import struct
import sys
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO
from uuid import UUID

import numpy as np

from fmlm._atomic import replacing
from fmlm.storage.conformance import require_type
from fmlm.storage.schema import VERSION

_PREFIX = struct.Struct("<8sIIQQ")  # signature, version, CRC-32, bytes of JSON, bytes of arrays
_DTYPE = re.compile(r"[<|]([biuf]\d\d?|[SU][1-9]\d*|[Mm]8(\[[A-Za-z]+\])?)")
_CONTAINERS = {"tuple": tuple, "frozenset": frozenset}

# By tag: the type, the arguments that stand for a value, and what builds it from them.
_SCALARS: dict[str, tuple[type, Callable[[Any], list[Any]], Callable[..., Any]]] = {
    "float": (float, lambda v: [repr(float(v))], float),
    "complex": (complex, lambda v: [v.real, v.imag], complex),
    "bytes": (bytes, lambda v: [v.hex()], bytes.fromhex),
    "datetime": (dt.datetime, lambda v: [v.isoformat()], dt.datetime.fromisoformat),
    "date": (dt.date, lambda v: [v.isoformat()], dt.date.fromisoformat),
    "time": (dt.time, lambda v: [v.isoformat()], dt.time.fromisoformat),
    "timedelta": (dt.timedelta, lambda v: [v.days, v.seconds, v.microseconds], dt.timedelta),
    "decimal": (Decimal, lambda v: [str(v)], lambda text: Decimal(str(text))),
    "fraction": (Fraction, lambda v: list(v.as_integer_ratio()), lambda a, b: Fraction(a, b)),
    "uuid": (UUID, lambda v: [str(v)], UUID),
    "path": (Path, lambda v: [v.as_posix()], Path),
}


@dataclass(frozen=True)
class Format:
    """One kind of file.

    Its values are NumPy arrays, plain containers and ordinary scalars. A NumPy scalar comes back as
    a Python one, and a subclass of a built-in type as that type.
    """

    title: str  # for messages, such as "fmlm model"
    signature: bytes  # the file's first eight bytes
    record: type  # of the schema
    migrations: Mapping[int, Callable[[Any], Any]]  # from each older version's value to that

    def write(self, path: str | os.PathLike[str], value: Any) -> None:
        """Replace ``path`` atomically. A value that cannot be saved is a ``TypeError``."""
        blocks: list[bytes] = []
        text = json.dumps(_encode(value, blocks), separators=(",", ":")).encode()
        checksum = zlib.crc32(text)
        for block in blocks:
            checksum = zlib.crc32(block, checksum)
        sizes = len(text), sum(map(len, blocks))
        with replacing(path) as file:
            file.write(_PREFIX.pack(self.signature, VERSION, checksum, *sizes))
            file.writelines([text, *blocks])

    def read(
        self, path: str | os.PathLike[str], build: Callable[[Any], Any] = lambda value: value
    ) -> Any:
        """What ``build`` makes of the file's record. Any fault in the file is a ``ValueError``.

        The record's types are checked here. ``build`` checks the rest, and an error that it raises
        is reported as corruption.
        """
        name = repr(os.fspath(path))
        with open(path, "rb") as file:
            version, text, arrays = self._sections(file, name)
        with self.reporting_corruption(path):
            value = _Decoder(arrays).decode(json.loads(bytes(text)))
            if version < VERSION:
                value = self.migrations[version](value)
            require_type(value, self.record, "record")
            return build(value)

    @contextmanager
    def reporting_corruption(self, path: str | os.PathLike[str]) -> Iterator[None]:
        try:
            yield
        except (MemoryError, ImportError):
            raise
        except Exception as error:
            raise ValueError(
                f"The {self.title} file {os.fspath(path)!r} is corrupt: {error}"
            ) from error

    def _sections(self, file: BinaryIO, name: str) -> tuple[int, memoryview, memoryview]:
        prefix, subject = file.read(_PREFIX.size), f"The {self.title} file {name}"
        if not self.signature.startswith(prefix[:8]):
            raise ValueError(f"{name} is not an {self.title} file: it lacks the signature.")
        if len(prefix) < _PREFIX.size:
            raise ValueError(f"{subject} is truncated: it has only {len(prefix)} bytes.")
        _, version, checksum, text_size, array_size = _PREFIX.unpack(prefix)
        if version > VERSION:
            raise ValueError(
                f"{subject} has the newer format {version}, and this fmlm reads up to format "
                f"{VERSION}. Upgrade fmlm."
            )
        body = memoryview(file.read())
        if (missing := text_size + array_size - len(body)) > 0:
            raise ValueError(f"{subject} is truncated: its last {missing:,} bytes are missing.")
        if missing or not version or zlib.crc32(body) != checksum:
            raise ValueError(f"{subject} is corrupt: its header or checksum does not match.")
        return version, body[:text_size], body[text_size:]


def _encode(value: Any, blocks: list[bytes]) -> Any:
    """The JSON for a value. Its arrays' bytes are appended to ``blocks``."""

    def each(items: Any) -> list[Any]:
        return [_encode(item, blocks) for item in items]

    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float) and math.isfinite(value):
        return value
    if isinstance(value, list):
        return each(value)
    if isinstance(value, Mapping) and all(type(key) is str for key in value):
        return {"record": dict(zip(value, each(value.values()), strict=True))}
    if isinstance(value, Mapping):
        return {"dict": [each(pair) for pair in value.items()]}
    if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
        return {"objects": [value.shape, each(value.flat)]}
    if isinstance(value, np.ndarray) and _DTYPE.fullmatch(value.dtype.newbyteorder("<").str):
        # The order is kept, since it decides the order of sums and so the last bits of results.
        dtype, order = value.dtype.newbyteorder("<"), "F" if np.isfortran(value) else "C"
        blocks.append(value.astype(dtype, copy=False).tobytes("A"))
        return {"array": [dtype.str, value.shape, order]}
    for tag, container in _CONTAINERS.items():
        if isinstance(value, container):
            return {tag: each(value)}
    for tag, (kind, arguments, build) in _SCALARS.items():
        if isinstance(value, kind) and (tag == "float" or build(*arguments(value)) == value):
            return {tag: each(arguments(value))}
    if pandas := sys.modules.get("pandas"):
        if isinstance(value, pandas.Period):
            return {"period": [value.ordinal, value.freqstr]}
        if isinstance(value, pandas.Interval):
            return {"interval": each([value.left, value.right, value.closed])}
    raise TypeError(f"Cannot save {value!r}, of type {type(value).__name__}, without pickle.")


class _Decoder:
    """Takes each array's bytes in turn, so that no byte of the file is used twice."""

    def __init__(self, arrays: memoryview) -> None:
        self._unread = arrays

    def decode(self, node: Any) -> Any:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((tag, content),) = node.items()
        if isinstance(content, dict):
            fields = {name: self.decode(part) for name, part in content.items()}
            # Format 1 tagged each record with the name of a class.
            return fields if tag == "record" else SimpleNamespace(kind=tag, **fields)
        parts = self.decode(content)
        if tag in _SCALARS:
            return _SCALARS[tag][2](*parts)
        if tag in _CONTAINERS:
            return _CONTAINERS[tag](parts)
        if tag == "dict":
            return dict(parts)
        if tag == "array":
            return self._array(*parts)
        if tag == "objects":
            return np.fromiter(parts[1], object).reshape(parts[0])
        if tag in ("period", "interval"):
            return _pandas_scalar(tag, parts)
        raise ValueError(f"it has a value of the unknown type {tag!r}")

    def _array(self, code: str, shape: list[int], order: Any) -> Any:
        if not _DTYPE.fullmatch(code) or not all(type(n) is int and n >= 0 for n in shape):
            raise ValueError("an array has an impossible type or shape")
        dtype, count = np.dtype(code), math.prod(shape[:64])
        values = np.frombuffer(self._unread, dtype, count)  # refuses to read past the end
        self._unread = self._unread[values.nbytes :]
        unit, most = {"b": ("u1", 1), "U": ("<u4", sys.maxunicode)}.get(dtype.kind, (None, 0))
        if unit and values.view(unit).max(initial=0) > most:
            raise ValueError(f"an array of {dtype} holds impossible values")
        return values.astype(dtype.newbyteorder("=")).reshape(shape, order=order)


def _pandas_scalar(tag: str, parts: list[Any]) -> Any:
    import pandas

    if tag == "period":
        return pandas.Period(ordinal=parts[0], freq=parts[1])
    wrappers = {dt.datetime: pandas.Timestamp, dt.timedelta: pandas.Timedelta}
    return pandas.Interval(*(wrappers.get(type(part), lambda v: v)(part) for part in parts))
