"""W₂ of two Gaussians in the plane, against POT's exact solver on 96² cells."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import scipy.linalg
import scipy.stats

import fokkerplanck as fp
from benchmarks.races import Lap, Options, timed

LAWS = (
    scipy.stats.multivariate_normal([-0.5, 0.2], [[1, 0.5], [0.5, 0.8]]),
    scipy.stats.multivariate_normal([0.6, 0], [[0.5, -0.3], [-0.3, 1.2]]),
)


@dataclass(frozen=True)
class Case:
    on_grid: bool
    accuracy: float = 1e-3
    target: float = 100
    cells: int = 96


def error(distance: float) -> float:
    """Relative to Bures's closed form."""
    p, q = LAWS
    root = scipy.linalg.sqrtm(q.cov)
    shapes = np.trace(p.cov + q.cov - 2 * scipy.linalg.sqrtm(root @ p.cov @ root))
    return abs(distance / np.sqrt(np.sum((p.mean - q.mean) ** 2) + shapes) - 1)


def on_cells(cells: int) -> list[fp.Density]:
    return [fp.Density(law, fp.Grid(x=(-6, 6, cells), y=(-6, 6, cells))) for law in LAWS]


@cache
def pot(cells: int) -> Lap:
    import ot

    p, q = on_cells(cells)
    points = np.stack(np.broadcast_arrays(*p.grid.points), axis=-1).reshape(-1, 2)
    masses, costs = [law.cell_masses.ravel() for law in (p, q)], ot.dist(points, points)
    square, seconds = timed(lambda: ot.emd2(*masses, costs, numItermax=10**9), warm=False)
    return Lap(f"POT emd2, {cells} cells an axis", error(np.sqrt(square)), seconds)


def race(case: Case, options: Options) -> list[Lap]:
    cells = options.cells or case.cells
    p, q = on_cells(cells) if case.on_grid else LAWS
    found, seconds = timed(lambda: fp.wasserstein(p, q, tol=case.accuracy))
    claim = "on the same cells" if found.error is None else f"claiming {found.error / found:.1e}"
    return [Lap(f"fokkerplanck, {claim}", error(found), seconds), pot(cells)]


RACES = {"transport": (race, Case(on_grid=False)), "transport_grid": (race, Case(on_grid=True))}
