"""Smoothly graded axes that can be refined to any level.

A grading is a smooth map from position to a coordinate in which the cells are uniform. Every
level samples the same map, which is what lets solutions be extrapolated between levels.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate, pairwise

import numpy as np
from scipy.special import ellipkinc

from grids.arrays import Array
from grids.axis import Axis
from grids.grid import Grid
from grids.regions import CutGrid, Region

BASE_LEVEL = 8  # the level at which `Grading.density` counts cells
ORDER = 8  # points in an interpolation stencil
_END_CELLS = 6.0  # cells spent at the base level on an end where x grows like s⁴


@dataclass(frozen=True)
class Grading:
    """How the cells of one axis are spread over [lower, upper].

    Attributes
    ----------
    count
        Cells spread evenly.
    clusters
        Each (centre, width, strength) adds strength / √(width² + (x − centre)²) cells for each
        unit of length, so that cells grow geometrically away from the centre. Round a periodic
        axis the distance is the chord, which leaves no seam.
    breaks
        Places that are faces at every level.
    powers
        For each end None, or the exponent a of a weight |x − end|ᵃ. Cells shrink towards it.
    quiet
        Whether each end is one where nothing happens. Interpolation mirrors values there, since
        a one-sided stencil would throw up ripples from structure several cells away.
    """

    name: str
    lower: float
    upper: float
    periodic: bool = False
    count: float = 32.0
    clusters: tuple[tuple[float, float, float], ...] = ()
    breaks: tuple[float, ...] = ()
    powers: tuple[float | None, float | None] = (None, None)
    quiet: tuple[bool, bool] = (False, False)

    @property
    def span(self) -> float:
        return self.upper - self.lower

    @property
    def even(self) -> bool:
        return not self.clusters and self.powers == (None, None)

    @property
    def wraps_smoothly(self) -> bool:
        return self.periodic and not self.breaks

    def stretch(self, x: Array) -> Array:
        """The integral of `density`."""
        s = (x - self.lower) * (self.count / self.span)
        for centre, width, strength in self.clusters:
            if self.periodic:
                radius = self.span / np.pi
                arc = ellipkinc((x - centre) / radius, -((radius / width) ** 2))
                s = s + strength * radius / width * arc
            else:
                s = s + strength * np.arcsinh((x - centre) / width)
        for sign, end in self._singular_ends:
            s = s + sign * _END_CELLS * (np.abs(x - end) / self.span) ** 0.25
        return np.asarray(s)

    def chord(self, offset: Array) -> Array:
        """The offset itself or, on a periodic axis, the straight way across the circle."""
        return self.span / np.pi * np.sin(offset * (np.pi / self.span)) if self.periodic else offset

    def density(self, x: Array) -> Array:
        """Cells for each unit of length at the base level."""
        total = np.full(np.shape(x), self.count / self.span)
        for centre, width, strength in self.clusters:
            total += strength / np.hypot(self.chord(x - centre), width)
        for _, end in self._singular_ends:
            near = np.maximum(np.abs(x - end) / self.span, 1e-200)
            total += _END_CELLS / (4 * self.span) * near**-0.75
        return total

    @cached_property
    def _singular_ends(self) -> list[tuple[int, float]]:
        ends = zip((1, -1), (self.lower, self.upper), self.powers, strict=True)
        return [(sign, end) for sign, end, power in ends if power is not None]

    @cached_property
    def knots(self) -> Array:
        """The ends and the breaks."""
        return np.array([self.lower, *self.breaks, self.upper])

    @cached_property
    def _stretched_knots(self) -> Array:
        return self.stretch(self.knots)

    @cached_property
    def shares(self) -> Array:
        """At level m, knot j is face number m × shares[j]."""
        pieces = pairwise(self._stretched_knots.tolist())
        return np.array([0, *accumulate(max(round((b - a) / BASE_LEVEL), 1) for a, b in pieces)])

    def share(self, x: Array) -> Array:
        """The coordinate in which cells are uniform: at level m they have width 1/m."""
        if self.even:
            return np.asarray(np.interp(x, self.knots, self.shares))
        return np.asarray(np.interp(self.stretch(x), self._stretched_knots, self.shares))

    def position(self, share: Array) -> Array:
        """The inverse of `share`."""
        if self.even:
            return np.asarray(np.interp(share, self.shares, self.knots))
        s = np.interp(share, self.shares, self._stretched_knots)
        table_s, table_x = self._table
        above = np.searchsorted(table_s, s).clip(1, len(table_s) - 1)
        x, low, high = np.interp(s, table_s, table_x), table_x[above - 1], table_x[above]
        for _ in range(4):
            x = np.minimum(np.maximum(x - (self.stretch(x) - s) / self.density(x), low), high)
        return np.asarray(x)

    @cached_property
    def _table(self) -> tuple[Array, Array]:
        """Points so close that Newton's method converges at once between them."""
        points = [np.linspace(self.lower, self.upper, 33)]
        turns = (-1, 0, 1) if self.periodic else (0,)
        for centre, width in ((c + k * self.span, w) for c, w, _ in self.clusters for k in turns):
            low, high = np.arcsinh((np.array([self.lower, self.upper]) - centre) / width)
            points.append(centre + width * np.sinh(np.arange(low, high, 0.1)))
        for sign, end in self._singular_ends:
            points.append(end + sign * self.span * np.exp(np.arange(-60, 0, 0.15)))
        x = np.unique(np.concatenate(points).clip(self.lower, self.upper))
        return self.stretch(x), x

    def axis(self, level: int) -> GradedAxis:
        nodes = self.position(np.arange(2 * level * self.shares[-1] + 1) / (2 * level))
        nodes[2 * level * self.shares] = self.knots
        return GradedAxis(self.name, nodes[::2], nodes[1::2], self.periodic, self, level)


