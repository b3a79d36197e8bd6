"""Bakry and Émery's curvature: the infimum over the whole domain, found by a search."""

from __future__ import annotations

import itertools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from fokkerplanck.problem import Problem
from fokkerplanck.questions.solver import Solver
from fokkerplanck.refinement.spans import spans_of
from fokkerplanck.refinement.survey import EscapeError, fitted
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.spectral.iterated import columns, least_curvature, wall_bend
from fokkerplanck.spectral.measures import read_measure
from fokkerplanck.spectral.search import Search, peaks_of
from fokkerplanck.spectral.symmetric_part import noiseless_coordinate
from grids import Array, Layout

_NEAR = {1: 2048, 2: 64, 3: 20}  # samples along each axis, where the mass is
_FAR = {1: 64, 2: 12, 3: 6}  # and in each wider view
_ZOOMS = np.append(2.0 ** np.arange(1, 8), 16.0 ** np.arange(2, 16))
_ROOM = 2.01  # steps that a difference needs between its point and a wall
_FLOOR = Estimate(-math.inf, 0.0)


def curvature(p: Any, *, support: Any = None) -> Estimate:
    """The largest α with Γ₂(f) ≥ α Γ(f) everywhere, where Γ(f) = ∇f·D∇f.

    For a constant mobility it is the least eigenvalue of M∇²V, and for a bare law that of
    −∇²log π. If α > 0, then C_PI ≤ C_LSI ≤ 1/α. It is `-inf` at a concave kink or wall, and if
    some direction has no noise. A value that cannot be told from 0 is returned as 0.

    The infimum comes from a search, so a dip much narrower than its samples can be missed.
    The arguments are as for `poincare_constant`.

    Examples
    --------
    >>> import fokkerplanck as fp
    >>> well = fp.Problem(fp.Langevin(lambda x: (x**2 - 1) ** 2, mobility=3), fp.Box.space(1))
    >>> round(fp.curvature(well), 6)
    -12.0
    """
    solver = Solver(read_measure(p, support, smooth=True).problem, None)
    solver.require_constant("curvature")
    if noiseless_coordinate(solver):
        return _FLOOR
    try:
        layout = fitted(Search(solver, 1).first_spans)
    except EscapeError:  # Curvature needs no stationary law.
        spans = spans_of(solver.problem.box)
        for span in spans:
            span.cover(*np.clip(0.0, *span.bounds) + np.array([-8, 8]))
        layout = fitted(spans)
    return curvature_round(solver.problem, layout)


def curvature_round(problem: Problem, layout: Layout, floor: float = -math.inf) -> Estimate:
    """The search, from cells that hold the mass. It gives up once it is below `floor`."""
    d, bounds = len(layout.gradings), np.array(problem.box.bounds)
    level = round((_NEAR.get(d, 9) ** d / layout.size(1)) ** (1 / d))
    grid = replace(layout, region=None).grid(max(level, 1))
    x, cell = columns(grid.points), columns(grid.widths)
    ends, finest = np.array(grid.box.bounds), np.median(cell, axis=1, keepdims=True)
    within = problem.contains(x)
    problem.dynamics.drift(x[:, within], 0.0, cell[:, within] * 1e-3)
    if not _convex(problem, x, cell):
        return _FLOOR
    near = _bound(problem, x, cell / _ROOM)
    if near.min() < floor:
        return _FLOOR
    starts = [(x[:, k], cell[:, k]) for k in peaks_of(-near.reshape(grid.shape), 0.0)[:6]]
    wider = ends.mean(axis=1)[:, None] + np.diff(ends) * _ZOOMS[:, None, None] * [-0.5, 0.5]
    views = np.unique(wider.clip(bounds[:, :1], bounds[:, 1:]), axis=0)
    views = views[np.argsort(np.diff(views).sum(axis=(1, 2)))]
    places, widths = np.concatenate(
        [np.broadcast_arrays(*_cells(v, _FAR.get(d, 4))) for v in views], axis=2
    )
    # Wide differences see every kink, and narrow ones see ripples.
    places, widths = np.tile(places, 2), np.hstack([widths, np.minimum(widths, finest)])
    far = _bound(problem, places, widths / _ROOM)
    starts.append((places[:, far.argmin()], widths[:, far.argmin()]))
    lows = far.reshape(2, len(views), -1).min(axis=(0, 2))
    lows = np.minimum.accumulate(np.append(near.min(), lows[np.isfinite(lows)]))
    drops = -np.diff(lows)
    if (
        np.isinf(bounds).any()
        and (drops > np.maximum(lows[:-1], -lows[:-1] / 4))[lows[1:] < 0].sum() > 3
    ):
        return _FLOOR
    scale = 100 * float((problem.dynamics.diffusivities(x, 0.0) / np.diff(ends) ** 2).mean(1).min())
    points, steps = np.transpose(starts, (1, 2, 0))
    points, steps = _descend(problem, points, steps, scale)
    found = [_limit(problem, *pair, scale) for pair in zip(points.T, steps.T, strict=True)]
    value, error = min(found, key=sum)
    if value == -math.inf:
        return _FLOOR
    error = max(
        error, value - min(v - e for v, e in found if e < 1e-3 * (abs(v) + scale) or v <= value)
    )
    error += 3 * drops[-1:].sum() * np.isinf(bounds).any() + 1e-10 * (abs(value) + scale)
    return Estimate(value, error) if abs(value) > error else Estimate(0.0, error + abs(value))


