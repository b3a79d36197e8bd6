"""Where two densities meet: the cells on which a divergence is summed, or why it is infinite."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fokkerplanck.distances.integrands import Information, Integrand, Sample
from fokkerplanck.distances.pairs import support
from fokkerplanck.distances.readings import Reading
from fokkerplanck.errors import AccuracyError
from fokkerplanck.refinement.accuracy import Accuracy
from fokkerplanck.refinement.locating import SMOOTH_POWER, locate, peaks_of, towards_end
from fokkerplanck.refinement.peaks import LogFunction, bounded
from fokkerplanck.refinement.spans import Span, joined, spans_like, spans_of
from fokkerplanck.refinement.survey import EscapeError, fitted
from fokkerplanck.results.jumps import jumps_off_faces
from fokkerplanck.results.lines import UNKNOWN, underflowed
from fokkerplanck.results.profile import Profile
from grids import BASE_LEVEL, Array, Box, Grid, Layout, Mesh, lattice
from grids.overlaps import remap

_OUTWARDS = np.geomspace(1.1e-3, 1.1e3, 19)
_REMOTE = np.outer([-1, 1], np.geomspace(1e3, 1e81, 79))


class InfiniteError(Exception):
    """The divergence is infinite."""


def common_box(p: Profile, q: Profile) -> Box | None:
    """Where both may be positive, if anywhere."""
    first, second = np.array(support(p).bounds), np.array(support(q).bounds)
    lower, upper = np.maximum(first, second)[:, 0], np.minimum(first, second)[:, 1]
    if (lower >= upper).any():
        return None
    bounds = dict(zip(p.domain.names, zip(lower, upper, strict=True), strict=True))
    return Box(bounds, periodic=p.domain.periodic)


def covering(p: Reading, q: Reading) -> Reading:
    """q, which must be positive wherever p is; marked if it is zero there only by underflow."""
    sample = Sample(p, q, _probes(p.grid, support(q.profile)) if p.layout else p.grid.points, ())
    (p_logs, q_logs), (p_doubt, q_doubt) = sample.logs, sample.doubts
    # A diffusion reaches all of its domain, however far beyond its cells.
    bare = (np.logaddexp(p_logs, p_doubt) > -np.inf) & (np.maximum(q_logs, q_doubt) == -np.inf)
    if not bare.any():
        if not (p.profile.exact and q.profile.exact and p.grid.dimension == 1):
            return q
        # The cells of a slowly converging integral reach much further.
        far = [p.profile.peak[0] + np.ptp(p.grid.edges[0]) * _REMOTE]
        lost = underflowed(q.logs(far))[0] & (p.logs(far) > UNKNOWN)
        return replace(q, underflows=bool(lost.any()))
    index = np.unravel_index(np.where(bare, p_logs.clip(-1e300), -np.inf).argmax(), bare.shape)
    place = np.array([np.broadcast_to(x, bare.shape)[index] for x in sample.points])
    if (bare & ~support(q.profile).encloses(sample.points)).any() or not q.fades_towards(place):
        raise InfiniteError
    return replace(q, underflows=True)


def _probes(grid: Grid, other: Box) -> list[Array]:
    """A lattice over the cells, far beyond them, and just beyond the `other` box."""
    nodes, count = [], {1: 8192, 2: 256}.get(grid.dimension, 24)
    for axis, (lower, upper) in zip(grid.axes, other.bounds, strict=True):
        reach = np.ptp(axis.edges) * _OUTWARDS
        # Off the round numbers, where a density may touch zero at no cost.
        places = (np.arange(count) + 0.4631) / count * axis.size
        line = [np.interp(places, range(axis.size + 1), axis.edges), axis.edges[0] - reach]
        places = np.unique(
            np.concatenate(
                [*line, axis.edges[-1] + reach, lower - reach / 1e6, upper + reach / 1e6]
            )
        )
        nodes.append(places[np.isfinite(places)])
    return lattice(nodes)


def user_cells(p: Reading, q: Reading, box: Box) -> Grid:
    """The cells of a user's `Grid`, split by the other density's where they would miss it."""
    own, other = (q, p) if p.layout else (p, q)
    grid = own.grid
    if meshes := [side.grid for side in (p, q) if isinstance(side.grid, Mesh)]:
        return meshes[0]
    if other.layout:
        seen = (np.exp(other.logs(grid.points)) * grid.volumes).sum()
        there = remap(other.profile.cell_masses, other.profile.grid, grid, overflow=False).sum()
        if abs(seen - there) < 0.01 * other.profile.mass:
            return grid
    elif other.grid == grid:
        return grid
    cells = {}
    for name, ends, *edges in zip(box.names, box.bounds, grid.edges, other.grid.edges, strict=True):
        knots = np.unique(np.concatenate(edges).clip(*ends))
        cells[name] = knots[np.diff(knots, prepend=-np.inf) > 1e3 * np.spacing(np.abs(knots))]
    return Grid(cells, periodic=box.periodic)


def fitted_cells(integrand: Integrand, p: Reading, q: Reading, box: Box) -> Layout | None:
    """Cells that serve both densities and, if p is a function, the integrand's own peaks."""
    spans = spans_of(box)
    for layout in filter(None, (p.layout, q.layout)):
        _add(spans, layout, box)
    if any(span.ends[0] >= span.ends[1] for span in spans):
        return None
    if integrand.without_q == math.inf:
        grid = fitted(spans).grid(BASE_LEVEL)
        _mark_ends(integrand, p, q, spans, grid)
        if isinstance(integrand, Information):
            _refuse_jumps(p, q, grid)
        if p.profile.exact and q.deep:
            _add(spans, cells_for(partial(_log_weight, integrand, p, q), p.grid, box), box)
    return fitted(spans)


