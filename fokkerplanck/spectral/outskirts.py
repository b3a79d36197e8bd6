"""What the coefficients say about places that no cells reach.

In the coordinate y = ∫dx/√D a reversible process is dY = −U'(Y) dt + √2 dB, and −L is the
Schrödinger operator −d²/dy² + W with W = U'²/4 − U''/2 + killing. Modes of rate λ live where
W < λ, and the continuous spectrum begins at the limit of W.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import solve_continuous_lyapunov

from fokkerplanck.errors import AccuracyError
from fokkerplanck.problem import Problem
from fokkerplanck.problem.dynamics import derivative
from fokkerplanck.refinement.spans import Span
from fokkerplanck.spectral.limits import ENDLESS, Interval, limit_of
from fokkerplanck.spectral.spheres import RADII, STEP, Spheres, steepness_of
from fokkerplanck.spectral.valleys import calmest
from grids import Array, gauss, lattice

_OFFSETS = 2.0 ** np.arange(-6, 70, 1 / 8)  # along a ray, in half widths of the mass


def slope_of(problem: Problem, x: Array, step: Array) -> tuple[Array, Array]:
    """In 1D: dU/dy towards larger x, and D."""
    dynamics = problem.dynamics
    with np.errstate(all="ignore"):
        spread = np.broadcast_to(dynamics.diffusivities([x], 0.0, checked=False)[0], x.shape)
        drift = dynamics.drift([x], 0.0, [step], checked=False)[0]
        if dynamics.varying:
            change = derivative(
                lambda y: dynamics.diffusivities(y, 0.0, checked=False), [x], 0, step
            )
            drift = drift - change[0] / 2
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


@dataclass(frozen=True, eq=False)
class Outskirts:
    """The least steep places beyond the mass.

    Attributes
    ----------
    places, steepness
        (d, n) points, and the rate of a mode that would live at each.
    edge, stiffness
        Bounds on where the continuous spectrum begins, and on the least limit of U''.
    rays
        In 1D, one for each end that the cells do not reach.
    """

    places: Array
    steepness: Array
    edge: Interval = ENDLESS
    stiffness: Interval = ENDLESS
    rays: tuple[Ray, ...] = ()


def outskirts_of(problem: Problem, spans: list[Span]) -> Outskirts:
    d = len(spans)
    if d > 1:
        open_axes = [a for a, span in enumerate(spans) if math.isinf(np.ptp(span.bounds))]
        return _valleys(problem, spans, open_axes) if open_axes else _corners(problem, spans)
    rays = tuple(ray for side in (0, 1) if (ray := ray_of(problem, spans[0], side)))
    if not rays:
        return Outskirts(np.zeros((1, 0)), np.zeros(0))
    # A well between two places shows only as a change of sign.
    calm = [
        np.where(r.slope * np.r_[r.slope[0], r.slope[:-1]] < 0, r.killing, r.steepness)
        for r in rays
    ]
    edge, stiffness = (
        (min(low for low, _ in pairs), min(high for _, high in pairs))
        for pairs in ([ray.edge for ray in rays], [ray.stiffness for ray in rays])
    )
    places = np.concatenate([ray.x for ray in rays])[None]
    return Outskirts(places, np.concatenate(calm), edge, stiffness, rays)


def _corners(problem: Problem, spans: list[Span]) -> Outskirts:
    """A lattice over a bounded domain."""
    shares = (np.arange(24 if len(spans) == 2 else 12) + 0.5) / (24 if len(spans) == 2 else 12)
    points = lattice([span.bounds[0] + np.ptp(span.bounds) * shares for span in spans])
    steps = [np.array(STEP * np.ptp(span.ends)) for span in spans]
    places = np.array(np.broadcast_arrays(*points)).reshape(len(spans), -1)
    steepness = np.where(problem.contains(points), steepness_of(problem, points, steps), np.inf)
    return Outskirts(places, steepness.ravel())


def _valleys(problem: Problem, spans: list[Span], open_axes: list[int]) -> Outskirts:
    spheres = Spheres(problem, spans, open_axes)
    way = calmest(spheres)
    if len(way.radii) < 5:
        return Outskirts(way.places[:, :0], way.steepness[:0])
    edge, stiffness = way.edge, (0.0, 0.0)
    if edge[1] == math.inf:
        stiffness = way.stiffness if spheres.metric else (0.0, math.inf)
        # Ripples can make a slope calm in places, without making the mass there any greater.
        stiffness = stiffness if way.radial or stiffness[0] == math.inf else (0.0, stiffness[1])
    return Outskirts(way.places, way.steepness, edge, stiffness)


def circulating_outskirts(problem: Problem, spans: list[Span]) -> Outskirts:
    """For a drift that is no gradient, whose size need not be that of ∇U.

    The edge is put at infinity if the drift grows without bound in all directions, and so does
    its inward part in some direction. Otherwise nothing is known of it.
    """
    found = outskirts_of(problem, spans)
    if len(spans) == 1:
        return found
    nowhere = np.zeros((len(spans), 0)), np.zeros(0)
    if all(math.isfinite(np.ptp(span.bounds)) for span in spans):
        return Outskirts(*nowhere)
    middle = np.array([np.mean(span.ends) for span in spans])[:, None, None]
    sizes = np.array([np.ptp(span.ends) for span in spans])[:, None, None]
    unbounded = np.isinf([np.ptp(span.bounds) for span in spans])[:, None, None]
    codes = np.array(list(itertools.product((-1, -0.4, 0, 0.4, 1), repeat=len(spans)))).T[:, None]
    radii = RADII[:, None]
    offsets = unbounded * codes * radii
    points = list(middle + sizes * offsets)
    steps = list(STEP * sizes * radii**unbounded)
    with np.errstate(all="ignore"):
        parts = problem.dynamics.drift(points, 0.0, steps, checked=False)
        drift = np.array([np.broadcast_to(part, offsets.shape[1:]) for part in parts]) / sizes
        # A rotation leaves rounding in the inward part.
        inward = -(drift * offsets + 1e-8 * np.abs(drift * offsets)).sum(axis=0) / radii
    inward = np.where(problem.box.encloses(points) & ~np.isnan(inward), inward, 0).max(axis=1)
    if found.edge != ENDLESS or limit_of(inward, RADII) != ENDLESS:
        raise AccuracyError(
            "the problem is not reversible, and its drift does not pull ever harder at infinity, "
            "so the spectrum may be continuous. Ask on a finite Box."
        )
    stiffness = (0.0, math.inf)
    if found.stiffness == ENDLESS and limit_of(inward / RADII, RADII) == ENDLESS:
        stiffness = ENDLESS
    elif np.isinf(problem.box.bounds).all() and not problem.dynamics.varying:
        spread = problem.dynamics.diffusion(np.zeros((len(spans), 1)), 0.0)[..., 0]
        spread = np.diag(spread) if problem.dynamics.diagonal else spread
        stiffness = _linear_stiffness(offsets[:, -1], drift[:, -1], spread / np.outer(sizes, sizes))
    return Outskirts(*nowhere, ENDLESS, stiffness)


def _linear_stiffness(points: Array, drift: Array, spread: Array) -> Interval:
    """If the drift is linear far out, the tails are those of the Gaussian that it would hold."""
    if np.isfinite(drift).all():
        matrix = np.linalg.lstsq(points.T, drift.T)[0].T
        misfit = float(np.abs(matrix @ points - drift).max() / np.abs(drift).max())
        if misfit < 1e-5 and np.linalg.eigvals(matrix).real.max() < 0:
            covariance = solve_continuous_lyapunov(matrix, -2 * spread)
            least = float(np.linalg.eigvals(np.linalg.solve(covariance, spread)).real.min())
            doubt = 1e-9 + 10 * misfit
            return least * (1 - doubt), least * (1 + doubt)
    return 0.0, math.inf
