"""Localization of a 2D law, against tilting the whole grid path by path in NumPy."""

import math
from dataclasses import dataclass

import numpy as np

import fokkerplanck as fp
from benchmarks.races import Lap, Options, timed

CHECKED = 100  # paths on which errors are measured


@dataclass(frozen=True)
class Case:
    """The Gibbs law of well2d. Errors are in units of each tilted law's standard deviations."""

    accuracy: float = 1e-6
    target: float = 10
    fewest_cells: bool = False  # for the peer, in place of as many as the law has
    paths: int = 10_000
    times: tuple[float, ...] = (0.1, 1, 10, 100)
    bounds: tuple[tuple[float, float], ...] = ((-2.5, 2.5), (-3.5, 3.5))

    @staticmethod
    def density(x, y):
        return np.exp(-2 * (x**2 - 1) ** 2 - 3 * (y - x / 2) ** 2)


def path_by_path(case: Case, observations, cells: int):
    """Means and covariances by the midpoint rule."""
    grid = fp.Grid(x=(*case.bounds[0], cells), y=(*case.bounds[1], cells))
    x, y = (u.ravel() for u in np.broadcast_arrays(*grid.points))
    points, powers = np.array([x, y]), np.array([x**0, x, y, x * x, x * y, x * y, y * y])
    sums = np.empty((*observations.shape[:2], len(powers)))
    for k, t in enumerate(case.times):
        base = np.log(case.density(x, y)) - t * (x**2 + y**2) / 2
        for path, pull in enumerate(observations[k]):
            logs = pull @ points + base
            sums[k, path] = powers @ np.exp(logs - logs.max())
    means, squares = np.split(sums[..., 1:] / sums[..., :1], [2], axis=-1)
    return means, squares.reshape(*means.shape, 2) - means[..., None] * means[..., None, :]


def race(case: Case, options: Options) -> list[Lap]:
    box = fp.Box(x=case.bounds[0], y=case.bounds[1])
    process, seconds = timed(
        lambda: fp.localize(fp.Density(case.density, box), case.times, paths=case.paths, seed=0)
    )
    some = process.observations[:, :CHECKED]
    true_means, true_covariances = path_by_path(case, some, 900)
    spread = np.sqrt(np.diagonal(true_covariances, axis1=2, axis2=3))

    def error(means, covariances):
        shifts = (means[:, :CHECKED] - true_means) / spread
        changes = (covariances[:, :CHECKED] - true_covariances) / spread[..., None]
        return max(np.abs(shifts).max(), np.abs(changes / spread[..., None, :]).max())

    enough = (n for n in range(24, 300, 2) if error(*path_by_path(case, some, n)) < case.accuracy)
    own = math.isqrt(fp.Density(case.density, box).grid.size)
    cells = options.cells or (next(enough) if case.fewest_cells else own)
    found, peer = timed(lambda: path_by_path(case, process.observations, cells), warm=False)
    ours = error(process.means, process.covariances)
    return [
        Lap(f"fokkerplanck, claiming {process.error:.1e}", ours, seconds),
        Lap(f"NumPy, {cells} cells an axis", error(*found), peer),
    ]


RACES = {"localization": (race, Case()), "localization-lean": (race, Case(fewest_cells=True))}
