"""How much more memory this process may take."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

# For each version of Linux's control groups: its folder, and the names of a group's limit, of its
# usage, and of the part of that which is a cache of files.
_VERSION_1 = ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")
_VERSION_2 = ("", "memory.max", "memory.current", "inactive_file")


def available_bytes(root: Path = Path("/")) -> int:
    """psutil sees only the machine, and not a container's limit."""
    return min([psutil.virtual_memory().available, *_room_in_groups(root)])


def _room_in_groups(root: Path) -> Iterator[int]:
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, name = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        top, limit, usage, cache = _VERSION_1 if controllers else _VERSION_2
        # Every ancestor's limit holds. Inside a container, the top folder is the container's own.
        group = Path(name.lstrip("/"))
        for folder in (root / "sys/fs/cgroup" / top / each for each in (group, *group.parents)):
            with suppress(OSError, ValueError):  # it is not there, or has no limit
                counts = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
                used = int((folder / usage).read_text()) - int(counts.get(cache, 0))
                yield max(int((folder / limit).read_text()) - used, 0)
