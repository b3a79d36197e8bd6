"""The search for the modified log-Sobolev constant of Glauber dynamics on a lattice."""

from __future__ import annotations

import math

import numpy as np

from fokkerplanck.samplers.resampling import Resampling
from fokkerplanck.spectral.entropy import FLAT, EntropyRatio
from grids import Array

_MOST_VALUES = 2**20  # states × coordinates: 16 spins


class ModifiedRatio(EntropyRatio):
    """Ent r / E(r, log r) with r = f², for the climb that finds log-Sobolev constants."""

    def __init__(self, chain: Resampling) -> None:
        if len(chain.root) > (most := _MOST_VALUES // len(chain.shape)):
            raise ValueError(
                f"the search for this constant takes at most {most:,} states, and the law has "
                f"{len(chain.root):,}. The constant is at least 1/(2 gap)."
            )
        self.chain, self.root, self.noise = chain, chain.root, 0.0
        self.active = np.ones(len(self.root), dtype=bool)
        rates, self.modes = chain.modes(3)
        self.gap = float(rates[0])
        gains, rest = self.gap / (self.gap + rates), self.gap / (self.gap + max(rates[-1], 0.5))
        self.smooth = lambda v: rest * v + ((gains - rest) * (self.modes @ v)) @ self.modes

    def largest(self) -> tuple[float, float]:
        """The best ratio found, and what more climbing might add to it."""
        root, whole = self.root, self.chain.spread(self.root)
        starts = [root + 0.9 * s * root * np.tanh(m / root) for m in self.modes for s in (1, -1)]
        # Then laws that close in on one state, from the heaviest states to the lightest.
        order = np.argsort(root)
        picks = np.unique([*order[-4:], *order[np.linspace(0, len(root) - 1, 12).astype(int)]])
        cells = np.array(np.unravel_index(self.chain.held, whole.shape))
        for pick in picks:
            distance = (cells != cells[:, [pick]]).sum(axis=0)
            starts.append(root * (0.3 * root[pick]) ** (distance / len(cells)))
        begun = sorted(
            map(self.start, starts[2 * len(self.modes) :]), key=lambda s: -self.ratio(*s)
        )
        begun = [*map(self.start, starts[: 2 * len(self.modes)]), *begun[:6]]
        rough = sorted((self.climb(*start, 1e-4, 40) for start in begun), key=lambda s: -s.ratio)
        summits = [self.climb(s.angle, s.direction, 1e-9, 400) for s in rough[:3]]
        best = max(summits, key=lambda summit: summit.ratio)
        return best.ratio, best.doubt

    def _log_ratio(self, point: Array) -> tuple[float, Array, float]:
        length, angle, root = np.linalg.norm(point[:-1]), float(point[-1]), self.root
        angle = angle if abs(math.sin(angle)) > FLAT else math.copysign(FLAT, angle)
        w, sine, cosine = point[:-1] / length, math.sin(angle), math.cos(angle)
        shift = sine * w - 2 * math.sin(angle / 2) ** 2 * root
        f = np.where(root + shift == 0, 1e-100, 1 + shift / root)
        excess = shift * (f + 1)  # √π (r − 1)
        logs = np.where(f > 0.5, 2 * np.log1p((shift / root).clip(-0.5)), 2 * np.log(np.abs(f)))
        entropy = float(root @ (root * f * f * logs - excess))
        first, second = self.chain.residuals(excess), self.chain.residuals(root * logs)
        energy = float((first * second).sum())
        slope = 2 * f * (root * logs / entropy - second.sum(axis=0) / energy)
        slope -= 2 * first.sum(axis=0) / (f * energy)
        towards = self._across(sine * slope)
        towards -= (towards @ w) * w
        turn = float(slope @ (cosine * w - sine * root))
        return (
            math.log(entropy / energy),
            np.append(towards / length, turn),
            energy / (2 * sine) ** 2,
        )
