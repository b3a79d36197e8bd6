"""The coefficients of a problem, as the cost of a path needs them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fokkerplanck.problem import Problem
from fokkerplanck.results.lines import Chart
from grids import Array


def coefficients(problem: Problem, chart: Chart, places: Array, t: float) -> list[Array]:
    """The drift (d, ...), D (d, d, ...) and the killing; NaN outside the domain.

    The drift is the natural one, so a tail that goes like a power comes out with the right one.
    """
    dynamics, d = problem.dynamics, len(places)
    steps = list(np.fmax(1e-4 * chart.lengths(places), 0))

    def stacked(points: Sequence[Array]) -> Array:
        rows = dynamics.natural_drift(points, t, steps, checked=False)
        tensor = dynamics.diffusion(points, t, checked=False)
        for a, b in np.ndindex(d, d):
            rows.append(tensor[a] * (a == b) if dynamics.diagonal else tensor[a, b])
        rows.append(problem.killing(points, t, checked=False) if problem.killing else np.zeros(()))
        values = np.array(np.broadcast_arrays(*rows, points[0])[:-1])
        return np.where(problem.contains(points), values, np.nan) if problem.inside else values

    values = chart.at(stacked, places)
    return [values[:d], values[d:-1].reshape(d, d, *places.shape[1:]), values[-1]]
