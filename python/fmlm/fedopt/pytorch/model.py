"""Any PyTorch module as the model of a federation."""

import copy
import hashlib
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fmlm._extras import needs_extra
from fmlm._torch_hooks import hooked_parameter
from fmlm.fedopt.rows import class_indices

with needs_extra("torch"):
    import torch
    from torch import nn

from fmlm.fedopt.pytorch.graphs import GraphReplica
from fmlm.fedopt.pytorch.replica import Replica
from fmlm.fedopt.pytorch.weights import flatten, shared_tensors, unflatten

Loss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


def _squared_error(outputs: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    if outputs.squeeze().shape != targets.squeeze().shape:
        raise ValueError(
            f"the module gives the shape {tuple(outputs.shape)} for y of {tuple(targets.shape)}"
        )
    return nn.functional.mse_loss(outputs, targets.reshape(outputs.shape))


_LOSSES: dict[str, Loss] = {
    "cross_entropy": nn.functional.cross_entropy,
    "squared_error": _squared_error,
}


class TorchModel:
    """A PyTorch module, trained by the clients with plain SGD. The module itself is not changed.

    Parameters that require gradients go through the server's optimiser. Floating-point buffers,
    such as batch normalisation's statistics, are averaged. Clients run on one CPU thread or one
    CUDA stream each, and their dropout masks depend only on the seed, the round and the client.
    A layer that is in evaluation mode, in a module that is not, stays so.

    Parameters
    ----------
    module : torch.nn.Module
        Maps a batch of rows to outputs. Its present weights are the initial ones.
    loss : {"cross_entropy", "squared_error"} or callable
        A callable takes outputs and targets and returns the batch's mean loss.
    device : str or torch.device, optional
        A CPU or CUDA device; by default, where the module is.
    cuda_graphs : bool
        On CUDA, record the training step once and replay it. Small batches run several times
        faster, but the module must do the same tensor operations for every batch.
    """

    def __init__(
        self,
        module: nn.Module,
        loss: str | Loss = "cross_entropy",
        *,
        device: str | torch.device | None = None,
        cuda_graphs: bool = False,
    ) -> None:
        if not isinstance(module, nn.Module):
            raise TypeError(f"module must be a torch.nn.Module, got {type(module).__name__}")
        if not callable(loss) and loss not in _LOSSES:
            raise ValueError(f"loss must be one of {list(_LOSSES)} or a callable, got {loss!r}")
        trained, statistics = shared_tensors(module)
        if {tensor.dtype for tensor in trained} not in ({torch.float32}, {torch.float64}):
            raise ValueError("the module needs parameters to train, all float32 or all float64")
        if name := hooked_parameter(module):
            raise ValueError(
                f"clients train copies of the module, which lose the hook on its parameter {name}"
            )
        self._device = _usable(trained[0].device if device is None else device)
        self._module = copy.deepcopy(module).cpu()
        self._loss = loss
        self._replica_type = (
            GraphReplica if cuda_graphs and self._device.type == "cuda" else Replica
        )
        self._idle: list[Replica] = []
        self._user_threads = torch.get_num_threads()
        self._takes_indices = any(
            isinstance(part, nn.Embedding | nn.EmbeddingBag) for part in module.modules()
        )

        # glibc gives freed memory back to the system, to be faulted in again by the next batch,
        # until it has seen a large block freed. This one is never touched, so it costs nothing.
        np.empty(31 * 2**20, np.uint8)

        self.initial_weights = flatten(trained + statistics)
        self.n_trained = sum(tensor.numel() for tensor in trained)
        layout = f"{module} {[tuple(tensor.shape) for tensor in trained + statistics]}"
        checksum = hashlib.sha256(re.sub(r" at 0x\w+", "", layout).encode()).hexdigest()[:8]
        loss_name = (
            loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)
        )
        self.description = (
            f"{type(module).__name__} {checksum} of {self.n_trained:,} "
            f"{self.initial_weights.dtype} parameters under {loss_name}"
        )

    def module(self, weights: np.ndarray) -> nn.Module:
        """A copy of the module with ``weights``, on the model's device, in evaluation mode."""
        module = copy.deepcopy(self._module)
        trained, statistics = shared_tensors(module)
        unflatten(weights, trained + statistics)
        return module.to(self._device).eval()

    def prepare(self, X: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self._loss == "cross_entropy":
            y = class_indices(y)
        else:
            y = self._converted(y, keep_integers=callable(self._loss))
        return self._converted(X, keep_integers=self._takes_indices), y

    def train(
        self,
        weights: np.ndarray,
        X: np.ndarray,
        y: np.ndarray,
        order: np.ndarray,
        *,
        batch_size: int,
        rate: float,
        seed: int,
    ) -> tuple[np.ndarray, float, float]:
        with self._replica(weights) as replica:
            replica.train(X, y, order, batch_size, rate, seed)
            loss, accuracy = self._means(replica, len(order))
            return replica.weights(), loss, accuracy

    def evaluate(self, weights: np.ndarray, X: np.ndarray, y: np.ndarray) -> tuple[float, float]:
        with self._replica(weights) as replica:
            replica.score(X, y)
            return self._means(replica, len(y))

    def predict(self, weights: np.ndarray, X: np.ndarray) -> np.ndarray:
        with self._replica(weights) as replica:
            outputs = replica.outputs(self._converted(X, keep_integers=self._takes_indices))
            return torch.cat(list(outputs)).cpu().numpy()

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_idle": []}

    def _converted(self, values: np.ndarray, *, keep_integers: bool) -> np.ndarray:
        integers = keep_integers and values.dtype.kind in "iu"
        return np.require(values, np.int64 if integers else self.initial_weights.dtype, ["C", "W"])

    def _means(self, replica: Replica, examples: int) -> tuple[float, float]:
        loss, correct = replica.totals()
        return loss / examples, correct / examples if replica.classifies else math.nan

    @contextmanager
    def _replica(self, weights: np.ndarray) -> Iterator[Replica]:
        """A copy of the module for this thread alone. One that raised is not used again."""
        # One thread a client: clients fill the cores, and sums keep their order on any machine.
        # The first call makes PyTorch set this thread up, which would undo the second.
        torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            try:
                replica = self._idle.pop()
            except IndexError:
                loss = self._loss if callable(self._loss) else _LOSSES[self._loss]
                replica = self._replica_type(self._module, loss, self._device)
            with replica.holding(weights):
                yield replica
            self._idle.append(replica)
        finally:
            torch.set_num_threads(self._user_threads)


def _usable(name: str | torch.device) -> torch.device:
    if not re.fullmatch(r"(cpu|cuda)(:\d+)?", str(name)):
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', got {str(name)!r}")
    device = torch.device(name)
    if device.type == "cpu":
        return device
    if (device.index or 0) >= (found := torch.cuda.device_count()):
        raise ValueError(f"device {str(name)!r} is not here: PyTorch sees {found} CUDA devices")
    return torch.device(
        "cuda", torch.cuda.current_device() if device.index is None else device.index
    )
