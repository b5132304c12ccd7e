"""A module's state as the one vector that a federation exchanges."""

import numpy as np
import torch
from torch import Tensor, nn


def shared_tensors(module: nn.Module) -> tuple[list[Tensor], list[Tensor]]:
    """The parameters that are trained, and the buffers that are averaged.

    A buffer with infinities is a constant, such as an attention mask.
    """
    return (
        [tensor for tensor in module.parameters() if tensor.requires_grad],
        [each for each in module.buffers() if each.is_floating_point() and each.isfinite().all()],
    )


@torch.no_grad()
def flatten(tensors: list[Tensor]) -> np.ndarray:
    return torch.cat([each.reshape(-1).to(tensors[0].dtype) for each in tensors]).cpu().numpy()


@torch.no_grad()
def unflatten(weights: np.ndarray, tensors: list[Tensor]) -> None:
    sizes = [tensor.numel() for tensor in tensors]
    if weights.shape != (sum(sizes),):
        raise ValueError(f"the module has {sum(sizes)} weights, got shape {weights.shape}")
    vector = torch.from_numpy(np.require(weights, requirements=["C", "W"]))
    parts = vector.to(tensors[0].device, non_blocking=True).split(sizes)
    for tensor, part in zip(tensors, parts, strict=True):
        tensor.copy_(part.view(tensor.shape))
