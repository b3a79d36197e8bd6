"""Races for the constants, timed in solves of our own, and for a gap in 3D."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import eigsh, lobpcg

import fokkerplanck as fp
from benchmarks import peers
from benchmarks.cases import WELL1D, WELL2D, WELL3D, Case
from benchmarks.races import Lap, Options, smallest_grid, timed


@dataclass(frozen=True)
class Budget:
    """A constant that may take as long as `solves` runs of `yardstick`."""

    call: str
    problem: fp.Problem
    truth: float
    accuracy: float
    yardstick: Case
    solves: int
    target: float = 1


def tilted(x):
    return 2 * (x**2 - 1) ** 2 + x / 2


def turned(x, y):
    """A product in rotated coordinates, so that it has the constant of `tilted`."""
    return tilted(0.8 * x + 0.6 * y) + (0.6 * x - 0.8 * y) ** 2


def constant(case: Budget, options: Options) -> list[Lap]:
    found, seconds = timed(lambda: getattr(fp, case.call)(case.problem, tol=case.accuracy))
    run = case.yardstick
    solve = timed(lambda: fp.evolve(run.problem(), run.start, run.times, tol=run.accuracy))[1]
    who = f"fokkerplanck, claiming {found.error / found:.1e}"
    budget = Lap(f"{case.solves} {run.name} solves", 0, case.solves * solve)
    return [Lap(who, abs(found / case.truth - 1), seconds), budget]


def symmetric_form(case: Case, cells: int):
    """−L on √π f, its null vector, and a guess at the next mode."""
    grid = case.grid(cells)
    root = np.exp(-case.potential(*grid.points) / (2 * case.diffusion[0]))
    guess, root = (root * np.tanh(3 * grid.points[0])).ravel(), root.ravel()
    scale = scipy.sparse.diags_array
    matrix = scale(-1 / root) @ peers.forward_matrix(case, grid) @ scale(root)
    return matrix.tocsr(), root, guess


def lanczos_gap(case: Case, cells: int) -> float:
    matrix, _, guess = symmetric_form(case, cells)
    # The guess is odd, so the even null vector stays out.
    return eigsh(matrix, 1, which="SA", v0=guess, ncv=40, tol=case.accuracy**0.5)[0][0]


def multigrid_gap(case: Case, cells: int) -> float:
    import pyamg

    matrix, root, guess = symmetric_form(case, cells)
    shifted = scipy.sparse.csr_matrix(matrix + 0.1 * scipy.sparse.eye_array(len(root)))
    cycle = pyamg.ruge_stuben_solver(shifted).aspreconditioner()
    options = {"M": cycle, "Y": root[:, None], "tol": case.accuracy**0.5 / 10, "maxiter": 100}
    return lobpcg(matrix, guess[:, None], largest=False, **options)[0][0]


def gap(case: Case, options: Options) -> list[Lap]:
    """The truth is extrapolated from the peer's own coarse grids."""
    counts, exact = np.array([32, 40, 48, 60]), replace(case, accuracy=1e-12)
    truth = np.polyfit(counts**-2.0, [lanczos_gap(exact, int(n)) for n in counts], 3)[-1]
    found, seconds = timed(lambda: fp.spectral_gap(case.problem(), tol=case.accuracy))
    laps = [
        Lap(f"fokkerplanck, claiming {found.error / found:.1e}", abs(found / truth - 1), seconds)
    ]
    for who, solve in {"eigsh": lanczos_gap, "PyAMG LOBPCG": multigrid_gap}.items():
        laps.append(smallest_grid(case, who, solve, lambda v, _: abs(v / truth - 1), options))
    return laps


LINE = fp.Problem(fp.Langevin(tilted), fp.Box.space(1))
PLANE = fp.Problem(fp.Langevin(turned), fp.Box.space(2))
POINCARE, LOG_SOBOLEV = 2.036946835766518, 2.165870756917889  # by shooting, and by collocation
RACES = {
    "poincare1d": (constant, Budget("poincare_constant", LINE, POINCARE, 1e-8, WELL1D, 3)),
    "sobolev1d": (constant, Budget("log_sobolev_constant", LINE, LOG_SOBOLEV, 1e-6, WELL1D, 30)),
    "sobolev2d": (constant, Budget("log_sobolev_constant", PLANE, LOG_SOBOLEV, 1e-3, WELL2D, 30)),
    "gap3d": (gap, replace(WELL3D, name="gap3d", accuracy=1e-4, target=10, cells=204)),
}
