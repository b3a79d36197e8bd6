"""The constant that a theorem needs, or the reason why the theorem does not apply."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fokkerplanck.distances.divergences import diffusion_matrix
from fokkerplanck.distances.far.rises import Beyond
from fokkerplanck.distances.integrands import Sample
from fokkerplanck.distances.readings import Reading
from fokkerplanck.errors import AccuracyError
from fokkerplanck.problem import Problem
from fokkerplanck.refinement.peaks import FAR, LogFunction, bounded, find_peaks
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.profile import Profile
from fokkerplanck.spectral.curvature import curvature
from grids import Array, lattice


@dataclass(frozen=True)
class Hypothesis:
    """A constant. `reason` is empty if it yields a bound, and `safe` is then its cautious end."""

    constant: Estimate | None
    reason: str = ""
    safe: float = math.nan


def finite(name: str, find: Callable[[Any], Estimate], p: Any) -> Hypothesis:
    """That a functional inequality holds."""
    try:
        constant = find(p)
    except AccuracyError as error:
        return Hypothesis(None, f"{name} is out of reach: {error}")
    if math.isinf(constant):
        return Hypothesis(constant, f"{name} is infinite")
    return Hypothesis(constant, safe=constant + (constant.error or 0.0))


def curved(problem: Problem, name: str = "the curvature α") -> Hypothesis:
    """That the curvature is positive, in a metric that is a multiple of the Euclidean one."""
    dynamics, d = problem.dynamics, problem.box.dimension
    try:
        alpha = curvature(problem)
    except (AccuracyError, ValueError) as error:
        return Hypothesis(None, f"{name} is not known: {error}")
    if not (safe := alpha - (alpha.error or 0.0)) > 0:
        return Hypothesis(alpha, f"{name} is {alpha:.6g}, which is not positive")
    if not dynamics.varying:
        tensor = diffusion_matrix(dynamics, 0.0)(list(np.zeros((d, 1))))[..., 0]
        if np.allclose(tensor / tensor[0, 0], np.eye(d), rtol=0, atol=1e-12):
            return Hypothesis(alpha, safe=safe)
    return Hypothesis(alpha, "D is not a constant multiple of I, so α contracts another metric")


def warmth(start: Profile, law: Profile, chi2: Estimate | None) -> Hypothesis:
    """That β = sup p₀/π is finite."""
    unbounded = Hypothesis(Estimate(math.inf, 0.0), "p₀/π is unbounded")
    if chi2 == math.inf:
        return unbounded
    p, q = Reading.of(start), Reading.of(law)
    box = start.domain if start.exact else start.grid.box

    def log_ratio(points: Sequence[Array]) -> Array:
        sample = Sample(p, q, points, ())
        above, below = sample.logs
        # Far out, the difference is lost to rounding or to underflow.
        lost = sample.unsure | (below < -1e7) | (np.abs(np.minimum(above, below) + 725) < 25)
        return np.where(lost | (below == -np.inf), -np.inf, above - below)

    function = bounded(log_ratio, box)
    if not start.layout:
        ratios = np.broadcast_to(function(start.grid.points), start.grid.shape)
        return Hypothesis(Estimate(math.exp(ratios.max())), safe=math.exp(ratios.max()))
    peaks = find_peaks(function, box, [x[:: 1 + len(x) // 16] for x in start.grid.centres])
    unknown = Hypothesis(None, "p₀/π is largest in a tail where it is not known")
    with np.errstate(all="ignore"):
        beyond = Beyond.of(p, q)
        if beyond and beyond.endless(beyond.ratios - beyond.doubts, 0.01):
            return unbounded
    if peaks is None:
        return unknown
    place, height = _summit(function, peaks.places[:, 0], start)
    if beyond and beyond.exceeds(height):
        return unknown
    line = list((start.peak + np.outer([0.5, 1, 1.05], place - start.peak)).T)
    before, _, after = function(line)
    with np.errstate(all="ignore"):
        sample = Sample(p, q, line, ())
        doubt = float(np.exp(np.subtract(sample.doubts, sample.logs))[:, 1].sum())
    far = not start.grid.box.encloses(list(place)).all()
    cut_short = after == -np.inf and law.domain.encloses(line)[2] and (far or doubt > 0.01)
    if height > 700 or ((cut_short or np.abs(place).max() > FAR / 100) and height > before + 1e-3):
        return unbounded if start.exact and law.exact else unknown
    error = math.exp(height) * (doubt + 1e-8 + (height - before) * cut_short)
    return Hypothesis(Estimate(math.exp(height), error), safe=math.exp(height) + error)


def _summit(function: LogFunction, place: Array, start: Profile) -> tuple[Array, float]:
    """The top of a peak that `find_peaks` has found, which stops short of it."""
    reach = np.ptp(start.grid.box.bounds, axis=1) / 8
    for _ in range(60):
        nodes = [
            x + size * np.array([0, -1, -0.5, 0.5, 1]) for x, size in zip(place, reach, strict=True)
        ]
        values = np.broadcast_to(function(lattice(nodes)), (5,) * len(place))
        best = np.unravel_index(values.argmax(), values.shape)
        place = np.array([line[i] for line, i in zip(nodes, best, strict=True)])
        if values.max() - values.min() < 1e-10:
            break
        reach = reach / 2
    return place, float(values.max())
