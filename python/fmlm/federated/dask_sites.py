"""Sites for Levenberg-Marquardt on a Dask cluster."""

from collections.abc import Callable, Hashable, Mapping
from contextlib import closing
from functools import partial
from typing import Any

from fmlm._extras import needs_extra
from fmlm.federated.dask_engine import DaskEngine
from fmlm.federated.engine import Failure, Message, Refusal, Replies
from fmlm.federated.limits import Limits
from fmlm.federated.privacy.ledger import Ledger
from fmlm.federated.site import Site

with needs_extra("dask"):
    from distributed import Client, get_worker


class DaskSites(DaskEngine):
    """Datasets on the workers of a Dask cluster, for `MultiDatasetRegressor.fit_sites`.

    The rows stay in the workers' memory for as long as this object lives, so later fits reuse them.

    Parameters
    ----------
    client : distributed.Client
    sites : mapping
        For each label, ``(X, y)`` or ``(X, y, sample_weight)``, whose parts may be futures or Dask
        collections; a future of such a tuple; or a function that a worker calls to load one. With
        futures and functions, no row passes through this process.
    timeout : float
        Seconds to wait for a site's reply.
    retries : int
        How often an exchange is taken up again after a worker was lost.
    limits : Limits or mapping, optional
        None by default, since a cluster belongs to one organisation. A mapping gives each label
        its own, which ``peers`` and ``ledger`` need.
    """

    def __init__(
        self,
        client: Client,
        sites: Mapping[Any, Any],
        *,
        timeout: float = 3600.0,
        retries: int = 2,
        limits: Limits | Mapping[Any, Limits | None] | None = None,
    ) -> None:
        super().__init__(client, sites, timeout=timeout, retries=retries)
        if isinstance(limits, Limits) and (limits.key or limits.ledger) and len(sites) > 1:
            raise ValueError("sites cannot share a key or a ledger: pass limits={label: Limits}")
        self._limits = limits if isinstance(limits, Mapping) else dict.fromkeys(sites, limits)
        if odd := self._limits.keys() ^ sites.keys():
            raise ValueError(f"limits and sites must have the same labels, but {odd} are in one")
        # A site's memory is lost with its worker, and Dask may copy a site to another. So what has
        # left each private site is recorded here too.
        self._ledgers = {
            label: Ledger()
            for label, own in self._limits.items()
            if isinstance(own, Limits) and not own.trust_coordinator
        }

    def exchange(self, requests: Mapping[Any, Message]) -> Replies:
        recorded = {label for label in self._ledgers if "cost" in requests.get(label, ())}
        known = {label: self._recall(label, requests[label]) for label in recorded}
        fresh = {label: request for label, request in requests.items() if not known.get(label)}
        with closing(super().exchange(fresh)) as replies:
            for label, request in requests.items():
                reply = known.get(label) or next(replies)[1]
                if label in self._ledgers and not isinstance(reply, Failure):
                    if label in recorded:
                        self._ledgers[label].release(request, partial(reply.__getitem__, "total"))
                    else:
                        reply = {**reply, "spent": max(reply["spent"], self._ledgers[label].spent)}
                yield label, reply

    def _recall(self, label: Hashable, request: Message) -> Message | Failure | None:
        """The reply, if the worker is not to be asked."""
        ledger, limits = self._ledgers[label], self._limits[label]
        assert limits
        try:
            if (total := ledger.recall(request)) is not None:
                return {"total": total}
            ledger.require_room(request, limits.epsilon, limits.delta)
        except Refusal as refusal:
            return Failure(refusal.reason)
        return None

    def _maker(self) -> Callable[..., Site]:
        return Site.holding

    def _arguments(self, label: Hashable) -> tuple[Any, ...]:
        return (self._limits[label],)

    def _caller(self, sites: int) -> Callable[[Any, Message], Message]:
        """With fewer sites than the cluster has threads, the sites share out the idle ones."""
        return partial(_call_with, sum(self._client.nthreads().values()) // sites)


def _call_with(threads: int, site: Site, request: Message) -> Message:
    return site(request, n_jobs=max(min(threads, get_worker().state.nthreads), 1))
