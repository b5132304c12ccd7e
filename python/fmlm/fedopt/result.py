"""What a run produces."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fmlm._frames import Names
from fmlm.fedopt.client import Model
from fmlm.fedopt.rows import read_rows


class Round(NamedTuple):
    """One row of the history. What was not measured is NaN."""

    round: int
    """Counted from 1."""
    train_loss: float = math.nan
    """The mean over every example that the clients processed, as they trained."""
    train_accuracy: float = math.nan
    validation_loss: float = math.nan
    """Of the server's weights after the round."""
    validation_accuracy: float = math.nan
    local_epochs: float = math.nan
    """The mean over the clients that were averaged."""
    clients: int = 0
    """How many were averaged. With none, the round changed nothing."""
    rejected: int = 0
    """How many sent an unusable reply."""
    examples: int = 0
    """Rows times epochs, summed over the clients that were averaged."""
    bytes_down: int = 0
    """Sent to the clients."""
    bytes_up: int = 0
    """Sent by the clients that were averaged."""


@dataclass(frozen=True, eq=False)
class Result:
    """The server's weights, and the history that led to them."""

    model: Model = field(repr=False)
    weights: np.ndarray
    history: list[Round] = field(repr=False)
    """One `Round` for each round; ``pandas.DataFrame(result.history)`` makes it a table."""
    columns: Names = None
    """The order of the inputs, if they came as data frames."""

    def predict(self, X: Any) -> np.ndarray:
        """The model's outputs for rows: values, or one logit for each class."""
        return self.model.predict(self.weights, read_rows(X, "X", self.columns))
