"""A fit's state on disk, from which it goes on exactly."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from fmlm.storage import fits, released, schema
from fmlm.storage.formats import CHECKPOINT, require_same
from fmlm.training.monitors import Epoch
from fmlm.training.progress import Snapshot
from fmlm.training.task import Task


class Checkpoint:
    """The file at ``path``, for the fit whose settings and data ``identity`` describes."""

    def __init__(self, path: str | os.PathLike[str], identity: dict[str, Any]) -> None:
        self._path, self._identity = Path(path), identity

    def open(self, task: Task, start: Snapshot) -> tuple[Task, Snapshot]:
        """Where the fit stands: as the file says or, if there is none yet, at its start."""
        if self._path.exists():
            saved = CHECKPOINT.read(self._path)
            require_same(self._path, saved["identity"], self._identity)
            links, inputs, targets = fits.read_links(saved["links"]), task.inputs, task.targets
            if saved["inputs"] and saved["targets"]:
                inputs, targets = (
                    fits.read_scalings(saved["inputs"]),
                    fits.read_scalings(saved["targets"]),
                )
            elif not self._identity["warm_start"]:
                inputs, targets = released.scalings(task.summaries, bool(links.is_offset.any()))
            self._task = replace(task, links=links, inputs=inputs, targets=targets)
            return self._task, fits.read_snapshot(saved["snapshot"])
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._task = task
        self._write(start)
        return task, start

    def record(self, epoch: Epoch, snapshot: Snapshot) -> None:
        """A watcher. A snapshot has one set of weights, so only the best step so far will do.

        Every joint step is that. Averaged steps that are not are taken again after a restart.
        """
        if snapshot.decreases[-1] > 0:
            self._write(snapshot)

    def _write(self, snapshot: Snapshot) -> None:
        saved = schema.Checkpoint(
            identity=self._identity,
            links=fits.links_record(self._task.links),
            inputs=fits.scalings_record(self._task.inputs),
            targets=fits.scalings_record(self._task.targets),
            snapshot=fits.snapshot_record(snapshot),
        )
        CHECKPOINT.write(self._path, saved)
