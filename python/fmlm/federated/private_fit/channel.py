"""Spends shares of a run's budget on noisy sums."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from fmlm.federated.engine import Engine, Message
from fmlm.federated.privacy.accounting import epsilon_of
from fmlm.federated.privacy.guard import decode, noise_share
from fmlm.federated.private_fit.journal import Journal
from fmlm.federated.replies import Terms, ask
from fmlm.network import Array
from fmlm.training.progress import Spending

_COUNTING = 0.01  # the share of the budget that the sites' numbers of rows take
# A group's rows count for half once their number is this many times its noise's variance.
_NOISY_ROWS = 300


class Channel:
    """Making one costs an exchange, for each site's number of rows.

    A query's ``own`` fields have a row for each site.
    """

    def __init__(
        self,
        engine: Engine,
        terms: Mapping[Hashable, Terms | None],
        groups: Sequence[Sequence[Hashable]],
        orders: Mapping[Hashable, Message],
        journal: Journal,
    ) -> None:
        self._engine, self._terms, self._orders, self.journal = engine, terms, orders, journal
        numbers = {site: g for g, group in enumerate(groups) for site in group}
        self._group = np.array([numbers[site] for site in terms])  # of each site
        self._sizes = np.bincount(self._group)
        # Members add equal noise, so the smallest budget is the group's.
        budgets = np.full(len(groups), np.inf)
        np.minimum.at(budgets, self._group, journal.budgets)
        self._budgets, self.left = budgets[self._group], 1.0

        counted = self.by_site({"task": "rows"}, _COUNTING, 1)[:, 0]
        self.site_rows = np.maximum(counted, np.maximum(self.site_noise(_COUNTING), 1))
        rows = np.bincount(self._group, self.site_rows)
        variances = self._sizes * np.vectorize(noise_share)(self._sizes) / budgets
        self._gains = 1 / (1 + _NOISY_ROWS * variances / rows)
        self._gains /= self._gains.max()
        self.rows = float(self._gains @ rows)
        self.site_shares = self._gains[self._group] * self.site_rows / self.rows
        self._variance = float(self._gains**2 @ variances)

    def mean(self, query: Message, share: float, size: int, own: Message | None = None) -> Array:
        """The mean of all rows' vectors."""
        return self._gains @ self._totals(query, own, share, size, masked=True) / self.rows

    def noise(self, share: float) -> float:
        """The deviation of each number in such a mean."""
        return float(np.sqrt(self._variance / share) / self.rows)

    def by_site(self, query: Message, share: float, size: int, own: Message | None = None) -> Array:
        """Each site's sum, to which it adds the full noise."""
        return self._totals(query, own, share, size, masked=False)

    def site_noise(self, share: float) -> Array:
        return 1 / np.sqrt(share * self._budgets)

    def spending(self) -> list[Spending]:
        costs, members = (1 - self.left) * self._budgets, self._sizes[self._group]
        return [
            Spending(epsilon_of(cost, terms.delta), terms.delta, int(count))
            if terms
            else Spending(np.inf, 0.0, 1)
            for terms, cost, count in zip(self._terms.values(), costs, members, strict=True)
        ]

    def _totals(
        self, query: Message, own: Message | None, share: float, size: int, masked: bool
    ) -> Array:
        self.left -= share
        places = self._group if masked else np.arange(len(self._group))

        def exchange(planned: dict[str, Any]) -> Array:
            requests = {
                site: {
                    **planned["query"],
                    **{name: values[k] for name, values in planned["own"].items()},
                    **self._orders[site],
                    "site": str(site),
                    "run": self.journal.run,
                    "number": self.journal.number,
                    "cost": float(planned["share"] * self._budgets[k]),
                    "masked": bool(masked and self._sizes[self._group[k]] > 1),
                }
                for k, site in enumerate(self._terms)
            }
            totals = np.zeros((places.max() + 1, size), np.uint64)
            for place, reply in zip(places, ask(self._engine, requests), strict=True):
                totals[place] += reply.total(size)
            return decode(totals)

        planned = {"query": dict(query), "own": dict(own or {}), "share": share}
        return self.journal.next(planned, exchange)
