"""Masks: the paper's random ones, or the user's own."""

from collections.abc import Hashable, Mapping, Sequence, Sized
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fmlm import _checks
from fmlm._lazy import public
from fmlm.network import Architecture, Array
from fmlm.sharing.links import live_weights


@public
@dataclass(frozen=True)
class RandomMasks:
    """Give each dataset a random subnetwork, as Akbal and Efe's Algorithm 1 does.

    In each layer a share of the weights goes to one random dataset each, and every other weight to
    a random number of datasets. The output biases belong to all. Every weight is active for some
    dataset, and in every dataset's subnetwork each input reaches each output.

    Parameters
    ----------
    private : float or sequence of float, default=(0.1, 0.9)
        The share of weights that belong to one dataset: one value, one for each layer, or the first
        and the last layer's, with a straight line between them.
    min_shared, max_shared : int, default=2 and None
        The fewest and the most datasets that any other weight goes to. ``None`` is all of them,
        and neither counts for more than there are.

    Examples
    --------
    >>> import fmlm
    >>> model = fmlm.MultiDatasetRegressor(sharing=fmlm.RandomMasks(private=(0.2, 0.8)))
    """

    private: float | Sequence[float] = (0.1, 0.9)
    min_shared: int = 2
    max_shared: int | None = None

    def draw(self, architecture: Architecture, datasets: int, rng: np.random.Generator) -> Array:
        """Draw one mask for each dataset, shaped (datasets, weights)."""
        fewest, most = self._counts(datasets)
        shares = self._shares(len(architecture.shapes))

        import fmlm.sharing.kernels as kernels  # Numba is slow to import

        masks = np.zeros((datasets, architecture.size), bool)
        start = 0
        for (rows, units), share in zip(architecture.shapes, shares, strict=True):
            for size in ((rows - 1) * units, units):  # the weights, then the biases
                kernels.assign(masks, start, size, round(share * size), fewest, most, rng)
                start += size
        masks[:, -architecture.outputs :] = True
        kernels.connect(masks, np.array(architecture.widths), rng)
        return masks

    def _counts(self, datasets: int) -> tuple[int, int]:
        fewest, most = _checks.integer("min_shared", self.min_shared), datasets
        if self.max_shared is not None:
            most = _checks.integers(fewest)("max_shared", self.max_shared)
        return min(fewest, datasets), min(most, datasets)

    def _shares(self, layers: int) -> Array:
        try:
            shares = np.atleast_1d(np.asarray(self.private, float))
        except (TypeError, ValueError):
            shares = np.empty(0)
        if shares.shape not in {(1,), (2,), (layers,)} or not np.all((shares >= 0) & (shares <= 1)):
            raise ValueError(
                f"private must be one share between 0 and 1, two, or one for each of the {layers} "
                f"layers, got {self.private!r}"
            )
        return shares if len(shares) == layers else np.linspace(shares[0], shares[-1], layers)


def read_masks(
    given: Mapping[Hashable, Sequence[ArrayLike]],
    architecture: Architecture,
    labels: Sequence[Hashable],
) -> Array:
    """Check a user's masks and return them shaped (datasets, weights).

    A layer's mask is shaped like its entry in ``coefs_``, which leaves the biases on, or has one
    more row, for the biases.
    """
    masks = np.ones((len(labels), architecture.size), bool)
    for label, mask in zip(labels, masks, strict=True):
        if label not in given:
            raise ValueError(f"sharing has no masks for dataset {label!r}, only for {list(given)}")
        layers = architecture.split(mask)
        count = len(given[label]) if isinstance(given[label], Sized) else repr(given[label])
        if count != len(layers):
            raise ValueError(
                f"dataset {label!r} needs a mask for each of the {len(layers)} layers of a "
                f"{architecture} network, got {count}"
            )
        for depth, (layer, values) in enumerate(zip(layers, given[label], strict=True)):
            values = np.asarray(values)
            shapes = (layer[:-1].shape, layer.shape)
            if values.shape not in shapes:
                raise ValueError(
                    f"the mask of layer {depth} for dataset {label!r} must be shaped {shapes[0]}, "
                    f"or {shapes[1]} with a row for the biases, got {values.shape}"
                )
            if not np.isin(values, (0, 1)).all():
                raise ValueError(
                    f"the mask of layer {depth} for dataset {label!r} must hold only 0 and 1"
                )
            layer[: len(values)] = values
    for label, live in zip(labels, live_weights(architecture, masks), strict=True):
        if not live.any():
            raise ValueError(f"the masks for dataset {label!r} leave nothing that feeds an output")
    return masks
