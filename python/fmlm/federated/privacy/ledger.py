"""What a site has released, and what that cost."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import RLock
from typing import Any
from weakref import finalize

import numpy as np

from fmlm.federated.engine import Message, Refusal
from fmlm.federated.privacy.accounting import LEAST_COST, cost_of
from fmlm.network import Array

_TABLES = """
CREATE TABLE IF NOT EXISTS releases (
    run TEXT, number INTEGER, request BLOB, cost REAL, total BLOB, PRIMARY KEY (run, number));
CREATE TABLE IF NOT EXISTS budgets (epsilon REAL, delta REAL, cost REAL);
"""


class Ledger:
    """An SQLite database at ``path``, or in memory. Threads and processes may share it."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self._path, self._lock = path, RLock()
        try:
            self._database = sqlite3.connect(
                ":memory:" if path is None else os.path.abspath(path),
                timeout=3600,
                isolation_level=None,
                check_same_thread=False,
            )
            finalize(self, self._database.close)
            self._database.executescript(_TABLES)
        except sqlite3.Error as error:
            raise Refusal(
                f"its ledger cannot be opened ({error}). Its owner can set ledger to another path"
            ) from None

    def __getstate__(self) -> tuple[Any, bytes | None]:
        with self._lock:
            return self._path, self._database.serialize() if self._path is None else None

    def __setstate__(self, state: tuple[Any, bytes | None]) -> None:
        Ledger.__init__(self, state[0])
        if state[1]:
            self._database.deserialize(state[1])

    @property
    def spent(self) -> float:
        with self._lock:
            return self._database.execute("SELECT total(cost) FROM releases").fetchone()[0]

    def budget(self, epsilon: float, delta: float) -> float:
        """Remembered, because a node starts a process for each message, and the import is slow."""
        with self._lock:
            query = "SELECT cost FROM budgets WHERE epsilon = ? AND delta = ?"
            if (found := self._database.execute(query, (epsilon, delta)).fetchone()) is None:
                found = (cost_of(epsilon, delta),)
                self._database.execute(
                    "INSERT INTO budgets VALUES (?, ?, ?)", (epsilon, delta, *found)
                )
        return found[0]

    def require_room(self, request: Message, epsilon: float, delta: float) -> None:
        if not (cost := float(request["cost"])) >= LEAST_COST:
            raise Refusal(f"a request must cost at least {LEAST_COST:g}")
        if not self.spent + cost <= self.budget(epsilon, delta):
            raise Refusal(spent_reason(epsilon))

    def recall(self, request: Message) -> Array | None:
        """What was released for this very request. Any other with its number is refused."""
        with self._lock:
            query = "SELECT request, total FROM releases WHERE run = ? AND number = ?"
            found = self._database.execute(query, identifier(request)).fetchone()
        if found and found[0] != _digest(request):
            raise Refusal(
                "it has already answered another request with this number, or shares its ledger "
                "with another site"
            )
        return found and np.frombuffer(found[1], "<u8").astype(np.uint64)

    def release(self, request: Message, compute: Callable[[], Array]) -> Array:
        """The stored total, or else a new one, which is stored and charged before it returns."""
        with self._transaction():
            if (total := self.recall(request)) is None:
                total = compute()
                entry = (_digest(request), float(request["cost"]), total.astype("<u8").tobytes())
                self._database.execute(
                    "INSERT INTO releases VALUES (?, ?, ?, ?, ?)", (*identifier(request), *entry)
                )
        return total

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._lock, self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield


def spent_reason(epsilon: float) -> str:
    return (
        f"its privacy budget of epsilon={epsilon:g} is spent. Its owner can raise epsilon, in its "
        "Limits or its node's configuration"
    )


def identifier(request: Message) -> tuple[str, int]:
    return str(request["run"]), int(request["number"])


def _digest(request: Message) -> bytes:
    running = hashlib.sha256()
    for name in sorted(request):
        value = np.asarray(request[name])
        running.update(repr((name, value.dtype.str, value.shape)).encode() + value.tobytes())
    return running.digest()
