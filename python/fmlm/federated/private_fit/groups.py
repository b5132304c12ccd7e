"""Which sites share their noise, and what each group has to spend."""

import warnings
from collections.abc import Hashable, Mapping

import numpy as np

from fmlm.federated.privacy.accounting import cost_of
from fmlm.federated.privacy.ledger import spent_reason
from fmlm.federated.replies import SiteError, Terms

# A run leaves this share of a budget, so that rounding never overdraws it.
_MARGIN = 1e-9
# A site with less than this share of its budget left has spent it.
_CRUMB = 1e-3


def find_groups(terms: Mapping[Hashable, Terms | None]) -> list[list[Hashable]]:
    """Masks cancel only if all of a group are in the run and list each other. Others go alone."""
    listed: dict[tuple[str, ...], dict[Hashable, str]] = {}
    for site, own in terms.items():
        if own and own.group:
            listed.setdefault(own.group, {})[site] = own.key
    groups = []
    for keys, members in listed.items():
        if tuple(sorted(members.values())) == keys:
            groups.append(list(members))
        else:
            warnings.warn(
                f"The peers of the sites {list(members)} are not all in this run, or list other "
                "peers. Each of these sites adds the full noise by itself.",
                stacklevel=5,
            )
    grouped = {site for group in groups for site in group}
    return groups + [[site] for site in terms if site not in grouped]


def budget(terms: Terms | None, epsilon: float | None) -> float:
    """What a run may spend at a site: all that is left, up to ``epsilon``."""
    if terms is None:
        return np.inf
    if (left := terms.budget - terms.spent) < _CRUMB * terms.budget:
        return 0.0
    return (1 - _MARGIN) * min(left, np.inf if epsilon is None else cost_of(epsilon, terms.delta))


def require_budgets(terms: Mapping[Hashable, Terms | None], budgets: list[float]) -> None:
    for (site, own), left in zip(terms.items(), budgets, strict=True):
        if own and not left:
            raise SiteError.of(site, f"refused: {spent_reason(own.epsilon)}")
