"""The `Sites` of a fit whose rows are behind an engine."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fmlm import _core
from fmlm._frames import Names
from fmlm.federated.alignment import Alignment
from fmlm.federated.engine import Engine, Message
from fmlm.federated.exchanges import Exchanges
from fmlm.federated.parts import survey
from fmlm.federated.replies import Reply, SiteError, ask
from fmlm.federated.site import needs_trust
from fmlm.training.sites import LocalRequest, LocalSteps
from fmlm.training.summary import Inquiry, Summary
from fmlm.training.task import Task

Datasets = Mapping[Hashable, Sequence[Hashable]]


def greet(engine: Engine, datasets: Datasets, inquiry: Inquiry) -> dict[Hashable, Reply]:
    """The first exchange, in which the sites introduce themselves."""
    greeting = {"task": "summary", "loss": inquiry.loss.name, "tames": inquiry.tames}
    everyone = {
        site: greeting | {"observations": inquiry.observations and len(sites) == 1}
        for sites in datasets.values()
        for site in sites
    }
    return {reply.site: reply for reply in ask(engine, everyone)}


def require_trust(greetings: Mapping[Hashable, Reply], what: str) -> None:
    for site, reply in greetings.items():
        if reply.terms():
            raise SiteError.of(site, f"refused: {needs_trust(what)}")


class RemoteSites:
    """Datasets that are each made of one site's rows or of several sites', all sent exactly.

    Parameters
    ----------
    engine : Engine
        Its sites are `Site` objects.
    datasets : mapping
        The sites of each dataset. Their sums are added in this order.
    inquiry, greetings
        What `greet` took and gave.
    names : pair of lists of str
        As in `Alignment`.
    speculate : bool
        Fetch the curvature with every trial, and several trials at once, to save exchanges.
    """

    def __init__(
        self,
        engine: Engine,
        datasets: Datasets,
        inquiry: Inquiry,
        greetings: Mapping[Hashable, Reply],
        names: tuple[Names, Names] = (None, None),
        speculate: bool = False,
    ) -> None:
        self.ask, self.labels, self._speculate = partial(ask, engine), list(datasets), speculate
        self._inquiry = inquiry
        self._alone = [len(sites) == 1 for sites in datasets.values()]
        self._met = {site: found for site, reply in greetings.items() if (found := reply.summary())}
        self._members = [[s for s in sites if s in self._met] for sites in datasets.values()]
        for sites, members in zip(datasets.values(), self._members, strict=True):
            if not members:
                others = ", nor has any other" if len(sites) > 1 else ""
                raise SiteError.of(sites[0], f"has no rows of positive weight{others}")
        self._checksums = {site: greetings[site].checksum() for site in self._met}
        self.checksums = [[self._checksums[site] for site in sites] for sites in self._members]
        self.alignment = Alignment({site: greetings[site].header() for site in self._met}, names)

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

    def _openings(self, sites: Sequence[Hashable]) -> dict[Hashable, Message]:
        """The fields with which each site finds the rows that it introduced."""
        return {
            site: {
                "loss": self._inquiry.loss.name,
                "tames": self._inquiry.tames,
                "checksum": self._checksums[site],
                **self.alignment.orders[site],
            }
            for site in sites
        }

    def _summary(self, site: Hashable) -> Summary:
        summary, (inputs, targets) = self._met[site], self.alignment.orders[site].values()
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
