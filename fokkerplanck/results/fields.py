"""Functions of position that come out of a solve."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.refinement.ladder import Resolution
from fokkerplanck.results.storable import Storable, dataset
from grids import Array, Box, Grid, lattice, real_array
from grids.interpolation import interpolate

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from xarray import Dataset


def read_points(coordinates: Sequence[Any], box: Box) -> list[Array]:
    """A user's coordinates as arrays of one shape, wrapped into the periodic axes."""
    if len(coordinates) != box.dimension:
        raise TypeError(
            f"give one argument for each axis ({', '.join(box.names)}); got {len(coordinates)}"
        )
    points = [real_array(x, name) for x, name in zip(coordinates, box.names, strict=True)]
    for x, name in zip(points, box.names, strict=True):
        if np.isnan(x).any():
            raise ValueError(f"the coordinate {name} is NaN")
    with np.errstate(invalid="ignore"):
        return list(np.broadcast_arrays(*box.wrap(points)))


def clipped(points: Sequence[Array], box: Box) -> list[Array]:
    return [np.clip(x, *bounds) for x, bounds in zip(points, box.bounds, strict=True)]


def plain(values: Array) -> Any:
    """An array, or a Python number if it has no axes."""
    return values if np.ndim(values) else np.asarray(values).item()


@dataclass(frozen=True, eq=False, repr=False)
class Field(Storable):
    """A function on the domain: call it with one argument for each axis.

    Attributes
    ----------
    values
        At the cell centres of `grid`.
    error
        The largest error over the largest value, where the mass is.
    region
        Where `values` can be trusted. Beyond it the field is solved for again if it can be,
        and otherwise raises.
    scale
        What `error` is relative to: the largest value in `region` or, for a field that all but
        vanishes, the floor that its question states.
    """

    grid: Grid
    values: Array
    domain: Box
    error: float | None
    region: Box
    label: str = "f"
    time: float | None = None
    resolution: Resolution | None = None
    beyond: Callable[[list[Array]], Array] | None = None
    weighted: bool = False
    exact: Callable[[list[Array]], Array] | None = None
    scale: float = 0.0

    def __call__(self, *coordinates: Any) -> Any:
        points = read_points(coordinates, self.domain)
        if not (within := self.domain.encloses(points)).all():
            raise ValueError(f"{_first(points, ~within, self.domain)} is outside {self.domain}")
        if self.exact:
            return plain(np.broadcast_to(self.exact(points), points[0].shape))
        values = np.array(self._held(points))
        if (far := ~self.region.encloses(points)).any():
            if self.beyond is None:
                raise AccuracyError(
                    f"{_first(points, far, self.domain)} is beyond {self.region}, where the mass "
                    "is and this field was computed. Use .held() to keep the edge value there."
                )
            values[far] = self.beyond([x[far] for x in points])
        return plain(values)

    def held(self, *coordinates: Any) -> Any:
        """The field, with the value at the edge of its cells kept beyond them."""
        points = read_points(coordinates, self.domain)
        if self.exact:
            return self(*clipped(points, self.domain))
        return plain(self._held(points))

    def tabulated(self) -> Field:
        """The same as a plain field, which can be saved."""
        return self

    def measured_against(self, truth: Field) -> Field:
        """This field on a user's cells, with its distance from an accurate one as its error."""
        nodes = [
            np.unique(np.concatenate([axis.edges, axis.centres]).clip(*pair))
            for axis, pair in zip(self.grid.axes, truth.region.bounds, strict=True)
        ]
        points = lattice(nodes)
        distance = 1.05 * float(np.abs(self.held(*points) - truth.held(*points)).max())
        return replace(self, error=distance / truth.scale + (truth.error or 0), scale=truth.scale)

    def _held(self, points: list[Array]) -> Array:
        inside = clipped(points, self.grid.box)
        values = interpolate(self.values.real, self.grid, inside, self.weighted)
        if np.iscomplexobj(self.values):
            return values + 1j * interpolate(self.values.imag, self.grid, inside, self.weighted)
        return values

    def plot(self, ax: Axes | None = None) -> Axes:
        """A curve in 1D, a colour map in 2D, and the middle slice above that."""
        from fokkerplanck.plots.fields import plot_field

        return plot_field(self.held, self.region, self.label, ax)

    def to_xarray(self) -> Dataset:
        """``field`` at the cell centres, NaN outside `region`, with ``error``."""
        data = dataset(self.grid, {"field": self.trusted_on(self.grid)}, {"error": self.error})
        return data if self.time is None else data.assign_coords(time=self.time)

    def trusted_on(self, grid: Grid) -> Array:
        """The values at the centres of `grid`, and NaN where they cannot be trusted."""
        values = self.values if grid == self.grid else self.held(*grid.points)
        return np.where(self.region.encloses(grid.points) & (grid.volumes > 0), values, np.nan)

    def __repr__(self) -> str:
        when = "" if self.time is None else f", time={self.time:g}"
        error = "" if self.error is None else f", error={self.error:.2g}"
        return f"Field({self.label} on {self.region}{when}{error})"