def _cells(ends: Array, count: int) -> tuple[Array, Array]:
    """The (d, n) centres of a lattice, and its (d, 1) spacing."""
    cell = np.diff(ends) / count
    return ends[:, :1] + cell * (
        np.indices((count,) * len(ends)).reshape(len(ends), -1) + 0.5
    ), cell


def _clear(problem: Problem, x: Array, steps: Array) -> Array:
    lower, upper = np.transpose(problem.box.bounds)[..., None]
    return np.asarray(x.clip(lower + _ROOM * steps, upper - _ROOM * steps))


def _sample(problem: Problem, x: Array, steps: Array) -> tuple[Array, Array]:
    x = _clear(problem, x, steps)
    values, noise = least_curvature(problem.dynamics, x, np.broadcast_to(steps, x.shape))
    return np.where(problem.contains(x), values, np.inf), noise


def _bound(problem: Problem, x: Array, steps: Array) -> Array:
    """The curvature plus its rounding error, so that noise never passes for a minimum."""
    return np.asarray(np.add(*_sample(problem, x, steps)))


def _convex(problem: Problem, x: Array, cell: Array) -> bool:
    """Whether the walls are convex in the metric of the noise."""
    box, dynamics = problem.box, problem.dynamics
    if problem.inside:
        if dynamics.varying:
            raise ValueError("with a curved wall, curvature needs a constant diffusion")
        within = x[:, problem.contains(x)]
        pairs = np.random.default_rng(0).integers(within.shape[1], size=(2, 200_000))
        return bool(problem.contains(within[:, pairs].mean(axis=1)).all())
    for a, side in zip(*np.nonzero(np.isfinite(box.bounds)), strict=True):
        if dynamics.varying and len(x) > 1 and box.names[a] not in box.periodic:
            wall, steps = x[:, x[a] == x[a, 0]], cell.max(axis=1, keepdims=True) * 1e-4
            wall[a] = box.bounds[a][side]
            with np.errstate(all="ignore"):
                bend = wall_bend(dynamics, _clear(problem, wall, steps), steps, a, 2 * side - 1)
            if (bend < -1e-10).any():
                return False
    return True


def _descend(problem: Problem, x: Array, spacing: Array, scale: float) -> tuple[Array, Array]:
    """A pattern search from each column of `x`. Its differences shrink until rounding shows."""
    d, rows = len(x), np.arange(x.shape[1])
    reach = 2 if d < 3 else 1
    moves = np.array(
        sorted(itertools.product(range(-reach, reach + 1), repeat=d), key=np.linalg.norm)
    ).T
    steps, first = spacing / _ROOM, spacing
    for _ in range(60):
        tiled = np.repeat(steps, moves.shape[1], axis=1)
        trials = (x[..., None] + spacing[..., None] * moves[:, None]).reshape(d, -1)
        trials = _clear(problem, trials, tiled)
        values, noise = (part.reshape(len(rows), -1) for part in _sample(problem, trials, tiled))
        sums = values + noise
        best = (sums <= sums.min(axis=1, keepdims=True) + noise[:, :1] / 4).argmax(axis=1)
        x = trials.reshape(d, len(rows), -1)[:, rows, best]
        spacing = spacing / np.where(np.abs(moves[:, best]).max(axis=0) < reach, 2, 1)
        clean = noise[rows, best] < 3e-10 * (np.abs(values[rows, best]) + scale)
        clean |= np.median(sums, axis=1) > sums[rows, best] + 1e5 * noise[rows, best]
        clean &= (steps > 1e-7 * first).all(axis=0)
        steps = np.where(clean, np.minimum(steps, spacing), steps)
        if (spacing < steps / 50).all():
            break
    return x, steps


def _limit(problem: Problem, x: Array, step: Array, scale: float) -> tuple[float, float]:
    """The curvature at one point, extrapolated to a step of 0, and its error."""
    x, step, d = x[:, None], step[:, None], len(x)
    walls = _clear(problem, x, 3 * step) - x
    pinned = np.where(walls > 0, -np.inf, np.where(walls < 0, np.inf, x))
    steps = step * 2.0 ** np.arange(5, -3, -1)
    values, noise = _sample(problem, pinned + 0 * steps, steps)
    with np.errstate(invalid="ignore"):
        falls = -np.diff(values)
        if (falls[2:5] > 1.05 * falls[1:4]).all() and falls[1] > 100 * noise[2] and values[5] < 0:
            return -math.inf, 0.0
        found = [(math.inf, 0.0)]
        for power in (1, 2, 3, 4) if walls.any() else (2, 4):
            change = np.abs(np.diff(values))
            errors = 3 * np.maximum(change[1:], change[:-1]) + noise[1:-1]
            found += zip(values[1:-1].tolist(), errors.tolist(), strict=True)
            values, noise = values[1:] + np.diff(values) / (2**power - 1), 2 * noise[1:]
        value, error = min(
            found, key=lambda pair: pair[1] if math.isfinite(sum(pair)) else math.inf
        )
        # Beside a kink or a curved wall the search stops a few steps short, on a slope.
        around = _bound(
            problem, x + step * np.hstack([np.eye(d), -np.eye(d), np.zeros((d, 1))]), step
        )
        gentle, steep = np.sort(np.abs(around[:-1] - around[-1]).reshape(2, d), axis=0)
        lopsided = (steep > 3 * gentle) | (around[:-1] < around[-1]).reshape(2, d).any(axis=0)
        misses = np.where(lopsided, 4 * gentle, gentle**2 / (abs(value) + scale))
    return value, error + float(misses[walls[:, 0] == 0].sum())
