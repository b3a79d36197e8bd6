"""A density through time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from fokkerplanck.refinement.ladder import Resolution
from fokkerplanck.results.density import Density
from grids import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Outflow(dict[str, Array]):
    """The mass that has left by each time, for each wall and for ``"killing"``."""

    def __missing__(self, name: str) -> Array:
        raise KeyError(
            f"unknown wall {name!r}; the walls are {', '.join(map(repr, self)) or 'none'}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Evolution(Sequence[Density]):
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

        return plot_run(self.densities, self.times, ax)

    def __repr__(self) -> str:
        span = f" from {self.times.min():g} to {self.times.max():g}" if len(self) else ""
        error = "" if not len(self) or self.error is None else f", error={self.error:.2g}"
        return f"Evolution({len(self)} times{span}{error})"
