import random

import pytest

from fmlm.federated.privacy import guard


@pytest.fixture(autouse=True)
def seeded_noise(monkeypatch):
    """The product's noise takes no seed, and tests need one."""
    monkeypatch.setattr(guard, "_RANDOM", random.Random(0))
