"""The spectrum of the generator, its gap, and the rate at which mass is lost."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from fokkerplanck.discretisation import landscape
from fokkerplanck.errors import AccuracyError
from fokkerplanck.problem import Problem
from fokkerplanck.questions.solver import Solver
from fokkerplanck.questions.stationary import explaining_escape, require_equilibrium
from fokkerplanck.refinement.ladder import Resolution
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.fields import Field
from fokkerplanck.results.spectrum import Spectrum
from fokkerplanck.spectral.circulation import Circulation, circulating_rates
from fokkerplanck.spectral.corridors import corridor_rates
from fokkerplanck.spectral.infimum import bulk_of
from fokkerplanck.spectral.modes import mode_fields
from fokkerplanck.spectral.rates import Rates, reversible_rates
from fokkerplanck.spectral.search import NearEdgeError, Search, coarse_grid
from fokkerplanck.spectral.threshold import threshold_rates
from fokkerplanck.spectral.turning import ridge_frame
from grids import Mesh

Answer = TypeVar("Answer")
MOST_MODES = 200


def spectrum(
    problem: Problem,
    k: int,
    *,
    tol: float | None = None,
    resolution: Resolution | None = None,
    estimate_error: bool = False,
) -> Spectrum:
    """The `k` eigenvalues of −L with the least real parts, 0 first when mass is conserved.

    Parameters
    ----------
    problem
        Its coefficients may not depend on time. A source plays no part.
    k
        How many, counted with multiplicity; at most 200.
    tol
        The error allowed to each eigenvalue, relative to its size.
    resolution, estimate_error
        As for `evolve`.

    Examples
    --------
    >>> import fokkerplanck as fp
    >>> modes = fp.spectrum(fp.Problem(fp.SDE(lambda x: -2 * x, noise=1), fp.Box.space(1)), 4)
    >>> print(modes.eigenvalues.round(5), round(abs(modes.right[1](1.0)), 4))
    [0. 2. 4. 6.] 2.0
    """
    solver = Solver(problem, tol, resolution)
    solver.require_constant("spectrum")
    most = min(MOST_MODES, solver.grid.size if solver.grid else MOST_MODES)
    if isinstance(k, bool) or not isinstance(k, int | np.integer) or not 1 <= k <= most:
        raise ValueError(f"k must be a whole number of eigenvalues from 1 to {most}, not {k!r}")
    zeros = np.zeros(int(not problem.loses_mass))
    search = search_for(solver, max(int(k) - len(zeros), 1))

    def answer(rates: Rates) -> Spectrum:
        if rates.discrete + len(zeros) < k:
            raise AccuracyError(
                f"only {rates.discrete + len(zeros)} eigenvalues can be told from the continuous "
                f"spectrum, which begins at {rates.values[rates.discrete]:.6g}. Ask for fewer, or "
                "use spectral_gap, which counts that edge."
            )

        def find_modes() -> tuple[tuple[Field, ...], tuple[Field, ...]]:
            own = rates if rates.search.problem is problem else rates_of(search)
            right, left = mode_fields(own)
            return right[:k], left[:k]

        errors = None if rates.errors is None else np.append(zeros, rates.errors)[:k]
        values = np.append(zeros, rates.values)[:k]
        values = values if values.imag.any() else values.real
        return Spectrum(values, errors, rates.search.reversible, rates.resolution, find_modes)

    return _along_ridge(search, estimate_error, answer)


def spectral_gap(
    problem: Problem,
    *,
    tol: float | None = None,
    resolution: Resolution | None = None,
    estimate_error: bool = False,
) -> Estimate:
    """The least real part in the spectrum of −L, apart from the eigenvalue 0.

    On an unbounded domain it may be the edge of the continuous spectrum, and may be 0.
    The arguments are as for `spectrum`.

    Examples
    --------
    >>> import fokkerplanck as fp
    >>> well = fp.Problem(fp.Langevin(lambda x: (x**2 - 1) ** 2), fp.Box.space(1))
    >>> round(fp.spectral_gap(well), 5)
    0.74868
    """
    solver = Solver(problem, tol, resolution)
    require_equilibrium(solver, "spectral_gap", "decay_rate")
    return _along_ridge(search_for(solver, 1), estimate_error, _slowest)


def decay_rate(
    problem: Problem,
    *,
    tol: float | None = None,
    resolution: Resolution | None = None,
    estimate_error: bool = False,
) -> Estimate:
    """The λ with which the mass that survives falls like exp(−λt) in the long run.

    The arguments are as for `spectrum`.

    Examples
    --------
    >>> import fokkerplanck as fp
    >>> strip = fp.Problem(fp.SDE(0, diffusion=1), fp.Box(x=(0, np.pi)), fp.Absorbing())
    >>> round(fp.decay_rate(strip), 5)
    1.0
    """
    solver = Solver(problem, tol, resolution)
    require_loss(solver, "decay_rate", "spectral_gap")
    return ask(search_for(solver, 1), estimate_error, _slowest)


def is_reversible(problem: Problem) -> bool:
    """Whether the problem has detailed balance: D⁻¹(μ − ∇·D) is a gradient, −∇U.

    It is tested by the circulation round cells that cover the mass. Then the spectrum is real
    and C_PI = 1/gap. `Kramers` and reinjection are never reversible.

    Examples
    --------
    >>> import fokkerplanck as fp
    >>> spiral = fp.SDE(lambda x, y: [-x - y, x - y], noise=1)
    >>> fp.is_reversible(fp.Problem(spiral, fp.Box.space(2)))
    False
    """
    solver = Solver(problem, None)
    solver.require_constant("is_reversible")
    grid = solver.grid or coarse_grid(bulk_of(solver))
    if solver.returns:
        return False
    if solver.trial_scheme(grid).reversible:
        return True
    return not isinstance(grid, Mesh) and landscape.is_reversible(
        problem.dynamics, grid, 0.0, jumps=True
    )


def require_loss(solver: Solver, question: str, instead: str) -> None:
    solver.require_constant(question)
    if not solver.problem.loses_mass:
        raise ValueError(
            f"{question} needs an absorbing wall or killing, but this problem keeps its mass. "
            f"Use {instead}."
        )


def search_for(solver: Solver, count: int) -> Search:
    search = Search(solver, count)
    with explaining_escape():
        return search if search.reversible else Circulation(solver, count)


def ask(search: Search, estimate_error: bool, answer: Callable[[Rates], Answer]) -> Answer:
    """What `answer` makes of the eigenvalues; it also makes the `.best` of a failure."""
    try:
        with explaining_escape():
            rates = rates_of(search, estimate_error)
    except AccuracyError as error:
        best = error.best if isinstance(error.best, Rates) else None
        error.best = answer(best) if best and best.discrete + 1 >= search.count else None
        raise
    return answer(rates)


def _along_ridge(search: Search, estimate_error: bool, answer: Callable[[Rates], Answer]) -> Answer:
    """`ask`, in coordinates that follow the law's ridge if it needs them."""
    if not (frame := ridge_frame(search)):
        return ask(search, estimate_error, answer)
    turned = search_for(Solver(frame.problem(), search.solver.tol), search.count)
    return ask(turned, False, lambda rates: answer(replace(rates, resolution=None)))


