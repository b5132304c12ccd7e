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
from fmlm.federated.parts import survey
from fmlm.federated.replies import Introduction, Reply, SiteError
from fmlm.network import Array, Moments
from fmlm.training.sites import LocalRequest, LocalSteps
from fmlm.training.summary import Inquiry, Summary
from fmlm.training.task import Task


class RemoteSites:
    """Datasets that are each made of one site's rows or of several sites'.

    Making one costs an exchange, in which the sites introduce themselves.

    Parameters
    ----------
    engine : Engine
        Its sites are `Site` objects.
    datasets : mapping
        The sites of each dataset. Their sums are added in this order.
    inquiry : Inquiry
    names : pair of lists of str
        The order of the columns of ``X`` and ``y``; by default, that of the first data frames.
    speculate : bool
        Fetch the curvature with every trial, and several trials at once, to save exchanges.
    """

    def __init__(
        self,
        engine: Engine,
        datasets: Mapping[Hashable, Sequence[Hashable]],
        inquiry: Inquiry,
        names: tuple[Names, Names] = (None, None),
        speculate: bool = False,
    ) -> None:
        self.engine, self.labels, self._speculate = engine, list(datasets), speculate
        self._inquiry = inquiry
        greeting = {"task": "summary", "loss": inquiry.loss.name, "tames": inquiry.tames}
        everyone = {
            site: greeting | {"observations": inquiry.observations and len(sites) == 1}
            for sites in datasets.values()
            for site in sites
        }
        self._alone = [len(sites) == 1 for sites in datasets.values()]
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
        self.widths = len(model.inputs.mean), len(model.targets.mean)  # of X and of y
        self._orders = {site: self._align(site, each, model) for site, each in met.items()}

    def summarize(self) -> list[Summary]:
        summaries = []
        for sites, alone in zip(self._members, self._alone, strict=True):
            parts = [self._summary(site) for site in sites]
            summaries.append(
                Summary.merge(parts)
                if alone or not self._inquiry.observations
                else survey(self.ask, self._openings(sites), parts)
            )
        return summaries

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
            "weight_gain": task.weight_gain,
        }
        return [
            {
                site: {
                    **common,
                    **opening,
                    "input_center": inputs.center,
                    "input_scale": inputs.scale,
                    "target_center": targets.center,
                    "target_scale": targets.scale,
                }
                for site, opening in self._openings(sites).items()
            }
            for sites, inputs, targets in zip(self._members, task.inputs, task.targets, strict=True)
        ]

    def ask(self, requests: Mapping[Any, Message]) -> Iterator[Reply]:
        """One exchange."""
        with closing(self.engine.exchange(requests)) as replies:
            for site, message in replies:
                yield Reply(site, message)

    def _openings(self, sites: Sequence[Hashable]) -> dict[Hashable, Message]:
        """The fields with which each site finds the rows that it introduced."""
        return {
            site: {
                "loss": self._inquiry.loss.name,
                "tames": self._inquiry.tames,
                "checksum": self._met[site].checksum,
                "input_order": self._orders[site][0],
                "target_order": self._orders[site][1],
            }
            for site in sites
        }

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
        summary, (inputs, targets) = self._met[site].summary, self._orders[site]
        return replace(
            summary,
            inputs=summary.inputs.take(inputs),
            bulk=summary.bulk.take(inputs),
            reach=summary.reach[inputs],
            targets=summary.targets.take(targets),
            observations=replace(
                summary.observations, scatter=summary.observations.scatter[targets]
            ),
        )


def _first(names: Iterator[Names]) -> Names:
    return next(filter(None, names), None)
