"""How a coordinator reaches its sites, and the engine that runs them on threads.

An engine knows no algorithm. A site is a pure function from a request to a reply, both made of
plain arrays and numbers, so an engine is free to run it anywhere, in any order, or twice.
"""

import math
from collections import deque
from collections.abc import Callable, Generator, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count, islice
from queue import PriorityQueue
from threading import Event, Lock, Thread, current_thread
from time import monotonic
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np

from fmlm import _checks
from fmlm._threads import thread_count

Message = Mapping[str, Any]
"""Named NumPy arrays, numbers and strings."""

Responder = Callable[[Message], Message]
"""What an engine calls: a `Site`, or FedOpt's `Client`."""


class Refusal(ValueError):
    """A site will not answer. The message holds none of its values, so it may leave the site."""

    @property
    def reason(self) -> str:
        """What follows the site's name in the coordinator's error."""
        return f"refused: {self}"


@dataclass(frozen=True)
class Failure:
    """What stands in for the reply of a site that gave none."""

    reason: str
    lost: bool = False
    """The site did not answer at all, as opposed to answering with an error."""
    error: BaseException | None = None
    """The site's own exception, where the site runs in this process."""


Replies = Generator[tuple[Any, Message | Failure], None, None]


@runtime_checkable
class Engine(Protocol):
    """Carries requests to labelled sites and their replies back."""

    @property
    def labels(self) -> Sequence[Hashable]:
        """The sites that this engine reaches."""

    def exchange(self, requests: Mapping[Any, Message]) -> Replies:
        """Send each site its request; yield ``(label, reply)`` in the order of ``requests``.

        Every site is accounted for in bounded time, by its reply or by a `Failure`. Closing the
        generator abandons the rest.
        """


def message_bytes(message: Message) -> int:
    """The size of a message's values, without any framing."""
    return sum(
        len(value.encode()) if isinstance(value, str) else np.asarray(value).nbytes
        for value in message.values()
    )


@dataclass(eq=False)
class _Call:
    label: Hashable
    site: Responder
    request: Message
    outcome: Message | Failure = Failure("was not asked")
    thread: Thread | None = None
    deadline: float = math.inf
    settled: Event = field(default_factory=Event)


class ThreadEngine:
    """Runs sites on threads of this process. Use it in a ``with`` block, from one thread.

    Parameters
    ----------
    sites : mapping of label to callable
        A site is looked up only when it has a request, so the mapping may load it on demand. If
        sites have a method ``cost(request)``, the costliest start first and threads end together.
    n_jobs : int, optional
        Number of threads; every core by default.
    timeout : float
        Seconds that a site may work on one request before it counts as lost.
    """

    def __init__(
        self, sites: Mapping[Any, Responder], *, n_jobs: int | None = None, timeout: float = 3600.0
    ) -> None:
        self._sites = sites
        self._n_threads = thread_count(n_jobs)
        self._timeout = _checks.seconds("timeout", timeout)
        self._queue: PriorityQueue[tuple[float, int, _Call | None]] = PriorityQueue()
        self._tickets = count()
        self._lock = Lock()
        self._threads: set[Thread] = set()
        self._running: set[_Call] = set()

    @property
    def labels(self) -> Sequence[Hashable]:
        return list(self._sites)

    def exchange(self, requests: Mapping[Any, Message]) -> Replies:
        # Replies wait for their turn, so a bound on open calls is a bound on memory.
        most_open = max(16, 4 * self._n_threads)
        unsent = iter(requests.items())
        calls: deque[_Call] = deque()
        try:
            while True:
                fresh = [
                    _Call(label, self._sites[label], request)
                    for label, request in islice(unsent, most_open - len(calls))
                ]
                calls.extend(fresh)
                self._submit(fresh)
                if not calls:
                    return
                self._await(calls[0])
                call = calls.popleft()
                yield call.label, call.outcome
        finally:
            with self._lock:
                for call in calls:
                    if call.thread is None:
                        call.settled.set()

    def close(self) -> None:
        """End the threads. Sites at work are waited for; lost ones are left behind."""
        with self._lock:
            running = list(self._running)
        for call in running:
            self._await(call)
        threads, self._threads = self._threads, set()
        for _ in threads:
            self._queue.put((math.inf, next(self._tickets), None))
        for thread in threads:
            thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _submit(self, calls: list[_Call]) -> None:
        entries = [
            (-getattr(call.site, "cost", lambda _: 0)(call.request), next(self._tickets), call)
            for call in calls
        ]
        for entry in sorted(entries):
            self._queue.put(entry)
        while calls and len(self._threads) < self._n_threads:
            self._start_thread()

    def _start_thread(self) -> None:
        # A daemon, because a thread cannot be stopped and a lost site must not block the exit.
        thread = Thread(target=self._serve, name="fmlm-site", daemon=True)
        thread.start()
        self._threads.add(thread)

    def _serve(self) -> None:
        while (call := self._queue.get()[2]) is not None:
            with self._lock:
                if call.settled.is_set():
                    continue
                call.thread, call.deadline = current_thread(), monotonic() + self._timeout
                self._running.add(call)
            outcome: Message | Failure
            try:
                outcome = call.site(call.request)
            except Refusal as refusal:
                outcome = Failure(refusal.reason, error=refusal)
            except BaseException as error:
                outcome = Failure(f"raised {type(error).__name__}: {error}", error=error)
            with self._lock:
                if call.settled.is_set():
                    return  # given up for lost; another thread has taken this one's place
                self._settle(call, outcome)

    def _await(self, call: _Call) -> None:
        # Any running call may be the one that holds the threads, so watch every deadline.
        while not call.settled.wait(min(self._timeout, 0.1)):
            with self._lock:
                for late in [each for each in self._running if monotonic() > each.deadline]:
                    reason = f"did not answer within {self._timeout:g} s"
                    self._settle(late, Failure(reason, lost=True))
                    self._threads -= {late.thread}
                    self._start_thread()

    def _settle(self, call: _Call, outcome: Message | Failure) -> None:
        call.outcome = outcome
        self._running.remove(call)
        call.settled.set()