def rates_of(search: Search, estimate_error: bool = False) -> Rates:
    solver = search.solver
    if solver.grid is None:
        return _on_box(search)
    generator = search.generator(solver.grid, solver.scheme(solver.grid))
    if generator.chain.size <= generator.chain.conservative:
        raise ValueError("a Grid of one cell has no gap")
    level = search.modes(generator, search.count, solver.grid_tol * 1e-2)
    values, noise = level.modes.values, level.modes.errors
    if (noise > max(solver.grid_tol, 1e-6) * np.abs(values)).any():
        raise AccuracyError(
            "the slowest rates are lost in the rounding of the fastest on this Grid. Use fewer "
            "cells."
        )
    rates = Rates(values, None, search, len(values), pair_on=lambda grid: search.pair(level))
    if not estimate_error:
        return rates
    truth = _on_box(type(search)(Solver(solver.on_box(), None), search.count))
    return replace(rates, errors=np.abs(values - truth.values) + truth.errors)


def _on_box(search: Search) -> Rates:
    edge = search.outskirts.edge
    if edge[1] == 0:
        return Rates(np.zeros(search.count), np.zeros(search.count), search, 0)
    try:
        if isinstance(search, Circulation):
            return circulating_rates(search)
        return reversible_rates(search)
    except NearEdgeError:
        if search.reversible and edge[0] > 0:
            if search.problem.box.dimension == 1:
                return threshold_rates(search)
            if edge[1] < np.inf and not search.problem.loses_mass:
                return corridor_rates(search)
    raise AccuracyError(
        f"the continuous spectrum may begin at {edge[0]:.4g}, and the eigenvalues asked for "
        "cannot be told from it. Ask on a finite Box."
    )


def _slowest(rates: Rates) -> Estimate:
    error = None if rates.errors is None else rates.errors[0]
    return Estimate(rates.values[0].real, error, rates.resolution)
