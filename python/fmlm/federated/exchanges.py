"""Serves the core's calls for losses, gradients and curvatures in as few exchanges as it can."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import islice, pairwise
from typing import Any

import numpy as np

from fmlm import _core
from fmlm.federated.engine import Message
from fmlm.federated.replies import Reply
from fmlm.network import Array

Ask = Callable[[Mapping[Any, Message]], Iterator[Reply]]

# The end of a fit asks again for its last accepted point, which rejected trials may have followed.
_REMEMBERED = 12


class Exchanges:
    """The proxy of a ``_core.RemoteSums``.

    With ``speculate``, every loss comes with its curvature, which the next epoch needs if the step
    is accepted. An epoch is then one exchange. Without, only what is asked for is computed, and
    the curvatures pass through one at a time.
    """

    def __init__(
        self, ask: Ask, headers: Sequence[Mapping[Hashable, Message]], live: Array, speculate: bool
    ) -> None:
        self._ask, self._headers, self._live, self._speculate = ask, headers, live, speculate
        self._evaluations: dict[bytes, tuple[Array, Array]] = {}
        self._curvatures: dict[bytes, list[Array]] = {}

    def evaluate(self, request: _core.Request) -> tuple[Array, Array]:
        key = _key(request)
        if key not in self._evaluations:
            self.anticipate([request])
        return self._evaluations[key]

    def curvature(self, request: _core.Request) -> Iterator[Array]:
        if fetched := self._curvatures.get(_key(request)):
            return iter(fetched)
        replies = self._exchange([request], np.array([True]), wants_gradient=False)
        return (curvatures[0] for _, _, curvatures in replies)

    def anticipate(self, requests: list[_core.Request]) -> None:
        if not requests:
            return
        # Equal weights come twice if the terms are about to change. The next epoch has the later.
        last = [not np.array_equal(a.weights, b.weights) for a, b in pairwise(requests)]
        wanted = np.array([*last, True]) & self._speculate
        self._curvatures = {}
        losses, gradients, curvatures = zip(*self._exchange(requests, wanted), strict=True)
        keys = list(map(_key, requests))
        for row, k in enumerate(np.flatnonzero(wanted)):
            self._curvatures[keys[k]] = [triangles[row] for triangles in curvatures]
        evaluations = zip(np.stack(losses, axis=1), np.stack(gradients, axis=1), strict=True)
        recent = list(self._evaluations.items())[-_REMEMBERED:]
        self._evaluations = dict([*recent, *zip(keys, evaluations, strict=True)])

    def _exchange(
        self, points: list[_core.Request], wants_curvature: Array, wants_gradient: bool = True
    ) -> Iterator[list[Array]]:
        """Each dataset's losses, gradients and curvatures, with a row for each point."""
        weights = np.stack([point.weights for point in points], axis=1)
        output_weights = np.stack([point.terms.output_weights for point in points], axis=1)
        thresholds = np.stack([point.terms.thresholds for point in points], axis=1)
        messages = {
            site: {
                "task": "sums",
                **header,
                "live": self._live[d],
                "weights": weights[d],
                "output_weights": output_weights[d],
                "thresholds": thresholds[d],
                "single": np.array([point.terms.float32 for point in points]),
                "wants_gradient": wants_gradient,
                "wants_curvature": wants_curvature,
            }
            for d, headers in enumerate(self._headers)
            for site, header in headers.items()
        }
        parts = (reply.sums(messages[reply.site]) for reply in self._ask(messages))
        for headers in self._headers:
            totals = next(parts)
            for part in islice(parts, len(headers) - 1):
                totals = [total + more for total, more in zip(totals, part, strict=True)]
            yield totals


def _key(request: _core.Request) -> bytes:
    terms = request.terms
    arrays = (request.weights, terms.output_weights, terms.thresholds, np.array(terms.float32))
    return b"".join(array.tobytes() for array in arrays)
