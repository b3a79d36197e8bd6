"""The public call that sets the grid against particles."""

import math
from typing import Any

import numpy as np

from fokkerplanck.checks.evidence import Evidence, unchecked
from fokkerplanck.checks.gaps import gap
from fokkerplanck.checks.laws import law, survival
from fokkerplanck.checks.moments import moments
from fokkerplanck.checks.report import CrossCheck, Row
from fokkerplanck.checks.runs import OUT_OF_REACH, paired_runs
from fokkerplanck.errors import AccuracyError
from fokkerplanck.particles import Ensemble
from fokkerplanck.particles.simulation import MAX_WORK, read_particles, read_seed
from fokkerplanck.problem import Problem, check_problem, read_times
from fokkerplanck.questions import evolve
from fokkerplanck.results.starts import check_start
from grids import Box

FALSE_ALARM_RATE = 1e-3
PARTICLES = 2000, 100_000  # the fewest and the most that are taken by default
BUDGET = 5e9  # compiled steps of one coordinate
MOST_NUMBERS = 25_000_000  # in the output of a run of the default size


def cross_check(
    problem: Problem,
    start: Any,
    times: Any,
    *,
    particles: int | None = None,
    seed: Any = None,
    against: Problem | None = None,
    t0: float | None = None,
) -> CrossCheck:
    """Set the grid against particles: the law, the moments, the gap and the constants.

    If both are right, the report fails for at most one seed in a thousand.

    Parameters
    ----------
    problem, start, times, t0
        As for `evolve`.
    particles
        By default 100,000, or as few as 2,000 if that takes more than 5e9 particle steps.
    seed
        Anything that ``numpy.random.default_rng`` takes.
    against
        The `Problem` that the particles follow, by default the same.

    Returns
    -------
    CrossCheck
        Each row is passed, failed, or not checked with the reason.

    Examples
    --------
    >>> from fokkerplanck import Langevin, Point
    >>> problem = Problem(Langevin(lambda x: x**2 / 2), Box.space(1))
    >>> cross_check(problem, Point(1), [0.5], particles=10_000, seed=0)
    CrossCheck(passed: 7 passed, 0 failed, 0 not checked)
    """
    against = _read_against(check_problem(problem, moving=True), against)
    times, t0 = read_times(times, t0, start)
    later, d = np.unique(times[times > t0]), problem.box.dimension
    if particles is None:
        most = int(np.clip(MOST_NUMBERS // (len(times) * d), *PARTICLES))
        counts, budget = (PARTICLES[0], most), BUDGET
    else:
        most = read_particles(particles, 2 * len(later), d)
        counts, budget = (most, most), MAX_WORK
    generator = read_seed(seed)
    if start is not None:
        check_start(start, problem.at(t0) if problem.box.moving else problem)
    options: dict[str, Any] = {} if isinstance(problem.domain, Box) else {"estimate_error": True}

    found: list[Evidence | Row] = []
    if times.min() == t0:
        found.append(unchecked("law", t0, "nothing has moved yet"))
    fine = None
    try:
        run = evolve(problem, start, later, t0=t0, **options) if len(later) else None
    except AccuracyError as error:
        run = None
        found += [unchecked("law", t, f"the grid gives no answer: {error}") for t in later.tolist()]
    if run is not None:
        try:
            fine, coarse = paired_runs(against, start, later, t0, counts, budget, generator)
        except (AccuracyError, ValueError) as error:
            found += [unchecked("law", t, f"{OUT_OF_REACH}: {error}") for t in later.tolist()]
        else:
            leaky = any(p.loses_mass or p.source for p in (problem, against))
            mass = (fine.weight or 0.0) * fine.positions.shape[1]
            for k, t in enumerate(later.tolist()):
                clouds = [fine.positions[k], coarse.positions[k]]
                found.append(law(run[k], t, clouds, mass))
                found += [survival(run[k], t, clouds, mass)] if leaky else []
                found += moments(run[k], t, clouds)
    return _report(found + gap(problem, against, most, generator, options), fine)


def _read_against(problem: Problem, against: object) -> Problem:
    if against is None:
        return problem
    if not isinstance(against, Problem):
        raise TypeError(f"against must be a Problem(model, domain), not {type(against).__name__}")
    if against.box.names != problem.box.names:
        raise ValueError(
            f"against must have the axes of the problem, {problem.box.names}; "
            f"it has {against.box.names}"
        )
    return against


def _report(found: list[Evidence | Row], run: Ensemble | None) -> CrossCheck:
    """Judge each row with an equal share of the false-alarm rate (Bonferroni)."""
    tests = sum(isinstance(item, Evidence) for item in found)
    rows = [
        item if isinstance(item, Row) else item.judge(FALSE_ALARM_RATE / tests) for item in found
    ]
    particles, dt = (run.positions.shape[1], run.dt) if run else (0, math.nan)
    return CrossCheck(tuple(rows), particles, dt, FALSE_ALARM_RATE)
