"""What crosses a process: sites, their messages, and the engines that carry them."""

from typing import TYPE_CHECKING

from fmlm._lazy import lazy_names
from fmlm.storage.released import stand_in_for_moved_modules

if TYPE_CHECKING:
    from fmlm.federated.dask_sites import DaskSites
    from fmlm.federated.engine import Refusal, ThreadEngine
    from fmlm.federated.limits import Limits
    from fmlm.federated.privacy.secure_sum import public_key
    from fmlm.federated.replies import SiteError
    from fmlm.federated.site import Site

__all__ = ["DaskSites", "Limits", "Refusal", "Site", "SiteError", "ThreadEngine", "public_key"]

# Imported on first use, so that a site's process loads only what it needs.
_HOMES = {
    "DaskSites": "dask_sites",
    "Limits": "limits",
    "Refusal": "engine",
    "Site": "site",
    "SiteError": "replies",
    "ThreadEngine": "engine",
    "public_key": "privacy.secure_sum",
}
__getattr__ = lazy_names(__name__, _HOMES)

stand_in_for_moved_modules()
