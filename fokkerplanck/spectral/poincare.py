"""The best constant in Var f ≤ C E(f, f)."""

from __future__ import annotations

import math
from typing import Any

from fokkerplanck.errors import AccuracyError
from fokkerplanck.questions.solver import Solver
from fokkerplanck.questions.stationary import require_equilibrium
from fokkerplanck.refinement.ladder import Resolution
from fokkerplanck.results.estimate import Constant
from fokkerplanck.spectral.eigenvalues import ask
from fokkerplanck.spectral.measures import Measure, along_ridge, by_factors, read_measure
from fokkerplanck.spectral.rates import Rates
from fokkerplanck.spectral.symmetric_part import dirichlet_search, noiseless_coordinate
from fokkerplanck.spectral.witnesses import slowest_mode, tail_tilt


def poincare_constant(
    p: Any,
    *,
    support: Any = None,
    tol: float | None = None,
    resolution: Resolution | None = None,
    estimate_error: bool = False,
) -> Constant:
    """The least C with Var f ≤ C E(f, f) for all f; `inf` if there is none.

    It is one over the gap of the symmetric part of the generator.

    Parameters
    ----------
    p
        A `Problem`, with E(f, f) = ∫ ∇f·D∇f dπ. Or a law, with D = I: a `Density`, a frozen
        `scipy.stats` law, or a list with one such law for each axis.
    support
        ``(lower, upper)``, or one such pair for each axis, to which a law is restricted.
    tol, resolution, estimate_error
        As for `spectrum`.

    Examples
    --------
    >>> from scipy import stats
    >>> round(poincare_constant(stats.logistic()), 5), poincare_constant(stats.cauchy()).value
    (4.0, inf)
    """
    if resolution is None and (product := by_factors(poincare_constant, p, support, tol)):
        return product
    measure = read_measure(p, support)
    solver = measure.solver(tol, resolution)
    require_equilibrium(solver, "poincare_constant", "decay_rate")
    if witness := noiseless_coordinate(solver):
        return Constant.infinite("C_PI", measure.form, "noiseless", lambda: witness)
    search = dirichlet_search(solver)
    if turned := along_ridge(poincare_constant, measure, search):
        return turned
    found = ask(search, estimate_error, lambda rates: reciprocal(rates, measure))
    return within_tolerance(found, solver)


def reciprocal(rates: Rates, measure: Measure) -> Constant:
    """The Poincaré constant that belongs to a gap."""
    gap = float(rates.values[0])
    if gap == 0:
        return Constant.infinite("C_PI", measure.form, "tail", lambda: tail_tilt(rates.search))
    error = None
    if rates.errors is not None:
        least = gap - float(rates.errors[0])
        error = (1 + measure.inherited) / least - 1 / gap if least > 0 else math.inf
    return Constant(
        1 / gap,
        error,
        rates.resolution,
        name="C_PI",
        form=measure.form,
        upper=1 / gap + (error or 0.0),
        attained=bool(rates.discrete),
        candidate="gap" if rates.discrete else "tail",
        find_witness=lambda: slowest_mode(rates),
    )


def within_tolerance(found: Constant, solver: Solver) -> Constant:
    """Refuse a constant whose whole error, with what no grid can mend, is too large."""
    if not solver.grid and (found.error or 0.0) > solver.accuracy.settle * found.value:
        raise AccuracyError(
            f"an error of {solver.accuracy.settle:g} is out of reach: the law, or its far tail, "
            f"is known too roughly. .best holds {found!r}; pass a larger tol, or a finite domain.",
            found,
        )
    return found
