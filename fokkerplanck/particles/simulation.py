"""The public call that runs particles."""

from __future__ import annotations

from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.particles.ensemble import Ensemble
from fokkerplanck.particles.schedule import Schedule
from fokkerplanck.problem import Problem, check_problem, read_times
from grids import Array

if TYPE_CHECKING:
    from fokkerplanck.particles.runs import Runner

MAX_BYTES = 8e9
MAX_WORK = 1e12  # compiled steps of one coordinate, when the step is chosen for the user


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
    gradient: Any = None,
    executor: Executor | None = None,
) -> Ensemble:
    """Independent paths of dX = μ dt + σ dB, with the problem's walls, killing and source.

    Parameters
    ----------
    problem
        Any `Problem`, in any dimension.
    start
        A `Point`, a function, a frozen ``scipy.stats`` law, a `Density`, or None with a source.
    times
        When to record the positions, in any order.
    particles
        How many. The result may take at most 8 GB.
    dt
        The time step, which is used exactly: each time must be a whole number of steps after
        `t0`. Left out, pilot runs choose one whose bias is below the statistical error.
    method
        ``"euler"`` (Euler–Maruyama; for `Langevin`, the unadjusted algorithm), ``"mala"``
        (Metropolis-adjusted), ``"milstein"`` (strong order 1), ``"platen"`` (weak order 2),
        or ``"baoab"`` (for `Kramers`).
    seed
        Anything that ``numpy.random.default_rng`` takes. The same seed gives the same paths,
        whatever the number of threads or workers.
    t0
        When the run begins: by default 0, or a starting `Density`'s own time.
    gradient
        ∇V, written like any vector coefficient. It saves differencing a potential that is not
        compiled, and is checked against it.
    executor
        Any ``concurrent.futures`` executor, such as Dask's ``client.get_executor()``, to run
        the particles in place of this process's threads.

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
    times, t0 = read_times(times, t0, start)
    particles = read_particles(
        particles, len(times), check_problem(problem, moving=True).box.dimension
    )
    generator, executor = read_seed(seed), read_executor(executor)
    runner, schedule = prepare(
        problem, start, times, t0, particles, dt, generator, method, gradient
    )
    return runner.ensemble(schedule, particles, generator, executor)


def prepare(
    problem: Problem,
    start: Any,
    times: Array,
    t0: float,
    particles: int,
    dt: float | None,
    generator: np.random.Generator,
    method: str,
    gradient: Any,
    tied: bool = False,
) -> tuple[Runner, Schedule]:
    """Compile the problem, and lay out steps of `dt` or choose them."""
    schedule = None if dt is None else Schedule.exact(times, t0, dt)

    # Imported late: these bring in numba and SymPy.
    from fokkerplanck.particles.runs import Runner
    from fokkerplanck.particles.step_size import calibrate

    runner = Runner(problem, start, times, t0, method, gradient, tied)
    if schedule is None:
        schedule = calibrate(runner, particles, generator).schedule(particles)
        if schedule.total * particles > (most := MAX_WORK / runner.program.cost):
            raise AccuracyError(
                f"a bias below the statistical error of {particles:,} particles needs "
                f"dt={schedule.dt:.3g}, which is more than {most:.0e} particle steps. "
                "Use fewer particles, or pass dt."
            )
    return runner, schedule


def read_executor(executor: Any) -> Executor | None:
    if executor is None or isinstance(executor, Executor):
        return executor
    raise TypeError(
        f"executor must be a concurrent.futures.Executor, not {type(executor).__name__}. "
        "For Dask, pass client.get_executor()."
    )


def read_particles(particles: Any, times: int, dimension: int) -> int:
    """The number of particles, if their positions at so many `times` fit in memory."""
    if isinstance(particles, bool) or not isinstance(particles, int | float | np.number):
        raise TypeError(f"particles must be a whole number, not {particles!r:.80}")
    if not (1 <= particles <= MAX_WORK and particles == int(particles)):
        raise ValueError(f"particles must be a whole number from 1 to 1e12; got {particles!r}")
    size = int(particles) * (8 * times * dimension + 12) * (times > 0)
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
