"""Means and histograms of particles whose paths are not kept."""

from __future__ import annotations

import math
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fokkerplanck.particles.recorders import Tally
from fokkerplanck.particles.simulation import prepare, read_executor, read_particles, read_seed
from fokkerplanck.problem import Coefficient, Grid, Problem, check_problem, read_times
from grids import Array
from grids.box import axis_index

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_BINS = 10**7  # over all times


@dataclass(frozen=True, repr=False, eq=False)
class Observations:
    """What `observe` accumulated. Every array has the times for its first axis.

    Attributes
    ----------
    means, errors
        By name: each observable's mean over the particles that are there, and its standard
        error. They are NaN when too few are left.
    counts
        The number of those particles.
    mass
        What they carry.
    histogram
        The density in each cell of `bins`, which integrates to the mass in those cells.
    particles, dt
        Of the run.
    """

    times: Array
    means: dict[str, Array]
    errors: dict[str, Array]
    counts: Array
    mass: Array
    bins: Grid | None
    histogram: Array | None
    particles: int
    dt: float

    def plot(self, ax: Axes | None = None) -> Axes:
        """The means against time or, if there are none, the histograms on their first axis."""
        from fokkerplanck.plots.ensembles import plot_histograms, plot_means

        if self.means or self.bins is None or self.histogram is None:
            return plot_means(self.times, self.means or {"mass": self.mass}, self.errors, ax)
        return plot_histograms(self.times, self.histogram, self.bins, ax)

    def __repr__(self) -> str:
        what = ", ".join([*map(repr, self.means), *["a histogram"] * (self.bins is not None)])
        return (
            f"Observations({what or 'the mass'} of {self.particles:,} particles "
            f"to t={self.times.max():g}, dt={self.dt:.3g})"
        )


def observe(
    problem: Problem,
    start: Any,
    times: Any,
    observables: Mapping[str, Any] | None = None,
    *,
    bins: Grid | None = None,
    particles: int,
    dt: float | None = None,
    method: str = "euler",
    seed: Any = None,
    t0: float | None = None,
    gradient: Any = None,
    executor: Executor | None = None,
) -> Observations:
    """Run the particles of `simulate`, and keep only statistics. Memory does not grow with them.

    Parameters
    ----------
    observables
        Scalar functions by name, written like coefficients.
    bins
        A `Grid` over some or all of the problem's axes, for a histogram at each time. There may
        be 1e7 cells over all times.

    The other arguments are as for `simulate`, and the same seed gives the same paths.

    Examples
    --------
    >>> from fokkerplanck import SDE, Box, Point
    >>> problem = Problem(SDE(0, noise=1), Box.space(1))
    >>> seen = observe(problem, Point(0), [1, 2], {"x²": np.square}, particles=10**6, dt=1, seed=0)
    >>> seen.means["x²"].round(1), seen.errors["x²"].round(4)
    (array([1., 2.]), array([0.0014, 0.0028]))
    """
    box = check_problem(problem, moving=True).box
    times, t0 = read_times(times, t0, start)
    particles, generator = read_particles(particles, 0, 0), read_seed(seed)
    executor, observables = read_executor(executor), {} if observables is None else observables
    if not isinstance(observables, Mapping):
        raise TypeError(
            f"observables must map names to functions, as in {{'energy': f}}; "
            f"got {observables!r:.80}"
        )
    functions = [
        Coefficient(f, f"the observable {k}", box).scalar() for k, f in observables.items()
    ]
    tally = Tally(times, functions, _read_bins(bins, box.names, len(times)))
    runner, schedule = prepare(
        problem, start, times, t0, particles, dt, generator, method, gradient
    )
    runner.record(tally, schedule, particles, generator, executor)
    counts, means, squares = tally.total
    with np.errstate(invalid="ignore", divide="ignore"):
        means = np.where(counts > 0, means, np.nan)
        errors = np.where(counts > 1, np.sqrt(squares / (counts * (counts - 1.0))), np.nan)
    weight = runner.supply.mass / particles
    return Observations(
        times,
        dict(zip(observables, means, strict=True)),
        dict(zip(observables, errors, strict=True)),
        counts,
        counts * weight,
        bins,
        None if bins is None else tally.histogram * (weight / bins.volumes),
        particles,
        schedule.dt,
    )


def _read_bins(bins: Any, names: tuple[str, ...], times: int) -> dict[int, Array]:
    """The edges, by the number of the problem's axis."""
    if bins is None:
        return {}
    if not isinstance(bins, Grid):
        raise TypeError(f"bins must be a Grid, as in Grid({names[0]}=(0, 1, 50)); got {bins!r:.80}")
    if times * math.prod(bins.shape) > MOST_BINS:
        raise ValueError(
            f"bins has {math.prod(bins.shape):,} cells at each of {times:,} times; "
            f"the limit is {MOST_BINS:,} in all"
        )
    return {axis_index(names, name): x for name, x in zip(bins.names, bins.edges, strict=True)}
