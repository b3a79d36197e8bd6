"""Choose a time step whose bias is below the statistical error.

Pilot runs halve the step until two in a row give nearly the same law. Their difference, in
standard deviations of the statistics compared, bounds the bias of the finer one. Bias goes
as a power of the step and statistical error as 1/√particles, which gives the step to use.
"""

import math
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.particles.failures import JumpError
from fokkerplanck.particles.program import Program
from fokkerplanck.particles.runs import Runner
from fokkerplanck.particles.schedule import Schedule
from grids import Array

FEWEST_STEPS = 16
TEMPORAL_STEPS = 2000  # so that a pulse that lasts 1/2000 of the run is seen
PILOT_SIZES = 2048, 32768
PILOT_WORK = 2e8  # beyond this many steps of one particle, pilots shrink
MAX_PILOT_WORK = 1e10
PILOT_NUMBERS = 2**19  # coordinates kept for each time
PILOT_TIMES = 8
RETRIES = 6  # each after a blow-up, with a quarter of the step


@dataclass(frozen=True, eq=False)
class Calibration:
    """A step `dt` that resolves the motion, and its `bias` in standard deviations."""

    times: Array
    t0: float
    breaks: Array
    dt: float
    bias: float
    longest: float = math.inf
    order: float = 1

    def schedule(self, particles: int, coarsening: int = 1) -> Schedule:
        """Steps for so many particles, with `coarsening` times the bias that they can bear."""
        fraction = min(0.7 * coarsening / (self.bias * math.sqrt(particles)), 1.0) ** (
            1 / self.order
        )
        return _schedule(self.times, self.t0, min(self.dt * fraction, self.longest), self.breaks)


def calibrate(
    runner: Runner,
    particles: int,
    generator: np.random.Generator,
    budget: float = MAX_PILOT_WORK,
    remedy: str = ". Shorten the run, or pass dt.",
) -> Calibration:
    """Run the pilots, or raise AccuracyError if one would cost more than `budget` steps."""
    program, times, t0 = runner.program, runner.times, runner.t0
    problem, span = program.problem, times.max() - t0
    breaks = np.array(problem.breaks.get("t", ()))
    if span == 0:
        return Calibration(times, t0, breaks, 1.0, 1.0)
    asked = np.unique(times[times > t0])
    some = asked[np.linspace(0, len(asked) - 1, PILOT_TIMES).round().astype(int)]
    watched = np.union1d(some, t0 + span * np.array([0.25, 0.5, 0.75]))
    origins = program.admit(runner.supply.draw(PILOT_SIZES[0], generator)[0])
    dt = span / FEWEST_STEPS
    longest = span / TEMPORAL_STEPS if problem.time_dependent else math.inf
    for _ in range(200):
        if _resolves(program, [(t0, origins)], dt, generator, at_start=True):
            break
        dt /= 2

    coarse, found, failures = None, None, 0
    while True:
        schedule = _schedule(watched, t0, dt, breaks)
        work = max(schedule.total, span / dt) * program.cost
        if work * PILOT_SIZES[0] > budget:
            raise AccuracyError(
                f"the motion needs steps below {dt:.3g}, so a trial run of length {span:g} is "
                f"beyond the budget of {budget / program.cost:.1e} particle steps{remedy}"
            )
        size = int(
            np.clip(min(particles, PILOT_WORK / work, PILOT_NUMBERS / len(origins)), *PILOT_SIZES)
        )
        try:
            fine = runner.paths(schedule, size, generator).positions
        except (AccuracyError, ValueError) as error:
            # Too long a step may also throw a particle to where a coefficient is undefined.
            failures += 1
            too_dear = 4 * work * PILOT_SIZES[0] > budget
            if failures > RETRIES or too_dear or program.raised or isinstance(error, JumpError):
                raise
            coarse, found, dt = None, None, dt / 4
            continue
        clouds = [(t, x[: PILOT_SIZES[0]].T) for t, x in zip(watched, fine, strict=True)]
        if program.motion:
            clouds = [(t, program.motion.frame.to_fixed(x, t)) for t, x in clouds]
        if not _resolves(program, clouds, dt, generator):
            coarse, found, dt = None, None, dt / 2
            continue
        if coarse is not None:
            noise = math.sqrt(1 / size + 1 / coarse.shape[1])
            origin = origins.mean(axis=1)
            gap = max(_distance(a, b, origin, particles) for a, b in zip(coarse, fine, strict=True))
            # Among the statistics compared, chance alone gives up to about 4 times the noise.
            if gap <= max(4.5 * noise, 0.05):
                bias = gap / min(2**program.order - 1, 1) + noise
                found = found or Calibration(times, t0, breaks, dt, bias, longest, program.order)
                if dt <= longest:
                    return found
                # Both runs may have stepped over a pulse, so a run that cannot must confirm them.
                coarse, dt = fine, longest
                continue
        coarse, found, dt = fine, None, dt / 2


