"""Means and covariances of the survivors."""

import math
from collections.abc import Callable
from functools import cache
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from fokkerplanck.checks.evidence import FEWEST, Evidence, sample_mean, unchecked
from fokkerplanck.checks.report import Row
from fokkerplanck.errors import AccuracyError
from grids import Array

UNEVEN = (
    "a few particles decide it: there are too few of them, or this moment or its variance "
    "does not exist"
)


def moments(density: Any, time: float, clouds: list[Array]) -> list[Evidence | Row]:
    """One row for each mean, variance and covariance."""
    alive = [x[~np.isnan(x[:, 0])].T for x in clouds]
    if min(x.shape[1] for x in alive) < FEWEST:
        return [unchecked("moments", time, f"fewer than {FEWEST} particles are left")]
    axes = range(len(density.grid.names))
    entries = [*((i,) for i in axes), *combinations_with_replacement(axes, 2)]
    # Cached and lazy: each may solve again for the tails, or raise where the other does not.
    grid = cache(density.mean), cache(density.covariance)
    return [_moment(density, grid, time, alive, entry) for entry in entries]


def _moment(
    density: Any,
    grid: tuple[Callable[[], Array], ...],
    time: float,
    alive: list[Array],
    axes: tuple[int, ...],
) -> Evidence | Row:
    """The mean along one axis, or the covariance of two."""
    kind = "mean" if len(axes) == 1 else "variance" if len(set(axes)) == 1 else "covariance"
    name = f"{kind} of {', '.join(density.grid.names[i] for i in dict.fromkeys(axes))}"

    def product(x: Any, centre: Array) -> Any:
        return math.prod(x[i] - centre[i] for i in axes)

    with np.errstate(over="ignore", invalid="ignore"):
        fine, coarse = (
            sample_mean(x[axes[0]] if kind == "mean" else product(x, x.mean(axis=1))) for x in alive
        )
    if fine is None or coarse is None:
        return unchecked(name, time, UNEVEN)
    try:
        mean, value = grid[0](), grid[len(axes) - 1]()[axes]
        integral = _integral(density, lambda *x: product(x, mean))
    except (AccuracyError, ValueError) as error:
        return unchecked(name, time, f"the grid gives no value: {error}")
    # The second term is for dividing by a mass that has an error of its own.
    allowance = (integral.error + abs(integral.value) * density.error / density.mass) / density.mass
    return Evidence(name, time, value, allowance, fine, coarse)


def _integral(density: Any, function: Callable[..., Any]) -> Any:
    """An `Estimate`. One that misses the grid's own aim may still be far finer than particles."""
    try:
        return density.expect(function)
    except AccuracyError as error:
        if error.best is None or not error.best.error < 0.01 * _size(density, function):
            raise
        return error.best


def _size(density: Any, function: Callable[..., Any]) -> float:
    return float((np.abs(function(*density.grid.points)) * density.cell_masses).sum())
