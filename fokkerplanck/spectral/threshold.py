"""Eigenvalues near the edge of the continuous spectrum, in 1D.

There no cut is harmless, so the answer is bracketed. Holding √π f to zero at the cut can only
raise an eigenvalue. Letting it end freely, and counting the tail by its least W, can only lower
it. The cut moves out until the two agree.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from fokkerplanck.discretisation.generator import Generator
from fokkerplanck.errors import AccuracyError
from fokkerplanck.linalg.eigen import tridiagonal_rates
from fokkerplanck.refinement.ladder import Norm, Refined, Resolution, Rung, refine
from fokkerplanck.refinement.spans import Span, joined
from fokkerplanck.refinement.survey import Survey, Trial, read_leaks
from fokkerplanck.spectral.rates import Rates
from fokkerplanck.spectral.rays import Ray, steep_lengths
from fokkerplanck.spectral.search import CUT_ERROR, Pair, Search
from grids import Array, GradedAxis, Grid

_DEEPEST = 3e4  # the rise of U beyond which the cut does not go


def threshold_rates(search: Search) -> Rates:
    accuracy, edge = search.solver.accuracy, search.outskirts.edge
    rays = [ray for ray in search.outskirts.rays if ray.edge[0] < math.inf]
    depth, best = 1.5 * search.solver.depth, None
    while rays:
        found = _bracketed(search, rays, _cells(search, rays, depth))
        assert found.errors is not None
        score = float((found.errors / found.values).max())
        best = min(best or (score, found), (score, found), key=lambda pair: pair[0])
        spent = all(abs(ray.level).max() < depth for ray in rays) or depth > _DEEPEST
        if score <= accuracy.aim or spent or search.solver.resolution:
            break
        depth *= 4
    if best and best[0] <= accuracy.settle:
        return best[1]
    raise AccuracyError(
        f"the continuous spectrum begins between {edge[0]:.6g} and {edge[1]:.6g}, and the tail "
        "settles too slowly to say what lies below it. Ask on a finite Box, or raise tol.",
        best and best[1],
    )


def _cells(search: Search, rays: list[Ray], depth: float) -> Survey:
    """Cells out to where U has risen by `depth`, fine enough to follow it all the way."""
    solver, spans = search.solver, search.spans()
    span: Span = spans[0]
    for ray in rays:
        within = np.maximum.accumulate(np.abs(ray.level)) <= depth
        within[:3] = True
        span.cover(float(ray.x[within].min()), float(ray.x[within].max()), keep=True)
        lengths = steep_lengths(ray.slope, ray.spread)
        span.fixed = joined(span.fixed, (ray.x[within], lengths[within]))

    def attempt(grid: Grid) -> Trial:
        generator = solver.generator(grid, solver.trial_scheme(grid))
        trial = search.trial(search.modes(generator, search.count, 1e-4))
        leaks = read_leaks(trial, spans)[1]
        leaks[0, [ray.side for ray in rays]] = 0
        return replace(trial, leaks=leaks)

    return search.connected(solver.survey(lambda: spans, attempt))


class _Bracket(Norm):
    """The numbers are the eigenvalues with free ends, then those with held ends."""

    def __init__(self, floor: float, ceiling: float) -> None:
        self.floor, self.ceiling = floor, ceiling

    def bounds(self, numbers: Array, errors: Array | float) -> tuple[Array, Array]:
        free, held = np.split(numbers - errors, 2)[0], np.split(numbers + errors, 2)[1]
        return np.minimum(free, self.floor), np.minimum(held, self.ceiling)

    def score(self, value: Rung, errors: Array) -> float:
        """What finer cells can mend, unless it is small beside what they cannot."""
        low, high = self.bounds(value.numbers, errors)
        inner, outer = self.bounds(value.numbers, 0.0)
        mendable = (high - outer) + (inner - low)
        return float((2 * mendable / high * (mendable > (outer - inner) / 10)).max())


def _bracketed(search: Search, rays: list[Ray], cells: Survey) -> Rates:
    solver, scheme = search.solver, search.solver.scheme_for(cells)
    grading, edge = cells.layout.gradings[0], search.outskirts.edge
    # The outermost share of the cells is left out, so that the cut is a face at every level.
    cuts = grading.position(np.array([1.0, grading.shares[-1] - 1.0]))
    floor = edge[0]
    for ray in rays:
        first = max(int(ray.beyond(cuts[ray.side]).argmax()) - 1, 0)
        floor = min(floor, float(ray.potential[first:-1].min(initial=math.inf)))
    bracket, sides = _Bracket(floor, edge[1]), [ray.side for ray in rays]

    def solve(grid: Grid) -> Rung:
        generator = solver.generator(grid, scheme)
        rates = [_rates(generator, sides, sign, search.count, edge[0]) for sign in (1, -1)]
        return Rung(
            grid, None, np.concatenate(rates), 1e-15 * (generator.chain.size + 50) * edge[0]
        )

    def pair_on(grid: Grid) -> Pair:
        return search.pair(search.modes(solver.generator(grid, scheme), search.count, 1e-18))

    def finish(result: Refined) -> Rates:
        low, high = bracket.bounds(result.value.numbers, result.errors)
        discrete = high < edge[0]
        values = np.where(discrete, (low + high) / 2, np.minimum(high, sum(edge) / 2))
        errors = np.maximum(high - values, values - low)
        resolution = Resolution(cells.layout, result.levels, cells.clear)
        return Rates(values, errors, search, int(discrete.sum()), cells, resolution, pair_on)

    def shared(value: Rung) -> Array:
        return CUT_ERROR * cells.leak * np.abs(value.numbers)

    return refine(
        solve,
        finish,
        cells.layout,
        solver.accuracy,
        powers=scheme.powers,
        norm=bracket,
        shared=shared,
        levels=solver.levels,
    )


def _rates(generator: Generator, sides: list[int], sign: int, count: int, shift: float) -> Array:
    """The eigenvalues when √π f is even (`sign` 1) or odd (−1) about each cut."""
    chain, axis = generator.chain, generator.grid.axes[0]
    assert isinstance(axis, GradedAxis)
    rates = chain.bands[2].copy(), chain.bands[1].copy()
    leaks = chain.leaks + np.full(chain.size, shift)
    lengths = axis.widths / np.sqrt(generator.landscape.diffusivities[0])
    kept = [0, chain.size]
    for side in sides:
        cell = (axis.level, chain.size - 1 - axis.level)[side]
        ghost = cell + 2 * side - 1
        out, back = rates[side][cell], rates[1 - side][ghost]
        leaks[cell] += out - sign * math.sqrt(out * back * lengths[ghost] / lengths[cell])
        rates[side][cell], kept[side] = 0.0, cell + side
    part = slice(*kept)
    first = int(chain.conservative)
    return tridiagonal_rates(rates[1][part], rates[0][part], leaks[part], first, count) - shift
