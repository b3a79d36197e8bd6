"""What each divergence integrates. All is in logarithms, since tails underflow."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fokkerplanck.distances.readings import Reading
from grids import Array

Points = Sequence[Array]
STEPS_IN_A_CELL = 64  # for slopes, on cells that the library chose


@dataclass(frozen=True, eq=False)
class Sample:
    """Both densities at some points. Slopes are differences over ±`steps`, within `limits`."""

    p: Reading
    q: Reading
    points: Points
    steps: Points
    limits: Array | None = None

    @cached_property
    def logs(self) -> list[Array]:
        return list(np.broadcast_arrays(self.p.logs(self.points), self.q.logs(self.points)))

    @cached_property
    def doubts(self) -> list[Array]:
        pairs = zip((self.p, self.q), self.logs, strict=True)
        return [reading.log_doubt(self.points, logs) for reading, logs in pairs]

    @cached_property
    def unsure(self) -> Array:
        """Where either density is hardly above its own error."""
        (p, q), (p_doubt, q_doubt) = self.logs, self.doubts
        return np.asarray((p < p_doubt + 1) | (q < q_doubt + 1))


class Integrand(ABC):
    """F(p, q) ≥ 0, which vanishes where p = q.

    Attributes
    ----------
    floor
        The value below which the tolerance is absolute.
    without_p, without_q
        F/q where p = 0, and F/p where q = 0.
    surplus
        The divergence is ∫ F + `surplus` × (∫ p − ∫ q).
    """

    name: str
    floor, without_p, without_q, surplus = 1e-6, 1.0, math.inf, 0.0

    def log_gain(self, ratio: Array) -> Array:
        """About log(1 + F/p) where log(p/q) = `ratio` is large; smooth, and 0 where it is small."""
        return np.asarray(np.log1p(np.logaddexp(ratio, 0)))

    def log_far_gain(self, ratio: Array, reach: Array) -> Array:
        """The same far out, where the ratio changes over a length of `reach` times that of p."""
        return self.log_gain(ratio)

    def dark(self, sample: Sample) -> Array:
        """Where F would be noise over a tiny q. Such places are left out, and bounded."""
        (p, q), (p_doubt, _) = sample.logs, sample.doubts
        return np.asarray(sample.unsure & (np.logaddexp(p, p_doubt) > q))

    @abstractmethod
    def logs(self, sample: Sample) -> Array:
        """log F, and −inf where it is `dark`."""

    @abstractmethod
    def doubts(self, sample: Sample) -> Array:
        """How far F can move when p and q move by their errors."""


class Pointwise(Integrand):
    """An F that takes no derivatives."""

    @abstractmethod
    def log_terms(self, p: Array, q: Array) -> Array:
        """log F, from log p and log q."""

    def logs(self, sample: Sample) -> Array:
        return np.where(self.dark(sample), -np.inf, np.fmax(self.log_terms(*sample.logs), -np.inf))

    def doubts(self, sample: Sample) -> Array:
        terms, total = np.exp(self.logs(sample)), np.zeros(())
        for side, (logs, doubt) in enumerate(zip(sample.logs, sample.doubts, strict=True)):
            moves = []
            for moved in np.logaddexp(logs, doubt), logs + np.log1p(-_ratio(doubt, logs, 0.5)):
                pair = (sample.logs[0], moved) if side else (moved, sample.logs[1])
                moves.append(np.abs(np.exp(np.fmax(self.log_terms(*pair), -np.inf)) - terms))
            total = total + np.fmax(*moves)
        return np.where(self.dark(sample), 0, total)


class Entropy(Pointwise):
    name, surplus = "kl", 1.0

    def log_terms(self, p: Array, q: Array) -> Array:
        r = np.maximum(p - q, -800)
        shape = np.where(r > 0, r + np.expm1(-r), r * np.exp(r) - np.expm1(r))
        series = r**2 / 2 * np.exp(2 * r / 3 - np.maximum(r, 0))
        return np.asarray(np.maximum(p, q) + np.log(np.where(np.abs(r) < 1e-5, series, shape)))


class ChiSquare(Pointwise):
    name = "chi2"

    def log_terms(self, p: Array, q: Array) -> Array:
        return np.asarray(2 * _log_difference(p, q) - q)

    def log_gain(self, ratio: Array) -> Array:
        return np.asarray(np.logaddexp(ratio, 0))


class Variation(Pointwise):
    name, floor, without_p, without_q = "total_variation", 1e-3, 0.5, 0.5

    def log_terms(self, p: Array, q: Array) -> Array:
        return _log_difference(p, q) - math.log(2)

    def dark(self, sample: Sample) -> Array:
        return np.zeros(sample.logs[0].shape, dtype=bool)


class SoftVariation(Variation):
    """The same with its kink spread over a cell, so that sums converge in powers of the cell size.

    The sign of log(p/q) is smoothed by a Gaussian kernel that has no second moment.
    """

    def logs(self, sample: Sample) -> Array:
        from scipy.special import erf

        ratio, squares = np.subtract(*sample.logs), np.zeros(())
        for a, step in enumerate(sample.steps):
            ahead, behind = (
                np.subtract(*replace(sample, points=_moved(sample.points, a, move)).logs)
                for move in (step, -step)
            )
            squares = squares + (0.425 * STEPS_IN_A_CELL * (ahead - behind)) ** 2
        # Far from the kink a ratio may be noise, and must not be smoothed.
        z = np.abs(ratio) * (1 + (ratio / 4) ** 4) * np.sqrt(1 / squares + 1 / 16)
        z = np.fmin(z, 10)
        sign = erf(z / math.sqrt(2)) + z * np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
        return np.asarray(super().logs(sample) + np.log(sign))


class Information(Integrand):
    """p ∇log(p/q)·D∇log(p/q). `diffusion` gives D with shape (d, d, ...) at points."""

    name, without_p = "fisher_information", 0.0

    def __init__(self, diffusion: Callable[[Points], Array], floor: float) -> None:
        self.diffusion, self.floor = diffusion, floor

    def log_far_gain(self, ratio: Array, reach: Array) -> Array:
        return np.asarray(2 * np.log(np.abs(ratio) / reach) + np.log(self.floor / Integrand.floor))

    def dark(self, sample: Sample) -> Array:
        return sample.unsure

    def logs(self, sample: Sample) -> Array:
        def ratio(points: Points) -> Array:
            return sample.p.logs(points) - sample.q.logs(points)

        gradient = slopes(ratio, sample.points, sample.steps, sample.limits)
        for part, step in zip(gradient, sample.steps, strict=True):
            # Beside an empty cell of a user's grid, the slope of 2√p stands in.
            part[...] = np.where(np.isfinite(part), part, (sample.limits is not None) / step)
        form = quadratic_form(self.diffusion(sample.points), gradient)
        return np.where(sample.unsure, -np.inf, np.fmax(sample.logs[0] + np.log(form), -np.inf))

    def doubts(self, sample: Sample) -> Array:
        """An error is taken to change over no less than a third of a cell of the coarsest grid."""
        terms, tensor = np.exp(self.logs(sample)), self.diffusion(sample.points)
        shares = [_ratio(*pair, 1) for pair in zip(sample.doubts, sample.logs, strict=True)]
        wobble = np.zeros(())
        for reading, share in zip((sample.p, sample.q), shares, strict=True):
            for a, x in enumerate(() if reading.profile.exact else sample.points):
                widths, layout = reading.grid.widths[a], reading.layout
                rate = 3 * layout.gradings[a].density(x) if layout else 1 / widths.min()
                wobble = wobble + tensor[a, a] * (share * rate) ** 2
        wobble = wobble * np.exp(sample.logs[0])
        return np.where(sample.unsure, 0, terms * shares[0] + 2 * np.sqrt(terms * wobble) + wobble)


def slopes(
    function: Callable[[Points], Array], points: Points, steps: Points, limits: Array | None = None
) -> Array:
    """The gradient by central differences, components first."""
    parts = []
    for a, (x, step) in enumerate(zip(points, steps, strict=True)):
        ends = (-np.inf, np.inf) if limits is None else limits[a]
        places = np.clip(x + step, *ends), np.clip(x - step, *ends)
        ahead, behind = ([*points[:a], y, *points[a + 1 :]] for y in places)
        parts.append((function(ahead) - function(behind)) / (ahead[a] - behind[a]))
    return np.array(np.broadcast_arrays(*parts))


def _moved(points: Points, a: int, step: Array) -> Points:
    return [*points[:a], points[a] + step, *points[a + 1 :]]


def quadratic_form(tensor: Array, vector: Array) -> Array:
    return np.asarray(np.maximum(np.einsum("i...,ij...,j...->...", vector, tensor, vector), 0))


def _log_difference(p: Array, q: Array) -> Array:
    return np.asarray(np.maximum(p, q) + np.log(-np.expm1(-np.abs(p - q))))


def _ratio(log_top: Array, log_bottom: Array, most: float) -> Array:
    return np.asarray(np.fmin(np.exp(log_top - log_bottom), most) * (log_top > -np.inf))