def _add(spans: list[Span], layout: Layout, box: Box) -> None:
    for span, other in zip(spans, spans_like(layout, box), strict=True):
        if other.ends[0] >= span.bounds[1] or other.ends[1] <= span.bounds[0]:
            continue
        span.cover(*other.ends)
        span.fixed = joined(span.fixed, other.fixed)
        for place in other.breaks:
            span.add_break(place)
        for side in (0, 1):
            if other.powers[side] is not None and not other.is_cut(side):
                span.powers[side] = min(span.powers[side] or 0, other.powers[side] or 0)


def _log_weight(integrand: Integrand, p: Reading, q: Reading, points: Sequence[Array]) -> Array:
    """A smooth weight that is like p, and like F where that is larger."""
    sample = Sample(p, q, points, ())
    p_logs, q_logs = sample.logs
    ratio = p_logs - q_logs
    # Where both logarithms are huge, their difference is rounding.
    ratio = np.where(np.abs(ratio) > 1e-12 * np.abs(q_logs), ratio, 0)
    return p_logs + np.where(sample.unsure | (q_logs == -np.inf), 0, integrand.log_gain(ratio))


def cells_for(log_weight: LogFunction, near: Grid, box: Box) -> Layout:
    """Cells that hold all but a trace of a weight, some of which is on the grid `near`."""
    hints = [x[:: 1 + len(x) // 16] for x in near.centres]
    places = dict(zip(box.names, hints, strict=True))
    accuracy = Accuracy.of(1e-10 if box.dimension < 3 else 1e-7, box.dimension)
    try:
        return locate(log_weight, box, accuracy, places).layout
    except EscapeError as slow:
        try:
            peaks_of(bounded(log_weight, box), box, places)
        except EscapeError:
            raise InfiniteError from None
        raise AccuracyError(f"the integral converges too slowly, if at all: {slow}") from None


def _mark_ends(integrand: Integrand, p: Reading, q: Reading, spans: list[Span], grid: Grid) -> None:
    """Crowd cells at each wall where F goes like a power of the distance."""
    heaviest = np.unravel_index(np.argmax(p.logs(grid.points) + np.log(grid.volumes)), grid.shape)
    anchor = np.array([x[i] for x, i in zip(grid.centres, heaviest, strict=True)])
    for a, span in enumerate(spans):
        for side in (side for side in (0, 1) if not (span.periodic or span.is_cut(side))):
            distances, points = towards_end(spans, a, side, anchor)
            solved = not (p.profile.exact and q.profile.exact)
            if solved:
                # Closer in, a density that vanishes at the wall is below its error.
                distances = grid.axes[a].widths[-side] * np.array([0.1, 0.03, 0.01])
                points[a] = span.bounds[side] + (1 - 2 * side) * distances
            steps = [1e-3 * (distances if b == a else x.min()) for b, x in enumerate(grid.widths)]
            sample = Sample(p, q, points, steps)
            logs = integrand.logs(sample)
            power, *own = np.diff([logs, *sample.logs])[:, -1] / np.diff(np.log(distances))[-1]
            if not np.isfinite(power) or max(map(abs, own)) < 0.02:
                continue
            if solved and np.max(np.subtract(sample.doubts, sample.logs)) > math.log(0.05):
                continue  # as where cells do not follow a zero of high order
            if abs(own[0] - own[1]) < 0.05 and solved:
                power = own[0]
            if power < (-0.97 if solved else -1 + 1e-3):
                raise InfiniteError
            if power < SMOOTH_POWER:
                span.powers[side] = min(power, span.powers[side] or 0.0)


def _refuse_jumps(p: Reading, q: Reading, grid: Grid) -> None:
    """The Fisher information is infinite if p/q jumps where q has mass on both sides."""
    if p.profile.blur or q.profile.blur or bool(p.profile.region) != bool(q.profile.region):
        from scipy.ndimage import minimum_filter

        def root(points: Sequence[Array]) -> Array:
            ratio = np.minimum(p.logs(points) - q.logs(points), 200)
            return np.asarray(np.nan_to_num(np.exp(ratio / 2)))

        weights = minimum_filter(np.exp(q.logs(grid.points) / 2), 3)
        steepest = max(
            np.abs(np.diff(root(grid.points), axis=a)).max() for a in range(grid.dimension)
        )
        if steepest > 1e-3 and jumps_off_faces(root, grid, weights):
            raise InfiniteError
    for a, axis in enumerate(grid.axes):
        faces = np.array([0, *axis.seams, axis.size])
        widths, jumps = axis.widths[faces.clip(max=axis.size - 1)], []
        for share in 1e-3, 1e-6:
            roots = []
            for sign in -1, 1:
                nodes = list(grid.centres)
                nodes[a] = axis.edges[faces] + sign * share * widths
                p_logs, q_logs = Sample(p, q, p.profile.domain.wrap(lattice(nodes)), ()).logs
                roots.append(np.where(q_logs > -np.inf, np.exp((p_logs - q_logs) / 2), np.nan))
            sizes = np.abs(roots[1] - roots[0]) * np.exp(q_logs / 2)
            jumps.append(sizes * math.sqrt(grid.volumes.max() * grid.size))
        if ((jumps[1] > 0.7 * jumps[0]) & (jumps[1] > 1e-2)).any():
            raise InfiniteError
