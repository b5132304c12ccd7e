"""A working copy of a PyTorch module, which one client uses at a time."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import count
from threading import Lock
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from fmlm.fedopt.pytorch.draws import GENERATOR_LOCK, OwnDraws
from fmlm.fedopt.pytorch.normalization import allow_single_rows
from fmlm.fedopt.pytorch.weights import flatten, shared_tensors, unflatten

# More streams than this gain little, and each holds workspaces for as long as the process lives.
CUDA_STREAMS = 4
_STREAMS: dict[tuple[torch.device, int], tuple[torch.cuda.Stream, "Lock"]] = {}
_TURNS = count()


def _next_stream(device: torch.device) -> tuple[torch.cuda.Stream, "Lock"]:
    """One of the device's few streams, and the lock that its users take turns by."""
    key = (device, next(_TURNS) % CUDA_STREAMS)
    with GENERATOR_LOCK:
        if key not in _STREAMS:
            _STREAMS[key] = torch.cuda.Stream(device), Lock()
    return _STREAMS[key]


class Replica:
    """A copy of a module on a device, with running totals of its loss and its right answers."""

    def __init__(
        self, module: nn.Module, loss: Callable[[Tensor, Tensor], Tensor], device: torch.device
    ) -> None:
        self._device, self._loss = device, loss
        self._stream: torch.cuda.Stream | None
        self._stream, self._turn = _next_stream(device) if device.type == "cuda" else (None, Lock())
        with self._on_stream():
            self._module = copy.deepcopy(module).to(device)
            self._trained, statistics = shared_tensors(self._module)
            self._shared = self._trained + statistics
            self._counters = [
                (each, each.clone())
                for each in self._module.buffers()
                if not each.is_floating_point()
            ]
            self._loss_sum = torch.zeros((), dtype=torch.float64, device=device)
            self._correct = torch.zeros((), dtype=torch.int64, device=device)
        layers = self._module.modules() if self._module.training else ()
        self._frozen = [layer for layer in layers if not layer.training]
        allow_single_rows(self._module)
        self._is_vetted = False
        self.classifies = False
        self._sequence = np.random.Generator(np.random.PCG64(0))
        self._updates: list[Callable[[float], Tensor]] = []
        if device.type == "cpu":
            from fmlm.fedopt.pytorch import fusion  # CUDA needs no compiled core

            fusion.draw_dropout_from(self._sequence, self._module)
            fusion.fuse_pools(self._module)
            self._updates = fusion.defer_gradients(self._module)

    @contextmanager
    def holding(self, weights: np.ndarray) -> Iterator[None]:
        """Take on ``weights`` and forget the client before. All other calls go inside this."""
        with self._on_stream():
            unflatten(weights, self._shared)
            for counter, start in self._counters:
                counter.copy_(start)
            self._loss_sum.zero_()
            self._correct.zero_()
            yield

    def weights(self) -> np.ndarray:
        return flatten(self._shared)

    def totals(self) -> tuple[float, int]:
        if self._stream:
            # Reading a value would spin on a core that other clients need; this event sleeps.
            self._stream.record_event(torch.cuda.Event(blocking=True)).synchronize()
        return float(self._loss_sum), int(self._correct)

    def train(
        self,
        X: np.ndarray,
        y: np.ndarray,
        order: np.ndarray,
        batch_size: int,
        rate: float,
        seed: int,
    ) -> None:
        self._module.train()
        for layer in self._frozen:
            layer.training = False
        inputs, targets, rows = map(self._tensor, (X, y, order))
        with torch.enable_grad():
            self._descend(inputs, targets, rows.split(batch_size), rate, seed)

    def outputs(self, X: np.ndarray) -> Iterator[Tensor]:
        """The module's outputs in evaluation mode, batch by batch."""
        self._module.eval()
        draws = self._draws(0)
        for index, batch in enumerate(self._tensor(X).split(self._evaluation_batch)):
            with torch.no_grad(), draws if index == 0 or draws.used else nullcontext():
                outputs = self._module(batch)
            yield outputs

    def score(self, X: np.ndarray, y: np.ndarray) -> None:
        batches = self._tensor(y).split(self._evaluation_batch)
        for outputs, targets in zip(self.outputs(X), batches, strict=True):
            self._count(outputs, targets)

    @property
    def _evaluation_batch(self) -> int:
        return 512 if self._stream else 32  # to fill a GPU; to stay in a CPU's cache

    def _draws(self, seed: int) -> OwnDraws:
        self._sequence.bit_generator.state = np.random.PCG64(seed).state
        return OwnDraws(self._device, self._sequence)

    def _descend(
        self, inputs: Tensor, targets: Tensor, batches: tuple[Tensor, ...], rate: float, seed: int
    ) -> None:
        draws = self._draws(seed)
        for index, rows in enumerate(batches):
            # Watching every operation has a price, which a module that draws nothing is spared.
            watch = draws if index == 0 or draws.used else nullcontext()
            self._step(inputs.index_select(0, rows), targets.index_select(0, rows), rate, watch)

    def _step(self, inputs: Tensor, targets: Tensor, rate: float, watch: Any) -> None:
        with watch:
            outputs = self._module(inputs)
        loss = self._count(outputs, targets)
        self._updates.clear()
        with self._vetting(watch):
            gradients = torch.autograd.grad(loss, self._trained, allow_unused=True)
        with torch.no_grad():
            for update in self._updates:
                update(-rate)
            found = [
                pair for pair in zip(self._trained, gradients, strict=True) if pair[1] is not None
            ]
            if found:
                torch._foreach_add_(*zip(*found, strict=True), alpha=-rate)

    @contextmanager
    def _vetting(self, watch: Any) -> Iterator[None]:
        """Refuses a first backward pass that draws, since it cannot repeat the forward's draws."""
        if self._is_vetted:
            yield
            return
        before = self._sequence.bit_generator.state
        with watch:
            yield
        if self._sequence.bit_generator.state != before:
            raise ValueError(
                "the module draws random numbers in its backward pass, as torch.utils.checkpoint "
                "does around dropout; take the checkpoint out"
            )
        self._is_vetted = True

    def _count(self, outputs: Tensor, targets: Tensor) -> Tensor:
        loss = self._loss(outputs, targets)
        self._loss_sum.add_(loss.detach(), alpha=len(targets))
        self.classifies = (
            outputs.ndim == 2 and targets.ndim == 1 and not targets.is_floating_point()
        )
        if self.classifies:
            self._correct += (outputs.argmax(1) == targets).sum()
        return loss

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(np.require(values, requirements=["C", "W"])).to(
            self._device, non_blocking=True
        )

    @contextmanager
    def _on_stream(self) -> Iterator[None]:
        if self._stream is None:
            yield
            return
        with self._turn, torch.cuda.stream(self._stream):
            yield
