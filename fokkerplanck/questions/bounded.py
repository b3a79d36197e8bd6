"""Fields on a domain that curved walls or sets bound, and the norm of their errors.

A solution may be singular at a point of such a boundary: at a corner, or where paths without noise
graze it. No mass is there, and no cells would bring the largest error down. So the error is also
measured away from the boundaries, and that counts where the two differ widely.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.problem import Problem
from fokkerplanck.questions.largest import Largest, nodes_in
from fokkerplanck.questions.sets import Set
from fokkerplanck.refinement.accuracy import Accuracy
from fokkerplanck.refinement.ladder import Refined, Rung
from fokkerplanck.results.fields import Field, clipped, plain, read_points
from grids import Array, Box, Grid, Mesh, lattice
from grids.interpolation import interpolate, resample

_LAYER = 0.03  # of the region's width
_SINGULAR = 10  # the largest error, over that away from the boundaries


@dataclass(frozen=True, eq=False)
class Boundaries:
    """Where a field on `region` ends, and the `values` that it has at named walls and in sets."""

    problem: Problem
    region: Box
    sets: Sequence[Set] = ()
    values: dict[str, float] = field(default_factory=dict)

    def _around(self, points: Sequence[Array], share: float) -> Iterator[list[Array]]:
        for a, (low, high) in enumerate(self.region.bounds):
            for step in (share * (high - low), share * (low - high)):
                yield [x + step * (a == b) for b, x in enumerate(points)]

    def free(self, points: Sequence[Array]) -> Array:
        found = self.problem.contains(points)
        for part in self.sets:
            found = found & ~part.holds(points)
        return found

    def far(self, points: Sequence[Array]) -> Array:
        """Which points are free and have no boundary near."""
        found = self.free(points)
        for moved in self._around(points, _LAYER):
            found = found & self.free(moved)
        return found

    def given(self, points: Sequence[Array]) -> tuple[Array, Array]:
        """Which points need no solve, and the values there. Beyond a wall with none, it is NaN."""
        box, shape = self.problem.box, np.broadcast_shapes(*map(np.shape, points))
        known, values = np.zeros(shape, dtype=bool), np.zeros(shape)
        places = [(part.name, part.holds(points)) for part in self.sets]
        for name, x, pair in zip(box.names, points, box.bounds, strict=True):
            places += [
                (name + s, x == end)
                for s, end in zip("-+", pair, strict=True)
                if name + s in self.values
            ]
        if inside := Set.inside(self.problem):
            # A point that is meant to be on the wall may miss it by rounding.
            near = [inside.holds(moved) for moved in self._around(points, 1e-12)]
            places.append(("edge", ~np.any(near, axis=0)))
        for name, mask in places:
            known |= mask
            np.copyto(values, self.values.get(name, np.nan), where=mask)
        return known, values


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BoundedField(Field):
    """A `Field` that is exact in its sets and at its walls.

    Attributes
    ----------
    smooth
        The values, continued smoothly through the boundaries.
    doubtful
        The cells round a singular point, whose error is beyond the tolerance.
    limits
        What the field is known to lie between.
    """

    boundaries: Boundaries
    smooth: Array
    doubtful: Array | None = None
    limits: tuple[float, float] = (-np.inf, np.inf)

    @classmethod
    def of(
        cls,
        grid: Grid,
        smooth: Array,
        boundaries: Boundaries,
        error: float | None,
        label: str,
        limits: tuple[float, float] = (-np.inf, np.inf),
        **more: Any,
    ) -> BoundedField:
        known, given = boundaries.given(grid.points)
        values = np.where(known, given, smooth.clip(*limits))
        more |= {"boundaries": boundaries, "smooth": smooth, "limits": limits}
        return cls(grid, values, boundaries.problem.box, error, boundaries.region, label, **more)

    def __call__(self, *coordinates: Any) -> Any:
        points = read_points(coordinates, self.domain)
        known, values = self.boundaries.given(points)
        known &= self.domain.encloses(points)
        if not known.all():
            rest = [x[~known] for x in points]
            values[~known] = super().__call__(*rest)
            self._refuse_doubtful(rest)
        return plain(values)

    def _refuse_doubtful(self, points: list[Array]) -> None:
        if self.doubtful is None:
            return
        pairs = zip(self.grid.edges, points, strict=True)
        cells = tuple(np.searchsorted(edges[1:-1], x) for edges, x in pairs)
        if (bad := self.doubtful[cells] & self.region.encloses(points)).any():
            where = ", ".join(
                f"{n}={x[bad][0]:g}" for n, x in zip(self.domain.names, points, strict=True)
            )
            raise AccuracyError(
                f"({where}) is next to a point of the boundary at which {self.label} is singular, "
                "and the tolerance is not met there. Use .held() for the value all the same."
            )

    @cached_property
    def _to_walls(self) -> tuple[Array, Grid]:
        """The values and their cells; a user's get a point on each wall, on a straight line."""
        if self.resolution or isinstance(self.grid, Mesh):
            return self.smooth, self.grid
        values, axes = self.smooth, list(self.grid.axes)
        for a, axis in enumerate(axes):
            if not axis.periodic and axis.size > 1:
                pads = [(a == b,) * 2 for b in range(len(axes))]
                values = np.pad(values, np.array(pads, int), "reflect", reflect_type="odd")
                axes[a] = replace(
                    axis, centres=np.pad(axis.centres, 1, "reflect", reflect_type="odd")
                )
        return values, Grid.from_axes(axes)

    def _held(self, points: list[Array]) -> Array:
        found = interpolate(*self._to_walls, clipped(points, self.grid.box), self.weighted)
        known, values = self.boundaries.given(points)
        return np.where(known, values, found.clip(*self.limits))


@dataclass(frozen=True, kw_only=True)
class LargestWithin(Largest):
    """`Largest` within `boundaries`. Errors come twice: all over, and then far from those."""

    boundaries: Boundaries
    settle: float
    _history: dict[int, Array] = field(default_factory=dict)
    _singular: list[Array] = field(default_factory=list)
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
        """The one error of each field."""
        whole, far = errors.reshape(2, -1)
        allowed = self.settle * np.maximum(self.largest(value), self.floor)
        # Where the solution is smooth, the error falls fourfold or more as the cells are halved.
        self._history.setdefault(value.grid.size, whole)
        earlier = list(self._history.values())[-3:]
        stuck = (len(self._history) > 3) & (3 * whole > earlier[0])
        self._singular[:] = [
            stuck & (whole > np.maximum(allowed, _SINGULAR * far))
            | (self._singular[0] if self._singular else False) & (whole > allowed)
        ]
        return np.where(self._singular[0], far, whole)

    def score(self, value: Rung, errors: Array) -> float:
        return super().score(value, self.counted(value, errors))

    def scales(self, value: Rung, errors: Array, accuracy: Accuracy) -> Array:
        return super().scales(value, self.counted(value, errors), accuracy)

    def doubtful(self, result: Refined) -> Array | None:
        """The cells that the error which counts leaves out, and that miss the tolerance."""
        from scipy.ndimage import maximum_filter

        value, whole = result.value, result.errors.reshape(2, -1)[0]
        if (self.counted(value, result.errors) == whole).all():
            return None
        assert result.change.fields is not None
        change = np.abs(result.change.fields) * self.boundaries.free(value.grid.points)
        change = maximum_filter(change.max(axis=0), 5)
        local = change * whole.max() / self.sizes(result.change.fields, value.grid).max()
        allowed = self.settle * max(self.largest(value).max(), self.floor)
        return np.asarray((local > allowed) & ~self.boundaries.far(value.grid.points))
