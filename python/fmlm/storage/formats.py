"""The kinds of file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fmlm.storage import released, schema
from fmlm.storage.container import Format

MODEL = Format("fmlm model", b"\x89fmlm\r\nM", schema.Model, {1: released.model})
CHECKPOINT = Format(
    "fmlm checkpoint", b"\x89fmlm\r\nC", schema.Checkpoint, {1: released.checkpoint}
)
JOURNAL = Format("fmlm private checkpoint", b"\x89fmlm\r\nP", schema.Journal, {})
ROUNDS = Format("fmlm FedOpt checkpoint", b"\x89fmlm\r\nF", schema.Rounds, {})


def read_rounds(path: Path) -> schema.Rounds:
    """Format 1 was a ZIP archive."""
    with path.open("rb") as file:
        if file.peek(2).startswith(b"PK"):
            with ROUNDS.reporting_corruption(path):
                return released.rounds(file)
    return ROUNDS.read(path)


def require_same(path: Path, saved: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """The rule of every checkpoint: it resumes only the run that wrote it."""
    changes = [
        f"\n  {name} was {saved.get(name)}, and is now {now.get(name)}"
        for name in {**now, **saved}
        if saved.get(name) != now.get(name)
    ]
    if changes:
        raise ValueError(
            f"{path} holds a run with other settings or data:{''.join(changes[:20])}\n"
            "Restore them to resume that run, or start this one in another place."
        )
