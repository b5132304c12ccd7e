"""Shortcuts in a training step on the CPU, which leave its mathematics as it was.

A max pool passes a gradient to one place in each window, and PyTorch convolves all the zeros too.
And a large dense layer's gradient, for a small batch, costs more to store than to compute.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.grad import conv2d_input, conv2d_weight

from fmlm import _core
from fmlm._torch_hooks import is_altered

# With fewer channels, a row of a kernel does not fill a vector register.
_LEAST_CHANNELS = 8
# With fewer weights, a dense layer's gradient stays in the cache.
_LEAST_WEIGHTS = 2**17

# With more rows in a batch, or fewer zeros, PyTorch's dense product is the faster.
_MOST_ROWS = 64
_MOST_FILLED = 0.5

Updates = list[Callable[[float], Tensor]]
"""Functions that add a given multiple of a gradient to its weights."""


def draw_dropout_from(sequence: np.random.Generator, module: nn.Module) -> None:
    """Give ``nn.Dropout`` layers NumPy's masks, which are quicker to draw and need no lock."""
    for layer in module.modules():
        if _is_plain(layer, nn.Dropout):
            layer.forward = partial(_drop, layer, sequence)


def _drop(layer: Any, sequence: np.random.Generator, input: Tensor) -> Tensor:
    if not layer.training or layer.inplace or not 0 < layer.p < 1 or input.dtype != torch.float32:
        return nn.Dropout.forward(layer, input)
    kept = sequence.random(tuple(input.shape), np.float32) >= layer.p
    return input * torch.from_numpy(np.asarray(kept * np.float32(1 / (1 - layer.p))))


def defer_gradients(module: nn.Module) -> Updates:
    """Make large ``nn.Linear`` layers leave their weights' gradients to the list returned."""
    updates: Updates = []
    for layer in module.modules():
        if _is_plain(layer, nn.Linear):
            weights: Any = layer.weight
            if weights.requires_grad and weights.numel() >= _LEAST_WEIGHTS:
                layer.forward = partial(_multiply, layer, updates)
    return updates


def _multiply(layer: Any, updates: Updates, input: Tensor) -> Tensor:
    if input.ndim != 2 or len(input) > _MOST_ROWS or not _is_ordinary_training():
        return nn.Linear.forward(layer, input)
    return _DeferredLinear.apply(input, layer.weight, layer.bias, updates)


class _DeferredLinear(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, inputs: Tensor, weights: Tensor, biases: Tensor | None, updates: Updates
    ) -> Tensor:
        context.save_for_backward(inputs, weights)
        context.updates = updates
        return nn.functional.linear(inputs, weights, biases)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weights = context.saved_tensors
        context.updates.append(partial(_add_product, weights, gradient.T, inputs))
        to_inputs = None
        if context.needs_input_grad[0]:
            to_inputs = _add_product(inputs.new_zeros(inputs.shape), gradient, weights, 1.0)
        return to_inputs, None, gradient.sum(0) if context.needs_input_grad[2] else None, None


def _add_product(out: Tensor, gradient: Tensor, values: Tensor, scale: float) -> Tensor:
    """``out += scale · gradient · values``, skipping the gradient's zeros where that pays."""
    if out.dtype == torch.float32 and out.is_contiguous() and not torch.is_grad_enabled():
        result, sparse, dense = (each.detach().numpy() for each in (out, gradient, values))
        if np.count_nonzero(sparse) <= _MOST_FILLED * sparse.size:
            _core.add_sparse_product(result, scale, sparse, dense)
            return out
    return out.addmm_(gradient, values, alpha=scale)


