"""Batch normalisation of a batch that has one value for each channel, which PyTorch refuses."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm


def allow_single_rows(module: nn.Module) -> None:
    """Such a batch has no spread of its own, so it is normalised as in evaluation."""
    for layer in module.modules():
        if isinstance(layer, _BatchNorm):
            layer.forward = partial(_normalize, layer, layer.forward)  # type: ignore[method-assign]


def _normalize(layer: Any, forward: Callable[[Tensor], Tensor], input: Tensor) -> Tensor:
    if input.numel() != layer.num_features or input.ndim < 2:
        return forward(input)
    if layer.running_mean is None:
        return forward(input.expand(2, *input.shape[1:]))[:1]
    training, layer.training = layer.training, False
    try:
        return forward(input)
    finally:
        layer.training = training
