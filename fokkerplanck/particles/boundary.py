"""A problem's walls as a table of numbers for the compiled loop."""

from typing import Any, NamedTuple

import numpy as np

from fokkerplanck.particles.calculus import diagonal
from fokkerplanck.particles.equation import Equation, interior
from fokkerplanck.particles.layout import (
    ABSORB,
    EDGE,
    FADING,
    MIRROR,
    REFLECT,
    REGULAR,
    REINJECT,
    SINGULAR,
)
from fokkerplanck.problem import Absorbing, Kramers, Robin
from fokkerplanck.problem.walls import Wall
from grids import Array, Box


class Boundary(NamedTuple):
    """One entry for each wall, in the order of ``problem.walls``, and the limits of each axis.

    The gap between a point and a flat wall is ``sign * (x[axis] - place)``.
    """

    axis: Array
    sign: Array
    place: Array
    kind: Array
    leak: Array  # k of a Robin wall
    nature: Array
    lower: Array
    upper: Array


def read_boundary(
    equation: Equation, walls: dict[str, Wall], points: Array, span: tuple[float, float]
) -> Boundary:
    """Classify `walls`, looking at the noise beside `points` (d, n) over the times `span`."""
    problem, box = equation.problem, equation.problem.box
    rows = []
    for name, wall in walls.items():
        axis, sign, place, nature = EDGE, 1.0, 0.0, REGULAR
        if name != "edge":
            axis, sign = box.names.index(name[:-1]), 1.0 if name[-1] == "-" else -1.0
            place = box.bounds[axis][sign < 0]
            nature = _nature(equation, axis, sign, place, points, span)
        inertial = isinstance(problem.model, Kramers) and axis < box.dimension // 2
        leak = wall.k if isinstance(wall, Robin) else 0.0
        if leak and (nature != REGULAR or inertial):
            raise ValueError(
                f"the Robin wall {name!r} has no noise across it, or an infinite drift, so "
                "particles cannot leak through it at a rate k. Use Absorbing() or Reflecting()."
            )
        if isinstance(wall, Absorbing):
            kind = ABSORB if wall.reinject is None else REINJECT
        else:
            kind = MIRROR if inertial else REFLECT
        if kind == MIRROR:
            _check_mirror(box, name, axis)
        rows.append((axis, sign, place, kind, leak, nature))
    types = (np.int64, float, float, np.int64, float, np.int64)
    columns = [np.array([row[i] for row in rows], dtype) for i, dtype in enumerate(types)]
    return Boundary._make([*columns, *interior(box)])


def _check_mirror(box: Box, name: str, axis: int) -> None:
    if axis == EDGE:
        raise ValueError(
            "particles of Kramers reflect at flat walls only; make the wall 'edge' Absorbing()"
        )
    velocity = axis + box.dimension // 2
    lower, upper = box.bounds[velocity]
    if not np.isclose(lower, -upper, rtol=1e-9, atol=0):
        raise ValueError(
            f"the wall {name!r} reverses {box.names[velocity]}, whose bounds must therefore be "
            f"symmetric about 0; got ({lower:g}, {upper:g})"
        )


def _nature(
    equation: Equation,
    axis: int,
    sign: float,
    place: float,
    points: Array,
    span: tuple[float, float],
) -> int:
    """How D and μ across a flat wall behave over three decades of the gap, very close to it."""
    problem = equation.problem
    length = float(np.ptp(problem.box.bounds[axis]))
    if not np.isfinite(length):
        length = max(abs(place), np.abs(points[axis] - place).max())
        length = length if length > 1e-90 else 1.0
    instants = np.linspace(*span, 4 if problem.time_dependent else 1)

    def sizes(gap: float) -> tuple[Any, Any]:
        x = points[:, :8].copy()
        x[axis] = place + sign * gap
        diffusivity = np.max([diagonal(equation.diffusion(x, t))[axis] for t in instants])
        dt = gap * gap / diffusivity  # a step as long as the gap
        return diffusivity, np.max([np.abs(equation.drift(x, t, dt)[axis]) for t in instants])

    with np.errstate(all="ignore"):
        (near, pull), (far, distant_pull) = sizes(1e-10 * length), sizes(1e-7 * length)
        if near < 1e-3**0.75 * far:
            return FADING
        # The second test sets aside a differenced drift that is only rounding noise.
        if near > 0 and pull > 1e3**0.75 * distant_pull and pull * 1e-10 * length > 1e-3 * near:
            return SINGULAR
    return REGULAR
