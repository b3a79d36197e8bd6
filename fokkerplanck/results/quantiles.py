"""The distribution function, its inverse, and random draws."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from fokkerplanck.refinement.locating import NoMassError
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.laws import Law
from fokkerplanck.results.profile import Profile
from grids import Array, Axis, Box, Mesh, gauss
from grids.interpolation import without_weight
from grids.overlaps import volumes_inside, whole_volumes

_ORDER = 8
_MANY = 30  # points for each cell


def cdf(profile: Profile, x: Array) -> Array:
    """The mass at or below each of the flat `x`; with relative accuracy if it is a function."""
    masses = _bulk_cdf(profile, x)
    if not (profile.exact and profile.is_cut(0, 0)):
        return masses
    far = (masses < 1e4 * max(profile.leak, 1e-16)) & (profile.pdf([x]) > 0)
    if far.any():
        law, evidence = _tail(profile, float(x[far].max()), 0)
        masses[far] = cdf(law, x[far]) * np.exp(evidence)
    return masses


def _tail(profile: Profile, edge: float, side: int) -> tuple[Profile, Estimate]:
    """The law beyond `edge`, and the log of its mass."""

    def beyond(points: Sequence[Array]) -> Array:
        return np.where((2 * side - 1) * (points[0] - edge) >= 0, 0.0, -np.inf)

    tails = profile.into_tails("this quantile")
    if isinstance(tails, Law):
        name, bounds = tails.support.names[0], list(tails.support.bounds[0])
        bounds[1 - side] = edge
        tails = replace(tails, support=Box({name: bounds}), hints={})
    return tails.tilted(beyond, None)


def _bulk_cdf(profile: Profile, x: Array) -> Array:
    if profile.atom:
        return np.asarray(profile.mass * (x >= profile.atom[0]))
    axis = profile.grid.axes[0]
    below = np.concatenate([[0], np.cumsum(profile.cell_masses)])
    x = x.clip(axis.edges[0], axis.edges[-1])
    if not profile.layout:
        return np.asarray(np.interp(x, axis.edges, below))
    cell = (np.searchsorted(axis.edges, x, side="right") - 1).clip(0, axis.size - 1)
    if len(x) > _MANY * axis.size and axis.powers == (None, None):
        return np.asarray(_by_polynomials(profile, x).clip(below[cell], below[cell + 1]))
    # From the nearer face, which keeps clear of a singular end.
    back = (x > axis.centres[cell]) if axis.powers[1] is not None else np.zeros(len(x), bool)
    lower, upper = np.where(back, x, axis.edges[cell]), np.where(back, axis.edges[cell + 1], x)
    nodes, weights = axis.rule(lower, upper, _ORDER)
    part = (np.where(weights > 0, profile.pdf([nodes]), 0) * weights).sum(axis=1)
    found = np.where(back, below[cell + 1] - part, below[cell] + part)
    return np.asarray(found.clip(below[cell], below[cell + 1]).clip(0, profile.mass))


def _by_polynomials(profile: Profile, x: Array) -> Array:
    """The same from one polynomial for each half cell, which very many points repay."""
    from scipy.interpolate import PPoly

    axis, nodes = profile.grid.axes[0], gauss(_ORDER + 2)[0]
    knots = np.sort(np.append(axis.edges, axis.centres))
    widths, counts = np.diff(knots), np.arange(len(knots), dtype=float)
    samples = profile.pdf([knots[:-1] + widths * nodes[:, None]]) * widths
    integral = PPoly(np.linalg.solve(np.vander(nodes), samples), counts).antiderivative()
    # Each cell begins at its own total, as it does for few points.
    offsets = np.append(0, profile.cell_masses.cumsum()[:-1]) - integral.c[-1, ::2]
    integral.c[-1] += offsets.repeat(2)
    return np.asarray(integral(np.interp(x, knots, counts)).clip(0, profile.mass))


def ppf(profile: Profile, q: Array) -> Array:
    """The quantiles, at each of the flat `q`, of a law of mass 1."""
    if profile.atom:
        return np.full(len(q), profile.atom[0])
    axis = profile.grid.axes[0]
    below = np.concatenate([[0], np.cumsum(profile.cell_masses)])
    cell = (np.searchsorted(below, q) - 1).clip(0, axis.size - 1)
    low, high = axis.edges[cell], axis.edges[cell + 1]
    x = low + (high - low) * (
        (q - below[cell]) / np.maximum(profile.cell_masses[cell], 1e-300)
    ).clip(0, 1)
    moving = np.flatnonzero((q > 0) & (q < 1))
    for _ in range(60 if profile.layout else 0):
        here, miss = x[moving], _bulk_cdf(profile, x[moving]) - q[moving]
        low[moving], high[moving] = (
            np.where(miss < 0, here, low[moving]),
            np.where(miss < 0, high[moving], here),
        )
        with np.errstate(all="ignore"):
            newton = here - miss / profile.pdf([here])
        inside = (newton > low[moving]) & (newton < high[moving])
        unsettled = np.abs(miss) > 1e-13 * q[moving]
        x[moving] = np.where(unsettled, np.where(inside, newton, (low + high)[moving] / 2), here)
        if not (moving := moving[unsettled & (x[moving] != here)]).size:
            break
    for side in (0, 1):
        x = _far_quantiles(profile, q, x, side)
    return np.asarray(x)


def _far_quantiles(profile: Profile, q: Array, x: Array, side: int) -> Array:
    """Replace the quantiles whose tail mass is not well above its own error."""
    axis, order = profile.grid.axes[0], slice(None, None, 1 - 2 * side)
    share, doubt = 1 - q if side else q, profile.doubt if profile.layout else profile.shape_doubt
    masses = np.cumsum(profile.cell_masses[order])
    doubts = np.cumsum((doubt * axis.volumes)[order]) + profile.leak * profile.is_cut(0, side)
    # The upper tail is read off 1 − cdf, which rounds.
    doubts += 1e-15 * side * bool(profile.layout)
    # The tails of a function cost so little that more is asked of it.
    margin = 1e7 * profile.leak * profile.is_cut(0, side) * bool(profile.exact)
    wrong = masses < np.minimum(1e3 * doubts + margin, 1e-3)
    last = int(np.flatnonzero(wrong).max(initial=-1)) + 1
    far = (share > 0) & (share < masses[last] * wrong.any())
    # A cell that follows one with no mass at all holds the very end of the density.
    far &= last == 0 or not (masses[last - 1] == 0 and masses[last] > 1e-6)
    if far.any() and not axis.periodic and (profile.tails or share[far].min() < 1e2 * doubts[last]):
        with suppress(NoMassError):  # the density ends within those cells: the bulk has it all
            law, evidence = _tail(profile, axis.edges[order][last + 1], side)
            within = np.minimum(share[far] / np.exp(evidence), 1)
            x[far] = ppf(law, 1 - within if side else within)
    return np.where(share == 0, (profile.support or profile.domain).bounds[0][side], x)


def sample(profile: Profile, count: int, rng: np.random.Generator) -> Array:
    """(count, d) draws from a law of mass 1."""
    grid = profile.grid
    if profile.atom:
        return np.tile(profile.atom, (count, 1))
    if isinstance(grid, Mesh):
        return grid.draw(profile.values, count, rng)
    ceiling = profile.values
    if profile.layout:
        # Rejection under a ceiling for each cell makes the draws follow the pdf itself.
        ceiling = without_weight(ceiling, grid)
        for a, axis in enumerate(grid.axes):
            index = np.arange(axis.size)
            mode = "wrap" if axis.periodic else "clip"
            before, after = (ceiling.take(index + k, a, mode=mode) for k in (-1, 1))  # type: ignore[call-overload]
            ceiling = np.maximum(ceiling + np.abs(after - before) * 0.6, np.maximum(before, after))
        ceiling = 1.05 * ceiling
    masses = ceiling * whole_volumes(grid) * (volumes_inside(grid) > 0)
    if profile.layout:
        masses = masses / without_weight(np.ones(grid.shape), grid)
    totals = np.cumsum(masses)
    draws = np.empty((0, grid.dimension))
    while (missing := count - len(draws)) > 0:
        batch = min(int(missing * totals[-1] * 1.05) + 16, 1 << 20)
        cells = np.searchsorted(totals, rng.random(batch) * totals[-1]).clip(0, grid.size - 1)
        places = np.unravel_index(cells, grid.shape)
        points = [
            _within(axis, i, rng.random(batch)) for axis, i in zip(grid.axes, places, strict=True)
        ]
        keep = np.ones(batch, dtype=bool)
        if profile.layout:
            weight = np.prod([a.weight(x) for a, x in zip(grid.axes, points, strict=True)], axis=0)
            keep = rng.random(batch) * ceiling[places] * weight <= profile.pdf(points)
        draws = np.concatenate([draws, np.transpose(points)[keep]])
    return draws[:count]


def _within(axis: Axis, cells: Array, share: Array) -> Array:
    """Points in the cells, spread like the power law of the nearer singular end."""
    low, high = axis.edges[cells], axis.edges[cells + 1]
    x = low + (high - low) * share
    for sign, end, power in zip((1, -1), axis.edges[[0, -1]], axis.powers, strict=True):
        if power:
            near = np.abs(x - end) < (axis.edges[-1] - axis.edges[0]) / 2
            first, last = (np.abs(face[near] - end) ** (1 + power) for face in (low, high))
            distance = (first + (last - first) * share[near]) ** (1 / (1 + power))
            x[near] = end + sign * np.maximum(distance, np.spacing(abs(end)))
    return np.asarray(x)
