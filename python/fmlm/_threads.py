"""How many threads a call may use."""

import os
from functools import cache

from fmlm import _checks


def _cores() -> int:
    return _usable_cores(len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 0)


@cache
def _usable_cores(allowed: int) -> int:
    """Slow to find, so it is found again only when the number of cores ``allowed`` changes."""
    from joblib import cpu_count  # knows affinity masks and container quotas

    return cpu_count()


def thread_count(n_jobs: int | None) -> int:
    """Turn an ``n_jobs`` setting into a number of threads.

    ``None`` is every core, up to ``OMP_NUM_THREADS``, which joblib and Dask set in their worker
    processes so that the workers together do not exceed the machine. A negative number counts back
    from all cores, as in scikit-learn. More threads than cores are never used.
    """
    if n_jobs is None:
        limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        return min(int(limit), _cores()) if limit.isdigit() and int(limit) else _cores()
    _checks.jobs("n_jobs", n_jobs)
    return int(min(n_jobs, _cores()) if n_jobs > 0 else max(_cores() + 1 + n_jobs, 1))
