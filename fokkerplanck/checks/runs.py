"""The pair of particle runs behind a check, within a budget of work."""

from typing import Any

import numpy as np

from fokkerplanck.checks.evidence import COARSENING
from fokkerplanck.errors import AccuracyError
from fokkerplanck.particles import Ensemble
from fokkerplanck.problem import Problem
from grids import Array

OUT_OF_REACH = "out of the particles' reach"


def paired_runs(
    problem: Problem,
    start: Any,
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
    from fokkerplanck.particles.runs import Runner
    from fokkerplanck.particles.step_size import MAX_PILOT_WORK, calibrate

    fewest, count = particles
    runner = Runner(problem, start, times, t0)
    program = runner.program
    pilots = min(budget / 2, MAX_PILOT_WORK)
    calibration = calibrate(runner, count, generator, pilots, remedy="")
    while True:
        coarse = calibration.schedule(count, COARSENING)
        work = (COARSENING + 1) * coarse.total * count * program.cost
        if work <= budget:
            fine = coarse.refined(COARSENING)
            return runner.ensemble(fine, count, generator), runner.ensemble(
                coarse, count, generator
            )
        if count == fewest:
            raise AccuracyError(
                f"{count:,} particles need {work / program.cost:.1e} steps in all, beyond the "
                f"budget of {budget / program.cost:.1e}"
            )
        count = max(fewest, count * 3 // 4)
