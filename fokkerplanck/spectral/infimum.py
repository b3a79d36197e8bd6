"""The infimum over a whole domain of a quantity that is known through differences."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from fokkerplanck.problem import Problem
from fokkerplanck.questions.solver import Solver
from fokkerplanck.refinement.spans import spans_of
from fokkerplanck.refinement.survey import EscapeError, fitted
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.spectral.iterated import columns
from fokkerplanck.spectral.search import Search, peaks_of
from grids import Array, Grid, Layout, lattice

BOTTOMLESS = Estimate(-math.inf, 0.0)
_NEAR = {1: 2048, 2: 64, 3: 20}  # samples along each axis, where the mass is
_FAR = {1: 64, 2: 12, 3: 6}  # and in each wider view
_ZOOMS = np.append(2.0 ** np.arange(1, 8), 16.0 ** np.arange(2, 16))
_ROOM = 2.01  # steps that a difference needs between its point and a wall


def bulk_of(solver: Solver) -> Layout:
    """Cells round the mass or, if there is no stationary law, round the origin."""
    try:
        return fitted(Search(solver, 1).first_spans)
    except EscapeError:
        spans = spans_of(solver.problem.box)
        for span in spans:
            span.cover(*np.clip(0.0, *span.bounds) + np.array([-8, 8]))
        return fitted(spans)


def samples_of(layout: Layout) -> Grid:
    d = len(layout.gradings)
    level = round(_NEAR.get(d, 9) / layout.size(1) ** (1 / d))
    return replace(layout, region=None).grid(max(level, 1))


def clear_of_walls(problem: Problem, x: Array, steps: Array) -> Array:
    lower, upper = np.transpose(problem.box.bounds)[..., None]
    return np.asarray(x.clip(lower + _ROOM * steps, upper - _ROOM * steps))


def _still_to_fall(drops: Array) -> float:
    """Beyond the widest view, if the falls from one view to the next go on shrinking as they do."""
    if len(drops) < 2 or not drops[-1] > 0:
        return 3 * float(drops[-1:].sum())
    ratio = min(float(drops[-1] / max(drops[-2], 1e-300)), 0.999)
    return float(drops[-1]) * max(3, 2 * ratio / (1 - ratio))


@np.errstate(all="ignore")
def _at_infinity(lows: Array) -> tuple[float, float] | None:
    """The limit of the last views and its error, if they fall regularly.

    With r the ratio of successive falls, 1/(1 − r) is constant for a power of x. For falls like
    k⁻ᵖ in the k-th view, as of a logarithm, it gains 1/p a view, and the sum is finite if p > 1.
    """
    falls = -np.diff(lows[-8:])
    ratios = falls[1:] / falls[:-1]
    if len(falls) < 7 or not ((falls > 0).all() and (ratios < 1 - 1e-4).all()):
        return None
    gains = np.diff(1 / (1 - ratios))
    if np.ptp(gains) > 0.1:
        return None
    if gains.min() > 0.99:
        return -math.inf, 0.0
    limits = lows[-5:] - falls[2:] * (ratios[1:] / (1 - ratios[1:]) + gains) / (1 - gains)
    return (float(limits[-1]), 5 * float(np.ptp(limits))) if gains.max() < 0.9 else None


@dataclass(frozen=True)
class Infimum:
    """The search.

    Attributes
    ----------
    function
        Of (d, n) points and steps: the values and their rounding errors, `inf` where it fails.
    scale
        A typical size of the values.
    """

    problem: Problem
    function: Callable[[Array, Array], tuple[Array, Array]]
    scale: float

    def search(self, grid: Grid, floor: float = -math.inf) -> Estimate:
        """From the cells of `grid`, and from ever wider views. It gives up below `floor`."""
        x, cell = columns(grid.points), columns(grid.widths)
        near = self._bound(x, cell / _ROOM)
        if near.min() < floor:
            return BOTTOMLESS
        places, widths = self._views(grid)
        far = self._bound(places, widths / _ROOM)
        views = far.reshape(len(_ZOOMS), -1).min(axis=1)
        lows = np.minimum.accumulate(np.append(near.min(), views[np.isfinite(views)]))
        drops = -np.diff(lows) * np.isinf(self.problem.box.bounds).any()
        limit = _at_infinity(lows) if drops.any() and np.isfinite(views).all() else None
        # A steep fall may come to an end, though not merely because rounding hides the rest.
        levels_off = limit or np.ptp([*views[-2:], lows[-1]]) < 1e-6 * abs(lows[-1])
        steep = ((drops > np.abs(lows[:-1]) / 5) & (lows[1:] < 0)).sum() > 3
        if (steep and not levels_off) or (limit and limit[0] == -math.inf):
            return BOTTOMLESS
        chosen = np.append(peaks_of(-near.reshape(grid.shape), 0.0)[:6], len(near) + far.argmin())
        points, steps = self._descend(
            np.hstack([x, places])[:, chosen],
            np.hstack([cell, widths])[:, chosen],
            cell.min(axis=1, keepdims=True),
        )
        found = [self._limit(*pair) for pair in zip(points.T, steps.T, strict=True)]
        unseen = self._beyond_overflow(points, steps, np.mean(grid.box.bounds, axis=1)[:, None])
        found = [(v, e + more) for (v, e), more in zip(found, unseen.tolist(), strict=True)]
        value, error = min(found, key=sum)
        if value == -math.inf:
            return BOTTOMLESS
        # A minimum that is only roughly known counts if it may well be the lowest.
        rivals = [v - e for v, e in found if e < 1e-3 * (abs(v) + self.scale) or v <= value]
        if limit and limit[0] < value:
            value, error = limit
        else:
            error = value - min(rivals, default=value - error) + _still_to_fall(drops)
        return Estimate(value, error + 1e-10 * (abs(value) + self.scale))

    def _views(self, grid: Grid) -> tuple[Array, Array]:
        """Points and steps, view by view. Wide steps see every kink, and narrow ones ripples."""
        ends, bounds = np.array(grid.box.bounds), np.array(self.problem.box.bounds)
        count, finest = _FAR.get(grid.dimension, 4), [[np.median(w)] for w in grid.widths]
        shares, parts = columns(lattice([(np.arange(count) + 0.5) / count] * len(ends))), []
        for zoom in _ZOOMS:
            view = ends.mean(axis=1, keepdims=True) + zoom * np.diff(ends) * [-0.5, 0.5]
            view = view.clip(bounds[:, :1], bounds[:, 1:])
            x, width = view[:, :1] + np.diff(view) * shares, np.diff(view) / count
            parts += [np.broadcast_arrays(x, step) for step in (width, np.minimum(width, finest))]
        places, widths = np.concatenate(parts, axis=2)
        return places, widths

    def _beyond_overflow(self, x: Array, steps: Array, centre: Array) -> Array:
        """Where a formula fails just beyond a minimum, how much further it might have fallen."""
        inner, here, outer = (centre + share * (x - centre) for share in (0.5, 1, 1.3))
        lost = np.isinf(self._bound(outer, steps)) & self.problem.contains(outer)
        with np.errstate(invalid="ignore"):
            fall = self._sample(inner, steps)[0] - self._sample(here, steps)[0]
        return np.where(lost & np.isfinite(fall), 2 * np.abs(fall), 0.0)

    def _sample(self, x: Array, steps: Array) -> tuple[Array, Array]:
        x = clear_of_walls(self.problem, x, steps)
        values, noise = self.function(x, np.broadcast_to(steps, x.shape))
        return np.where(self.problem.contains(x), values, np.inf), noise

    def _bound(self, x: Array, steps: Array) -> Array:
        """The values plus their rounding errors, so that noise never passes for a minimum."""
        return np.asarray(np.add(*self._sample(x, steps)))

    def _descend(self, x: Array, spacing: Array, finest: Array) -> tuple[Array, Array]:
        """A pattern search from each column of `x`. Its steps shrink until rounding shows."""
        d, rows = len(x), np.arange(x.shape[1])
        reach = 2 if d < 3 else 1
        offsets = itertools.product(range(-reach, reach + 1), repeat=d)
        moves = np.transpose(sorted(offsets, key=lambda move: math.hypot(*move)))
        steps, least = spacing / _ROOM, np.minimum(spacing * 1e-7, finest * 1e-3)
        for _ in range(60 + 2 * int(np.log2(1e-7 * spacing / least).max())):
            tiled = np.repeat(steps, moves.shape[1], axis=1)
            trials = (x[..., None] + spacing[..., None] * moves[:, None]).reshape(d, -1)
            trials = clear_of_walls(self.problem, trials, tiled)
            values, noise = (part.reshape(len(rows), -1) for part in self._sample(trials, tiled))
            sums = values + noise
            best = (sums <= sums.min(axis=1, keepdims=True) + noise[:, :1] / 4).argmax(axis=1)
            x = trials.reshape(d, len(rows), -1)[:, rows, best]
            spacing = spacing / np.where(np.abs(moves[:, best]).max(axis=0) < reach, 2, 1)
            clean = noise[rows, best] < 3e-10 * (np.abs(values[rows, best]) + self.scale)
            clean |= np.median(sums, axis=1) > sums[rows, best] + 1e5 * noise[rows, best]
            steps = np.where(clean & (steps > least).all(axis=0), np.minimum(steps, spacing), steps)
            if (spacing < steps / 50).all():
                break
        return x, steps

    @np.errstate(invalid="ignore")
    def _limit(self, x: Array, step: Array) -> tuple[float, float]:
        """The value at one point, extrapolated to a step of 0, and its error."""
        x, step, d = x[:, None], step[:, None], len(x)
        walls = clear_of_walls(self.problem, x, 3 * step) - x
        pinned = np.where(walls > 0, -np.inf, np.where(walls < 0, np.inf, x))
        values, noise = self._sample(pinned, step * 2.0 ** np.arange(5, -3, -1))
        falls = -np.diff(values)
        if (falls[2:5] > 0.99 * falls[1:4]).all() and falls[1] > 100 * noise[2] and values[5] < 0:
            return -math.inf, 0.0
        found = []
        for power in (1, 2, 3, 4) if walls.any() else (2, 4):
            change = np.abs(np.diff(values))
            errors = 3 * np.maximum(change[1:], change[:-1]) + noise[1:-1]
            found += [(e, v) for e, v in zip(errors, values[1:-1], strict=True) if np.isfinite(e)]
            values, noise = values[1:] + np.diff(values) / (2**power - 1), 2 * noise[1:]
        error, value = min(found, default=(math.inf, math.inf))
        # Beside a kink or a curved wall the search stops a few steps short, on a slope.
        around = self._bound(x + step * np.hstack([np.eye(d), -np.eye(d), np.zeros((d, 1))]), step)
        rises = (around[:-1] - around[-1]).reshape(2, d)
        gentle, steep = np.sort(np.abs(rises), axis=0)
        lopsided = (steep > 3 * gentle) | (rises < 0).any(axis=0)
        misses = np.where(lopsided, 4 * gentle, gentle**2 / (abs(value) + self.scale))
        return float(value), float(error + np.nansum(misses[walls[:, 0] == 0]))
