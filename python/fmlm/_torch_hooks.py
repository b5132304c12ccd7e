"""Finds what makes a PyTorch module do other things than its class says. It imports no PyTorch."""

from typing import Any

_OF_LAYERS = ("_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks")


def is_altered(layer: Any) -> bool:
    """Whether a layer has a hook, or a ``forward`` of its own."""
    return any(map(vars(layer).get, ("forward", *_OF_LAYERS)))


def hooked_parameter(module: Any) -> str | None:
    """The name of a parameter that has a hook on its gradient."""
    for name, parameter in module.named_parameters():
        if parameter._backward_hooks or parameter._post_accumulate_grad_hooks:
            return name
    return None
