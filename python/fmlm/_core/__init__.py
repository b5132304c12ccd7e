"""The compiled core, built for the best processor level that this machine runs.

The environment variable ``FMLM_ISA`` picks another of ``LEVELS``.
"""

import os
from importlib import import_module
from importlib.util import find_spec

from numpy._core._multiarray_umath import __cpu_features__

_FEATURES_NEEDED = {
    "baseline": (),
    "avx2": ("AVX2", "FMA3"),
    "avx512": ("AVX2", "FMA3", "AVX512F", "AVX512DQ", "AVX512VL", "AVX512BW"),
}

LEVELS = tuple(
    level
    for level, features in _FEATURES_NEEDED.items()
    if all(map(__cpu_features__.get, features)) and find_spec(f"{__name__}.{level}")
)
if not LEVELS:
    raise ImportError("fmlm's compiled core is missing: install the package with `pip install .`")
LEVEL = os.environ.get("FMLM_ISA") or LEVELS[-1]
if LEVEL not in LEVELS:
    raise ImportError(f"FMLM_ISA={LEVEL!r} cannot run here; choose one of {', '.join(LEVELS)}")

globals().update(
    (name, value)
    for name, value in vars(import_module(f"{__name__}.{LEVEL}.native")).items()
    if not name.startswith("_")
)
