"""Maximising Ent f² / 2E(f, f) over the functions on one grid.

The unknown is g = √π f with length 1, written cos θ √π + sin θ w with w ⊥ √π. The ratio is
smooth in (θ, w) even at θ = 0, where f is constant and the ratio is Var w / E(w, w).
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from fokkerplanck.discretisation.generator import Generator
from fokkerplanck.linalg.chain import EPSILON
from fokkerplanck.linalg.eigen import chain_of, edges_of, unit_root
from fokkerplanck.spectral.smoothing import is_polynomial, smoother
from grids import Array, Layout

FLAT = 2e-5  # the angle below which f counts as constant
_MEMORY = 12  # of L-BFGS


@dataclass(frozen=True, eq=False)
class Summit:
    """A local maximum: the ratio, what more climbing might add to it, and where it is."""

    ratio: float
    doubt: float
    angle: float
    direction: Array


class EntropyRatio:
    """The ratio for one reversible generator whose gap is about `gap`.

    `own_cells` says that they are the user's, so that they have no breaks.
    """

    def __init__(self, generator: Generator, gap: float, own_cells: bool = False) -> None:
        self.grid, self.gap = generator.grid, gap
        logs = generator.log_masses
        self.active, self.root = generator.chain.bands[0] != 0, unit_root(logs)
        self.logs = np.where(self.active, logs - np.logaddexp.reduce(logs), -1e300)
        self.density = self.logs - np.log(np.where(self.active, self.grid.volumes.ravel(), 1))
        self.root *= self.active
        self.i, self.j, ahead, back = edges_of(generator.chain)
        # Correlated noise gives some edges negative weights. A gain on the others keeps E positive.
        self.signs = np.sign(ahead + back)
        gain = np.where(self.signs > 0, self._gain(own_cells), 1)
        chain = chain_of(generator.chain, self.i, self.j, ahead * gain, back * gain)
        self.polynomial = is_polynomial(chain, self.root, gap, margin=6)
        self.ahead, self.back = np.sqrt(np.abs([ahead, back]) * gain)
        self.smooth = smoother(chain, self.root, gap)
        # Rounding in w has an energy of its own, which matters beside a tiny gap.
        self.noise = 4 * EPSILON**2 * float(self.root**2 @ -chain.bands[0]) / gap

    def _gain(self, own_cells: bool) -> Array:
        """From fitted conductances to the geometric mean of the densities.

        The fitted chain's own constant is too large where the density falls steeply.
        """
        half = np.abs(self.density[self.i] - self.density[self.j]).clip(1e-9, 30) / 2
        for a, grading in enumerate(() if own_cells else Layout.of(self.grid).gradings):
            x = np.broadcast_to(self.grid.points[a], self.grid.shape)
            piece = np.searchsorted(grading.breaks, x.ravel())
            half[piece[self.i] != piece[self.j]] = 1e-9
        return np.asarray(np.sinh(half) / half)

    def vector(self, summit: Summit) -> Array:
        """√π f."""
        return np.asarray(
            math.cos(summit.angle) * self.root + math.sin(summit.angle) * summit.direction
        )

    def start(self, vector: Array) -> tuple[float, Array]:
        """The angle and the direction of √π f."""
        across = self._across(vector)
        length = float(np.linalg.norm(across))
        return math.atan2(length, vector @ self.root), across / length

    def step_into(self, cells: Array | int) -> tuple[float, Array]:
        """The start for which f rises towards some cells, and stays high beyond them."""
        spike = np.zeros(len(self.root))
        spike[cells] = self.root[cells] / (self.root[cells].max() + 1e-300)
        image = self.smooth(spike)
        image = image / image.max() if image.max() > 0 else spike
        # From a saddle the step spreads to both sides alike, and next to nothing is left of it.
        flat = np.linalg.norm(self._across(image)) < 1e-3 * np.linalg.norm(image)
        return self.start(spike if flat else image)

    def ratio(self, angle: float, direction: Array) -> float:
        return math.exp(self._log_ratio(np.append(direction, angle))[0])

    def climb(self, angle: float, direction: Array, tol: float, steps: int) -> Summit:
        """L-BFGS, with the inverse of the Dirichlet form as the first guess of the curvature."""
        # Beside a tiny gap, the least roughness of a start outweighs all the rest of its energy.
        direction = self._across(direction)
        for _ in range(3):
            smoothed = self._across(self.smooth(direction))
            if not np.linalg.norm(smoothed) > 1e-3 * np.linalg.norm(direction):
                break
            if not self.ratio(angle, smoothed) > 1.5 * self.ratio(angle, direction):
                break
            direction = smoothed
        point = np.append(direction / np.linalg.norm(direction), angle)
        height, slope, energy = self._log_ratio(point)
        history: list[tuple[Array, Array, float]] = []
        gains = [math.inf] * 3
        for _ in range(steps):
            move = self._newton(slope, history, energy * (point[:-1] @ point[:-1]))
            promise = float(move @ slope)
            if not promise > 4 * EPSILON:
                gains = [0.0]
                break
            length = min(1.0, 0.5 / float(np.linalg.norm(move)))
            while length > 1e-6:
                trial = self._log_ratio(point + length * move)
                if trial[0] >= height + 1e-4 * length * promise:
                    break
                length /= 3
            else:
                if history:
                    history = []
                    continue
                gains = [promise]
                break
            change = slope - trial[1]
            if (overlap := length * float(move @ change)) > 0:
                history = [*history[1 - _MEMORY :], (length * move, change, overlap)]
            gains = [*gains[1:], max(trial[0] - height, promise)]
            point, (height, slope, energy) = point + length * move, trial
            if max(gains) < tol / 30:
                break
        ratio, direction = math.exp(height), point[:-1] / np.linalg.norm(point[:-1])
        return Summit(ratio, ratio * (10 * max(gains) + self.noise), float(point[-1]), direction)

    def _newton(
        self, slope: Array, history: list[tuple[Array, Array, float]], energy: float
    ) -> Array:
        shares = []
        for step, change, overlap in reversed(history):
            shares.append(step @ slope / overlap)
            slope = slope - shares[-1] * change
        smoothed = self._across(self.smooth(self._across(slope[:-1])))
        move = np.append(smoothed * (energy / self.gap / 2), slope[-1])
        for (step, change, overlap), share in zip(history, reversed(shares), strict=True):
            move += (share - change @ move / overlap) * step
        return move

    def _across(self, vector: Array) -> Array:
        return np.asarray(vector * self.active - (vector @ self.root) * self.root)

    def _log_ratio(self, point: Array) -> tuple[float, Array, float]:
        """At (w, θ), where w need not have length 1: the log, its gradient, and E(w, w)."""
        length, angle = np.linalg.norm(point[:-1]), float(point[-1])
        w, root = point[:-1] / length, self.root
        angle = angle if abs(math.sin(angle)) > FLAT else math.copysign(FLAT, angle)
        sine, cosine = math.sin(angle), math.cos(angle)
        # Differences across edges, not the matrix product: with a tiny gap that cancels to noise.
        steps = self.ahead * w[self.i] - self.back * w[self.j]
        flows = steps * self.signs
        energy = float(steps @ flows)
        pull = np.bincount(self.i, self.ahead * flows, len(w))
        pull -= np.bincount(self.j, self.back * flows, len(w))
        # E[r log r − r + 1] with r = f², from f − 1 where that is small: no term cancels another.
        shift = sine * w - 2 * math.sin(angle / 2) ** 2 * root
        g = root + shift
        log_r = 2 * np.log(np.abs(g) + 1e-300) - self.logs
        near = (np.abs(shift) < root / 2) & (root > 1e-250)
        log_r[near] = 2 * np.log1p(shift[near] / root[near])
        entropy = float((g * g * log_r - shift * (g + root)).sum())
        push = g * log_r * (2 / entropy)
        towards = self._across(sine * push - pull * (2 / energy))
        towards -= (towards @ w) * w
        turn = float(push @ (cosine * w - sine * root)) - 2 * cosine / sine
        height = math.log(entropy / (2 * sine**2 * energy))
        return height, np.append(towards / length, turn), energy
