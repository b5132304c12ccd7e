"""Puts all sites' columns in one order."""

from collections.abc import Hashable, Iterator, Mapping

import numpy as np

from fmlm._frames import Names, column_order
from fmlm.federated.engine import Message
from fmlm.federated.replies import Header, SiteError
from fmlm.network import Array


class Alignment:
    """``names`` gives the order of ``X`` and ``y``; by default, that of the first data frames."""

    def __init__(self, headers: Mapping[Hashable, Header], names: tuple[Names, Names]) -> None:
        self.input_names = names[0] or _first(each.input_names for each in headers.values())
        self.target_names = names[1] or _first(each.target_names for each in headers.values())
        self.text_names = any(each.text_names for each in headers.values())
        first = next(iter(headers.values()))
        self.widths = first.inputs, first.targets
        # Where each site has each column of the fit.
        self.orders: dict[Hashable, Message] = {
            site: {
                "input_order": _order(
                    site, "X", (own.input_names, own.inputs), (self.input_names, first.inputs)
                ),
                "target_order": _order(
                    site, "y", (own.target_names, own.targets), (self.target_names, first.targets)
                ),
            }
            for site, own in headers.items()
        }


def _order(site: Hashable, title: str, has: tuple[Names, int], wanted: tuple[Names, int]) -> Array:
    """An array's columns are taken as they are."""
    (own, own_count), (names, count) = has, wanted
    if own is not None and names is not None:
        try:
            return np.array(column_order(own, names, title))
        except ValueError as error:
            raise SiteError.of(site, f"has other columns: {error}") from None
    if own_count != (count := len(names) if names else count):
        raise SiteError.of(site, f"has {own_count} columns in {title}, not {count}")
    return np.arange(count)


def _first(names: Iterator[Names]) -> Names:
    return next(filter(None, names), None)
