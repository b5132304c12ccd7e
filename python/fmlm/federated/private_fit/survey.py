"""What the rounds need to know first: the scaling, the sites' levels and the inputs' covariance."""

from dataclasses import dataclass, replace

import numpy as np

from fmlm.federated.engine import Message
from fmlm.federated.private_fit.channel import Channel
from fmlm.federated.private_fit.ranges import find_ranges
from fmlm.network import Architecture, Array, Scaling

_MOMENTS_SHARE, LEVEL_SHARE = 0.04, 0.012
# The levels are found again, in a finer scale, while they hold this share of the targets' variance.
_FAR_APART, _MOST_PASSES = 0.5, 3
# A level's residuals are clipped at this many times their typical size. Its count takes this gain.
_LEVEL_CLIP, _COUNT_GAIN = 2.5, 0.35


@dataclass(frozen=True)
class Survey:
    inputs: Scaling
    levels: Array  # each site's centre of each target
    target_scale: Array
    weight_gain: float  # brings a typical sample weight to 1
    # Scaled inputs are about `mean + z·root`, for standard normal z.
    mean: Array
    root: Array

    @property
    def targets(self) -> list[Scaling]:
        return [Scaling(level, self.target_scale) for level in self.levels]

    @property
    def fields(self) -> Message:
        return {
            "input_center": self.inputs.center,
            "input_scale": self.inputs.scale,
            "target_scale": self.target_scale,
            "weight_gain": self.weight_gain,
        }


@dataclass(frozen=True)
class Masked:
    """One network, which all sites use through one mask or each through its own."""

    architecture: Architecture
    masks: Array
    weights: Array

    @property
    def fields(self) -> Message:
        return {
            "widths": np.array(self.architecture.widths),
            "activations": " ".join(self.architecture.activations),
            "weights": self.weights,
            "masks": self.masks,
        }

    def own_fields(self, found: Survey) -> Message:
        numbers = np.arange(len(found.levels)) % len(self.masks)
        return {"target_center": found.levels, "own_mask": numbers}


def survey(channel: Channel, inputs: int, outputs: int, weighted: bool) -> Survey:
    ranges = find_ranges(channel, np.arange(inputs + outputs + weighted))
    x, y = slice(inputs), slice(inputs, inputs + outputs)
    found = _start(
        Scaling(ranges.center[x], ranges.scale[x]),
        [Scaling(ranges.center[y], ranges.scale[y])] * len(channel.site_rows),
        ranges.center[-1] if weighted else 1,
    )
    line = Architecture((inputs, outputs), ())
    nothing = Masked(line, np.ones((1, line.size), bool), np.zeros(line.size))
    for _ in range(_MOST_PASSES):
        shifts = level_shifts(channel, found, nothing, np.sqrt(outputs))
        # A small difference may be that of the inputs, and is left for the network to explain.
        apart = np.minimum(channel.site_shares @ shifts**2 / _FAR_APART, 1)
        found = replace(found, levels=found.levels + apart * shifts * found.target_scale)
        found, spread = _with_moments(channel, found)
        found = replace(found, target_scale=spread * found.target_scale)
        if apart.max() < 1:
            break
    return found


def survey_again(
    channel: Channel, inputs: Scaling, targets: list[Scaling], weighted: bool
) -> Survey:
    """For a fit that keeps an earlier one's scaling."""
    column = np.array([len(inputs.center) + len(targets[0].center)])
    weight = find_ranges(channel, column).center[0] if weighted else 1
    return _with_moments(channel, _start(inputs, targets, weight))[0]


def level_shifts(channel: Channel, found: Survey, network: Masked, error: float) -> Array:
    """Each site's mean scaled residuals, shrunk by as much as noise and chance could explain."""
    clip, outputs = _LEVEL_CLIP * error, len(found.target_scale)
    query = {"task": "level", **found.fields, **network.fields}
    query |= {"clip": clip, "count_gain": _COUNT_GAIN}
    totals = channel.by_site(query, LEVEL_SHARE, outputs + 1, network.own_fields(found))
    noise = channel.site_noise(LEVEL_SHARE)[:, None]
    rows = np.maximum(totals[:, -1:], 3 * noise + 1e-9) / _COUNT_GAIN
    shifts = clip * totals[:, :-1] / rows
    chance = (clip * noise / rows) ** 2 + error**2 / outputs / rows
    # The variance between sites, but more for a site that is three deviations from the rest.
    between = np.maximum(np.mean(shifts**2 - chance, axis=0), shifts**2 - 9 * chance).clip(0)
    return shifts * between / (between + chance)


def _start(inputs: Scaling, targets: list[Scaling], typical_weight: float) -> Survey:
    count, levels = len(inputs.center), np.array([scaling.center for scaling in targets])
    gain = 1 / typical_weight if typical_weight > 0 else 1
    return Survey(inputs, levels, targets[0].scale, float(gain), np.zeros(count), np.eye(count))


def _with_moments(channel: Channel, found: Survey) -> tuple[Survey, Array]:
    """Also gives the scaled targets' spread about the levels."""
    width, outputs, varies = len(found.mean) + 1, len(found.target_scale), found.inputs.scale > 0
    upper = np.triu_indices(width)
    entries, clip = len(upper[0]), 1.2 * (varies.sum() + 1) + 2 * np.sqrt(outputs) + 2
    query, own = {"task": "moments", **found.fields, "clip": clip}, {"target_center": found.levels}
    mean = clip * channel.mean(query, _MOMENTS_SHARE, entries + outputs, own)
    noise = clip * channel.noise(_MOMENTS_SHARE) + 1e-6
    # Clipped rows count for less, by as much as the constant's square falls short of 1.
    mean /= np.clip(mean[0] + noise, 0.3, 1)
    products = np.zeros((width, width))
    products[upper] = products.T[upper] = mean[:entries]
    center = products[0, 1:] * varies / (1 + noise**2 * width)
    covariance = (products[1:, 1:] - np.outer(center, center)) * np.outer(varies, varies)
    values, vectors = np.linalg.eigh(covariance)
    # Too much spread only slows the steps, while too little makes them overshoot.
    deviations = np.sqrt(np.maximum(values, 0) + noise * np.sqrt(width) / 2)
    root = (vectors * deviations) @ vectors.T
    # Clipping hides a rare, large value, which the histograms saw.
    root *= varies / np.minimum(np.linalg.norm(root, axis=0), 1)
    return replace(found, mean=center, root=root), np.sqrt(np.maximum(mean[entries:], 0) + noise)