@dataclass(frozen=True, eq=False, repr=False)
class VectorField(Storable):
    """One `Field` for each axis. A call returns an array with the components first."""

    components: tuple[Field, ...]

    @property
    def error(self) -> float | None:
        """The largest error over the largest value."""
        errors = [part.error for part in self.components if part.error is not None]
        return max(errors, default=None)

    @property
    def scale(self) -> float:
        """What `error` is relative to."""
        return self.components[0].scale

    @property
    def grid(self) -> Grid:
        return self.components[0].grid

    @property
    def values(self) -> Array:
        """At the cell centres of `grid`, with the components first."""
        return np.array([part.values for part in self.components])

    def __call__(self, *coordinates: Any) -> Array:
        return np.array([component(*coordinates) for component in self.components])

    def plot(self, ax: Axes | None = None) -> Axes:
        """A curve in 1D; stream lines in 2D, or in the middle slice above that."""
        from fokkerplanck.plots.fields import plot_streams

        first = self.components[0]
        if len(self.components) == 1:
            return first.plot(ax)
        noise = first.scale * (self.error or 0.0)
        return plot_streams([part.held for part in self.components[:2]], first.region, ax, noise)

    def to_xarray(self) -> Dataset:
        """``field`` by component and axis, with ``error``."""
        return _stacked(self.components, self.grid, {"component": self.grid.names})

    def __repr__(self) -> str:
        return "Vector" + repr(self.components[0])


@dataclass(frozen=True, eq=False, repr=False)
class Fields(Sequence[Field], Storable):
    """One `Field` for each of `times`, in the order asked for."""

    fields: tuple[Field, ...]
    times: Array

    @property
    def error(self) -> float | None:
        """The largest error of any field."""
        errors = [field.error for field in self if field.error is not None]
        return max(errors, default=None) if len(errors) == len(self) else None

    @property
    def resolution(self) -> Resolution | None:
        return next((field.resolution for field in self if field.resolution), None)

    def __len__(self) -> int:
        return len(self.fields)

    @overload
    def __getitem__(self, index: int) -> Field: ...
    @overload
    def __getitem__(self, index: slice) -> Fields: ...
    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Fields(self.fields[index], self.times[index])
        return self.fields[index]

    def plot(self, ax: Axes | None = None) -> Axes:
        """In 1D a curve for each time. Above that, the field of the latest time."""
        from fokkerplanck.plots.fields import plot_curves

        last = self[int(self.times.argmax())]
        if last.domain.dimension > 1:
            return last.plot(ax)
        return plot_curves([field.held for field in self], self.times, last.region, last.label, ax)

    def to_xarray(self) -> Dataset:
        """``field`` by time and axis, on the cells of the latest time, with ``error``."""
        return _stacked(self.fields, self[int(self.times.argmax())].grid, {"time": self.times})

    def __repr__(self) -> str:
        span = f" from {self.times.min():g} to {self.times.max():g}" if len(self) else ""
        error = "" if self.error is None else f", error={self.error:.2g}"
        return f"Fields({len(self)} times{span}{error})"


def _stacked(fields: Sequence[Field], grid: Grid, along: dict[str, Any]) -> Dataset:
    values, errors = [f.trusted_on(grid) for f in fields], [f.error for f in fields]
    return dataset(grid, {"field": values}, {"error": errors}, along)


def _first(points: list[Array], mask: Array, box: Box) -> str:
    pairs = zip(box.names, points, strict=True)
    return f"({', '.join(f'{name}={x[mask].flat[0]:g}' for name, x in pairs)})"
