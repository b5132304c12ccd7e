"""A run's state on disk."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fmlm.fedopt.result import Round
from fmlm.fedopt.rounds import State
from fmlm.storage import schema
from fmlm.storage.formats import ROUNDS, read_rounds, require_same

_ROW = np.dtype(list(Round.__annotations__.items()))


class Checkpoint:
    """The file at ``path``, for a run whose results are decided by ``settings``."""

    def __init__(self, path: str | os.PathLike[str], settings: Mapping[str, Any]) -> None:
        self.path = Path(path)
        self._settings = json.loads(json.dumps(settings))

    def save(self, state: State, history: list[Round]) -> None:
        table = np.array(history[: state.round], _ROW)
        saved = schema.Rounds(
            identity=self._settings,
            weights=state.weights,
            memory=state.memory,
            history={name: table[name] for name in Round._fields},
        )
        self.path.parent.mkdir(parents=True, exist_ok=True)
        ROUNDS.write(self.path, saved)

    def load(self) -> tuple[State, list[Round]]:
        saved = read_rounds(self.path)
        require_same(self.path, saved["identity"], self._settings)
        with ROUNDS.reporting_corruption(self.path):
            columns = [saved["history"][name].tolist() for name in Round._fields]
            history = [Round(*row) for row in zip(*columns, strict=True)]
        return State(len(history), saved["weights"], saved["memory"]), history
