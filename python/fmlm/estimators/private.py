"""A fit across sites of which some keep their rows private."""

import os
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np

from fmlm import _core
from fmlm._interrupts import Interrupts
from fmlm._threads import thread_count
from fmlm.estimators.base import LMEstimator
from fmlm.estimators.outcome import warn
from fmlm.federated.alignment import Alignment
from fmlm.federated.engine import Engine
from fmlm.federated.privacy.whitening import MOST_WEIGHTS
from fmlm.federated.private_fit.channel import Channel
from fmlm.federated.private_fit.groups import budget, find_groups, require_budgets
from fmlm.federated.private_fit.journal import Journal
from fmlm.federated.private_fit.rounds import Rounds
from fmlm.federated.private_fit.survey import Masked, Survey, survey, survey_again
from fmlm.federated.replies import Reply
from fmlm.network import Architecture, Network
from fmlm.sharing import Links
from fmlm.training.fit import Fit
from fmlm.training.monitors import Epoch
from fmlm.training.run import INTERRUPTED
from fmlm.training.starts import links_for


@dataclass(frozen=True)
class PrivateRun:
    model: LMEstimator
    engine: Engine
    greetings: Mapping[Hashable, Reply]
    labels: list[Hashable]  # of the same sites, as the model knows them
    alignment: Alignment

    def fit(
        self,
        sharing: Any,
        epsilon: float | None,
        checkpoint: str | os.PathLike[str] | None,
        identity: dict[str, Any],
        interrupts: Interrupts,
    ) -> Fit:
        """After Ctrl-C in a round it returns what it has, with that as the reason."""
        model, started = self.model, perf_counter()
        architecture = model._architecture(*self.alignment.widths)
        if architecture.size > MOST_WEIGHTS:
            raise ValueError(
                f"A {architecture} network has {architecture.size:,} weights, and the private step "
                f"takes at most {MOST_WEIGHTS:,}. Shrink hidden_layer_sizes."
            )
        terms = {site: reply.terms() for site, reply in self.greetings.items()}
        groups = find_groups(terms)
        journal = Journal(
            checkpoint,
            identity | {"epsilon": epsilon, "the groups": repr(groups), "max_iter": model.max_iter},
            int(model._generator().integers(2**32)),
            [budget(own, epsilon) for own in terms.values()],
        )
        require_budgets(terms, journal.budgets)
        links, network = self._start(architecture, sharing, np.random.default_rng(journal.seed))
        with interrupts.allowed():
            channel = Channel(self.engine, terms, groups, self.alignment.orders, journal)
            found = self._survey(channel)
        # Weights on a constant column get no gradient. At zero they stay harmless.
        architecture.split(network.weights)[0][:-1][found.inputs.scale == 0] = 0
        whole = _core.Groups(architecture.core, Links.whole(architecture).core)
        penalties = whole.by_weight(whole.fixed_penalties(model._options().alpha or 0))
        is_blind = not (found.inputs.scale.any() and found.target_scale.any())
        most = 0 if is_blind else int(model.max_iter)
        rounds = Rounds(channel, found, network, penalties, most, thread_count(model.n_jobs))
        try:
            with interrupts.allowed():
                reason, message = self._run(rounds, journal, started)
        except KeyboardInterrupt:
            reason, message = INTERRUPTED.reason.name, INTERRUPTED.message
        if is_blind:
            message = (
                "The noise hides how X or y varies, so the model is a constant. It needs more "
                "rows, a larger epsilon, or sites that list each other as peers."
            )
            warn(message)
        fit = self._fit_of(rounds, links, reason, message, perf_counter() - started)
        return replace(fit, privacy=channel.spending())

    def _start(
        self, architecture: Architecture, sharing: Any, rng: np.random.Generator
    ) -> tuple[Links, Masked]:
        labels, weights = self.labels, architecture.initial_weights(rng)
        links = links_for(architecture, sharing, labels, rng)
        if links.is_offset.any():  # the sites' levels stand in for the offsets
            links = Links.whole(architecture, len(labels))
        if self.model._warm:
            last, *added = self.model._state.fits
            if (
                added
                or not last.privacy
                or (last.architecture, last.labels) != (architecture, labels)
            ):
                raise ValueError(
                    "warm_start at private sites goes on only from a private fit of this network "
                    "at these sites. Set warm_start=False to start afresh."
                )
            links = last.links
            weights[links.places] = last.snapshot.weights
        return links, Masked(architecture, links.live[: 1 if links.live.all() else None], weights)

    def _survey(self, channel: Channel) -> Survey:
        weighted = any(reply.header().weighted for reply in self.greetings.values())
        if not self.model._warm:
            return survey(channel, *self.alignment.widths, weighted)
        last = self.model._state.fits[0]
        return survey_again(channel, last.inputs[0], last.targets, weighted)

    def _run(self, rounds: Rounds, journal: Journal, started: float) -> tuple[str, str]:
        stop: _core.Stop | None
        model, unknown = self.model, np.full(len(self.greetings), np.nan)
        with model._watchers(rounds.count) as watchers:
            for number in range(1, rounds.count + 1):
                rounds.step()
                if journal.replayed:
                    continue
                epoch = Epoch(number, rounds.losses[-1], unknown, None, rounds.dampings[-1])
                if any([watcher(epoch) for watcher in watchers]):  # noqa: C419, all are called
                    stop = _core.asked_to_stop()
                else:
                    stop = _core.out_of_time(perf_counter() - started, model._options().max_time)
                if stop:
                    return stop.reason.name, stop.message
        return "budget", f"Spent the run's privacy budget in {rounds.count} rounds."

    def _fit_of(
        self, rounds: Rounds, links: Links, reason: str, message: str, seconds: float
    ) -> Fit:
        found = rounds.survey
        architecture, weights = rounds.network.architecture, rounds.network.weights
        if not rounds.losses and not self.model._warm:
            architecture.split(weights)[-1][:] = 0
        network = Network(architecture, weights, found.inputs, found.targets[0])
        plain, sites = Fit.of(network, self.model._loss, reason, message), len(found.levels)
        return replace(
            plain,
            labels=self.labels,
            links=links,
            inputs=[found.inputs] * sites,
            targets=found.targets,
            snapshot=replace(
                plain.snapshot,
                weights=weights[links.places],
                output_weights=plain.snapshot.output_weights.repeat(sites, axis=0),
                thresholds=plain.snapshot.thresholds.repeat(sites, axis=0),
                losses=np.array(rounds.losses),
                dampings=np.array(rounds.dampings),
            ),
            result=replace(
                plain.result,
                epochs=len(rounds.losses),
                time=seconds,
                kernel="private",
                threads=thread_count(self.model.n_jobs),
            ),
            errors=np.full(sites, np.nan),
        )