def fuse_pools(module: nn.Module) -> None:
    """Speed up every ``Conv2d, [ReLU,] MaxPool2d`` in an ``nn.Sequential``, in place.

    Only the containers' ``forward`` changes, so their layers still work one by one.
    """
    for sequence in module.modules():
        if not isinstance(sequence, nn.Sequential) or not _is_plain(sequence, nn.Sequential):
            continue
        steps: list[Any] = list(sequence)
        for start in range(len(steps)):
            rectified = start + 1 < len(steps) and _is_plain(steps[start + 1], nn.ReLU)
            end = start + 1 + rectified
            if end < len(steps) and _can_fuse(steps[start], steps[end]):
                # A ReLU between the two now comes after both, which gives the same values.
                steps[start], steps[end] = (
                    partial(_convolve_and_pool, steps[start], steps[end]),
                    None,
                )
        if None in steps:
            sequence.forward = partial(_chain, [step for step in steps if step is not None])  # type: ignore[method-assign]


def _chain(steps: list[Callable[[Any], Any]], inputs: Any) -> Any:
    return reduce(lambda values, step: step(values), steps, inputs)


def _is_plain(layer: Any, kind: type[nn.Module]) -> bool:
    return type(layer) is kind and not is_altered(layer)


def _is_ordinary_training() -> bool:
    return torch.is_grad_enabled() and not torch.is_autocast_enabled("cpu")


def _can_fuse(convolution: Any, pool: Any) -> bool:
    return (
        _is_plain(convolution, nn.Conv2d)
        and _is_plain(pool, nn.MaxPool2d)
        and convolution.weight.dtype == torch.float32
        and convolution.in_channels >= _LEAST_CHANNELS
        and (convolution.stride, convolution.dilation, convolution.groups) == ((1, 1), (1, 1), 1)
        and (convolution.padding_mode, type(convolution.padding)) == ("zeros", tuple)
        and np.min(pool.stride) >= 2
        and not pool.return_indices
    )


def _convolve_and_pool(convolution: nn.Conv2d, pool: nn.MaxPool2d, inputs: Tensor) -> Tensor:
    if inputs.ndim != 4 or not _is_ordinary_training():
        return pool(convolution(inputs))
    rows, columns = map(int, convolution.padding)
    if rows or columns:
        inputs = nn.functional.pad(inputs, (columns, columns, rows, rows))
    return _PooledConvolution.apply(inputs, convolution.weight, convolution.bias, pool)


class _PooledConvolution(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, inputs: Tensor, kernels: Tensor, biases: Tensor | None, pool: Any
    ) -> Tensor:
        outputs, winners = nn.functional.max_pool2d_with_indices(
            nn.functional.conv2d(inputs, kernels, biases),
            *(pool.kernel_size, pool.stride, pool.padding, pool.dilation, pool.ceil_mode),
        )
        context.save_for_backward(inputs, kernels, winners)
        return outputs

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        inputs, kernels, winners = context.saved_tensors
        biases = gradient.sum((0, 2, 3)) if context.needs_input_grad[2] else None
        # Gradients are recorded here only if the module differentiates its own derivatives.
        backward = _dense_backward if torch.is_grad_enabled() else _sparse_backward
        return *backward(inputs, kernels, winners, gradient), biases, None


def _sparse_backward(*tensors: Tensor) -> list[Tensor]:
    given = [each.detach().permute(0, 2, 3, 1).contiguous() for each in tensors]
    found = [torch.empty_like(each) for each in given[:2]]
    _core.pooled_convolution_backward(*(each.numpy() for each in given + found))
    return [each.permute(0, 3, 1, 2) for each in found]


def _dense_backward(
    inputs: Tensor, kernels: Tensor, winners: Tensor, gradient: Tensor
) -> list[Tensor]:
    height, width = (inputs.shape[axis] - kernels.shape[axis] + 1 for axis in (2, 3))
    maps = gradient.new_zeros(*gradient.shape[:2], height * width)
    maps = maps.scatter_add(2, winners.flatten(2), gradient.flatten(2)).unflatten(
        2, (height, width)
    )
    return [
        conv2d_input(inputs.shape, kernels, maps),
        conv2d_weight(inputs, kernels.shape, maps),
    ]
