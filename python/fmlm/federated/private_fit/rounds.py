"""The private step: whitened, clipped and noised gradients, with momentum.

``docs/privacy.md`` has the equations.
"""

import math
from dataclasses import replace

import numpy as np

from fmlm.federated.privacy.whitening import whitening
from fmlm.federated.private_fit.channel import Channel
from fmlm.federated.private_fit.survey import LEVEL_SHARE, Masked, Survey, level_shifts
from fmlm.network import Array, Network, Scaling

_RATE, _MOMENTUM = 0.6, 0.6
_FIRST_DAMPING, _DAMPING_DECAY = 0.3, 0.6
# The damping's floor is _FLOOR · error² · (1/rows + _NOISY · noise²).
_FLOOR, _NOISY = 180, 700
# The rounds and the clip where the whole budget gives a mean this noise. They fall as it grows.
_ROUNDS, _CLIP, _NOISE = 40, 0.7, 5e-4
_FEWEST_ROUNDS, _MOST_ROUNDS = 25, 150
# Of each round's budget, this share measures the error, clipped at so many times its last value.
_ERROR_SHARE, _ERROR_CLIP = 0.04, 3.0
_ERROR_DRIFT = 0.05  # how far the error's logarithm is expected to move in a round
_LEVELS_AFTER = (0.3, 0.6, 1)  # shares of the rounds
# The clip is cut whenever the error rises. Its lowest value so far is forgotten at this rate.
_CLIP_CUT, _FORGET = 0.85, 1.02
_MOST_BEND = 0.5  # of the error


class Rounds:
    """At most ``most`` rounds, which together spend what is left of the channel's budget.

    ``penalties`` has one for each weight, against the sum of squared errors.
    """

    def __init__(
        self,
        channel: Channel,
        survey: Survey,
        network: Masked,
        penalties: Array,
        most: int,
        threads: int,
    ) -> None:
        self._channel, self._threads, self.survey, self.network = channel, threads, survey, network
        self._penalties = penalties / channel.rows
        ease = min((_NOISE / max(channel.noise(1), 1e-9)) ** 0.3, _MOST_ROUNDS / _ROUNDS)
        self.count = min(max(round(_ROUNDS * ease), _FEWEST_ROUNDS), most)
        self._clip, self._least_error = _CLIP * min(ease, 1), np.inf
        shares = _LEVELS_AFTER if len(channel.site_rows) > 1 and self.count else ()
        self._level_rounds = {int(np.ceil(share * self.count)) for share in shares}
        self._share = (channel.left - LEVEL_SHARE * len(self._level_rounds)) / max(self.count, 1)
        self._velocity = np.zeros(len(network.weights))
        # A row's typical ‖e‖ in scaled units, and the variance of its logarithm.
        self._error, self._doubt = np.sqrt(network.architecture.outputs), 1.0
        self.losses: list[float] = []
        self.dampings: list[float] = []

    def step(self) -> None:
        number, damping = len(self.losses), self._damping()
        direction, rows = self._direction(number, damping)
        self._velocity = _MOMENTUM * self._velocity + direction
        rate = _RATE * min(1, 2 * (1 - number / self.count))
        while self._bend(rate * self._velocity, rows) > _MOST_BEND * self._error:
            self._velocity *= 0.7
        self.network = replace(self.network, weights=self.network.weights + rate * self._velocity)
        scales = self.survey.target_scale
        self.losses.append(float(self._error**2 * np.mean(scales**2) / len(scales)))
        self.dampings.append(damping)
        if number + 1 in self._level_rounds:
            shifts = level_shifts(self._channel, self.survey, self.network, self._error)
            self.survey = replace(self.survey, levels=self.survey.levels + shifts * scales)

    def _damping(self) -> float:
        channel = self._channel
        floor = _FLOOR * self._error**2 * (1 / channel.rows + _NOISY * channel.noise(1) ** 2)
        falling = _FIRST_DAMPING * _DAMPING_DECAY ** len(self.losses)
        return float(max(falling, floor) + self._penalties.max())

    def _direction(self, number: int, damping: float) -> tuple[Array, Array]:
        """One exchange. Also gives some made-up rows."""
        channel, survey, network = self._channel, self.survey, self.network
        query = {
            "task": "gradient",
            **survey.fields,
            **network.fields,
            "shares": channel.site_shares if len(network.masks) > 1 else np.ones(1),
            "mean": survey.mean,
            "root": survey.root,
            "damping": damping,
            "seed": (channel.journal.seed + number) % 2**32,
            "error_clip": _ERROR_CLIP * self._error,
            "error_share": _ERROR_SHARE,
        }
        white = whitening(query, self._threads)
        typical = self._error * np.sqrt(max(white.gamma, 1e-6) / network.architecture.outputs)
        query["clip"] = clip = self._clip * typical
        *mean, error = channel.mean(
            query, self._share, len(network.weights) + 1, network.own_fields(survey)
        )
        self._track_error(error)
        # Rare rows, which the made-up ones lack, overshoot by as much as the clip lets them.
        if self._error > self._least_error * (1 + 2 * np.sqrt(self._doubt)):
            self._clip *= _CLIP_CUT
        self._least_error = min(self._error, self._least_error * _FORGET)
        pull = np.array(mean) * clip / np.sqrt(1 - _ERROR_SHARE)
        # The clip weakens the rows' pull, by about this factor, so the penalty's must follow.
        weakening = math.erf(clip / typical / math.sqrt(2))
        pull -= weakening * white.matrix @ (self._penalties * network.weights)
        return pull @ white.matrix * network.masks.any(axis=0), white.rows[:500]

    def _bend(self, step: Array, rows: Array) -> float:
        """How far a step moves the outputs at some rows from what its first order predicts."""
        network = self.network
        architecture, masks, weights = network.architecture, network.masks, network.weights
        scalings = Scaling.identity(rows.shape[1]), Scaling.identity(architecture.outputs)
        mask = masks[len(self.losses) % len(masks)]
        start, half, whole = (
            Network(architecture, (weights + share * step) * mask, *scalings).predict(rows, 1)
            for share in (0, 0.5, 1)
        )
        return float(2 * np.linalg.norm(start - 2 * half + whole) / np.sqrt(len(rows)))

    def _track_error(self, mean: float) -> None:
        """A Kalman filter. Normal residuals have a mean size of 0.8 deviations."""
        gain = _ERROR_CLIP / np.sqrt(_ERROR_SHARE) / 0.8
        ratio, noise = gain * mean, gain * self._channel.noise(self._share)
        self._doubt += _ERROR_DRIFT**2
        trust = self._doubt / (self._doubt + noise**2)
        self._doubt *= 1 - trust
        self._error = max(self._error * np.clip(1 + trust * (ratio - 1), 0.5, 2), 1e-6)
