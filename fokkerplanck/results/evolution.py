"""A density through time."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from fokkerplanck.refinement.ladder import Resolution
from fokkerplanck.results.density import Density
from fokkerplanck.results.storable import Storable, dataset
from grids import Array, Grid
from grids.overlaps import remap, whole_volumes

if TYPE_CHECKING:
    from matplotlib.animation import FuncAnimation
    from matplotlib.axes import Axes
    from xarray import Dataset


class Outflow(dict[str, Array]):
    """The mass that has left by each time, for each wall and for ``"killing"``."""

    def __missing__(self, name: str) -> Array:
        raise KeyError(
            f"unknown wall {name!r}; the walls are {', '.join(map(repr, self)) or 'none'}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Evolution(Sequence[Density], Storable):
    """The densities at the times asked for, in that order.

    Attributes
    ----------
    outflow
        For each wall, and for ``"killing"``, the mass that has left through it by each time.
    inflow
        The mass that the source and re-injection have put in by each time, so that
        mass + Σ outflow − inflow is the mass of the start.
    """

    densities: tuple[Density, ...]
    times: Array
    outflow: Outflow
    inflow: Array
    resolution: Resolution | None = None

    @property
    def mass(self) -> Array:
        """The mass left at each time."""
        return np.array([density.mass for density in self])

    @property
    def error(self) -> float | None:
        """The largest L¹ error of any density; it bounds the errors of the outflows too."""
        errors = [density.error for density in self if density.error is not None]
        return max(errors) if len(errors) == len(self) else None

    def __len__(self) -> int:
        return len(self.densities)

    @overload
    def __getitem__(self, index: int) -> Density: ...
    @overload
    def __getitem__(self, index: slice) -> Evolution: ...
    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, slice):
            return self.densities[index]
        outflow = Outflow({name: values[index] for name, values in self.outflow.items()})
        return Evolution(
            self.densities[index], self.times[index], outflow, self.inflow[index], self.resolution
        )

    def plot(self, ax: Axes | None = None) -> Axes:
        """In 1D a curve for each time. Above that, contours of the first two axes."""
        from fokkerplanck.plots.densities import plot_run

        return plot_run([p.on_lattice() for p in self], self.times, ax)

    def animate(
        self, path: str | os.PathLike[str] | None = None, *, fps: float = 12
    ) -> FuncAnimation:
        """A film with a frame for each time, saved if `path` ends in .gif or .mp4 (needs ffmpeg).

        It shows a curve in 1D, and otherwise a colour map of the first two axes.
        """
        from fokkerplanck.plots.films import animate_run

        return animate_run([p.on_lattice() for p in self], self.times, path, fps)

    def to_xarray(self) -> Dataset:
        """``density`` by time and axis, with ``mass``, ``error`` and the flows by time.

        The start, which has cells of its own, is shown on those of the other times.
        """
        if not len(self):
            raise ValueError("this run has no times")
        grid = self[int(self.times.argmax())].grid
        if any(p.domain != self[0].domain for p in self):
            # Walls that move: cells that cover every place where they have been.
            edges = np.concatenate([p.grid.edges[0] for p in self])
            grid = Grid({grid.names[0]: np.unique(np.quantile(edges, np.linspace(0, 1, 2001)))})
        values = [p.values if p.grid == grid else _on_cells(p, grid) for p in self]
        numbers = {"mass": self.mass, "error": [p.error for p in self], "inflow": self.inflow}
        numbers |= {f"outflow_{wall}": masses for wall, masses in self.outflow.items()}
        return dataset(grid, {"density": values}, numbers, {"time": self.times})

    @classmethod
    def _restore(cls, **state: Any) -> Evolution:
        return cls(outflow=Outflow(state.pop("outflow")), **state)

    def __repr__(self) -> str:
        span = f" from {self.times.min():g} to {self.times.max():g}" if len(self) else ""
        error = "" if not len(self) or self.error is None else f", error={self.error:.2g}"
        return f"Evolution({len(self)} times{span}{error})"


def _on_cells(density: Density, grid: Grid) -> Array:
    """Its values at the centres or, if they are too far apart to hold its mass, its cell means."""
    values = density.pdf(*grid.points)
    if abs((values * grid.volumes).sum() - density.mass) < 1e-2 * density.mass:
        return np.asarray(values)
    return np.asarray(remap(density.cell_masses, density.grid, grid) / whole_volumes(grid))
