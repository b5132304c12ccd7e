"""Fits a PyTorch module in place."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from fmlm._extras import needs_extra
from fmlm._torch_hooks import hooked_parameter, is_altered
from fmlm.estimators import LMRegressor

if TYPE_CHECKING:
    from torch import nn


def fit_torch(
    sequential: "nn.Module", X: Any, y: Any, sample_weight: Any = None, **params: Any
) -> LMRegressor:
    """Fit a ``torch.nn.Sequential`` in place, starting from its own weights.

    Parameters
    ----------
    sequential : torch.nn.Sequential
        ``Linear`` layers with biases, each but the last followed by at most one ``Tanh``,
        ``Sigmoid``, ``ReLU`` or ``Softplus``. Its type and device are kept.
    X, y, sample_weight : arrays, frames or tensors
        In the units that the module takes and gives.
    **params
        Those of `LMRegressor`, but for the layers and activations, which the module sets;
        and ``validation``, as in its ``fit``.

    Returns
    -------
    LMRegressor
        The same network in float64, with the fit's history.

    Examples
    --------
    >>> import torch, fmlm
    >>> net = torch.nn.Sequential(torch.nn.Linear(1, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
    >>> X = torch.linspace(-2, 2, 100)[:, None]
    >>> model = fmlm.interop.fit_torch(net, X, X**2)
    >>> bool((net(X) - X**2).abs().max() < 0.05)
    True
    """
    with needs_extra("torch"):
        import torch

    def as_array(values: Any) -> Any:
        if not isinstance(values, torch.Tensor):
            return values
        return (values if values.dtype == torch.float32 else values.double()).numpy(force=True)

    if clash := sorted({"hidden_layer_sizes", "activation"} & set(params)):
        raise TypeError(f"fit_torch takes {clash[0]} from the module; do not pass it")
    linears, activations = _read_layers(sequential)
    _refuse_hooks(sequential)
    coefs = [as_array(layer.weight).T for layer in linears]
    intercepts = [as_array(layer.bias) for layer in linears]
    if not all(np.isfinite(values).all() for values in coefs + intercepts):
        raise ValueError("the module's weights contain NaN or infinity")
    validation = params.pop("validation", None)
    model = LMRegressor.from_weights(coefs, intercepts, activations)
    given = model.set_params(**params | {"warm_start": True}).result_
    try:
        model.fit(
            as_array(X),
            as_array(y),
            as_array(sample_weight),
            validation=validation and tuple(map(as_array, validation)),
        )
    finally:
        if model.result_ is not given:  # also after Ctrl-C
            with torch.no_grad():
                for linear, layer in zip(linears, model._network.layers(), strict=True):
                    linear.weight.copy_(torch.from_numpy(layer[:-1].T))
                    linear.bias.copy_(torch.from_numpy(layer[-1]))
    model.warm_start = params.get("warm_start", False)
    return model


def _read_layers(sequential: "nn.Module") -> tuple[list["nn.Linear"], tuple[str, ...]]:
    """The linear layers, and the activation after each but the last."""
    from torch import nn

    names = {nn.Tanh: "tanh", nn.Sigmoid: "logistic", nn.ReLU: "relu", nn.Softplus: "softplus"}
    linears: list[nn.Linear] = []
    activations: list[str] = []
    for layer in _flatten(sequential):
        fault = None
        if type(layer) is nn.Linear:
            fault = _linear_fault(layer, linears)
            linears.append(layer)
            activations.append("identity")
        elif type(layer) not in names:
            fault = "the layers must be Linear, Tanh, Sigmoid, ReLU, Softplus or Identity"
        elif activations[-1:] != ["identity"]:
            fault = "an activation must follow a Linear layer"
        elif isinstance(layer, nn.Softplus) and (layer.beta != 1 or layer.threshold < 20):
            fault = "Softplus must have its default beta and threshold"
        else:
            activations[-1] = names[type(layer)]
        if fault:
            raise ValueError(f"fit_torch cannot fit {layer}: {fault}")
    if activations[-1:] != ["identity"]:
        raise ValueError(f"fit_torch needs a module that ends in a Linear layer, got {sequential}")
    return linears, tuple(activations[:-1])


def _refuse_hooks(sequential: "nn.Module") -> None:
    for name, layer in sequential.named_modules():
        if is_altered(layer):
            owner = f"layer {name}" if name else "the module"
            raise ValueError(f"fit_torch cannot run the hook or the replaced forward of {owner}")
    if parameter := hooked_parameter(sequential):
        raise ValueError(f"fit_torch cannot run the hook on the parameter {parameter}")


def _linear_fault(layer: "nn.Linear", earlier: list["nn.Linear"]) -> str | None:
    if layer.bias is None:
        return "it has no bias"
    if not (layer.weight.is_leaf and layer.bias.is_leaf):
        return "its weights are computed from others, as by pruning or weight normalisation"
    if not (layer.weight.requires_grad and layer.bias.requires_grad):
        return "it is frozen (requires_grad=False)"
    if any(layer.weight is other.weight or layer.bias is other.bias for other in earlier):
        return "its parameters are tied to another layer's"
    if earlier and earlier[-1].out_features != layer.in_features:
        return f"the layer before it has {earlier[-1].out_features} outputs"
    return None


def _flatten(module: "nn.Module") -> Iterator["nn.Module"]:
    from torch import nn

    if isinstance(module, nn.Sequential) and type(module).forward is nn.Sequential.forward:
        for layer in module:
            yield from _flatten(layer)
    elif type(module) is not nn.Identity:
        yield module
