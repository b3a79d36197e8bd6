"""The pair of particle runs behind a check, within a budget of work."""

import numpy as np

from fokkerplanck.checks.evidence import COARSENING
from fokkerplanck.errors import AccuracyError
from fokkerplanck.particles import Ensemble
from fokkerplanck.particles.origins import Origin
from fokkerplanck.particles.schemes import euler
from fokkerplanck.problem import Problem
from grids import Array

OUT_OF_REACH = "out of the particles' reach"


def paired_runs(
    problem: Problem,
    start: Origin,
    times: Array,
    t0: float,
    particles: tuple[int, int],
    budget: float,
    generator: np.random.Generator,
) -> tuple[Ensemble, Ensemble]:
    """A fine and a coarse run, with as many `particles` (fewest, most) as `budget` allows.

    Raises AccuracyError or ValueError, with the reason, if particles cannot do the job.
    """
    # Imported late: these bring in numba and SymPy.
    from fokkerplanck.particles.blocks import run
    from fokkerplanck.particles.program import Program
    from fokkerplanck.particles.step_size import MAX_PILOT_WORK, calibrate

    fewest, count = particles
    program = Program(problem, start, (t0, times.max()), euler)
    pilots = min(budget / 2, MAX_PILOT_WORK)
    calibration = calibrate(program, times, t0, count, generator, pilots, remedy="")
    while True:
        coarse = calibration.schedule(count, COARSENING)
        work = (COARSENING + 1) * coarse.total * count * program.cost
        if work <= budget:
            fine = coarse.refined(COARSENING)
            return (
                run(program, times, fine, count, generator),
                run(program, times, coarse, count, generator),
            )
        if count == fewest:
            raise AccuracyError(
                f"{count:,} particles need {work / program.cost:.1e} steps in all, beyond the "
                f"budget of {budget / program.cost:.1e}"
            )
        count = max(fewest, count * 3 // 4)
