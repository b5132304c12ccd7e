"""A private run's checkpoint: the totals so far, from which the run is played again."""

import os
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fmlm.network import Array
from fmlm.storage import schema
from fmlm.storage.formats import JOURNAL, require_same


class Journal:
    """Without a ``path`` it keeps nothing. With an existing one, that run's plan stands."""

    def __init__(
        self,
        path: str | os.PathLike[str] | None,
        identity: dict[str, Any],
        seed: int,
        budgets: list[float],
    ) -> None:
        self._path, self.number = None if path is None else Path(path), 0
        self._saved = schema.Journal(
            identity=identity,
            run=secrets.token_hex(16),
            seed=seed,
            budgets=budgets,
            totals=[],
            pending=None,
        )
        if self._path and self._path.exists():
            self._saved = JOURNAL.read(self._path)
            require_same(self._path, self._saved["identity"], identity)
        elif self._path:
            self._path.parent.mkdir(parents=True, exist_ok=True)
        self.run, self.seed = self._saved["run"], self._saved["seed"]
        self.budgets, self._replayed = self._saved["budgets"], len(self._saved["totals"])

    @property
    def replayed(self) -> bool:
        """Whether the last total came from the file."""
        return self.number <= self._replayed

    def next(self, query: dict[str, Any], ask: Callable[[dict[str, Any]], Array]) -> Array:
        """A query is saved before it is sent. Sites may have answered it, so it must not change."""
        saved = self._saved
        if self.number == len(saved["totals"]):
            saved["pending"] = query = saved["pending"] or query
            self._write()
            saved["totals"].append(ask(query))
            saved["pending"] = None
            self._write()
        self.number += 1
        return saved["totals"][self.number - 1]

    def _write(self) -> None:
        if self._path:
            JOURNAL.write(self._path, self._saved)
