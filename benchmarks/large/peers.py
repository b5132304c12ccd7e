"""PyTorch's optimisers for a fixed time, with a rate that falls linearly to zero over it."""

import time
from functools import partial

import torch

from benchmarks.large import problem, test_error, widths
from benchmarks.networks.peers import torch_layers, torch_module

# The rates and batches that are tried.
SETTINGS = {
    "Adam": [(3e-3, 256), (1e-2, 512), (3e-2, 1024)],
    "Muon": [(1e-2, 1024)],
    "SOAP": [(3e-3, 512), (1e-2, 1024)],
    "L-BFGS": [(1, None)],
}


def optimizers(peer, net, rate):
    parameters = list(net.parameters())
    if peer == "Adam":
        return [torch.optim.Adam(parameters, rate, fused=True)]
    if peer == "SOAP":
        from pytorch_optimizer import SOAP

        return [SOAP(parameters, rate, weight_decay=0)]
    if peer == "L-BFGS":
        return [
            torch.optim.LBFGS(
                parameters, max_iter=5, history_size=30, line_search_fn="strong_wolfe"
            )
        ]
    hidden = parameters[2:-2:2]
    rest = [each for each in parameters if not any(each is matrix for matrix in hidden)]
    return [
        torch.optim.Muon(hidden, rate, weight_decay=0),
        torch.optim.Adam(rest, rate, fused=True),
    ]


def trace(peer, name, hidden, threads, seconds, rate, batch):
    """(seconds, test error) at twenty even times. Scoring is not counted."""
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    X, y, X_test, _ = map(torch.tensor, problem(name))
    net = torch_module(torch_layers(widths(name, hidden), 0), torch.float32)
    loss = torch.nn.functional.cross_entropy if y.ndim == 1 else torch.nn.functional.mse_loss
    steppers, points, started = optimizers(peer, net, rate), [], time.perf_counter()

    def backward(inputs, targets):
        net.zero_grad()
        (value := loss(net(inputs), targets)).backward()
        return value.detach()

    while True:
        order = torch.randperm(len(X)) if batch else slice(None)
        for inputs, targets in zip(
            *(rows[order].split(batch or len(X)) for rows in (X, y)), strict=True
        ):
            now = time.perf_counter()
            if now - started >= seconds * (len(points) + 1) / 20:
                with torch.no_grad():
                    points.append((now - started, test_error(name, net(X_test).numpy())))
                if now - started >= seconds:
                    return points
                started += time.perf_counter() - now
            if batch:
                backward(inputs, targets)
            for stepper in steppers:
                if batch:
                    stepper.param_groups[0]["lr"] = rate * max(1 - (now - started) / seconds, 0)
                stepper.step() if batch else stepper.step(partial(backward, inputs, targets))
