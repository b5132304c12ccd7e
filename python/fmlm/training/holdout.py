"""The rows that early stopping sets aside."""

from dataclasses import replace

import numpy as np

from fmlm.training.datasets import Dataset, LocalSites
from fmlm.training.sites import Sites


def hold_out(
    sites: Sites, fraction: float, rng: np.random.Generator
) -> tuple[LocalSites, LocalSites]:
    """Split off a random share of each dataset, or of each class, leaving each a training row."""
    if not isinstance(sites, LocalSites):
        raise ValueError(
            "early_stopping needs the rows in this process, or validation=; alpha='auto' does not"
        )
    training, validation = zip(
        *(_split(d, fraction, sites.inquiry.loss.classifies, rng) for d in sites.datasets),
        strict=True,
    )
    if not any(map(len, validation)):
        raise ValueError(
            f"early_stopping found no row to set aside: validation_fraction={fraction} of "
            f"{sum(map(len, training))} samples is too few"
        )
    return replace(sites, datasets=training), replace(sites, datasets=validation)


def _split(
    dataset: Dataset, fraction: float, by_class: bool, rng: np.random.Generator
) -> tuple[Dataset, Dataset]:
    rows = np.arange(len(dataset)) if dataset.index is None else dataset.index
    classes = dataset.y[rows, 0] if by_class else np.zeros(len(rows))
    held = np.zeros(len(rows), bool)
    for number in np.unique(classes):
        members = np.flatnonzero(classes == number)
        size = min(round(fraction * len(members)), len(members) - 1)
        held[rng.choice(members, size, replace=False)] = True
    return replace(dataset, index=rows[~held]), replace(dataset, index=rows[held])
