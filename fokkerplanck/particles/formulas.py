"""The two computations that depend on the model: a step, and a look at the walls.

Each reads rows of a block (see `layout`) and returns the rows to write, by number.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from fokkerplanck.particles.boundary import Boundary
from fokkerplanck.particles.calculus import diagonal, elementwise, times
from fokkerplanck.particles.equation import Equation, Move
from fokkerplanck.particles.layout import (
    CLOCK,
    EDGE,
    FLAG,
    HAZARD,
    HUGE,
    LEVEL,
    POINT,
    POSITION,
    REACH,
)
from grids import Array

Rows = dict[int, Array]
# From (equation, rows, standard normals, t, dt) to new rows.
Formula = Callable[[Equation, Array, Array, Any, Any], Rows]


def step_formula(boundary: Boundary, move: Move) -> Formula:
    """Move every particle freely, and flag those that met a wall, died or blew up, or may have."""
    d = len(boundary.lower)

    def step(equation: Equation, rows: Array, normals: Array, t: Any, dt: Any) -> Rows:
        x = rows[POSITION : POSITION + d].copy()
        drift, kick = equation.step(move, x, t, dt, normals)
        # The sign keeps SymPy from spreading the sum into later ones, and computing it twice.
        y = +(x + drift + kick)
        new = dict(enumerate([*y, *x, *(drift if boundary.nature.any() else [])], POSITION))
        pairs = _clearances(equation, boundary, x, y, t, dt)
        if equation.problem.killing:
            hazard = equation.killing(x, t) * dt
            new |= {HAZARD: hazard, CLOCK: rows[CLOCK] - hazard}
            pairs += [(0.0, new[CLOCK]), (-1e-300, hazard)]
        # NaN fails every comparison, so it raises the flag too.
        clear = reduce(np.multiply, [elementwise(np.less, *pair) for pair in pairs])
        return new | {FLAG: elementwise(np.logical_not, clear)}

    return step


def probe(equation: Equation, rows: Array, normals: Array, t: Any, dt: Any) -> Rows:
    """The level of the curved wall, its gradient, and D."""
    problem, d = equation.problem, equation.dimension
    x = rows[POINT : POINT + d]
    diffusion = equation.diffusion(x, t)
    if problem.dynamics.diagonal:
        diffusion = diagonal(diffusion)
    new = dict(enumerate(diffusion.reshape(-1, diffusion.shape[-1]), POINT + 2 * d))
    if problem.inside:
        new[LEVEL] = equation.calculus.evaluate(problem.inside, x, t)
        new |= dict(enumerate(_inward(equation, x, t, dt), POINT + d))
    return new


def _clearances(
    equation: Equation, boundary: Boundary, x: Array, y: Array, t: Any, dt: Any
) -> list[tuple[Any, Any]]:
    """Pairs that all increase if the step from x to y is finite and out of every wall's reach."""
    problem = equation.problem
    walled = sorted(set(boundary.axis.tolist()) - {EDGE})
    reach = equation.spread(x, t, REACH * dt) if walled else x
    pairs: list[tuple[Any, Any]] = []
    unbounded = list(range(len(x)))
    for axis in walled:
        lower, upper = problem.box.bounds[axis]
        if np.isfinite(upper - lower):
            room = (upper - lower) / 2 * (1 - 1e-15) - reach[axis]
            pairs += [(np.abs(z - (lower + upper) / 2), room) for z in (x[axis], y[axis])]
            unbounded.remove(axis)
        elif np.isfinite(lower):
            pairs += [(lower + reach[axis], z) for z in (x[axis], y[axis])]
        else:
            pairs += [(z, upper - reach[axis]) for z in (x[axis], y[axis])]
    if unbounded:
        pairs.append((np.abs(y[unbounded]).sum(axis=0), HUGE))
    if problem.inside and EDGE in boundary.axis:
        before, after = (
            equation.calculus.evaluate(problem.inside, z, t) for z in (x, equation.wrapped(y))
        )
        normal = _inward(equation, x, t, dt)
        across = (normal * times(equation.diffusion(x, t), normal)).sum(axis=0)
        pairs += [(across * (2 * REACH * dt), before * after), (0.0, after)]
    return pairs


def _inward(equation: Equation, x: Array, t: Any, dt: Any) -> Array:
    """The gradient of `inside`."""
    inside, calculus = equation.problem.inside, equation.calculus
    assert inside
    slopes = calculus.partials(
        lambda y: calculus.evaluate(inside, y, t),
        x,
        lambda: np.nan_to_num(equation.spread(x, t, dt)),
    )
    return np.stack(list(slopes))
