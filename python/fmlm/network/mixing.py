"""Weighted means of networks, and the weights that suit held-out rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag
from scipy.optimize import nnls

from fmlm.network.architecture import Array
from fmlm.network.network import Network


def best_shares(errors: Array) -> Array:
    """Shares that add up to 1 and minimise the mixed error. ``errors`` has a column for each."""
    # On the simplex's cone, the least ‖E·v‖² + (Σv − 1)² lies on the ray of the best shares.
    scaled = errors / (np.linalg.norm(errors, axis=0).min() or 1)
    ones = np.ones(errors.shape[1])
    shares = nnls(np.vstack([scaled, ones]), np.append(np.zeros(len(errors)), 1))[0]
    return shares / shares.sum()


def mixed(networks: Sequence[Network], shares: Array) -> Network:
    """One wider network, in the first one's scaling. All must have the same activations."""
    parts = [network.layers() for network, share in zip(networks, shares, strict=True) if share]
    for part, share in zip(parts, shares[shares != 0], strict=True):
        part[-1] *= share
    layers = []
    for depth, matrices in enumerate(zip(*parts, strict=True)):
        weights, biases = [m[:-1] for m in matrices], [m[-1] for m in matrices]
        if depth + 1 == len(parts[0]):
            layers.append(np.vstack([np.vstack(weights) if depth else sum(weights), sum(biases)]))
        else:
            joined = block_diag(*weights) if depth else np.hstack(weights)
            layers.append(np.vstack([joined, np.concatenate(biases)]))
    first = networks[0]
    widths = (first.architecture.widths[0], *(layer.shape[1] for layer in layers))
    architecture = replace(first.architecture, widths=widths)
    return Network.from_layers(architecture, layers, first.inputs, first.outputs)
