"""Containers, read-only folders and paths that cannot be written."""

import os
import subprocess
import sys

import numpy as np
import psutil
import pytest

import fmlm
from fmlm._memory import available_bytes

VERSION_1 = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_inactive_file")
VERSION_2 = ("memory.max", "memory.current", "inactive_file")


def write_group(folder, names, limit):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / names[0]).write_text(f"{limit}\n")
    (folder / names[1]).write_text("700\n")
    (folder / "memory.stat").write_text(f"anon 500\n{names[2]} 200\n")


@pytest.mark.parametrize(
    ("listing", "names", "limits", "room"),
    [
        ("0::/", VERSION_2, {"": 2000}, 1500),
        ("0::/a/b", VERSION_2, {"a": 900, "a/b": "max"}, 400),
        ("5:cpu:/x\n4:memory:/docker/1", VERSION_1, {"memory": 3000}, 2500),
        ("4:memory:/job", VERSION_1, {"memory": 2**63, "memory/job": 100}, 0),
    ],
)
def test_a_containers_limit_is_seen(tmp_path, listing, names, limits, room):
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(listing + "\n")
    for group, limit in limits.items():
        write_group(tmp_path / "sys/fs/cgroup" / group, names, limit)
    assert available_bytes(tmp_path) == room


def test_without_control_groups_the_machines_memory_counts(tmp_path):
    assert available_bytes(tmp_path) == pytest.approx(psutil.virtual_memory().available, rel=0.2)


def test_masks_are_drawn_where_numba_has_nowhere_to_cache():
    code = """
import fmlm
model = fmlm.MultiDatasetRegressor((4,), sharing=fmlm.RandomMasks())
print(len(model.fit([[0], [1], [2], [3]], [0, 1, 2, 3], [0, 1, 0, 1]).masks_))
"""
    # This locator accepts no file on disk, as none does in a read-only install without a home.
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert done.stdout.strip() == b"2", done.stderr


@pytest.mark.parametrize("name", ["missing/model.fmlm", "folder", "file/model.fmlm"])
def test_a_failed_save_names_the_users_path_and_leaves_nothing(tmp_path, name):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    with pytest.raises(OSError) as caught:
        fmlm.save(fmlm.LMRegressor.from_weights([np.ones((1, 1))], [np.ones(1)]), tmp_path / name)
    assert (caught.value.filename, caught.value.filename2) == (str(tmp_path / name), None)
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["file", "folder"]
