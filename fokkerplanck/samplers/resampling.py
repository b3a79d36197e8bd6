"""Glauber dynamics on a lattice: its gap, its entropy ratio and its jumps.

A function f is held as √π f, on which redrawing one coordinate is an orthogonal projection.
"""

from __future__ import annotations

import math
from functools import cached_property

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from fokkerplanck.spectral.entropy import FLAT, EntropyRatio
from grids import Array

_DENSE = 300  # states up to which all modes are found at once


class Resampling:
    """The chain that redraws each index of an array of log-masses at rate 1."""

    def __init__(self, logs: Array) -> None:
        self.shape, self.held = logs.shape, np.flatnonzero(logs > -np.inf)
        self.logs = logs - np.logaddexp.reduce(logs, axis=None)
        self.root = np.exp(self.logs.ravel()[self.held] / 2)
        self.conditionals = []  # their square roots
        for a in range(logs.ndim):
            roots = np.exp((logs - logs.max(axis=a, keepdims=True, initial=-1e300)) / 2)
            lengths = np.sqrt((roots**2).sum(axis=a, keepdims=True))
            self.conditionals.append(roots / np.maximum(lengths, 1))

    def spread(self, vector: Array) -> Array:
        """Values on the states that have mass, as a whole array."""
        whole = np.zeros(self.shape)
        whole.ravel()[self.held] = vector
        return whole

    def residuals(self, vector: Array) -> Array:
        """(d, states): what a redraw of each coordinate removes from √π f."""
        whole = self.spread(vector)
        means = (r * (r * whole).sum(a, keepdims=True) for a, r in enumerate(self.conditionals))
        return np.asarray(vector - np.array([mean.ravel()[self.held] for mean in means]))

    def modes(self, count: int) -> tuple[Array, Array]:
        """The least eigenvalues of −L after 0, and their vectors as rows."""
        root, size = self.root, len(self.root)

        def apply(vector: Array) -> Array:
            # The constant is moved out of the way, and the shift lets ARPACK resolve rates near 0.
            constant = len(self.shape) * (root @ vector) * root
            return np.asarray(self.residuals(vector).sum(axis=0) + constant + vector)

        if size <= _DENSE:
            vectors = np.linalg.eigh(np.array([apply(row) for row in np.eye(size)]))[1]
        else:
            start = np.random.default_rng(0).standard_normal(size)
            operator = LinearOperator((size, size), apply, dtype=float)
            vectors = eigsh(operator, count, which="SA", v0=start, tol=1e-13)[1]
        rows = vectors.T[: min(count, size - 1)]
        rows = rows - np.outer(rows @ root, root)
        # Sums of squares keep the digits of a tiny gap, where the eigenvalues have lost them.
        rates = np.array([(self.residuals(row) ** 2).sum() / (row @ row) for row in rows])
        return np.sort(rates), rows[np.argsort(rates)]

    @cached_property
    def _ladders(self) -> list[Array]:
        """For each axis, the conditional distribution functions laid end to end, each 1 higher."""
        ladders = []
        for a, roots in enumerate(self.conditionals):
            rows = np.moveaxis(roots**2, a, -1).reshape(-1, self.shape[a]).cumsum(axis=1)
            ladders.append((np.minimum(rows, 1) + np.arange(len(rows))[:, None]).ravel())
        return ladders

    def redraw(self, cells: Array, a: int, rng: np.random.Generator) -> Array:
        """For `cells` of shape (n, d), new indices along axis `a`."""
        others = np.delete(cells, a, axis=1).T
        rows = np.ravel_multi_index([*others, 0 * cells[:, a]], [*np.delete(self.shape, a), 1])
        found = np.searchsorted(self._ladders[a], rows + rng.random(len(cells)), "right")
        found -= rows * self.shape[a]
        return np.where(found < self.shape[a], found, cells[:, a])  # a line with no mass at all


class ModifiedRatio(EntropyRatio):
    """Ent r / E(r, log r) with r = f², for the climb that finds log-Sobolev constants."""

    def __init__(self, chain: Resampling) -> None:
        self.chain, self.root, self.noise = chain, chain.root, 0.0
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
