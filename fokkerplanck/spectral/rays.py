"""Lines from the mass out to the ends of an axis, with the landscape along them.

U, W and the coordinate y are those of `outskirts`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fokkerplanck.problem import Problem
from fokkerplanck.refinement.spans import Span
from fokkerplanck.spectral.limits import ENDLESS, Interval, limit_of
from fokkerplanck.spectral.spheres import STEP
from grids import Array, gauss

_OFFSETS = 2.0 ** np.arange(-6, 70, 1 / 8)  # along a ray, in half widths of the mass


def slope_of(problem: Problem, x: Array, step: Array) -> tuple[Array, Array]:
    """In 1D: dU/dy towards larger x, and D."""
    dynamics = problem.dynamics
    with np.errstate(all="ignore"):
        spread = np.broadcast_to(dynamics.diffusivities([x], 0.0, checked=False)[0], x.shape)
        drift = dynamics.natural_drift([x], 0.0, [step], checked=False)[0]
        return -drift / np.sqrt(spread), spread


def steep_lengths(slope: Array, spread: Array) -> Array:
    """The lengths in x over which U rises by 2."""
    return np.asarray(2 * np.sqrt(spread) / np.maximum(np.abs(slope), 1e-100))


@dataclass(frozen=True, eq=False)
class Ray:
    """A line from the mass out to one end of a 1D domain.

    Attributes
    ----------
    x, y, level
        Places, their distance from the first in the metric of the noise, and the rise of U.
    slope
        dU/dy, outwards.
    endless
        Whether the end is infinitely far away for the process.
    """

    side: int
    x: Array
    y: Array
    level: Array
    slope: Array
    spread: Array
    killing: Array
    distances: Array
    endless: bool

    @cached_property
    def curvature(self) -> Array:
        """U''."""
        return np.asarray(np.gradient(self.slope, self.y))

    @cached_property
    def steepness(self) -> Array:
        return np.asarray(self.slope**2 / 4 + self.killing)

    @cached_property
    def potential(self) -> Array:
        """W."""
        return self.steepness - self.curvature / 2

    @cached_property
    def edge(self) -> Interval:
        """Where the continuous spectrum begins."""
        return self._limit(self.steepness) if self.endless else ENDLESS

    @cached_property
    def stiffness(self) -> Interval:
        """The limit of U'': the 1/s² of a tail like exp(−y²/2s²)."""
        if not self.endless:
            return ENDLESS
        if self.edge[1] < math.inf:
            return 0.0, 0.0
        return self._limit(np.diff(self.slope) / np.diff(self.y))

    def beyond(self, end: float) -> Array:
        return np.asarray((2 * self.side - 1) * (self.x - end) > 0)

    def _limit(self, values: Array) -> Interval:
        outer = self.distances[: len(values)] > 0.4
        return limit_of(values[outer], self.distances[: len(values)][outer])


def ray_of(problem: Problem, span: Span, side: int) -> Ray | None:
    """None if the cells reach that end, or the coefficients cannot be read beyond them."""
    if span.periodic or not span.is_cut(side):
        return None
    sign, bound = 2 * side - 1, span.bounds[side]
    middle, half = (span.ends[0] + span.ends[1]) / 2, (span.ends[1] - span.ends[0]) / 2
    if span.remote[side]:
        distances = _OFFSETS[_OFFSETS > 1]
        origin, offsets = bound, (middle - bound) / distances
        offsets = offsets[np.abs(offsets) > 1e-5 * abs(bound)]
    else:
        distances = _OFFSETS
        origin, offsets = middle, sign * half * distances
        offsets = offsets[np.abs(offsets) * (1 + 2 * STEP) < abs(bound - middle)]
    # Gauss nodes in the log of the offset follow each place, for the integrals y and U.
    nodes, weights = gauss(3)
    growth = math.log(_OFFSETS[1] / _OFFSETS[0]) * (-1 if span.remote[side] else 1)
    spots = offsets[:, None] * np.exp(growth * np.append(0, nodes))
    x = origin + spots
    slope, spread = slope_of(problem, x, STEP * np.abs(spots) + 4 * np.spacing(np.abs(x)))
    with np.errstate(all="ignore"):
        lengths = np.abs(spots * growth / np.sqrt(spread))[:, 1:] * weights
        sound = (np.abs(slope) < 1e100).all(axis=1) & (lengths > 0).all(axis=1)
        sound &= (lengths < 1e100).all(axis=1)
    # Just before a formula overflows or underflows, it has lost its digits.
    size = len(sound) if sound.all() else max(int(sound.argmin()) - 2, 0)
    y = np.append(0, np.cumsum(lengths[: size - 1].sum(axis=1)))
    closing = np.diff(y) < 1e-9 * y[1:]
    size = min(size, int(closing.argmax())) if closing.any() else size
    if size < 3:
        return None
    level = np.append(0, np.cumsum((sign * slope[: size - 1, 1:] * lengths[: size - 1]).sum(1)))
    killing = np.zeros(size)
    if problem.killing:
        killing += np.nan_to_num(problem.killing([x[:size, 0]], checked=False), posinf=1e200)
    endless = (span.remote[side] or math.isinf(bound)) and not closing.any()
    columns = x[:size, 0], y[:size], level, sign * slope[:size, 0], spread[:size, 0], killing
    return Ray(side, *columns, distances[:size], endless)


def widen_to_mass(problem: Problem, span: Span, depth: float) -> None:
    """Beside a pole of π, a fall in the density is no sign that the mass has thinned out."""
    if not any(power is not None and power < 0 for power in span.powers):
        return
    span.measured = span.measured[0][span.measured[1] > 0], span.measured[1][span.measured[1] > 0]
    for side in (0, 1):
        for _ in range(4):
            if (ray := ray_of(problem, span, side)) is None:
                break
            masses = np.log(ray.y + ray.y[1]) - ray.level
            last = int(np.flatnonzero(masses > masses.max() - depth)[-1])
            if not ray.beyond(span.ends[side])[masses.argmax()]:
                break
            span.cover(float(ray.x[last]), float(ray.x[last]))
