"""Eigenvalues near the edge of the continuous spectrum, in two dimensions and up.

Such a mode fills the corridors along which the law has exponential tails. Speeding the process up
beyond a depth Δ of −log π closes them, and can only raise an eigenvalue. The rise falls at least
like 1/Δ², so extrapolating from two depths bounds the true value from below.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import expit

from fokkerplanck.discretisation.generator import Generator
from fokkerplanck.discretisation.scheme import Scheme
from fokkerplanck.errors import AccuracyError
from fokkerplanck.linalg.eigen import chain_of, edges_of
from fokkerplanck.questions.solver import Solver
from fokkerplanck.refinement.spans import Span, joined
from fokkerplanck.refinement.survey import Trial
from fokkerplanck.spectral.outskirts import Outskirts
from fokkerplanck.spectral.rates import Rates, reversible_rates
from fokkerplanck.spectral.search import Balanced, Level, Search
from grids import Array, Grid

_DEPTHS = 8.0 * 2 ** np.arange(6)
_MOST_CELLS = 1_500_000  # modes that lie so close together are slow to find
_HASTE = 3.0  # how much faster the process runs beyond the depth
_FADE = 2.0  # the rise of −log π over which that sets in; a mode ends about so much sooner


@np.errstate(divide="ignore", invalid="ignore")
def _heights(generator: Generator) -> Array:
    """The log of the density, in the metric of the noise."""
    logs, grid = generator.log_masses - np.logaddexp.reduce(generator.log_masses), generator.grid
    sizes = grid.volumes / np.sqrt(np.prod(generator.landscape.diffusivities, axis=0))
    return np.asarray(np.nan_to_num(logs - np.log(sizes.ravel()), nan=-1e300, neginf=-1e300))


class _Closed(Search):
    """`search`, with the corridors closed at `depth` below the height `summit`."""

    def __init__(self, search: Search, tol: float | None, depth: float, summit: float) -> None:
        super().__init__(Solver(search.problem, tol, search.solver.resolution), search.count)
        self.depth, self.summit, self.edge = depth, summit, search.outskirts.edge[1]
        self.open = search.generator
        self.margin, self.costly = 1.01, self.problem.box.dimension > 2
        self.solver.accuracy = replace(self.solver.accuracy, limit=_MOST_CELLS)

    @cached_property
    def outskirts(self) -> Outskirts:
        return Outskirts(np.zeros((self.problem.box.dimension, 0)), np.zeros(0))

    def spans(self) -> list[Span]:
        """Cells in which U rises by at most 2 along a corridor."""
        spans = super().spans()
        middle = np.array([[np.mean(span.ends)] for span in spans])
        dynamics, offsets = self.problem.dynamics, self.depth * np.linspace(-1, 1, 200)
        lengths = np.sqrt(dynamics.diffusivities(middle, 0.0) / self.edge)
        for a, span in enumerate(spans):
            points = middle + np.eye(len(spans))[:, [a]] * lengths * offsets
            points = points[:, self.problem.box.encloses(list(points))]
            needs = np.sqrt(dynamics.diffusivities(points, 0.0)[a] / self.edge) + 0 * points[a]
            span.fixed = joined(span.fixed, (points[a], needs))
        return spans

    def trial(self, level: Level) -> Trial:
        """The cells must reach past the depth in every direction, wherever the mode lies."""
        trial, heights = super().trial(level), _heights(level.generator)
        assert trial.reach is not None
        tempered = np.exp((heights - heights.max()) * self.solver.depth / (self.depth + 5))
        tempered = (tempered / tempered.sum()).reshape(1, *level.grid.shape)
        return replace(trial, reach=np.concatenate([trial.reach, tempered]))

    def generator(self, grid: Grid, scheme: Scheme) -> Generator:
        whole = self.open(grid, scheme)
        heights, (i, j, ahead, back) = _heights(whole), edges_of(whole.chain)
        weights = 1 - (1 - 1 / _HASTE) * expit((self.summit - heights - self.depth) / _FADE - 1)
        # With this gain, the edge of a constant slope is the same on cells of any size.
        quarter = np.abs(heights[i] - heights[j]).clip(1e-9, 100) / 4
        gain = quarter / np.tanh(quarter)
        chain = chain_of(whole.chain, i, j, ahead * gain / weights[i], back * gain / weights[j])
        logs = whole.log_masses + np.log(weights)
        return Balanced(**vars(replace(whole, chain=chain)), logs=logs)


def corridor_rates(search: Search) -> Rates:
    """Close the corridors ever deeper, until the bounds agree."""
    solver, (floor, ceiling) = search.solver, search.outskirts.edge
    assert search.reference
    accuracy, summit = solver.accuracy, float(_heights(search.reference.generator).max())
    runs: list[Rates] = []
    best, score, spent = None, np.inf, False
    for depth in _DEPTHS:
        # Only an eigenvalue below the edge can be had to more than a few digits, and the
        # shallowest runs only show the trend.
        rough = accuracy.settle * max(0.5, (16 / depth) ** 2 * 1.5)
        tol = solver.tol if best and best.discrete == search.count else rough
        try:
            runs.append(reversible_rates(_Closed(search, tol, depth, summit)))
        except AccuracyError as error:
            if not isinstance(error.best, Rates):
                break
            runs, spent = [*runs, error.best], True
        if len(runs) > 2:
            found = _bounded(search, runs, depth)
            assert found.errors is not None
            assert found.resolution
            if (errors := float((found.errors / found.values).max())) < score:
                best, score = found, errors
            size = found.resolution.layout.size(found.resolution.levels[-1])
            enough = found.discrete < search.count or 2 * size > accuracy.comfort
            if score <= (accuracy.settle if enough else accuracy.aim):
                break
        if spent:
            break
    if best and score <= accuracy.settle:
        return best
    raise AccuracyError(
        f"the continuous spectrum begins between {floor:.6g} and {ceiling:.6g}, and cells cannot "
        "follow the tails far enough to say what lies below it. Ask on a finite Box, or raise tol.",
        best,
    )


def _bounded(search: Search, runs: list[Rates], depth: float) -> Rates:
    """What the last three depths say of the open corridors."""
    floor, ceiling = search.outskirts.edge
    values = np.array([run.values for run in runs[-3:]])
    doubts = np.array([run.errors for run in runs[-3:]])
    before, limit = (4 * values[1:] - values[:-1]) / 3
    low, high = limit - (4 * doubts[2] + doubts[1]) / 3, values[2] + doubts[2]
    # A mode that is bound so weakly as to lower the limit by a small share s lies below the edge
    # by (3sΔ/8)². Twice that is allowed, and a little more for forces of long range.
    share = np.maximum(1 - low / floor, 0)
    low = floor * (1 - np.minimum(share, 0.3 * (share * depth) ** 2) - 0.2 / depth**2)
    # A mode that is well bound converges ever faster, like exp(−Δ √(1 − λ/edge)).
    fall, last = values[0] - values[1] - doubts[0] - doubts[1], values[1] - values[2]
    binding = np.sqrt(np.maximum(1 - high / floor, 0))
    seen = np.divide(last, fall, np.ones(len(fall)), where=fall > 0)
    ratio = np.maximum(2 * seen, 4 * np.exp(-binding * depth / 2))
    rest = np.minimum(ratio, 1 / 3) * (np.abs(last) + doubts[1] + doubts[2])
    low = np.where(high < floor, np.maximum(low, values[2] - doubts[2] - rest), low)
    low = np.minimum(low, min(_dip(search, runs[-3]), _shelf(search, runs[-2])))
    # The probes' edge counts only as far as the limits come down to it.
    closing = limit - ceiling < 0.6 * (before - ceiling - (4 * doubts[1] + doubts[0]) / 3)
    high = np.minimum(high, np.where(closing, ceiling, np.maximum(ceiling, limit)))
    discrete = high < floor
    found = np.where(discrete, values[2], np.minimum(high, (floor + ceiling) / 2))
    errors = np.maximum(high - found, found - low)
    return replace(runs[-1], values=found, errors=errors, discrete=int(discrete.sum()))


def _dip(search: Search, run: Rates) -> float:
    """The least steepness of any place beyond the cells that is calmer than those nearer in."""
    assert run.cells
    steepness = search.outskirts.steepness[search.outskirts.beyond(run.cells.layout)]
    # One sphere alone may have missed the floor.
    nearer = np.maximum.accumulate(np.minimum(steepness[1:], steepness[:-1]))
    dips = steepness[1:] < 0.99 * np.minimum(nearer, search.outskirts.edge[0])
    return float(steepness[1:][dips].min(initial=np.inf))


def _shelf(search: Search, run: Rates) -> float:
    """The steepness just beyond the cells, if it rises to the edge more slowly than 1/distance.

    So long a range always binds a mode, which may be far wider than any depth.
    """
    assert run.cells
    steepness = search.outskirts.steepness[search.outskirts.beyond(run.cells.layout)]
    lacks = np.mean(search.outskirts.edge) - steepness[6:13:6]  # 8 and 64 times as far out
    slow = len(lacks) == 2 and 8 * lacks[1] > 1.3 * lacks[0] > 0
    return float(steepness[:6].min()) if slow else np.inf
