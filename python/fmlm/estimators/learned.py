"""All that an estimator has learned."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

from fmlm.estimators.columns import Columns
from fmlm.network import Array
from fmlm.storage import schema
from fmlm.storage.fits import fit_record, read_fit, record
from fmlm.training.fit import Fit


@dataclass(frozen=True)
class Learned:
    fits: list[Fit]  # the first, then one for each dataset added later
    inputs: Columns
    targets: Columns
    classes: Array | None = None

    @staticmethod
    def read(saved: schema.Learned) -> "Learned":
        fits = [read_fit(fit) for fit in saved["fits"]]
        return Learned(
            fits, Columns(**saved["inputs"]), Columns(**saved["targets"]), saved["classes"]
        )

    def record(self) -> schema.Learned:
        return {
            "fits": [fit_record(fit) for fit in self.fits],
            "inputs": record(schema.Columns, self.inputs),
            "targets": record(schema.Columns, self.targets),
            "classes": self.classes,
        }

    @cached_property
    def places(self) -> dict[Hashable, tuple[Fit, int]]:
        """Each dataset's fit, and its number there."""
        return {label: (fit, d) for fit in self.fits for d, label in enumerate(fit.labels)}
