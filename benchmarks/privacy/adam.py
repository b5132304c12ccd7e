"""The peer: Adam on clipped, noised gradients of all rows, with the noise added once."""

import numpy as np

from benchmarks.privacy import joined
from fmlm.federated.privacy.accounting import cost_of
from fmlm.network import Architecture


def private_adam(train, rate, clip, seed, rounds=300, epsilon=8):
    """It gets the exact scaling and each site's exact level for free."""
    levels = {site: y.mean() for site, (_, y) in train.items()}
    X, y = joined({site: (X, y - levels[site]) for site, (X, y) in train.items()})
    center, scale, spread = X.mean(axis=0), X.std(axis=0), y.std()

    def inputs(X):
        return np.column_stack([(X - center) / scale, np.ones(len(X))]).astype(np.float32)

    rng, architecture = np.random.default_rng(seed), Architecture((X.shape[1], 30, 1), ("tanh",))
    weights = architecture.initial_weights(rng, for_sgd=True).astype(np.float32)
    first, last = architecture.split(weights)
    A, y, noise = (
        inputs(X),
        (y / spread).astype(np.float32),
        clip * np.sqrt(rounds / cost_of(epsilon, 1e-5)),
    )
    lengths, mean, square = (A**2).sum(axis=1), 0, 0
    for t in range(1, rounds + 1):
        hidden = np.tanh(A @ first)
        errors, deltas = hidden @ last[:-1, 0] + last[-1] - y, (1 - hidden**2) * last[:-1, 0]
        norms = np.abs(errors) * np.sqrt(lengths * (deltas**2).sum(1) + (hidden**2).sum(1) + 1)
        errors *= clip / np.maximum(norms, clip)
        total = np.concatenate([((A.T * errors) @ deltas).ravel(), errors @ hidden, [errors.sum()]])
        gradient = total + noise * rng.standard_normal(len(total))
        mean, square = 0.9 * mean + 0.1 * gradient, 0.99 * square + 0.01 * gradient**2
        step = mean / (1 - 0.9**t) / np.sqrt(square / (1 - 0.99**t))
        weights -= rate * min(1, 2 * (1 - (t - 1) / rounds)) * step
    return lambda X, site: (
        levels[site] + spread * (np.tanh(inputs(X) @ first) @ last[:-1, 0] + last[-1])
    )
