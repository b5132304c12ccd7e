"""What the coordinator requires of a reply before it uses any of it."""

import json
from collections.abc import Hashable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from fmlm._frames import Names
from fmlm.federated.engine import Engine, Failure, Message
from fmlm.federated.site import LOSS_SUMS
from fmlm.network import Array, Moments
from fmlm.training.observations import Observations
from fmlm.training.sites import LocalSteps
from fmlm.training.summary import Summary

_MOST_COLUMNS = 2**24


class SiteError(RuntimeError):
    """A site was lost, refused or sent an unusable reply. ``site`` is its label.

    No fit goes on without one of its sites. A checkpoint, if there is one, holds the steps so far.
    """

    site: Hashable = None

    @staticmethod
    def of(site: Hashable, fault: str) -> "SiteError":
        error = SiteError(f"site {site!r} {fault}")
        error.site = site
        return error


@dataclass(frozen=True)
class Header:
    """A site's columns, in its own order."""

    inputs: int
    targets: int
    input_names: Names
    target_names: Names
    text_names: bool
    weighted: bool


@dataclass(frozen=True)
class Terms:
    """On which a site that keeps its rows private takes part."""

    epsilon: float
    delta: float
    budget: float  # both as costs: see privacy/accounting.py
    spent: float
    key: str
    group: tuple[str, ...]  # the keys of all who share its noise, in order


class Reply:
    """One site's reply. Each method returns checked values, or raises a `SiteError`."""

    def __init__(self, site: Hashable, message: Message | Failure) -> None:
        if isinstance(message, Failure):
            raise SiteError.of(site, message.reason) from message.error
        if not isinstance(message, Mapping):
            raise SiteError.of(site, f"sent a {type(message).__name__} as its reply")
        self.site, self._message = site, message

    def header(self) -> Header:
        inputs, targets = self._width("inputs"), self._width("targets")
        return Header(
            inputs,
            targets,
            self._names("input_names", inputs),
            self._names("target_names", targets),
            self._flag("text_names"),
            self._flag("weighted"),
        )

    def terms(self) -> Terms | None:
        """None for a site that sends exact sums."""
        if "epsilon" not in self._message:
            return None
        return Terms(
            self._positive("epsilon"),
            min(self._positive("delta"), 1.0),
            self._positive("budget"),
            float(self._scalar("spent", Real)),
            str(self._message.get("key")),
            tuple(str(self._message.get("group", "")).split()),
        )

    def summary(self) -> Summary | None:
        """None for a site without rows."""
        if not (rows := int(self._scalar("rows", Integral))):
            return None
        inputs, targets = (self._width("inputs"),), (self._width("targets"),)
        return Summary(
            rows,
            self._share("wholeness"),
            self._moments("input", inputs),
            self._moments("bulk", inputs),
            self._array("reach", inputs, least=0),
            self._moments("target", targets),
            self._observations(targets),
        )

    def checksum(self) -> int:
        return int(self._scalar("checksum", Integral))

    def total(self, size: int) -> Array:
        return self._array("total", (size,), dtype=np.uint64)

    def sums(self, request: Message) -> list[Array]:
        """The losses, gradients and curvatures. What overflowed is NaN, which rejects a step."""
        (points, size), wanted = request["weights"].shape, request["wants_curvature"]
        order, outputs = int(request["live"].sum()), request["widths"][-1]
        parts = [
            self._array("losses", (points, int(LOSS_SUMS * outputs)), least=0),
            self._array("gradients", (points, size)),
            self._array("curvatures", (int(wanted.sum()), order * (order + 1) // 2)),
        ]
        overflowed = self._array("overflowed", (points,), dtype=bool)
        if not overflowed.any():
            return parts
        marks = (overflowed, overflowed, overflowed[wanted])
        return [np.where(m[:, None], np.nan, part) for m, part in zip(marks, parts, strict=True)]

    def steps(self, request: Message) -> LocalSteps:
        size = len(request["weights"])
        return LocalSteps(
            self._array("steps", (len(request["dampings"]), size)),
            self._array("determined", (size,)),
            self._flag("single"),
        )

    def fields(self) -> Message:
        """Unchecked, from a site of the coordinator's own."""
        return self._message

    def _observations(self, outputs: tuple[int, ...]) -> Observations:
        shape, tiny = self._shape("point_weights"), float(np.finfo(float).tiny)
        return Observations(
            self._array("point_weights", shape, least=tiny),
            self._array("point_counts", shape, least=tiny),
            self._array("scatter", outputs, least=0),
            self._positive("repeats"),
            self._share("neighbour_error"),
            self._share("signal"),
        )

    def _shape(self, name: str) -> tuple[int, ...]:
        """That of a vector whose length the site decides."""
        return (max(np.size(self._message.get(name, 0)), 1),)

    def _width(self, name: str) -> int:
        if not 0 < (width := int(self._scalar(name, Integral))) <= _MOST_COLUMNS:
            raise SiteError.of(self.site, f"sent {width} as its number of {name}")
        return width

    def _moments(self, table: str, shape: tuple[int, ...]) -> Moments:
        weight = self._positive("weight")
        mean = self._array(f"{table}_mean", shape)
        return Moments(weight, mean, self._array(f"{table}_squares", shape, least=0))

    def _array(
        self, name: str, shape: tuple[int, ...], least: float | None = None, dtype: type = float
    ) -> Array:
        value = self._message.get(name)
        if not isinstance(value, np.ndarray) or value.dtype != dtype:
            raise SiteError.of(self.site, f"sent no array of {dtype.__name__} as its {name}")
        if value.shape != shape:
            raise SiteError.of(self.site, f"sent {name} of shape {value.shape}, not {shape}")
        if not np.isfinite(value).all():
            raise SiteError.of(self.site, f"sent NaN or infinity in its {name}")
        if least is not None and (value < least).any():
            raise SiteError.of(self.site, f"sent negative {name}")
        return value

    def _scalar(self, name: str, kind: type) -> Any:
        value: Any = self._message.get(name)
        if not (isinstance(value, kind) and 0 <= self._message[name] < np.inf):
            raise SiteError.of(self.site, f"sent {value!r:.40} as its {name}")
        return value

    def _positive(self, name: str) -> float:
        if not (value := float(self._scalar(name, Real))):
            raise SiteError.of(self.site, f"sent 0 as its {name}")
        return value

    def _share(self, name: str) -> float:
        return min(float(self._scalar(name, Real)), 1.0)

    def _flag(self, name: str) -> bool:
        if not isinstance(value := self._message.get(name), bool | np.bool_):
            raise SiteError.of(self.site, f"sent {value!r:.40} as its {name}")
        return bool(value)

    def _names(self, name: str, count: int) -> Names:
        try:
            names = json.loads(self._message[name])
        except (KeyError, TypeError, ValueError):
            names = []
        if names is None or (isinstance(names, list) and list(map(type, names)) == [str] * count):
            return names
        raise SiteError.of(self.site, f"sent {name} that do not fit its {count} columns")


def ask(engine: Engine, requests: Mapping[Any, Message]) -> Iterator[Reply]:
    """One exchange."""
    with closing(engine.exchange(requests)) as replies:
        for site, message in replies:
            yield Reply(site, message)
