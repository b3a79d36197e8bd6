"""The public call that runs particles."""

from dataclasses import replace
from typing import Any

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.particles.ensemble import Ensemble
from fokkerplanck.particles.origins import Origin
from fokkerplanck.particles.schedule import Schedule
from fokkerplanck.particles.schemes import SCHEMES
from fokkerplanck.problem import Problem, check_problem, read_times

MAX_BYTES = 8e9
MAX_WORK = 1e12  # compiled steps of one coordinate, when the step is chosen for the user
SOURCE_REFUSAL = (
    "particles cannot follow a problem with a source: their number is fixed, and a source "
    "creates mass. Use evolve, or Absorbing(reinject=...) to put back what leaves."
)


def simulate(
    problem: Problem,
    start: Any,
    times: Any,
    *,
    particles: int,
    dt: float | None = None,
    method: str = "euler",
    seed: Any = None,
    t0: float | None = None,
) -> Ensemble:
    """Independent paths of dX = μ dt + σ dB, with the problem's walls and killing.

    Parameters
    ----------
    problem
        Any `Problem` without a source.
    start
        A `Point`, a function, a frozen ``scipy.stats`` law or a `Density`.
    times
        When to record the positions, in any order.
    particles
        How many. The result may take at most 8 GB.
    dt
        The time step, which is used exactly: each time must be a whole number of steps after
        `t0`. Left out, pilot runs choose one whose bias is below the statistical error.
    method
        ``"euler"``, for Euler–Maruyama.
    seed
        Anything that ``numpy.random.default_rng`` takes. The same seed gives the same paths,
        whatever the number of threads.
    t0
        When the run begins: by default 0, or a starting `Density`'s own time.

    Raises
    ------
    AccuracyError
        If the particles blow up, or no step can be chosen within the work limit.

    Examples
    --------
    >>> from fokkerplanck import SDE, Box, Point
    >>> problem = Problem(SDE(lambda x: -x, noise=1), Box.space(1))
    >>> ensemble = simulate(problem, Point(2), [1, 3], particles=10_000, seed=0)
    >>> ensemble.positions.shape, bool(abs(ensemble.positions[0].mean() - 2 / np.e) < 0.03)
    ((2, 10000, 1), True)
    """
    if check_problem(problem).source:
        raise ValueError(SOURCE_REFUSAL)
    if not isinstance(method, str) or method not in SCHEMES:
        raise ValueError(f"unknown method {method!r}; use {', '.join(map(repr, SCHEMES))}")
    times, t0 = read_times(times, t0, start)
    particles = read_particles(particles, len(times), problem.box.dimension)
    generator = read_seed(seed)
    schedule = None if dt is None else Schedule.exact(times, t0, dt)
    origin = Origin(start, problem)

    # Imported late: these bring in numba and SymPy.
    from fokkerplanck.particles.blocks import run
    from fokkerplanck.particles.program import Program
    from fokkerplanck.particles.step_size import calibrate

    program = Program(problem, origin, (t0, times.max()), SCHEMES[method])
    if schedule is None:
        schedule = calibrate(program, times, t0, particles, generator).schedule(particles)
        if schedule.total * particles * program.cost > MAX_WORK:
            raise AccuracyError(
                f"a bias below the statistical error of {particles:,} particles needs "
                f"dt={schedule.dt:.3g}, which is more than {MAX_WORK / program.cost:.0e} particle "
                "steps. Use fewer particles, or pass dt."
            )
    ensemble = run(program, times, schedule, particles, generator)
    return ensemble if dt is None else replace(ensemble, dt=float(dt))


def read_particles(particles: Any, times: int, dimension: int) -> int:
    """The number of particles, if their output fits in memory."""
    if isinstance(particles, bool) or not isinstance(particles, int | float | np.number):
        raise TypeError(f"particles must be a whole number, not {particles!r:.80}")
    if not (1 <= particles < np.inf and particles == int(particles)):
        raise ValueError(f"particles must be a whole number, at least 1; got {particles!r}")
    size = int(particles) * (8 * times * dimension + 12)
    if size > MAX_BYTES:
        raise ValueError(
            f"{int(particles):,} particles at {times:,} times in {dimension}D are too large for "
            f"memory: {size / 1e9:,.1f} GB, and the limit is {MAX_BYTES / 1e9:g} GB. "
            "Use fewer particles or times."
        )
    return int(particles)


def read_seed(seed: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"seed must be None, a non-negative integer or a NumPy Generator; got {seed!r:.80}"
        ) from None
