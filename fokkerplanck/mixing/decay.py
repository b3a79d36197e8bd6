"""Convergence to the stationary law, against the three decay theorems."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fokkerplanck.distances.divergences import dissipation
from fokkerplanck.mixing.course import MEASURES, Course, best_of
from fokkerplanck.mixing.hypotheses import Hypothesis, curved, finite, warmth
from fokkerplanck.mixing.report import Convergence, Decay
from fokkerplanck.problem import Problem, read_times
from fokkerplanck.questions.solver import Solver
from fokkerplanck.questions.stationary import require_equilibrium, stationary
from fokkerplanck.results.density import Density
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.spectral import log_sobolev_constant, poincare_constant
from grids import Array, real_array

_THEOREMS = {
    "χ²": "χ²(t) ≤ exp(−2t/C_PI) χ²(0)",
    "KL": "KL(t) ≤ exp(−2t/C_LSI) KL(0)",
    "W₂²": "W₂²(t) ≤ exp(−2αt) W₂²(0)",
    "TV": "TV ≤ √χ²/2 and TV ≤ √(KL/2)",
}


def convergence(
    problem: Problem,
    start: Any,
    times: Any,
    *,
    epsilon: float | None = 0.01,
    t0: float | None = None,
    tol: float | None = None,
) -> Convergence:
    """How fast a run nears the stationary law π, beside what each theorem promises.

    The bounds are χ²(t) ≤ exp(−2t/C_PI) χ²(0), KL(t) ≤ exp(−2t/C_LSI) KL(0) and, for curvature
    α > 0, W₂²(t) ≤ exp(−2αt) W₂²(0). One whose hypothesis fails is left out, with the reason.

    Parameters
    ----------
    problem, start, times, t0, tol
        As for `evolve`. A `Density` is taken given survival.
    epsilon
        The level to which mixing times are measured; None leaves them out.

    Examples
    --------
    >>> import fokkerplanck as fp
    >>> from scipy import stats
    >>> problem = fp.Problem(fp.Langevin(lambda x: x**2 / 2), fp.Box.space(1))
    >>> found = convergence(problem, stats.norm(2, 1), [0.5, 1], epsilon=None)
    >>> print(found.kl.values.round(5), found.kl.bound.round(5))
    [0.73576 0.27067] [0.73576 0.27067]
    """
    asked, origin = read_times(times, t0, start)
    if epsilon is not None:
        level = real_array(epsilon, "epsilon")
        if level.ndim or not 0 < level < math.inf:
            raise ValueError(f"epsilon must be one positive number, or None; got {epsilon!r}")
        epsilon = float(level)
    solver = Solver(problem, tol)
    require_equilibrium(solver, "convergence", "evolve")
    start = start.normalized() if isinstance(start, Density) else start
    course = Course(problem, start, origin, stationary(problem, tol=tol), tol)
    if solver.returns:
        jumps = Hypothesis(None, "mass is re-injected, so the process is no diffusion")
        poincare = log_sobolev = alpha = jumps
    else:
        poincare = finite("C_PI", poincare_constant, problem)
        log_sobolev, alpha = finite("C_LSI", log_sobolev_constant, problem), curved(problem)

    durations = asked - origin
    steps = 0.01 * np.fmin(durations, poincare.safe)
    run = course.run(np.concatenate([[0], durations, durations - steps, durations + steps]))
    first, count, law = run[0], len(asked), course.law
    densities = list(run[1 : count + 1])
    initial = {name: best_of(measure, first, law) for name, measure in MEASURES.items()}
    beta = warmth(first.profile, law.profile, initial["χ²"])
    promises = {
        "χ²": [_promise("χ²", initial, poincare, 2 / poincare.safe, beta.safe * beta.safe)],
        "KL": [_promise("KL", initial, log_sobolev, 2 / log_sobolev.safe, math.log(beta.safe))],
        "W₂²": [_promise("W₂²", initial, alpha, 2 * alpha.safe, math.nan)],
    }
    promises["TV"] = [promises["χ²"][0].root(4), promises["KL"][0].root(2)]

    decays = []
    for name, measure in MEASURES.items():
        measured = tuple(best_of(measure, density, law) for density in densities)
        known = {**dict(zip(durations.tolist(), measured, strict=True)), 0.0: initial[name]}
        scale = float(np.nan_to_num(poincare.safe, nan=durations.max() or 1.0))
        true = course.mixing_time(measure, epsilon, known, scale) if epsilon else None
        decays.append(
            _decay(name, initial[name], measured, promises[name], durations, epsilon, true)
        )

    def information(p: Density, q: Density) -> Estimate:
        return dissipation(p.profile, q.profile, problem.dynamics, None)

    beside = [best_of(MEASURES["KL"], density, law) for density in run[count + 1 :]]
    warm = f"{'left out, as ' + beta.reason if beta.reason else _warm_start(initial, beta.safe)}"
    notes = [f"χ²(0) ≤ β² and KL(0) ≤ log β: {warm}"]
    notes += ["Re-injection lowers KL too, so dKL/dt is below −I."] * bool(solver.returns)
    return Convergence(
        asked,
        epsilon,
        decays[0],
        decays[1],
        decays[2],
        decays[3],
        tuple(best_of(information, density, law) for density in densities),
        tuple(map(_slope, beside[:count], decays[1].measured, beside[count:], steps)),
        poincare.constant,
        log_sobolev.constant,
        alpha.constant,
        beta.constant,
        tuple(notes),
    )


@dataclass(frozen=True)
class _Promise:
    """`initial` × exp(−`rate` t), unless there is a `reason` against it.

    `warm` is the warm-start bound on `initial`, or NaN.
    """

    initial: float
    rate: float
    warm: float
    reason: str

    def root(self, divisor: float) -> _Promise:
        initial, warm = (math.sqrt(max(x, 0) / divisor) for x in (self.initial, self.warm))
        return _Promise(initial, self.rate / 2, warm, self.reason)

    def time(self, initial: float, epsilon: float) -> float:
        return math.log(max(initial / epsilon, 1)) / self.rate


def _promise(
    name: str, initial: dict[str, Estimate], needs: Hypothesis, rate: float, warm: float
) -> _Promise:
    value, reason = initial[name], needs.reason
    if not (reason or math.isfinite(value)):
        reason = f"{name}(0) is {'infinite' if value == math.inf else 'out of reach'}"
    return _Promise(value + (value.error or 0.0), rate, warm, reason)


def _decay(
    name: str,
    initial: Estimate,
    measured: tuple[Estimate, ...],
    promises: Sequence[_Promise],
    durations: Array,
    epsilon: float | None,
    true: Estimate | None,
) -> Decay:
    kept = [promise for promise in promises if not promise.reason]
    bound = implied = warm = None
    reason = "" if kept else " and ".join(dict.fromkeys(promise.reason for promise in promises))
    if kept:
        bound = np.min([one.initial * np.exp(-one.rate * durations) for one in kept], axis=0)
    if kept and epsilon:
        implied = min(one.time(one.initial, epsilon) for one in kept)
        warm = min((one.time(one.warm, epsilon) for one in kept if one.warm >= 0), default=None)
    true = None if true is None or math.isnan(true) else true
    return Decay(name, _THEOREMS[name], initial, measured, bound, reason, true, implied, warm)


def _warm_start(initial: dict[str, Estimate], beta: float) -> str:
    pairs = (initial["χ²"], beta * beta), (initial["KL"], math.log(beta))
    return ", ".join(f"{value:.6g} ≤ {bound:.6g}" for value, bound in pairs)


def _slope(before: Estimate, now: Estimate, after: Estimate, step: float) -> Estimate:
    """A central difference. Its error takes each derivative to exceed the last by a like factor."""
    if not (step and math.isfinite(before + now + after)):
        return Estimate(math.nan)
    change, bend = (after - before) / 2, after - 2 * now + before
    if now.error is None:
        return Estimate(change / step)
    error = bend**2 / max(abs(change), abs(bend), 1e-300) + 1e-4 * abs(change)
    return Estimate(change / step, (error + ((before.error or 0) + (after.error or 0)) / 2) / step)
