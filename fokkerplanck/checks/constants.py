"""The Poincaré and log-Sobolev constants, as ratios over a sample of stationary particles.

The grid supplies the witness f. The particles supply the law, and their own problem supplies D.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fokkerplanck.checks.evidence import Evidence, Reading, sample_mean, unchecked
from fokkerplanck.checks.report import Row
from fokkerplanck.errors import AccuracyError
from fokkerplanck.particles.calculus import Differences, times
from fokkerplanck.particles.equation import Equation, interior
from fokkerplanck.problem import Problem
from fokkerplanck.spectral import log_sobolev_constant, poincare_constant
from grids import Array

SLACK = 3e-3  # for a witness 1 + εφ, whose ratio is the constant's only as ε → 0
SAMPLE = 100_000, 50_000, 20_000  # in 1D, 2D and above, where a witness is dear to evaluate


def _variance(f: Array) -> Array:
    return np.asarray((f - f.mean()) ** 2)


def _half_entropy(f: Array) -> Array:
    """Terms of Ent f²/2 in which an error of the normaliser cancels to first order."""
    square = f * f
    ratio = np.maximum(square / square.mean(), 1e-300)
    return np.asarray(square.mean() * (ratio * np.log(ratio) - (ratio - 1)) / 2)


CONSTANTS: dict[str, tuple[Callable[..., Any], Callable[[Array], Array], str]] = {
    "Poincaré constant": (poincare_constant, _variance, "Var f/E(f, f)"),
    "log-Sobolev constant": (log_sobolev_constant, _half_entropy, "Ent f²/2E(f, f)"),
}


def constant(
    name: str, problem: Problem, against: Problem, clouds: list[Array], options: dict[str, Any]
) -> Evidence | Row:
    """`clouds` are the fine and the coarse particles (n, d); `options` go to the grid's call."""
    question, terms, formula = CONSTANTS[name]
    try:
        found = question(problem, **options)
        if found == np.inf:
            return unchecked(name, None, "it is infinite, which no sample can show")
        witness = found.witness
    except (AccuracyError, ValueError) as error:
        return unchecked(name, None, f"the grid gives no value: {error}")
    fine, coarse = (_ratio(getattr(witness, "held", witness), terms, against, x) for x in clouds)
    if fine is None or coarse is None:
        return unchecked(name, None, "its witness varies where too few particles go")
    # A witness only approaches a supremum that is set in the tails.
    bound = found.candidate == "tail"
    remark = f"{formula} of the witness{', and its bound' * bound}"
    # An error in the witness lowers its ratio at second order only.
    doubt = (found.error or 0.0) + found * (SLACK + min(getattr(witness, "error", 0) or 0, 0.02))
    return Evidence(name, None, found.value, doubt, fine, coarse, [remark], bound)


def _ratio(
    witness: Callable[..., Any], terms: Callable[[Array], Array], problem: Problem, cloud: Array
) -> Reading | None:
    x = cloud[~np.isnan(cloud[:, 0])][: SAMPLE[min(cloud.shape[1], 3) - 1]].T
    if not x.size:
        return None
    calculus, reach = Differences(*interior(problem.box)), 1e-3 * x.std(axis=1, keepdims=True)
    slopes = np.stack(list(calculus.partials(lambda y: witness(*y), x, lambda: reach)))
    with np.errstate(all="ignore"):
        energy = (slopes * times(Equation(problem, calculus).diffusion(x, 0.0), slopes)).sum(axis=0)
        spread = terms(witness(*x))
        ratio = spread.mean() / energy.mean()
        noise = sample_mean((spread - ratio * energy) / energy.mean())
    if noise is None or energy.max() > 0.05 * energy.sum():
        return None
    return Reading(ratio, noise.error, noise.skewness)
