"""Two-sided bounds on the constants in 1D, from Hardy's inequality on each side of the median."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fokkerplanck.questions.stationary import explaining_escape, require_equilibrium
from fokkerplanck.refinement.ladder import Refined, Rung, refine
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.spectral.criteria import Weight, hardy, lower_weight, upper_weight
from fokkerplanck.spectral.eigenvalues import rates_of
from fokkerplanck.spectral.limits import Interval
from fokkerplanck.spectral.measures import read_measure, standardised
from fokkerplanck.spectral.outskirts import Outskirts
from fokkerplanck.spectral.symmetric_part import dirichlet_search
from grids import Grid


@dataclass(frozen=True, repr=False)
class Bracket:
    """Bounds on a constant, widened by their own errors, and the `criteria` behind them."""

    name: str
    lower: float
    upper: float
    criteria: tuple[Estimate, ...]

    def __contains__(self, value: float) -> bool:
        return self.lower <= value <= self.upper

    def __repr__(self) -> str:
        return f"{self.lower:.6g} ≤ {self.name} ≤ {self.upper:.6g}"


def muckenhoupt(p: Any, *, support: Any = None, tol: float | None = None) -> Bracket:
    """B/2 ≤ C_PI ≤ 4B in 1D, where B = sup T(x) I(x); `.criteria` is (B,).

    T is the mass beyond x, and I = ∫ dx/(Dπ) from the median to x. The arguments are as for
    `poincare_constant`.

    Examples
    --------
    >>> from scipy import stats
    >>> muckenhoupt(stats.norm(), tol=1e-8)
    0.239406 ≤ C_PI ≤ 1.91525
    """
    criteria = _criteria(p, support, tol, [np.ones_like], lambda far: (far.edge, 1 / 4))
    return _bracket("C_PI", criteria, 4)


def barthe_roberto(p: Any, *, support: Any = None, tol: float | None = None) -> Bracket:
    """b/2 ≤ C_LSI ≤ 2B in 1D; `.criteria` is (b, B).

    With T and I as for `muckenhoupt`, b = sup T log(1 + 1/2T) I and B = sup T log(1 + e²/T) I.

    Examples
    --------
    >>> from scipy import stats
    >>> 1 in barthe_roberto(stats.norm())
    True
    """
    weights = [lower_weight, upper_weight]
    criteria = _criteria(p, support, tol, weights, lambda far: (far.stiffness, 1 / 2))
    return _bracket("C_LSI", criteria, 2)


def _bracket(name: str, criteria: tuple[Estimate, ...], factor: float) -> Bracket:
    low, high = criteria[0], criteria[-1]
    lower = max(low - (low.error or 0.0), 0.0) / 2
    return Bracket(name, lower, factor * (high + (high.error or 0.0)), criteria)


def _criteria(
    p: Any,
    support: Any,
    tol: float | None,
    weights: Sequence[Weight],
    tail: Callable[[Outskirts], tuple[Interval, float]],
) -> tuple[Estimate, ...]:
    """`tail` gives bounds on a rate, and the c for which the criteria tend to c/rate far out."""
    if found := standardised(p, support):
        square, criteria = (
            found[0].scale ** 2,
            _criteria(found[0].law, found[1], tol, weights, tail),
        )
        return tuple(Estimate(square * c, square * (c.error or 0.0)) for c in criteria)
    measure = read_measure(p, support)
    solver, box = measure.solver(tol), measure.problem.box
    if box.dimension > 1 or box.periodic:
        raise ValueError(f"these brackets hold on an interval of the line, not on {box}")
    require_equilibrium(solver, "a bracket", "decay_rate")
    search = dirichlet_search(solver)
    if solver.grid:
        generator = search.generator(solver.grid, solver.scheme(solver.grid))
        return tuple(Estimate(hardy(generator, weight)[0]) for weight in weights)
    with explaining_escape():
        (least, most), share = tail(search.outskirts)
        if most == 0:
            return (Estimate(math.inf, 0.0),) * len(weights)
        cells = rates_of(search).cells
    assert cells
    scheme = search.scheme_for(cells)

    def solve(grid: Grid) -> Rung:
        generator = search.generator(grid, scheme)
        values, doubts = np.transpose([hardy(generator, weight) for weight in weights])
        return Rung(grid, None, np.maximum(values, share / most), doubts * (values > share / most))

    def finish(result: Refined) -> tuple[Estimate, ...]:
        return tuple(map(Estimate, result.value.numbers, result.errors))

    def shared(value: Rung) -> Any:
        unsettled = np.maximum((share / least if least else math.inf) - value.numbers, 0)
        return unsettled + (measure.inherited + 300 * cells.leak + 1e-12) * value.numbers

    # Between deep, even wells rounding moves the median. The bracket holds all the same.
    accuracy = solver.accuracy if tol else replace(solver.accuracy, settle=math.inf)
    return refine(solve, finish, cells.layout, accuracy, powers=(2,), shared=shared, first=181)
