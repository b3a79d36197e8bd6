"""Fields on a domain that curved walls or sets bound."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.problem import Problem
from fokkerplanck.questions.sets import Set
from fokkerplanck.results.fields import Field, VectorField, clipped, plain, read_points
from grids import Array, Box, Grid, Mesh
from grids.interpolation import interpolate
from grids.overlaps import subdivided

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LAYER = 0.03  # of the region's width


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
        The cells round a singular point, whose error is more than `error`.
    endless
        The cells in which the field is infinite.
    limits
        What the field is known to lie between.
    """

    boundaries: Boundaries
    smooth: Array
    doubtful: Array | None = None
    endless: Array | None = None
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
        values = np.where(known & ~np.isnan(given), given, smooth.clip(*limits))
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

    def _in(self, cells: Array, points: list[Array]) -> Array:
        if isinstance(self.grid, Mesh):
            return np.asarray(self.grid.interpolate(1.0 * cells, points) > 0.5)
        pairs = zip(self.grid.edges, points, strict=True)
        return np.asarray(cells[tuple(np.searchsorted(edges[1:-1], x) for edges, x in pairs)])

    def _refuse_doubtful(self, points: list[Array]) -> None:
        if self.doubtful is None:
            return
        if (bad := self._in(self.doubtful, points) & self.region.encloses(points)).any():
            where = ", ".join(
                f"{n}={x[bad][0]:g}" for n, x in zip(self.domain.names, points, strict=True)
            )
            raise AccuracyError(
                f"({where}) is so near a corner or a curve of the boundary that {self.label} has "
                "more than its stated error there. Use .held() for the value all the same."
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
        found = found.clip(*self.limits)
        if self.endless is not None:
            found = np.where(self._in(self.endless, points), np.inf, found)
        known, values = self.boundaries.given(points)
        return np.where(known, values, found)

    def measured_against(self, truth: Field) -> Self:
        grid = self.grid
        points = list(grid.nodes) if isinstance(grid, Mesh) else subdivided(grid, truth.grid).points
        with np.errstate(invalid="ignore"):
            gaps = np.abs(self.held(*points) - truth.held(*points)) * truth.region.encloses(points)
        error = 1.1 * float(np.nanmax(gaps)) / truth.scale + (truth.error or 0)
        return replace(self, error=error, scale=truth.scale)

    def tabulated(self) -> Field:
        """A plain `Field` of the values at the centres. Its error counts what they miss."""
        table = Field(**{part.name: getattr(self, part.name) for part in fields(Field)})
        if self.endless is not None:
            raise ValueError(f"{self.label} is infinite in places, which a table cannot hold")
        if self.error is None or isinstance(self.grid, Mesh):
            return table
        points = clipped(subdivided(self.grid, self.grid).points, self.region)
        miss = float(np.nanmax(np.abs(table.held(*points) - self.held(*points))))
        return replace(table, error=self.error + 1.5 * miss / (self.scale or 1))

    def save(self, path: str | os.PathLike[str]) -> None:
        self.tabulated().save(path)

    def trusted_on(self, grid: Grid) -> Array:
        values = np.where(self.region.encloses(grid.points), self.held(*grid.points), np.nan)
        return (
            values
            if self.doubtful is None
            else np.where(self._in(self.doubtful, grid.points), np.nan, values)
        )

    def drawn(self, *coordinates: Any) -> Array:
        """The field as a picture needs it: finite everywhere."""
        values = np.asarray(self.held(*coordinates))
        return np.where(np.isfinite(values), values, values[np.isfinite(values)].min())

    def plot(self, ax: Axes | None = None) -> Axes:
        from fokkerplanck.plots.fields import plot_field

        return self.outlined(plot_field(self.drawn, self.region, self.label, ax))

    def outlined(self, ax: Axes) -> Axes:
        from fokkerplanck.plots.boundaries import draw_boundaries

        sets = [part.holds for part in self.boundaries.sets]
        return draw_boundaries(ax, self.region, self.boundaries.problem.contains, sets)


@dataclass(frozen=True, eq=False, repr=False)
class BoundedVectorField(VectorField):
    """A `VectorField` whose components are each a `BoundedField`."""

    components: tuple[BoundedField, ...]

    def held(self, *coordinates: Any) -> Array:
        """The field, even next to a boundary, where it may have more than its stated error."""
        return np.array([part.held(*coordinates) for part in self.components])

    def save(self, path: str | os.PathLike[str]) -> None:
        VectorField(tuple(part.tabulated() for part in self.components)).save(path)

    def plot(self, ax: Axes | None = None) -> Axes:
        return self.components[0].outlined(super().plot(ax))