def _schedule(times: Array, t0: float, dt: float, breaks: Array) -> Schedule:
    # However brief the time between two breaks, its steps shrink with dt.
    least = max(4.0, (times.max() - t0) / dt / 64)
    return Schedule.covering(times, t0, dt, breaks, least)


def _resolves(
    program: Program,
    clouds: list[tuple[float, Array]],
    dt: float,
    generator: np.random.Generator,
    at_start: bool = False,
) -> bool:
    """Whether a typical step is short beside the box, and the drift changes little over it.

    Without this, two runs could agree only because both are scrambled.
    """
    equation, d = program.equation, program.problem.box.dimension
    lower, upper = (bound[:, None] for bound in program.limits)
    lengths, changes = [], []
    with np.errstate(all="ignore"):
        for t, cloud in clouds:
            x = cloud[:, ~np.isnan(cloud[0])][:, : max(64, 2048 // d)]
            if not x.size:
                continue
            drift = equation.drift(x, t, dt) * dt
            normals = generator.standard_normal((equation.sources, x.shape[1]))
            step = drift + equation.kick(x, t, normals * math.sqrt(dt))
            y = x + step
            # A step through a wall tells nothing of the drift, which may be singular there.
            y = np.where(((y > lower) & (y < upper)).all(axis=0), y, x)
            lengths.append(step)
            changes.append(np.broadcast_to(equation.drift(y, t, dt) * dt - drift, x.shape))
        if not lengths:
            return True
        # A quantile, because beside a singular wall the mean square is infinite for any step.
        length, change = (
            np.quantile(np.nan_to_num(np.abs(np.hstack(parts)), posinf=1e300), 0.95, axis=1)
            for parts in (lengths, changes)
        )
    # An axis without noise may start at rest, and then its first step has no length at all.
    noisy = np.any([np.nan_to_num(part).std(axis=1) > 0 for part in lengths], axis=0)
    judged = noisy if at_start else length > 0
    return bool(
        ((change <= 0.5 * length) | ~judged).all() and (length <= np.ravel(upper - lower) / 3).all()
    )


def _distance(coarse: Array, fine: Array, origin: Array, particles: int) -> float:
    """The largest difference between statistics of two clouds (n, d), in standard deviations."""
    alive = fine[~np.isnan(fine[:, 0])]
    centre, scale = origin, np.full(len(origin), np.inf)
    if len(alive) >= 20:
        centre, scale = alive.mean(axis=0), alive.std(axis=0)
        # A coordinate without scatter has no statistical error: ask for 1e-3 of its travel.
        travel = np.abs(centre - origin)
        fixed = scale <= 1e-9 * travel + 1e-12 * np.abs(centre)
        scale = np.where(fixed, 1e-2 * math.sqrt(particles) * travel + 1e-6 * np.abs(centre), scale)
        scale[scale == 0] = np.inf
    with np.errstate(over="ignore", invalid="ignore"):
        a, b = (_statistics((x - centre).T / scale[:, None]) for x in (coarse, fine))
        spread = np.sqrt((a.var(axis=1) + b.var(axis=1)) / 2).clip(0.1)
        return float(np.nan_to_num(np.abs(a.mean(axis=1) - b.mean(axis=1)) / spread, nan=9).max())


def _statistics(u: Array) -> Array:
    """Survival, moments and bounded measures of shape, for standardised points (d, n)."""
    alive = ~np.isnan(u[0])
    u = np.where(alive, u, 0.0)
    pairs = [a * b for a, b in combinations(u[:6], 2)]
    bell = alive / (1 + 4 * u * u)
    if len(u) > 6:
        # In many dimensions, biases that are each too small to see add up in these.
        pairs += [u.mean(axis=0) * math.sqrt(len(u)), (u * u).mean(axis=0) * math.sqrt(len(u))]
    return np.vstack([alive, u, u * u, bell, u * bell, *pairs])