@dataclass(frozen=True, eq=False)
class GradedAxis(Axis):
    """One level of a `Grading`, interpolated to eighth order between its breaks."""

    grading: Grading
    level: int

    @cached_property
    def seams(self) -> tuple[int, ...]:
        wrap = [self.size] if self.periodic and not self.grading.wraps_smoothly else []
        return (*(self.grading.shares[1:-1] * self.level).tolist(), *wrap)

    @property
    def powers(self) -> tuple[float | None, float | None]:
        return self.grading.powers

    @cached_property
    def volumes(self) -> Array:
        grading = self.grading
        if (self.periodic or all(grading.quiet)) and not grading.even and not grading.breaks:
            # The map's own slope, with which a sum over the cells is exact to every order.
            cells = self.size / np.ptp(grading.stretch(grading.knots))
            return np.asarray(1 / (cells * grading.density(self.centres)))
        if not any(self.powers):
            return self.widths
        nodes, weights = self.rule(self.edges[:-1], self.edges[1:], 8)
        return np.asarray((weights * self.weight(nodes)).sum(axis=1) / self.weight(self.centres))

    @cached_property
    def crowding(self) -> Array:
        """The slope of the log of the number of cells for each unit of length."""
        ahead, behind = (self.centres + step * self.widths for step in (1e-4, -1e-4))
        return np.asarray(
            np.log(self.grading.density(ahead) / self.grading.density(behind)) / (ahead - behind)
        )

    def stencil(self, x: Array) -> tuple[Array, Array]:
        grading = self.grading
        index = grading.share(x) * self.level - 0.5
        order = min(ORDER, self.level * int(np.diff(grading.shares).min()))
        first = np.floor(index + (1 - order / 2)).astype(np.intp)
        if not grading.wraps_smoothly:
            piece = np.searchsorted(grading.knots[1:-1], x, side="right") if grading.breaks else 0
            faces = grading.shares * self.level
            faces[0] -= order * grading.quiet[0]
            faces[-1] += order * grading.quiet[1]
            first = np.minimum(np.maximum(first, faces[piece]), faces[piece + 1] - order)
        local = index - first - (order - 1) / 2
        return first, np.vander(local, order, increasing=True) @ _lagrange(order)


@cache
def _lagrange(order: int) -> Array:
    """Column j holds the coefficients of the polynomial that is 1 at node j and 0 at the rest."""
    nodes = np.arange(order) - (order - 1) / 2
    others = [np.delete(nodes, j) for j in range(order)]
    columns = [np.atleast_1d(np.poly(rest))[::-1] for rest in others]
    return np.asarray(np.array(columns).T / np.prod(nodes[:, None] - np.array(others), axis=1))


@dataclass(frozen=True)
class Layout:
    """One grading for each axis: a family of grids, one for each level."""

    gradings: tuple[Grading, ...]
    region: Region | None = None

    @classmethod
    def of(cls, grid: Grid) -> Layout:
        """The family that a graded grid belongs to."""
        gradings = tuple(axis.grading for axis in grid.axes if isinstance(axis, GradedAxis))
        return cls(gradings, grid.region if isinstance(grid, CutGrid) else None)

    def size(self, level: int) -> int:
        return math.prod(int(grading.shares[-1]) * level for grading in self.gradings)

    def grid(self, level: int) -> Grid:
        grid = Grid.from_axes(grading.axis(level) for grading in self.gradings)
        return self.region.cut(grid) if self.region else grid
