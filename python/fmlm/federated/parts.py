"""One dataset whose rows are in several parts, all of which belong to the coordinator.

Copies and replicates may lie in different parts, so a sample of the rows is compared with them all.
A plain `Site` answers no such request.
"""

import operator
from collections.abc import Hashable, Mapping, Sequence
from functools import reduce

import numpy as np

from fmlm._threads import thread_count
from fmlm.federated.engine import Message
from fmlm.federated.exchanges import Ask
from fmlm.federated.site import Site
from fmlm.network import LOSSES, Array, Scaling
from fmlm.training.datasets import surveyed
from fmlm.training.observations import Neighbours
from fmlm.training.sample import Sample
from fmlm.training.summary import Summary


class Part(Site):
    def __call__(self, request: Message, n_jobs: int | None = 1) -> Message:
        if request["task"] not in ("sample", "neighbours"):
            return super().__call__(request, n_jobs)
        dataset = self.rows_for(request).for_loss(LOSSES[request["loss"]])
        if request["task"] == "sample":
            return vars(dataset.sample_within(tuple(request["before"]), tuple(request["whole"])))
        inputs = Scaling(request["input_center"], request["input_scale"])
        targets = Scaling(request["target_center"], request["target_scale"])
        points, within = request["points"], request["within"]
        return vars(dataset.neighbours(points, within, inputs, targets, 0, thread_count(n_jobs)))


def survey(ask: Ask, openings: Mapping[Hashable, Message], parts: Sequence[Summary]) -> Summary:
    """The parts' merged summary with its observations, in two exchanges."""

    def search(
        points: Array, within: float, inputs: Scaling, targets: Scaling, _: int
    ) -> Neighbours:
        request = {
            "task": "neighbours",
            "points": points,
            "within": within,
            "input_center": inputs.center,
            "input_scale": inputs.scale,
            "target_center": targets.center,
            "target_scale": targets.scale,
        }
        replies = ask({part: {**opening, **request} for part, opening in openings.items()})
        return reduce(operator.add, (Neighbours(**reply.fields()) for reply in replies))

    *before, whole = np.cumsum([(0, 0), *((part.rows, part.weight) for part in parts)], axis=0)
    requests = {
        part: {**opening, "task": "sample", "before": start, "whole": whole}
        for (part, opening), start in zip(openings.items(), before, strict=True)
    }
    sample = Sample.join([Sample(**reply.fields()) for reply in ask(requests)])
    return surveyed(Summary.merge(parts), sample, search)
