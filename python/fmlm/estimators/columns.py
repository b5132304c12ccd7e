"""The columns that an estimator was fitted to."""

from dataclasses import dataclass
from typing import Any

from sklearn.utils import _safe_indexing

from fmlm._frames import column_order, has_text_names, text_names


@dataclass(frozen=True)
class Columns:
    """The columns that a table had at ``fit``."""

    count: int
    names: list[str] | None  # a frame's, as text
    textual: bool  # the frame's own names were all text
    labels_at: int | None = None  # the position of the dataset column

    @staticmethod
    def of(table: Any, count: int, labels_at: int | None = None) -> "Columns":
        return Columns(count, text_names(table), has_text_names(table), labels_at)

    def without_labels(self) -> "Columns":
        if (at := self.labels_at) is None:
            return self
        return Columns(
            self.count - 1, self.names and self.names[:at] + self.names[at + 1 :], self.textual
        )

    def align(self, table: Any, name: str) -> Any:
        """Put a frame's columns in the order of the fit. An array is taken as it is."""
        if self.names is None or (names := text_names(table)) is None or names == self.names:
            return table
        return _safe_indexing(table, column_order(names, self.names, name), axis=1)
