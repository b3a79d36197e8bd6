"""Transport round a periodic axis in the long run.

With δ the distance that a jump adds to the unwrapped coordinate, the mean velocity is
v = Σ π r δ. The corrector χ solves Lχ = v − Σ r δ, which makes X + χ − vt a martingale, so
that the variance grows at the rate 2D = Σ π r (δ + Δχ)².
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import bicgstab

from fokkerplanck.discretisation.generator import Generator
from fokkerplanck.errors import AccuracyError
from fokkerplanck.linalg.chain import Chain
from fokkerplanck.linalg.resolvent import factorable, resolvent
from fokkerplanck.problem import Problem, check_problem
from fokkerplanck.questions.crossings import Moves
from fokkerplanck.questions.largest import FLOOR
from fokkerplanck.questions.regions import spans_for_law
from fokkerplanck.questions.solver import Solver
from fokkerplanck.questions.stationary import explaining_escape, gibbs_law, require_equilibrium
from fokkerplanck.questions.tails import stationary_masses
from fokkerplanck.refinement.ladder import Norm, Refined, Resolution, Rung, first_level, refine
from fokkerplanck.refinement.survey import Trial
from fokkerplanck.results.estimate import Estimate
from grids import Array, Grid, axis_index


def mean_velocity(
    problem: Problem,
    *,
    axis: str | None = None,
    tol: float | None = None,
    resolution: Resolution | None = None,
    estimate_error: bool = False,
) -> Estimate:
    """lim E[Xₜ]/t for the coordinate of a periodic axis, unwrapped.

    Parameters
    ----------
    axis
        Its name, if there are several.
    tol
        The relative error allowed.
    resolution, estimate_error
        As for `evolve`.

    Examples
    --------
    >>> import fokkerplanck as fp
    >>> washboard = fp.SDE(lambda x: 1.5 - np.sin(x), diffusion=0.5)
    >>> problem = fp.Problem(washboard, fp.Box(x=(0, 2 * np.pi), periodic="x"))
    >>> round(fp.mean_velocity(problem), 5)
    1.19423
    """
    return _Question(Solver(problem, tol, resolution), axis, False).answer(estimate_error)


def effective_diffusion(
    problem: Problem,
    *,
    axis: str | None = None,
    tol: float | None = None,
    resolution: Resolution | None = None,
    estimate_error: bool = False,
) -> Estimate:
    """lim Var(Xₜ)/2t for the coordinate of a periodic axis, unwrapped.

    The arguments are as for `mean_velocity`.

    Examples
    --------
    >>> import fokkerplanck as fp
    >>> problem = fp.Problem(fp.Langevin(np.cos), fp.Box(x=(0, 2 * np.pi), periodic="x"))
    >>> round(fp.effective_diffusion(problem), 5)
    0.62386
    """
    return _Question(Solver(problem, tol, resolution), axis, True).answer(estimate_error)


class _Question:
    """The mean velocity or, if `spread`, the effective diffusion."""

    def __init__(self, solver: Solver, axis: str | None, spread: bool) -> None:
        problem = check_problem(solver.problem)
        name, periodic = "effective_diffusion" if spread else "mean_velocity", problem.box.periodic
        if axis is None and len(periodic) > 1:
            raise ValueError(f"{name} needs axis=, one of the periodic axes {periodic}")
        if axis is not None:
            axis_index(problem.box.names, axis)
        if not periodic or axis not in (None, *periodic):
            raise ValueError(
                f"{name} needs a periodic axis{f', and {axis} is not one' if axis else ''}. "
                "Give one period of the coefficients, as in Box(x=(0, 1), periodic='x')."
            )
        require_equilibrium(solver, name, "evolve")
        if solver.returns:
            raise ValueError(f"{name} cannot count the turns of a path that a wall re-injects")
        self.solver, self.spread = solver, spread
        self.a = problem.box.names.index(axis or periodic[0])

    def answer(self, estimate_error: bool) -> Estimate:
        solver, grid = self.solver, self.solver.grid
        if grid is None:
            with explaining_escape():
                return self._on_box()
        value = self._measure(solver.generator(grid, solver.scheme(grid)), solver.grid_tol)[0]
        if not estimate_error:
            return Estimate(value)
        truth = _Question(Solver(solver.on_box(), None), grid.names[self.a], self.spread)._on_box()
        return Estimate(value, abs(value - truth) + (truth.error or 0.0))

    def _measure(self, generator: Generator, tol: float) -> tuple[float, float]:
        """The answer on one grid, and the error of its linear algebra."""
        walk = _Walk.of(generator, self.a, tol)
        if self.spread:
            shares, error = walk.spreading(tol)
            return float(shares.sum()), error + walk.error * abs(shares.sum())
        if generator.reversible:
            return 0.0, 0.0
        return walk.velocity, (walk.error + 1e-15) * abs(walk.velocity) + 1e-15 * walk.one_way

    def _on_box(self) -> Estimate:
        solver, accuracy = self.solver, self.solver.accuracy

        def attempt(grid: Grid) -> Trial:
            walk = _Walk.of(solver.generator(grid, solver.trial_scheme(grid)), self.a, accuracy.cut)
            # Rare paths may do all the travelling, so the cells must cover those too.
            shares = walk.spreading(accuracy.time)[0]
            rows = np.array([walk.masses, shares / max(shares.sum(), 1e-300)])
            return Trial(rows[:1].reshape(1, *grid.shape), reach=rows.reshape(2, *grid.shape))

        found = solver.survey(lambda: spans_for_law(solver.problem, solver.depth + 2), attempt)
        if not self.spread and gibbs_law(solver.problem):
            return Estimate(0.0, 0.0)
        scheme, floor = solver.scheme_for(found), 0.0
        if not self.spread:
            coarse = found.layout.grid(first_level(len(found.clear)))
            walk = _Walk.of(solver.generator(coarse, scheme), self.a, accuracy.time)
            floor = FLOOR * walk.one_way / coarse.shape[self.a]

        def solve(grid: Grid) -> Rung:
            value, error = self._measure(solver.generator(grid, scheme), accuracy.time)
            return Rung(grid, None, np.array([value]), error)

        def finish(result: Refined) -> Estimate:
            resolution = Resolution(found.layout, result.levels, found.clear, solver.swift)
            return Estimate(result.value.numbers[0], result.errors[0], resolution)

        return refine(
            solve,
            finish,
            found.layout,
            accuracy,
            powers=scheme.powers,
            norm=_UnlessZero(floor, accuracy.settle),
            shared=lambda value: (100 * found.leak + 1e-12) * np.abs(value.numbers),
            levels=solver.levels,
        )


@dataclass(frozen=True)
class _UnlessZero(Norm):
    """The relative error; but for a small value, once that is acceptable, the error over `floor`.

    So too for a value within its error of zero. Finer cells would only add rounding to either.
    """

    floor: float
    acceptable: float

    def score(self, value: Rung, errors: Array) -> float:
        size, error = abs(float(value.numbers[0])), float(errors[0])
        return error / max(
            size, self.floor * (size <= error or error <= self.acceptable * size), 1e-300
        )


@dataclass(frozen=True, eq=False)
class _Walk:
    """A stationary chain whose jumps add `lengths` to the unwrapped coordinate."""

    chain: Chain
    masses: Array
    error: float
    moves: Moves
    lengths: Array

    @classmethod
    def of(cls, generator: Generator, a: int, tol: float) -> _Walk:
        """A whole period is counted at one face, and nothing elsewhere.

        In the long run that is the same. It is the face that the fewest jumps cross, so that
        no large flows cancel: a barrier of any height keeps the digits of the answer.
        """
        masses, error = stationary_masses(generator, tol, relative=_keeps_digits(generator.chain))
        moves, axis = Moves.of(generator), generator.grid.axes[a]
        here, steps = moves.places(moves.origins, a), moves.steps(a)
        traffic = np.bincount(here, np.abs(moves.rates * steps) * masses[moves.origins], axis.size)
        turns = ((here - traffic.argmin()) % axis.size + steps) // axis.size
        return cls(generator.chain, masses, error, moves, turns * np.ptp(axis.edges))

    def _per_cell(self, values: Array) -> Array:
        """Σ r × values over the jumps from each cell."""
        return np.bincount(self.moves.origins, self.moves.rates * values, len(self.masses))

    @property
    def velocity(self) -> float:
        return float(self.masses @ self._per_cell(self.lengths))

    @property
    def one_way(self) -> float:
        """The sum of the two flows whose difference is the velocity."""
        return float(abs(self.masses @ self._per_cell(np.abs(self.lengths))))

    def spreading(self, tol: float) -> tuple[Array, float]:
        """Each cell's share of the effective diffusion, and the error of their sum."""
        shares = []
        for corrector in self._correctors(self._per_cell(self.lengths) - self.velocity, tol):
            jumps = self.lengths + (corrector[self.moves.targets] - corrector[self.moves.origins])
            shares.append(self.masses * self._per_cell(jumps**2) / 2)
        return shares[-1], float(abs(shares[-1].sum() - shares[0].sum()))

    def _correctors(self, excess: Array, tol: float) -> Array:
        """χ with −Lχ = `excess`; or two approximations to it, the better one last."""
        chain = self.chain
        if chain.dimension > 2 or not factorable(chain):
            return _iterated(chain, excess, tol)
        # An exit from the heaviest cell makes L invertible, and χ is zero there.
        # So it is in the cells beyond a curved wall, which have no rates.
        pins = chain.paces == 0
        pins[self.masses.argmax()] = True
        exits = scipy.sparse.csr_array(chain.radius * pins[None])
        pinned = replace(chain, bands=chain.bands.copy(), exits=exits)
        rounding = 0.0 if _keeps_digits(chain) else np.inf
        return resolvent(pinned, 1e-150 * chain.radius, rounding, backward=True)[0](excess)[None]


def _iterated(chain: Chain, excess: Array, tol: float) -> Array:
    """The corrector to a loose and then a tight residual, where factors would be too large."""
    paces = np.where(chain.bands[0], -chain.bands[0], np.inf)
    matrix = scipy.sparse.diags_array(-1 / paces) @ chain.backward.sparse().tocsr()
    found = [np.zeros(chain.size)]
    for residual in (min(tol, 1e-7), min(tol, 1e-7) / 1000):
        corrector, failed = bicgstab(
            matrix, excess / paces, found[-1], rtol=max(residual, 1e-13), maxiter=5000
        )
        if failed:
            raise AccuracyError(
                "the cell problem did not converge: in three dimensions or more, barriers this "
                "high or noise this weak are out of reach. Use simulate."
            )
        found.append(corrector)
    return np.array(found[1:])


def _keeps_digits(chain: Chain) -> bool:
    """Whether elimination without subtraction is possible, and worth its cost."""
    return chain.dimension < 3 and factorable(chain) and bool(chain.bands[1:].min() >= 0)
