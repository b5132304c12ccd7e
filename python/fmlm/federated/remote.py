"""The `Sites` of a fit whose rows are behind an engine."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

import numpy as np

from fmlm import _core
from fmlm._frames import Names, column_order
from fmlm.federated.engine import Engine, Message
from fmlm.federated.exchanges import Exchanges
from fmlm.federated.replies import Introduction, Reply, SiteError
from fmlm.network import Array, Moments
from fmlm.training.sites import LocalRequest, LocalSteps
from fmlm.training.task import Summary, Task


class RemoteSites:
    """Datasets that are each made of one site's rows or of several sites'.

    Making one costs an exchange, in which the sites introduce themselves.

    Parameters
    ----------
    engine : Engine
        Its sites are `Site` objects.
    datasets : mapping
        The sites of each dataset. Their sums are added in this order.
    names : pair of lists of str
        The order of the columns of ``X`` and ``y``; by default, that of the first data frames.
    speculate : bool
        Fetch the curvature with every trial, and several trials at once, to save exchanges.
    robust : bool
        Have the sites leave gross outliers out of their targets' moments.
    """

    def __init__(
        self,
        engine: Engine,
        datasets: Mapping[Hashable, Sequence[Hashable]],
        names: tuple[Names, Names] = (None, None),
        speculate: bool = False,
        robust: bool = False,
    ) -> None:
        self.engine, self.labels, self._speculate = engine, list(datasets), speculate
        greeting = {"task": "summary", "robust": robust}
        everyone = {site: greeting for sites in datasets.values() for site in sites}
        replies = {reply.site: reply.introduction() for reply in self.ask(everyone)}
        self._met = met = {site: each for site, each in replies.items() if each}
        self._members = [[site for site in sites if site in met] for sites in datasets.values()]
        for sites, members in zip(datasets.values(), self._members, strict=True):
            if not members:
                others = ", nor has any other" if len(sites) > 1 else ""
                raise SiteError.of(sites[0], f"has no rows of positive weight{others}")
        self.input_names = names[0] or _first(each.input_names for each in met.values())
        self.target_names = names[1] or _first(each.target_names for each in met.values())
        self.text_names = any(each.text_names for each in met.values())
        self.checksums = [[met[site].checksum for site in sites] for sites in self._members]
        model = next(iter(met.values())).summary
        self._orders = {site: self._align(site, each, model) for site, each in met.items()}

    def summarize(self) -> list[Summary]:
        return [_merge([self._summary(site) for site in sites]) for sites in self._members]

    def connect(self, task: Task, team: _core.Team) -> _core.RemoteSums:
        exchanges = Exchanges(self.ask, self.headers(task), task.links.live, self._speculate)
        return _core.RemoteSums(task.sharing, exchanges, self._speculate)

    def local_steps(
        self, task: Task, requests: Sequence[LocalRequest], team: _core.Team
    ) -> list[LocalSteps]:
        messages = {}
        for headers, request in zip(self.headers(task), requests, strict=True):
            ((site, header),) = headers.items()
            fields = dict(vars(request))
            fields |= {"single": fields.pop("float32"), **vars(fields.pop("links"))}
            messages[site] = {"task": "steps", **header, **fields}
        return [reply.steps(messages[reply.site]) for reply in self.ask(messages)]

    def headers(self, task: Task) -> list[dict[Hashable, Message]]:
        """For each dataset's sites, the fields that all their requests in a task have."""
        architecture = task.architecture
        common = {
            "widths": np.array(architecture.widths),
            "activations": " ".join(architecture.activations),
            "loss": task.loss.name,
            "input_center": task.inputs.center,
            "input_scale": task.inputs.scale,
            "weight_gain": task.weight_gain,
        }
        return [
            {
                site: {
                    **common,
                    "target_center": targets.center,
                    "target_scale": targets.scale,
                    "checksum": self._met[site].checksum,
                    "input_order": self._orders[site][0],
                    "target_order": self._orders[site][1],
                }
                for site in sites
            }
            for sites, targets in zip(self._members, task.targets, strict=True)
        ]

    def ask(self, requests: Mapping[Any, Message]) -> Iterator[Reply]:
        """One exchange."""
        with closing(self.engine.exchange(requests)) as replies:
            for site, message in replies:
                yield Reply(site, message)

    def _align(self, site: Hashable, met: Introduction, model: Summary) -> tuple[Array, Array]:
        """Where a site has each column of the fit. An array's are taken as they are."""

        def order(title: str, own: Names, names: Names, has: Moments, first: Moments) -> Array:
            if own is not None and names is not None:
                try:
                    return np.array(column_order(own, names, title))
                except ValueError as error:
                    raise SiteError.of(site, f"has other columns: {error}") from None
            count = len(names or first.mean)
            if len(has.mean) != count:
                raise SiteError.of(site, f"has {len(has.mean)} columns in {title}, not {count}")
            return np.arange(count)

        return (
            order("X", met.input_names, self.input_names, met.summary.inputs, model.inputs),
            order("y", met.target_names, self.target_names, met.summary.targets, model.targets),
        )

    def _summary(self, site: Hashable) -> Summary:
        summary = self._met[site].summary
        inputs, targets = (
            Moments(moments.weight, moments.mean[order], moments.squares[order])
            for moments, order in zip(
                (summary.inputs, summary.targets), self._orders[site], strict=True
            )
        )
        return replace(summary, inputs=inputs, targets=targets)


def _first(names: Iterator[Names]) -> Names:
    return next(filter(None, names), None)


def _merge(parts: list[Summary]) -> Summary:
    return Summary(
        sum(part.rows for part in parts),
        all(part.whole_weights for part in parts),
        sum(part.observations for part in parts),
        Moments.merge([part.inputs for part in parts]),
        Moments.merge([part.targets for part in parts]),
    )
