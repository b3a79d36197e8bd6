"""Transport on a line and on a circle, exact for densities that are constant on each cell."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fokkerplanck.distances.measures import Cells
from grids import Array
from grids.axis import gauss

Table = tuple[Array, Array]  # rising shares of the mass, and the quantiles there


@dataclass(frozen=True, eq=False)
class Rearrangement:
    """The rising map from one law to another."""

    source: Cells
    target: Cells

    @cached_property
    def _halves(self) -> list[tuple[Table, Table]]:
        """The tables from the left and, since 1 − F rounds, from the right."""
        return [(_table(self.source, side), _table(self.target, side)) for side in (1, -1)]

    @cached_property
    def _unrolled(self) -> Table:
        """On a circle: three turns of the target, its shares shifted so that the cost is least."""
        from scipy.optimize import minimize_scalar

        (source, (shares, edges)), turns = self._halves[0], np.arange(-1, 3)[:, None]
        shares, edges = (shares[:-1] + turns).ravel(), (edges[:-1] + turns * np.ptp(edges)).ravel()
        # The search is accurate relative to its answer, and the cost may have a sharp corner.
        for reach in 1, 1e-7:
            best = minimize_scalar(
                lambda shift, table: _cost(source, (table + shift, edges), 1),
                bounds=(-reach, reach),
                args=(shares,),
                options={"xatol": 1e-8 * reach},
            )
            shares = shares + best.x
        return shares, edges

    def cost(self) -> float:
        """W₂²."""
        if self.source.grid.periodic:
            return _cost(self._halves[0][0], self._unrolled, 1)
        return sum(_cost(source, target, 0.5) for source, target in self._halves)

    def __call__(self, x: Array) -> Array:
        """The map. On a circle it is not wrapped, so that its distance from x is the move."""
        below, above = (np.interp(s * x, s * t[1], t[0]) for s, t in self._sources)
        if self.source.grid.periodic:
            return np.asarray(np.interp(below, *self._unrolled))
        (_, left), (_, right) = self._halves
        # The least share is not 0, which would be the end of the cells and not of the mass.
        lower, upper = np.interp(below.clip(1e-300), *left), np.interp(above.clip(1e-300), *right)
        return np.asarray(np.where(below < 0.5, lower, upper))

    @property
    def _sources(self) -> list[tuple[int, Table]]:
        return [(1, self._halves[0][0]), (-1, self._halves[1][0])]


def _table(cells: Cells, side: int) -> Table:
    return np.append(0, np.cumsum(cells.masses[::side])), cells.grid.edges[0][::side]


def _cost(source: Table, target: Table, until: float) -> float:
    """The integral of the squared difference of the quantiles, which are straight between knots."""
    knots = np.unique(np.concatenate([source[0], target[0]]).clip(0, until))
    nodes, weights = gauss(2)
    shares = knots[:-1, None] + np.diff(knots)[:, None] * nodes
    # Slopes overflow between shares that are denormal.
    shares, sizes = shares[knots[1:] > 1e-250], np.diff(knots)[knots[1:] > 1e-250]
    return float(sizes @ (np.interp(shares, *source) - np.interp(shares, *target)) ** 2 @ weights)
