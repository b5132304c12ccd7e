"""Partial pooling: one shared network, and an offset to its output layer for each dataset."""

from dataclasses import dataclass

from fmlm._lazy import public
from fmlm.network import Architecture
from fmlm.sharing.links import Links


@public
@dataclass(frozen=True)
class PartialPooling:
    """Share the whole network, and give each dataset a private offset to the output layer.

    With ``alpha="auto"`` the evidence sets the penalty on the offsets, so the data decide how alike
    the datasets are. The fitted model reports it as ``similarity_``.

    Examples
    --------
    >>> import fmlm
    >>> model = fmlm.MultiDatasetRegressor(sharing=fmlm.PartialPooling())
    """

    def links(self, architecture: Architecture, datasets: int) -> Links:
        links = Links.whole(architecture, datasets)
        architecture.split(links.own)[-1][:] = datasets > 1
        return links
