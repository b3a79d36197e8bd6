"""What the coefficients say about places that no cells reach.

In the coordinate y = ∫dx/√D a reversible process is dY = −U'(Y) dt + √2 dB, and −L is the
Schrödinger operator −d²/dy² + W with W = U'²/4 − U''/2 + killing. Modes of rate λ live where
W < λ, and the continuous spectrum begins at the limit of W.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import solve_continuous_lyapunov

from fokkerplanck.errors import AccuracyError
from fokkerplanck.problem import SDE, Problem
from fokkerplanck.refinement.spans import Span
from fokkerplanck.spectral.limits import ENDLESS, Interval, limit_of
from fokkerplanck.spectral.rays import Ray, ray_of
from fokkerplanck.spectral.spheres import RADII, STEP, Spheres, slopes_of, steepness_of
from fokkerplanck.spectral.valleys import calmest
from grids import Array, Box, Layout, lattice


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

    def beyond(self, layout: Layout) -> Array:
        """Which places the cells do not reach."""
        ends = np.array([(g.lower, g.upper) for g in layout.gradings])
        return np.asarray(((self.places < ends[:, :1]) | (self.places > ends[:, 1:])).any(axis=0))


def outskirts_of(problem: Problem, spans: list[Span]) -> Outskirts:
    d = len(spans)
    if d > 1:
        open_axes = _open_axes(spans)
        found = _valleys(problem, spans, open_axes) if open_axes else _corners(problem, spans)
        # Where the noise varies, spheres are not round for the process, and miss remote ends.
        remote = any(any(span.remote) for span in spans)
        if problem.dynamics.varying and (open_axes or remote):
            if factors := _factors(problem, spans):
                edges, bends = zip(*((f.edge, f.stiffness) for f in factors), strict=True)
                return replace(found, edge=_least(edges), stiffness=_least(bends))
            if remote:
                return replace(found, stiffness=(0.0, found.stiffness[1]))
        return found
    rays = tuple(ray for side in (0, 1) if (ray := ray_of(problem, spans[0], side)))
    if not rays:
        return Outskirts(np.zeros((1, 0)), np.zeros(0))
    # A well between two places shows only as a change of sign.
    calm = [
        np.where(r.slope * np.r_[r.slope[0], r.slope[:-1]] < 0, r.killing, r.steepness)
        for r in rays
    ]
    edge, stiffness = _least([ray.edge for ray in rays]), _least([ray.stiffness for ray in rays])
    places = np.concatenate([ray.x for ray in rays])[None]
    return Outskirts(places, np.concatenate(calm), edge, stiffness, rays)


def falls_away(problem: Problem, spans: list[Span]) -> bool:
    """In two dimensions and up: whether U falls for ever in a wide range of directions."""
    if len(spans) == 1 or not (open_axes := _open_axes(spans)):
        return False
    spheres = Spheres(problem, spans, open_axes)
    codes, radii = 0.9 * spheres.surface(4), spheres.radii[12::6, None]
    points = spheres.points(codes, radii)
    gradient = slopes_of(problem, list(points), spheres.steps(STEP, radii))[0]
    with np.errstate(all="ignore"):
        rises = (gradient * (points - spheres.middle[:, None, None]))[open_axes].sum(axis=0)
    return bool(((rises < 0) & problem.contains(list(points))).all(axis=0).any())


def _open_axes(spans: list[Span]) -> list[int]:
    return [a for a, span in enumerate(spans) if math.isinf(np.ptp(span.bounds))]


def _least(intervals: Sequence[Interval]) -> Interval:
    return min(low for low, _ in intervals), min(high for _, high in intervals)


def _factors(problem: Problem, spans: list[Span]) -> list[Outskirts]:
    """The outskirts of each axis alone, if the axes are independent of each other."""
    dynamics, middle = problem.dynamics, [np.array(np.mean(span.ends)) for span in spans]
    if not dynamics.diagonal or problem.inside or problem.killing:
        return []

    def steps(x: Sequence[Array]) -> list[Array]:
        reaches = [abs(u - m) + np.ptp(s.ends) for u, m, s in zip(x, middle, spans, strict=True)]
        rooms = [
            np.minimum(u - s.bounds[0], s.bounds[1] - u) for u, s in zip(x, spans, strict=True)
        ]
        return [STEP * np.minimum(*pair) for pair in zip(reaches, rooms, strict=True)]

    def alone(a: int) -> Problem:
        def along(x: Array) -> list[Array]:
            return [x if b == a else m + 0 * x for b, m in enumerate(middle)]

        def drift(x: Array) -> Array:
            points = along(x)
            return np.asarray(dynamics.drift(points, 0.0, steps(points), checked=False)[a] + 0 * x)

        def spread(x: Array) -> Array:
            return np.asarray(dynamics.diffusivities(along(x), 0.0, checked=False)[a] + 0 * x)

        return Problem(SDE(drift, diffusion=spread), Box(x=spans[a].bounds))

    found = [outskirts_of(alone(a), [span]) for a, span in enumerate(spans)]
    lines = []
    for span, factor in zip(spans, found, strict=True):
        far = [ray.x[np.abs(ray.level) < 1e4] for ray in factor.rays]
        inner = np.linspace(span.ends[0], span.ends[1], 9)[1:-1]
        lines.append(np.concatenate([inner, *(x[:: -len(x) // 6] for x in far if len(x))]))
    points = lattice(lines)
    slopes = slopes_of(problem, points, steps(points))[1]
    with np.errstate(all="ignore"):
        roots = np.sqrt(dynamics.diffusivities(points, 0.0, checked=False))
    for a, (slope, root) in enumerate(zip(slopes, roots, strict=True)):
        for values in (slope, np.broadcast_to(root, slope.shape)):
            table = np.moveaxis(values, a, 0).reshape(len(lines[a]), -1)
            sizes = np.abs(table[:, 0]) + np.abs(table[:7, 0]).max()
            if not (np.ptp(table, axis=1) <= 1e-5 * sizes).all():
                return []
    return found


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
