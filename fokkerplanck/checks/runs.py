"""The pair of particle runs behind a check, within a budget of work."""

from typing import Any

import numpy as np

from fokkerplanck.checks.evidence import COARSENING
from fokkerplanck.errors import AccuracyError
from fokkerplanck.particles import Ensemble
from fokkerplanck.particles.failures import JumpError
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
    method: str = "euler",
) -> tuple[Ensemble, Ensemble]:
    """A fine and a coarse run, with as many `particles` (fewest, most) as `budget` allows.

    Raises AccuracyError or ValueError, with the reason, if particles cannot do the job.
    """
    # Imported late: these bring in numba and SymPy.
    from fokkerplanck.particles.runs import Runner
    from fokkerplanck.particles.step_size import MAX_PILOT_WORK, calibrate

    fewest, count = particles
    runner = Runner(problem, start, times, t0, method)
    program = runner.program
    pilots = min(budget / 2, MAX_PILOT_WORK)
    try:
        calibration = calibrate(runner, count, generator, pilots, remedy="")
    except JumpError as jump:
        # Only the Metropolis test feels a jump, and it does not suit every problem.
        try:
            return paired_runs(problem, start, times, t0, particles, budget, generator, "mala")
        except ValueError as error:
            raise ValueError(f"{jump} But {error}") from None
    factor = round(COARSENING ** (1 / program.order))
    while True:
        coarse = calibration.schedule(count, COARSENING)
        work = (factor + 1) * coarse.total * count * program.cost
        if work <= budget:
            fine = coarse.refined(factor)
            return runner.ensemble(fine, count, generator), runner.ensemble(
                coarse, count, generator
            )
        if count == fewest:
            raise AccuracyError(
                f"{count:,} particles need {work / program.cost:.1e} steps in all, beyond the "
                f"budget of {budget / program.cost:.1e}"
            )
        count = max(fewest, count * 3 // 4)
