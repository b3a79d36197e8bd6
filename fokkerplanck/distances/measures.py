"""A law as transport sees it: masses on cells of any size."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fokkerplanck.distances.overlap import cells_for
from fokkerplanck.distances.pairs import own_error, support
from fokkerplanck.refinement.peaks import drop_distances
from fokkerplanck.results.jumps import cell_means
from fokkerplanck.results.outlook import left_out
from fokkerplanck.results.profile import Profile
from grids import BASE_LEVEL, Array, Axis, Grading, Grid, Layout
from grids.overlaps import remap

NATIVE = 16  # the level at which a user's cells are used as they are
_SPLIT = {1: (1, 1), 2: (32, 96)}  # an axis with fewer cells than the first is split to the second


@dataclass(frozen=True, eq=False)
class Cells:
    """Masses that sum to 1."""

    grid: Grid
    masses: Array

    def marginal(self, a: int) -> Array:
        return marginal(self.masses, a)

    @cached_property
    def mean(self) -> Array:
        return np.array([self.marginal(a) @ x for a, x in enumerate(self.grid.centres)])

    @cached_property
    def deviations(self) -> Array:
        pairs = enumerate(zip(self.grid.centres, self.mean, strict=True))
        return np.sqrt([self.marginal(a) @ (x - mean) ** 2 for a, (x, mean) in pairs])

    def on(self, edges: Sequence[Array]) -> Cells:
        """The same masses, shared among other cells by overlap."""
        pairs = zip(self.grid.axes, edges, strict=True)
        grid = Grid.from_axes(Axis(a.name, x, (x[1:] + x[:-1]) / 2, a.periodic) for a, x in pairs)
        return Cells(grid, remap(self.masses, self.grid, grid))


@dataclass(frozen=True, eq=False)
class Measure:
    """A law of mass 1. On a user's cells it has no `layout`, and is constant on each cell.

    `factors` multiply the number of cells along each axis.
    """

    profile: Profile
    layout: Layout | None
    factors: tuple[int, ...]

    @classmethod
    def of(cls, profile: Profile) -> Measure:
        """On cells that hold its variance; `InfiniteError` if that is infinite."""
        profile = profile.survivors().on_lattice()
        grid = profile.grid
        layout, exact = profile.layout, profile.exact
        if exact and profile.grid.box.bounds != support(profile).bounds:
            peak, shares = profile.peak, profile.cell_masses
            sizes = [(np.abs(x - m) * shares).sum() for x, m in zip(grid.points, peak, strict=True)]

            def log_weight(points: Sequence[Array]) -> Array:
                scaled = zip(points, peak, sizes, strict=True)
                squares = sum(((x - m) / s) ** 2 for x, m, s in scaled)
                return np.asarray(exact(points) + np.log1p(squares))

            layout = cells_for(log_weight, grid, support(profile))
        if layout and grid.dimension > 1:
            layout = Layout(tuple(map(_evened, layout.gradings)))
        fewest, enough = _SPLIT.get(grid.dimension, (16, 36))
        factors = (1 if layout or n >= fewest else math.ceil(enough / n) for n in grid.shape)
        return cls(profile, layout, tuple(factors))

    def far_reaching(self) -> Measure:
        """In 1D, a function on cells that follow its light tails down to e⁻⁶⁰⁰."""
        if not (self.layout and self.profile.exact):
            return self
        grading, bounds = self.layout.gradings[0], support(self.profile).bounds[0]
        peak = self.profile.peak
        reach = drop_distances(self.profile.exact, np.array([peak]), 600).ravel()
        reach = np.where(reach < 30 * grading.span, reach, 0)
        lower = max(min(grading.lower, peak[0] - reach[0]), bounds[0])
        upper = min(max(grading.upper, peak[0] + reach[1]), bounds[1])
        count = grading.count * (upper - lower) / grading.span
        grading = replace(grading, lower=lower, upper=upper, count=count)
        return replace(self, layout=Layout((grading,)))

    def size(self, level: int) -> int:
        if self.layout:
            return self.layout.size(level) * math.prod(self.factors)
        return math.prod(self._counts(level))

    def _counts(self, level: int) -> list[int]:
        pairs = zip(self.profile.grid.shape, self.factors, strict=True)
        # A user's cells are split, and never merged.
        return [n * k * math.ceil(level / NATIVE) for n, k in pairs]

    def cells(self, level: int) -> Cells:
        profile = self.profile
        if not self.layout:
            pairs = zip(profile.grid.edges, self._counts(level), strict=True)
            edges = [
                np.interp(np.linspace(0, len(x) - 1, n + 1), range(len(x)), x) for x, n in pairs
            ]
            return Cells(profile.grid, profile.cell_masses).on(edges)
        axes = zip(self.layout.gradings, self.factors, strict=True)
        grid = Grid.from_axes(grading.axis(level * k) for grading, k in axes)
        if profile.blur:
            values = cell_means(profile.pdf, grid)
        elif profile.region:
            values = profile.on_cells(profile.values, grid.points).clip(0)
            values = values * profile.region.cut(grid).fractions
        else:
            values = profile.pdf(grid.points)
        # The centre of the cell at a pole may round onto the pole.
        masses = np.nan_to_num(values * grid.volumes, posinf=0)
        return Cells(grid, masses / masses.sum())

    @property
    def smooth(self) -> bool:
        """Whether it has no wall, kink or jump, as far as is known."""
        if not self.layout or self.profile.blur or self.profile.region:
            return not self.layout
        return all(not g.breaks and (g.periodic or all(g.quiet)) for g in self.layout.gradings)

    def left_out(self, other: Measure) -> float:
        """The cost of carrying to `other` what a function has beyond its cells, and it has not."""
        if not self.layout:
            return 0.0

        def log_cost(points: Sequence[Array]) -> Array:
            own = self.profile.pdf(points)
            excess = np.minimum(own, np.abs(own - other.profile.pdf(points)))
            squares = sum((x - m) ** 2 for x, m in zip(points, other.profile.peak, strict=True))
            return np.asarray(np.log(excess * squares))

        return left_out(self.profile, self.layout.grid(1).box, lambda _: log_cost)

    def doubt(self) -> tuple[float, float]:
        """(a, b) such that its own error moves W² by at most a W + b².

        Along each axis, an error δF of the distribution function moves the quantiles by δF/p.
        """
        profile, grid = self.profile, self.profile.grid
        if profile.exact:
            return 0.0, 0.0
        cells, doubts = Cells(grid, profile.cell_masses), 2 * profile.doubtful_masses(grid)
        if not profile.layout:
            doubts = doubts + own_error(profile) * cells.masses
        first = second = 0.0
        for a, axis in enumerate(grid.axes):
            masses, doubt = cells.marginal(a), marginal(doubts, a)
            slip = np.minimum(np.cumsum(doubt), np.cumsum(doubt[::-1])[::-1])
            spread = max(cells.deviations[a], axis.widths.min())
            reach = np.abs(axis.centres - cells.mean[a]) + spread
            first += float(slip * axis.widths @ reach / spread)
            moves = np.minimum(slip * axis.widths / np.maximum(masses, 1e-300), 2 * reach)
            second += float(slip * axis.widths @ moves)
        return 2 * first, math.sqrt(second)


def _evened(grading: Grading) -> Grading:
    """Even cells if they cost little more, since transport is softened evenly."""
    count = float(grading.density(grading.axis(BASE_LEVEL).centres).max()) * grading.span
    if grading.powers != (None, None) or count > 2.5 * BASE_LEVEL * grading.shares[-1]:
        return grading
    return replace(grading, count=count, clusters=())


def marginal(masses: Array, a: int) -> Array:
    return np.asarray(np.moveaxis(masses, a, 0).reshape(masses.shape[a], -1).sum(axis=1))
