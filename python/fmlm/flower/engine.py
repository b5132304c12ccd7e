"""The engine that reaches sites through a Flower SuperLink."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from logging import WARNING, getLogger
from time import monotonic, sleep
from typing import Any

from fmlm import _checks
from fmlm._extras import needs_extra
from fmlm.federated.engine import Failure, Message, Replies
from fmlm.flower.wire import ACTION, pack, unpack

with needs_extra("flower"):
    from flwr.app import Message as Envelope
    from flwr.common.constant import ErrorCode
    from flwr.serverapp import Grid

_POLL_SECONDS = 0.1
# Any other error of Flower's, such as a node that went away, may not happen again.
_LASTING = (
    ErrorCode.LOAD_CLIENT_APP_EXCEPTION,
    ErrorCode.CLIENT_APP_RAISED_EXCEPTION,
    ErrorCode.INVALID_FAB,
)


@dataclass
class _Call:
    request: Message
    deadline: float
    sendings: int = 0
    message_id: str | None = None
    outcome: Message | Failure | None = None


class FlowerSites:
    """The SuperNodes of a run, for ``MultiDatasetRegressor.fit_sites``.

    Parameters
    ----------
    grid : flwr.serverapp.Grid
    names : sequence of str
        The sites, by the names under which their keys were registered. Other nodes get no request.
    timeout : float
        Seconds to wait for a site to connect and reply.
    retries : int
        How often a request is sent again after Flower reported its node lost.

    Attributes
    ----------
    exchanges : int
        How many there have been.
    """

    slow = True  # an exchange takes seconds, so a fit should compute more to exchange less

    def __init__(
        self, grid: Grid, names: Sequence[str], *, timeout: float = 600.0, retries: int = 2
    ) -> None:
        if isinstance(names, str) or not names or len(set(names)) < len(names):
            raise ValueError(f"names must list each site once, got {names!r}")
        self._grid, self._names = grid, list(names)
        self._timeout = _checks.seconds("timeout", timeout)
        self._retries = _checks.count("retries", retries)
        self.exchanges = 0

    @property
    def labels(self) -> Sequence[Hashable]:
        return self._names

    def exchange(self, requests: Mapping[Any, Message]) -> Replies:
        self.exchanges += 1
        deadline = monotonic() + self._timeout
        calls = {name: _Call(request, deadline) for name, request in requests.items()}
        for name in requests:
            while calls[name].outcome is None:
                self._send(calls)
                sleep(_POLL_SECONDS)
                self._receive(calls)
            outcome = calls.pop(name).outcome
            assert outcome is not None
            yield name, outcome

    def _send(self, calls: dict[str, _Call]) -> None:
        unsent = {n: c for n, c in calls.items() if c.message_id is None and c.outcome is None}
        nodes = list(self._grid.get_nodes()) if unsent else []
        for name, call in unsent.items():
            ids = [node.node_id for node in nodes if node.name == name]
            if len(ids) > 1:
                call.outcome = Failure("is the name of more than one connected node")
            elif ids:
                call.sendings += 1
                envelope = Envelope(
                    pack(call.request), ids[0], f"query.{ACTION}", ttl=self._timeout + 60
                )
                # A push that the SuperLink rejects has an empty id.
                call.message_id = next(iter(self._grid.push_messages([envelope])), None)
                if not call.message_id:
                    self._retry(name, call, "could not be sent its request")

    def _receive(self, calls: dict[str, _Call]) -> None:
        waiting = {c.message_id: n for n, c in calls.items() if c.message_id and c.outcome is None}
        for envelope in self._grid.pull_messages(list(waiting)) if waiting else ():
            name = waiting[envelope.metadata.reply_to_message_id]
            if not envelope.has_error():
                calls[name].outcome = _read(envelope)
            elif envelope.error.code in _LASTING:
                calls[name].outcome = Failure(f"could not run the app: {envelope.error.reason}")
            else:
                self._retry(name, calls[name], f"was lost: {envelope.error.reason}")
        for call in calls.values():
            if call.outcome is None and monotonic() > call.deadline:
                fault = "did not answer" if call.message_id else "did not connect"
                call.outcome = Failure(f"{fault} within {self._timeout:g} s", lost=True)

    def _retry(self, name: str, call: _Call, fault: str) -> None:
        call.message_id = None
        if call.sendings > self._retries:
            call.outcome = Failure(fault, lost=True)
        else:
            getLogger("flwr").log(WARNING, "Site %r %s. Waiting to ask it again.", name, fault)
            call.deadline = monotonic() + self._timeout


def _read(envelope: Envelope) -> Message | Failure:
    try:
        reply = unpack(envelope.content)
    except Exception as error:
        return Failure(f"sent an unreadable reply ({type(error).__name__})")
    return Failure(str(reply["error"])) if "error" in reply else reply
