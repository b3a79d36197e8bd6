"""Integrating along one axis, across kinks and up to poles at the walls."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from fokkerplanck.results.quadrature import integrals_between
from grids import Array, Axis

_PANELS = 10  # at a pole, each a quarter of the last, from which the rest is extrapolated


def along(function: Callable[[Array], Array], axis: Axis, size: float) -> tuple[float, float]:
    """The integral over the axis, whose order is `size`, and its error."""
    knots, nearest = axis.edges, [np.zeros(0), np.zeros(0)]
    for side, sign in enumerate((1, -1)):
        if axis.powers[side] is not None:
            wall = float(axis.edges[-side])
            nearest[side] = wall + sign * approach(axis, side)
            knots = np.union1d(knots[sign * (knots - nearest[side][-1]) > 0], nearest[side])
    # A jump on a face is seen from each side, and not at the face itself.
    faces = axis.edges[[0, *axis.seams, -1]]
    knots = np.union1d(knots, np.nextafter(faces[:, None], [-np.inf, np.inf]).clip(*knots[[0, -1]]))
    parts, error = integrals_between(lambda x: _finite(function(x)) / size, knots)
    total = float(parts.sum())
    for places in filter(len, nearest):
        sums = np.append(0, np.cumsum(parts))[np.searchsorted(knots, places[-_PANELS:])]
        rest, doubt = _rest(np.abs(sums - sums[0]))
        total, error = total + rest, error + doubt
    return total * size, error * size


def approach(axis: Axis, side: int) -> Array:
    """Distances from a wall, down to where coordinates keep a few digits of them."""
    span, wall = float(np.ptp(axis.edges)), abs(float(axis.edges[-side]))
    last = math.floor(math.log2(max(1e-10 * wall, 1e-30 * axis.widths[-side])))
    distances = 2.0 ** np.arange(last, math.log2(span / 4), 2)[::-1]
    return np.asarray(distances if len(distances) > 2 else span / 4.0 ** np.arange(1, 4))


def _finite(values: Array) -> Array:
    """A density may be zero or infinite at single points."""
    return np.nan_to_num(values, posinf=0)


def _rest(sums: Array) -> tuple[float, float]:
    """What rising partial sums have yet to gain, by Wynn's ε-algorithm, and the error of that."""
    steps = np.diff(sums)
    ratio = steps[-1] / steps[-2] if steps[-2] else 0.0
    plain = float(steps[-1] * ratio / (1 - ratio)) if ratio < 1 else math.inf
    best = (plain, plain + 1e-15 * sums[-1]) if ratio < 1 else (0.0, math.inf)
    before, column = np.zeros(len(sums) + 1), sums - sums[-1]
    for order in range(1, len(sums) - 2):
        before, column = column, before[1:-1] + 1 / np.diff(column)
        if order % 2 == 0 and (error := 4 * float(np.ptp(column[-3:]))) < best[1]:
            best = float(column[-1]), error
    return best
