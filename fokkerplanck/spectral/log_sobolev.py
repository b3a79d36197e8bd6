"""The best constant in Ent f² ≤ 2C E(f, f)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from fokkerplanck.errors import AccuracyError
from fokkerplanck.questions.solver import Solver
from fokkerplanck.questions.stationary import explaining_escape, require_equilibrium
from fokkerplanck.refinement.ladder import Resolution
from fokkerplanck.results.estimate import Constant
from fokkerplanck.spectral.criteria import bakry_emery, hardy, upper_weight
from fokkerplanck.spectral.eigenvalues import rates_of
from fokkerplanck.spectral.extremals import Extremal, Hunt, on_grid
from fokkerplanck.spectral.measures import Measure, along_ridge, by_factors, read_measure
from fokkerplanck.spectral.poincare import reciprocal, within_tolerance
from fokkerplanck.spectral.rates import Rates
from fokkerplanck.spectral.search import Search
from fokkerplanck.spectral.symmetric_part import dirichlet_search, noiseless_coordinate
from fokkerplanck.spectral.witnesses import near_constant, tail_tilt


def log_sobolev_constant(
    p: Any,
    *,
    support: Any = None,
    tol: float | None = None,
    resolution: Resolution | None = None,
    estimate_error: bool = False,
) -> Constant:
    """The least C with Ent f² ≤ 2C E(f, f) for all f; `inf` if there is none.

    It is the largest of the Poincaré constant, the ratio of a non-constant extremal, and the
    limit in the tails; `.candidate` says which. Extremals come from a search with many starts,
    so strictly the value is a lower bound, with `.error` that of computing it. `.upper` is
    Bakry and Émery's bound or, in 1D, Barthe and Roberto's if that is smaller.

    The arguments are as for `poincare_constant`.

    Examples
    --------
    >>> from scipy import stats
    >>> constant = log_sobolev_constant(stats.halfnorm())
    >>> round(constant, 5), constant.candidate
    (1.0, 'tail')
    """
    if resolution is None and (product := by_factors(log_sobolev_constant, p, support, tol)):
        return product
    measure = read_measure(p, support)
    solver = measure.solver(tol, resolution)
    require_equilibrium(solver, "log_sobolev_constant", "decay_rate")
    if witness := noiseless_coordinate(solver):
        return Constant.infinite("C_LSI", measure.form, "noiseless", lambda: witness)
    search = dirichlet_search(solver)
    with explaining_escape():
        if solver.grid is None:
            heavy = search.outskirts.stiffness[1] == 0
            if not heavy and (turned := along_ridge(log_sobolev_constant, measure, search)):
                return turned
            return within_tolerance(_on_box(search, measure), solver)
        truth = None
        if estimate_error:
            truth = _on_box(dirichlet_search(Solver(solver.on_box(), None)), measure)
        return _on_grid(search, measure, truth)


def _on_grid(search: Search, measure: Measure, truth: Constant | None) -> Constant:
    rates, grid = rates_of(search), search.solver.grid
    assert grid
    generator = search.generator(grid, search.solver.scheme(grid))
    found, value = on_grid(generator, search), 1 / float(rates.values[0])
    beaten = found.ratio > value * (1 + 1e-8)
    value = max(value, found.ratio)
    return _constant(
        value,
        truth and abs(value - truth) + (truth.error or 0.0),
        None,
        measure,
        2 * hardy(generator, upper_weight)[0] if grid.dimension == 1 else math.inf,
        "extremal" if beaten else "gap",
        (lambda: found.witness) if beaten else (lambda: near_constant(rates)),
    )


def _on_box(search: Search, measure: Measure) -> Constant:
    softest, stiffest = search.outskirts.stiffness
    if stiffest == 0:
        return Constant.infinite("C_LSI", measure.form, "tail", lambda: tail_tilt(search))
    if softest == 0:
        raise AccuracyError(
            "the log-Sobolev constant depends on how −log π grows at infinity, and probes of the "
            "tails do not settle. Ask on a finite Box."
        )
    try:
        rates = rates_of(search)
    except AccuracyError as error:
        raise AccuracyError(str(error)) from None
    assert rates.cells
    upper = bakry_emery(search, rates.cells.layout)
    gap, tail = float(rates.values[0]), (1 / softest + 1 / stiffest) / 2
    if upper <= max(1 / gap, 1 / stiffest) * (1 + search.solver.accuracy.aim / 2):
        return _largest(rates, measure, Extremal(unseen=upper), upper)
    if search.problem.box.dimension == 1:
        scheme, grid = search.scheme_for(rates.cells), rates.cells.layout.grid(128)
        criterion = sum(hardy(search.generator(grid, scheme), upper_weight))
        upper = min(upper, max(2.02 * criterion, 1 / softest))
    try:
        return _largest(rates, measure, Hunt(search, gap, tail).run(), upper)
    except AccuracyError as error:
        error.best = error.best and _largest(rates, measure, error.best, upper)
        raise


def _largest(rates: Rates, measure: Measure, found: Extremal, upper: float) -> Constant:
    """The winner of the three candidates. A later one must win by more than the errors."""
    poincare, search = reciprocal(rates, Measure(measure.problem, measure.form)), rates.search
    softest, stiffest = search.outskirts.stiffness
    entries: list[tuple[float, float, str, Callable[[], Any]]] = [
        (poincare.value, poincare.error or 0.0, "gap", lambda: near_constant(rates)),
        (
            (1 / softest + 1 / stiffest) / 2,
            (1 / softest - 1 / stiffest) / 2,
            "tail",
            lambda: tail_tilt(search),
        ),
        (found.ratio, found.error, "extremal", lambda: found.witness),
    ]
    value, error, candidate, witness = entries[0]
    for entry in entries[1:]:
        if entry[0] - entry[1] > value + error:
            value, error, candidate, witness = entry
    highest = max(found.unseen, *(entry[0] + entry[1] for entry in entries))
    error = max(error, highest - value) + measure.inherited * value
    resolution = found.resolution or rates.resolution
    upper *= 1 + measure.inherited
    return _constant(value, error, resolution, measure, upper, candidate, witness)


def _constant(
    value: float,
    error: float | None,
    resolution: Resolution | None,
    measure: Measure,
    upper: float,
    candidate: str,
    find_witness: Callable[[], Any],
) -> Constant:
    return Constant(
        value,
        error,
        resolution,
        name="C_LSI",
        form=measure.form,
        upper=max(upper, value + (error or 0.0)),
        attained=candidate == "extremal",
        candidate=candidate,
        find_witness=find_witness,
    )
