"""Random draws that depend on a client's seed, and not on the other threads."""

from threading import Lock
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

# PyTorch has one default generator a device, for all threads.
GENERATOR_LOCK = Lock()


def default_generator(device: torch.device) -> torch.Generator:
    on_cuda = device.type == "cuda"
    return torch.cuda.default_generators[device.index] if on_cuda else torch.default_generator


class OwnDraws(TorchDispatchMode):
    """Seeds each random operation of this thread from a sequence of its own."""

    def __init__(self, device: torch.device, sequence: np.random.Generator) -> None:
        super().__init__()
        self._generators = {torch.default_generator, default_generator(device)}
        self._sequence = sequence
        self.used = False

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # True would import the compiler, which takes a second

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if torch.Tag.nondeterministic_seeded not in func.tags:
            return func(*args, **(kwargs or {}))
        self.used = True
        seed = int(self._sequence.integers(2**62))
        with GENERATOR_LOCK:
            states = {generator: generator.get_state() for generator in self._generators}
            try:
                for generator in states:
                    generator.manual_seed(seed)
                return func(*args, **(kwargs or {}))
            finally:
                for generator, state in states.items():
                    generator.set_state(state)
