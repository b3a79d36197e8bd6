"""The largest error of a field that curved walls or sets bound.

A solution may be singular on such a boundary: at a corner, or where paths without noise graze it.
No cells would bring the largest error down. So the error is also measured away from the
boundaries. Where that one has to count, the field refuses the points for which it is untrue.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fokkerplanck.questions.bounded import Boundaries
from fokkerplanck.questions.largest import Largest, nodes_in
from fokkerplanck.refinement.ladder import Refined, Rung
from grids import Array, Grid, lattice
from grids.interpolation import resample

_SINGULAR = 10  # the largest error, over that away from the boundaries


@dataclass(frozen=True, kw_only=True)
class LargestWithin(Largest):
    """`Largest` within `boundaries`. Errors come twice: all over, and then far from those.

    `rough` says that it is so from the start: at cut cells, or where paths without noise graze.
    """

    boundaries: Boundaries
    settle: float
    rough: bool = False
    copies = 2
    _history: dict[int, Array] = field(default_factory=dict)
    _nodes: dict[Grid, Any] = field(default_factory=dict)

    def _both(self, fields: Array, grid: Grid) -> Array:
        if grid not in self._nodes:
            nodes = nodes_in(self.boundaries.region, grid)
            for a, (axis, x) in enumerate(zip(grid.axes, nodes, strict=True)):
                faces = axis.edges[list(axis.seams), None] + np.array([-1e-9, 1e-9]) * np.ptp(x)
                nodes[a] = np.union1d(x, faces.clip(x[0], x[-1]))
            shape, points = tuple(map(len, nodes)), lattice(nodes)
            free, far = self.boundaries.free(points), self.boundaries.far(points)
            self._nodes.clear()
            self._nodes[grid] = nodes, np.broadcast_to(free, shape), np.broadcast_to(far, shape)
        nodes, free, far = self._nodes[grid]
        values = np.abs(resample(fields, grid, nodes))
        masks = (free, far if far.any() else free)
        sizes = np.array([values[:, mask].max(axis=1, initial=0) for mask in masks])
        return np.asarray(sizes.max(axis=1, keepdims=True) + 0 * sizes if self.joint else sizes)

    def sizes(self, fields: Array, grid: Grid) -> Array:
        return np.asarray(self._both(fields, grid)[0])

    def field_sizes(self, fields: Array, value: Rung) -> Array:
        return self._both(fields, value.grid).ravel()

    def counted(self, value: Rung, errors: Array) -> Array:
        whole, far = errors.reshape(2, -1)
        allowed = self.settle * np.maximum(self.largest(value), self.floor)
        self._history.setdefault(value.grid.size, whole)
        # Where the solution is smooth, the error falls fourfold or more as the cells are halved.
        past = np.array(list(self._history.values()))
        stuck = (3 * past[3:] > past[1:-2]).any(axis=0) | (self.rough and len(past) > 1)
        singular = stuck & (whole > np.maximum(allowed, _SINGULAR * far))
        return np.where(
            singular, np.maximum(far, np.minimum(_SINGULAR * far, 0.9 * allowed)), whole
        )

    def doubtful(self, result: Refined) -> Array | None:
        """The cells whose error may be more than that which counts."""
        from scipy.ndimage import maximum_filter

        value, counted = result.value, self.counted(result.value, result.errors)
        if (counted == result.errors[: len(counted)]).all():
            return None
        assert result.change.fields is not None
        change = np.abs(result.change.fields.T / counted).T.max(axis=0)
        change = maximum_filter(change * self.boundaries.free(value.grid.points), 5)
        return np.asarray((4 * change > 1) & ~self.boundaries.far(value.grid.points))
