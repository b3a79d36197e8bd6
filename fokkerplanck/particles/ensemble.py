"""The result of a simulation."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from fokkerplanck.results.storable import Storable
from grids import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from xarray import Dataset


@dataclass(frozen=True, repr=False, eq=False)
class Ensemble(Storable):
    """Independent particles at the times that were asked for. The arrays are read-only.

    Attributes
    ----------
    times
        In the order given.
    positions
        Of shape (times, particles, d). NaN once a particle has been absorbed or killed, and
        before a source has made it.
    exit_times
        When each particle was lost; infinite if it is still there at the last time.
        A particle that is put back is not lost.
    exit_codes, causes
        What took each particle, as an index into `causes`, or −1. See `exit_walls`.
    dt
        The time step. If it was chosen for you, the longest that was taken.
    names
        Of the axes.
    compiled
        Whether the model's functions ran as machine code. If not, NumPy ran them.
    birth_times
        When each particle joined the run: `t0`, unless a source made it.
    weight
        The mass that each particle carries.
    periods
        Of the periodic axes, by name.

    Examples
    --------
    >>> from fokkerplanck import SDE, Absorbing, Box, Point, Problem
    >>> from fokkerplanck.particles import simulate
    >>> problem = Problem(SDE(5, noise=0.1), Box(x=(0, 2)), walls=Absorbing())
    >>> ensemble = simulate(problem, Point(1), [0.1, 1], particles=3, dt=0.01, seed=0)
    >>> ensemble.survival, ensemble.exit_walls.tolist()
    (array([1., 0.]), ['x+', 'x+', 'x+'])
    """

    times: Array
    positions: Array
    exit_times: Array
    exit_codes: Array
    causes: tuple[str, ...]
    dt: float
    names: tuple[str, ...]
    compiled: bool
    birth_times: Array | None = None
    weight: float | None = None
    periods: dict[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for array in (self.times, self.positions, self.exit_times, self.exit_codes):
            array.flags.writeable = False

    @property
    def exit_walls(self) -> Array:
        """For each particle the name of the wall that took it, ``"killing"``, or ``""``."""
        return np.asarray(np.array([*self.causes, ""])[self.exit_codes])

    @property
    def survival(self) -> Array:
        """The fraction of the particles that is there at each time."""
        return np.array([np.mean(~np.isnan(x[:, 0])) for x in self.positions])

    @property
    def mass(self) -> Array:
        """What the particles carry at each time, as in `Evolution.mass`."""
        return self.survival * (self.weight * self.positions.shape[1] if self.weight else 1)

    def shortest(self, displacements: Array) -> Array:
        """Differences (..., d) of positions, taken the short way round each periodic axis."""
        displacements = np.array(displacements)
        for name, period in self.periods.items():
            along = displacements[..., self.names.index(name)]
            along -= period * np.rint(along / period)
        return displacements

    def plot(self, ax: Axes | None = None) -> Axes:
        """Histograms in 1D, and otherwise clouds on the first two axes, coloured by time."""
        from fokkerplanck.plots.ensembles import plot_ensemble

        weight = self.weight or 1 / self.positions.shape[1]
        return plot_ensemble(self.times, self.positions, self.names, weight, ax)

    def to_xarray(self) -> Dataset:
        """The positions on the dimensions time, particle and axis, and each particle's fate."""
        from xarray import Dataset

        data = {
            "positions": (("time", "particle", "axis"), self.positions),
            "mass": ("time", self.mass),
            "exit_time": ("particle", self.exit_times),
            "exit_wall": ("particle", self.exit_walls),
        }
        return Dataset(data, {"time": self.times, "axis": list(self.names)}, {"dt": self.dt})

    def __repr__(self) -> str:
        count, particles, d = self.positions.shape
        lost = np.count_nonzero(self.exit_codes >= 0)
        return (
            f"Ensemble({particles:,} particles in {d}D, {count} time{'s' * (count > 1)} "
            f"to t={self.times.max():g}, dt={self.dt:.3g}{f', {lost:,} lost' if lost else ''})"
        )
