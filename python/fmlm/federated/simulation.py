"""A federation in one process."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from fmlm.federated.engine import Engine, Refusal, ThreadEngine
from fmlm.federated.replies import SiteError
from fmlm.federated.site import Site


@contextmanager
def engine_for(sites: Any, kind: type[Site], n_jobs: int | None) -> Iterator[Engine]:
    """An engine as it is, or threads for a mapping of labels to sites or to their tables."""
    if isinstance(sites, Engine):
        yield sites
        return
    if not isinstance(sites, Mapping):
        raise TypeError(
            "sites must be {label: (X, y)}, or an engine such as fmlm.federated.DaskSites; got "
            f"{type(sites).__name__}"
        )
    made = {label: _site(label, rows, kind) for label, rows in sites.items()}
    with ThreadEngine(made, n_jobs=n_jobs) as engine:
        yield engine


def _site(label: Hashable, rows: Any, kind: type[Site]) -> Site:
    try:
        return rows if isinstance(rows, kind) else kind.holding(rows)
    except Refusal as refusal:
        raise SiteError.of(label, refusal.reason) from None
