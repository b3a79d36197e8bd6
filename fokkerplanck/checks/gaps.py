"""The spectral gap, from the autocorrelation of stationary particles.

If Lφ = −λφ, the autocorrelation of φ(X) is exactly exp(−λτ), so one lag τ measures λ with no
fit. The grid supplies φ and the starting law, and the particles alone the decay. In a
reversible problem nothing else may decay more slowly, which tests that λ is the lowest.
"""

import math
from typing import Any

import numpy as np

from fokkerplanck.checks.constants import CONSTANTS, constant
from fokkerplanck.checks.evidence import Evidence, Reading, sample_mean, unchecked
from fokkerplanck.checks.report import Row
from fokkerplanck.checks.runs import OUT_OF_REACH, paired_runs
from fokkerplanck.errors import AccuracyError
from fokkerplanck.problem import Langevin, Problem
from fokkerplanck.questions import stationary
from fokkerplanck.spectral import spectral_gap, spectrum
from grids import Array

DECAY = 0.8  # λτ at which the relative error of λ is least
FEWEST_PARTICLES = 2500  # for a standard error of about 7%
BUDGET = 2e9
TOLERANCE = 1e-3  # asked of the grid: finer than particles can tell


def gap(
    problem: Problem,
    against: Problem,
    particles: int,
    generator: np.random.Generator,
    options: dict[str, Any],
) -> list[Evidence | Row]:
    """The gap, and the constants from the same particles. `options` go to the grid's calls."""
    if problem.loses_mass:
        return _skipped("mass is lost, so there is no stationary law")
    if problem.source or against.source:
        return _skipped("a source adds mass, so there is no stationary law")
    if problem.time_dependent or against.time_dependent:
        return _skipped("the problem depends on time")
    options = options or {"tol": TOLERANCE}
    try:
        estimate = spectral_gap(problem, **options)
        rate, doubt = estimate.value, estimate.error or 0.0
        if not rate > 4 * doubt:
            return _skipped(f"the grid's value, {rate:.3g}, is too near its error")
        law = stationary(problem, **options)
    except (AccuracyError, ValueError) as error:
        return _skipped(f"the grid gives no value: {error}")
    lag = DECAY / rate
    counts = min(particles, FEWEST_PARTICLES), particles
    try:
        runs = paired_runs(against, law, np.array([0, lag]), 0.0, counts, BUDGET, generator)
    except (AccuracyError, ValueError) as error:
        return _skipped(f"{OUT_OF_REACH} (the grid gives {rate:.4g}): {error}")
    paths = [run.positions for run in runs]
    found = [_mode(problem, estimate, paths, options)]
    if _reversible(problem):
        bound = math.exp(-DECAY)
        fine, coarse = map(_autocorrelations, paths)
        remarks = [f"autocorrelation of {name}, and its bound" for name in problem.box.names]
        slack = bound * lag * doubt + 4 * (law.error or 0.0)
        found.append(Evidence("no slower mode", None, bound, slack, fine, coarse, remarks, True))
    clouds = [x[1] for x in paths]
    return found + [constant(name, problem, against, clouds, options) for name in CONSTANTS]


def _mode(
    problem: Problem, rate: Any, paths: list[Array], options: dict[str, Any]
) -> Evidence | Row:
    try:
        mode, lag = spectrum(problem, 2, **options).right[1], DECAY / rate.value
    except (AccuracyError, ValueError) as error:
        return unchecked("gap", None, f"the grid gives no mode: {error}")
    fine, coarse = (_decay_rate(mode, x, lag) for x in paths)
    if fine is None or coarse is None:
        return unchecked("gap", None, "too few particles carry the slowest mode")
    remark = f"{paths[0].shape[1]:,} particles, lag {lag:.3g}"
    return Evidence("gap", None, rate.value, rate.error or 0.0, fine, coarse, [remark])


def _skipped(reason: str) -> list[Evidence | Row]:
    return [unchecked("gap", None, reason), *(unchecked(c, None, "see the gap") for c in CONSTANTS)]


def _decay_rate(mode: Any, paths: Array, lag: float) -> Reading | None:
    """−log|C|/τ, for the autocorrelation C of a mode that may be complex."""
    lost = np.isnan(paths[1, :, :1])
    first = mode.held(*paths[0].T)
    last = mode.held(*np.where(lost, paths[0], paths[1]).T) * ~lost[:, 0]
    power = np.mean(np.abs(first) ** 2)
    correlation = np.mean(last * first.conj()) / power
    size = max(abs(correlation), 1e-300)
    residual = (last - correlation * first) * first.conj() * np.conj(correlation) / size / power
    noise = sample_mean(residual.real)
    # At the expected C: at a measured C near 0, the error would be so wide that anything passed.
    return noise and Reading(
        -math.log(size) / lag, noise.error / (lag * math.exp(-DECAY)), noise.skewness
    )


def _autocorrelations(paths: Array) -> Reading:
    """Of a bounded function of each coordinate."""
    lower, middle, upper = np.quantile(paths[0], [0.1, 0.5, 0.9], axis=0)
    values = np.nan_to_num(np.tanh((paths - middle) / (upper - lower)))
    first, last = values - values.mean(axis=1, keepdims=True)
    power = np.mean(first * first, axis=0)
    correlation = np.mean(first * last, axis=0) / power
    residual = (last - correlation * first) * first / power
    return Reading(correlation, residual.std(axis=0) / math.sqrt(len(first)))


def _reversible(problem: Problem) -> bool:
    balanced = isinstance(problem.model, Langevin) and problem.dynamics.has_gibbs_law
    interval = problem.box.dimension == 1 and not problem.box.periodic
    return (balanced or interval) and not problem.open_walls
