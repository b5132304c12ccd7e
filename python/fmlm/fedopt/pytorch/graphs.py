"""Training steps that are recorded once as CUDA graphs."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from fmlm.fedopt.pytorch.draws import GENERATOR_LOCK, default_generator
from fmlm.fedopt.pytorch.replica import Replica


class GraphReplica(Replica):
    """Replays the training step as a CUDA graph, one for each size of batch."""

    def __init__(
        self, module: nn.Module, loss: Callable[[Tensor, Tensor], Tensor], device: torch.device
    ) -> None:
        super().__init__(module, loss, device)
        self._generator = torch.Generator(device)
        self._pool = torch.cuda.graph_pool_handle()
        self._graphs: dict[Any, tuple[torch.cuda.CUDAGraph, Tensor, Tensor]] = {}

    def _descend(
        self, inputs: Tensor, targets: Tensor, batches: tuple[Tensor, ...], rate: float, seed: int
    ) -> None:
        steps = {}
        for rows in (batches[0], batches[-1]):
            key = (
                len(rows),
                inputs.shape[1:],
                targets.shape[1:],
                inputs.dtype,
                targets.dtype,
                rate,
            )
            if key not in self._graphs:
                self._graphs[key] = self._record(inputs[rows], targets[rows], rate)
            steps[len(rows)] = self._graphs[key]
        self._generator.manual_seed(seed)
        for rows in batches:
            graph, batch_inputs, batch_targets = steps[len(rows)]
            torch.index_select(inputs, 0, rows, out=batch_inputs)
            torch.index_select(targets, 0, rows, out=batch_targets)
            graph.replay()

    def _record(
        self, inputs: Tensor, targets: Tensor, rate: float
    ) -> tuple[torch.cuda.CUDAGraph, Tensor, Tensor]:
        changing = [*self._trained, *self._module.buffers(), self._loss_sum, self._correct]
        before = [tensor.detach().clone() for tensor in changing]
        graph, default = torch.cuda.CUDAGraph(), default_generator(self._device)
        with GENERATOR_LOCK:
            # A graph keeps drawing from the state that the default generator had at recording.
            state, deterministic = default.graphsafe_get_state(), torch.backends.cudnn.deterministic
            default.graphsafe_set_state(self._generator)
            torch.backends.cudnn.deterministic = True
            try:
                self._step(inputs, targets, rate, nullcontext())  # libraries set up on first use
                graph.capture_begin(self._pool, capture_error_mode="thread_local")
                try:
                    self._step(inputs, targets, rate, nullcontext())
                finally:
                    graph.capture_end()
            finally:
                default.graphsafe_set_state(state)
                torch.backends.cudnn.deterministic = deterministic
        with torch.no_grad():
            torch._foreach_copy_(changing, before)
        return graph, inputs, targets
