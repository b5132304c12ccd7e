"""Searches for a table that would have sent what a private site sent.

The search has every request and reply of a default run, the true number of rows, and the rows'
distribution. It moves guesses until their clipped sums match the replies. Adam does that better
than L-BFGS.
"""

import time

import numpy as np
import torch
from scipy.spatial import cKDTree

import fmlm
from fmlm.federated import Limits, Site
from fmlm.federated.privacy.guard import decode
from fmlm.federated.privacy.whitening import whitening

INPUTS, UNITS = 10, 30


class Listening(Site):
    heard: list

    def __call__(self, request, n_jobs=1):
        reply = super().__call__(request, n_jobs)
        self.heard.append((request, reply))
        return reply


def tensor(values):
    return torch.tensor(np.array(values), dtype=torch.float32)


def clipped_sum(vectors):
    return 0.9999 * (vectors / vectors.norm(dim=-1, keepdim=True).clamp(min=1)).sum(-2)


def model_of(request):
    """The reply to a request, as a smooth function of a table."""
    if request["task"] == "counts":
        edges, columns = tensor(request["edges"]), request["columns"].tolist()
        softness = 0.25 * torch.gradient(edges, dim=1)[0]

        def counts(table):
            below = torch.sigmoid((edges - table[:, columns, None]) / softness).sum(0)
            zero = torch.zeros(len(edges), 1)
            bins = torch.cat([below, zero + len(table)], 1).diff(dim=1, prepend=zero)
            return torch.cat([bins, zero], 1).flatten() / len(edges) ** 0.5

        return counts
    center = tensor([*request["input_center"], *request["target_center"]])
    scale, clip = tensor([*request["input_scale"], *request["target_scale"]]), request["clip"]
    gain = torch.where(scale > 0, 1 / scale, 0)
    weights = tensor(request.get("weights", []))
    matrix = tensor(whitening(request, 1).matrix) if request["task"] == "gradient" else None

    def reply(table):
        scaled, ones = (table - center) * gain, torch.ones(len(table), 1)
        if request["task"] == "moments":
            z, (i, j) = torch.cat([ones, scaled[:, :-1]], 1), np.triu_indices(INPUTS + 1)
            return clipped_sum(torch.cat([z[:, i] * z[:, j], scaled[:, -1:] ** 2], 1) / clip)
        inputs, last = torch.cat([scaled[:, :-1], ones], 1), weights[-UNITS - 1 :]
        residuals = scaled[:, -1:]
        if len(request["widths"]) == 3:
            hidden = torch.tanh(inputs @ weights[: -UNITS - 1].reshape(-1, UNITS))
            residuals = residuals - hidden @ last[:-1, None] - last[-1]
        if request["task"] == "level":
            return clipped_sum(torch.cat([residuals / clip, request["count_gain"] * ones], 1))
        first = (inputs[:, :, None] * ((1 - hidden**2) * last[:-1])[:, None]).flatten(1)
        pulls = torch.cat([first, hidden, ones], 1) * residuals / clip @ matrix.T
        sizes, share = residuals.abs() / request["error_clip"], request["error_share"]
        return torch.cat([(1 - share) ** 0.5 * clipped_sum(pulls), share**0.5 * clipped_sum(sizes)])

    return reply


def misfit(heard, count, slack=0.01):
    """Squared distance to some replies, whitened across them by their noise and by a ``slack``
    share of how they vary from table to table."""
    models = [model_of(request) for request, _ in heard]
    sent = tensor([decode(reply["total"]) for _, reply in heard])

    def replies(table):
        return torch.stack([model(table) for model in models])

    draws = torch.stack([replies(torch.randn(20, INPUTS + 1)) for _ in range(30)]).double()
    draws -= draws.mean(0)
    varying = torch.einsum("stp,sup->tu", draws, draws) / draws[:, 0].numel() * count / 20
    noise = torch.diag(tensor([1 / request["cost"] for request, _ in heard]))
    across = torch.linalg.inv(torch.linalg.cholesky(slack * varying + noise)).float()
    return lambda table: ((across @ (replies(table) - sent)) ** 2).sum()


def search(count, tasks, seconds, limits, rounds=1000):
    """Median distances from the site's rows, and from other rows, to the nearest guess, and the
    share of its rows within 0.5 of one. ``tasks`` are those whose replies are used."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3, count, INPUTS))
    y = np.sin(X[..., 0]) + 0.5 * X[..., 1] * X[..., 2] + 0.5 * rng.normal(size=(3, count))
    site = Listening(X[0], y[0], limits=limits)
    site.heard = []
    fmlm.MultiDatasetRegressor((UNITS,), random_state=0, max_iter=rounds).fit_sites(
        {"heard": site, "other": (X[1], y[1])}
    )
    heard = [(request, reply) for request, reply in site.heard if request["task"] in tasks]
    misfits = [
        misfit([pair for pair in heard if pair[0]["task"] == task], count)
        for task in tasks
        if task != "counts"
    ]
    misfits += [misfit([pair], count, 1) for pair in heard if pair[0]["task"] == "counts"]
    table = tensor(rng.normal(size=(count, INPUTS + 1))).requires_grad_()
    optimizer, end = torch.optim.Adam([table], betas=(0.9, 0.99)), time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        optimizer.param_groups[0]["lr"] = 0.25 * left / seconds
        optimizer.zero_grad()
        (sum(each(table) for each in misfits) + (table**2).sum() / 10).backward()
        optimizer.step()
    tree = cKDTree(table.detach().numpy()[:, :INPUTS])
    own, others = tree.query(X[0])[0], tree.query(X[2])[0]
    return np.median(own), np.median(others), np.mean(own < 0.5)


SEARCHES = {
    "curvature": ("counts", "moments"),  # all that describes the inputs alone
    "gradients": ("counts", "moments", "level", "gradient"),
}
CONTROL = Limits(epsilon=1e6)
