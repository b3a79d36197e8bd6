"""Two ensembles that are driven by the same Brownian motions."""

from __future__ import annotations

from collections.abc import Iterator
from concurrent.futures import Executor
from copy import deepcopy
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fokkerplanck.particles.ensemble import Ensemble
from fokkerplanck.particles.simulation import prepare, read_executor, read_particles, read_seed
from fokkerplanck.problem import Problem, check_problem, read_times
from grids import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class Coupling:
    """Particle i of `first` and particle i of `second` felt the same noise. It unpacks to both."""

    first: Ensemble
    second: Ensemble

    @property
    def times(self) -> Array:
        return self.first.times

    @property
    def distances(self) -> Array:
        """(times, particles): Euclidean, the short way round a period; NaN once either is lost."""
        gaps = self.first.shortest(self.second.positions - self.first.positions)
        return np.asarray(np.linalg.norm(gaps, axis=-1))

    def plot(self, ax: Axes | None = None) -> Axes:
        """The largest and the root-mean-square distance against time."""
        from fokkerplanck.plots.ensembles import plot_distances

        return plot_distances(self.times, self.distances, ax)

    def __iter__(self) -> Iterator[Ensemble]:
        return iter((self.first, self.second))

    def __repr__(self) -> str:
        return f"Coupling({self.first.positions.shape[1]:,} pairs to t={self.times.max():g})"


def couple(
    problem: Problem,
    first: Any,
    second: Any,
    times: Any,
    *,
    particles: int,
    against: Problem | None = None,
    dt: float | None = None,
    method: str = "euler",
    seed: Any = None,
    t0: float | None = None,
    gradient: Any = None,
    executor: Executor | None = None,
) -> Coupling:
    """The synchronous coupling: two ensembles with the same steps and the same noise.

    For `Langevin` with a constant mobility and curvature α, every pair's distance falls at
    least as fast as exp(−αt).

    Parameters
    ----------
    first, second
        The two starts. They are drawn with the same random numbers.
    against
        The `Problem` that the second ensemble follows, by default the same. It must have as many
        Brownian motions. Neither may have a source.
    gradient
        Of the potential of `problem`.

    The other arguments are as for `simulate`.

    Examples
    --------
    >>> from fokkerplanck import Box, Langevin, Point
    >>> problem = Problem(Langevin(lambda x: x**2 / 2), Box.space(1))
    >>> couple(problem, Point(0), Point(1), 1, particles=3, dt=0.001).distances.round(3)
    array([[0.368, 0.368, 0.368]])
    """
    other = problem if against is None else against
    d = max(check_problem(p, moving=True).box.dimension for p in (problem, other))
    if problem.source or other.source:
        raise ValueError("particles that a source makes cannot be coupled; leave it out")
    times, t0 = read_times(times, t0, first)
    particles = read_particles(particles, 2 * len(times), d)
    generator, executor = read_seed(seed), read_executor(executor)
    sides = [(problem, first, gradient), (other, second, gradient if other is problem else None)]
    runners, schedules = zip(
        *(
            prepare(p, start, times, t0, particles, dt, generator, method, slope, tied=True)
            for p, start, slope in sides
        ),
        strict=True,
    )
    counts = [runner.program.equation.sources for runner in runners]
    if counts[0] != counts[1]:
        raise ValueError(
            f"the problem has {counts[0]} Brownian motions and against has {counts[1]}, so they "
            "cannot share them. Give one of them a noise matrix with columns of zeros."
        )
    schedule, twin = schedules[0].finer(schedules[1]), deepcopy(generator)
    return Coupling(
        runners[0].ensemble(schedule, particles, generator, executor),
        runners[1].ensemble(schedule, particles, twin, executor),
    )
