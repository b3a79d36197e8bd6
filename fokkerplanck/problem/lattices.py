"""Recognising the lattice behind the rows of a table."""

from __future__ import annotations

import math

import numpy as np

from grids import Array

_JITTER = 0.05  # of the spacing: coordinates closer than this may be one, printed differently
_SINGLE = 4 * float(np.finfo(np.float32).eps)


def on_lattice(
    points: Array, values: Array, periods: list[float | None]
) -> tuple[list[Array], Array]:
    """The nodes of each axis, without a repeated periodic end, and the values on their lattice."""
    lines = [_line(x, a) for a, x in enumerate(points.T)]
    nodes, shape = [x for x, _ in lines], tuple(len(x) for x, _ in lines)
    counted = f"{' × '.join(map(str, shape))} distinct coordinates"
    if math.prod(shape) > 2 * len(values):
        raise ValueError(
            f"the table is not a lattice: it has {len(values)} rows, but {counted}. Scattered "
            "points must first be fitted or binned."
        )
    cells = np.ravel_multi_index([index for _, index in lines], shape)
    table = np.empty(math.prod(shape))
    table[cells] = values
    if (clash := table[cells] != values).any():
        raise ValueError(
            f"the table is not a lattice: the point {points[clash.argmax()].tolist()} comes twice, "
            "with different values. Is a column of coordinates missing, or rounded too far?"
        )
    if (missing := np.bincount(cells, minlength=table.size) == 0).any():
        first = [
            float(x[i])
            for x, i in zip(nodes, np.unravel_index(missing.argmax(), shape), strict=True)
        ]
        raise ValueError(
            f"the table is not a lattice: of its {counted}, {missing.sum()} points are missing, "
            f"such as {np.round(first, 12).tolist()}. Add rows with the value inf for them."
        )
    table = table.reshape(shape)
    for a, period in enumerate(periods):
        if period:
            nodes[a], table = _wrapped(nodes[a], table, a, period)
        elif _is_even(nodes[a]):
            nodes[a] = _fitted(nodes[a])
    return nodes, table


def _line(x: Array, a: int) -> tuple[Array, Array]:
    """The distinct coordinates of one axis, and which of them each row has."""
    distinct, index = np.unique(x, return_inverse=True)
    if len(distinct) < 2:
        raise ValueError(f"the table is not a lattice: all its points share coordinate {a}")
    gaps = np.diff(distinct)
    starts = np.append(True, gaps > _JITTER * gaps.max())
    spacings = np.diff(distinct[starts])
    if len(spacings) < 3 or spacings.min() < 0.7 * spacings.max():
        starts = np.append(True, gaps > 1e-12 * np.abs(distinct[1:]))
    return distinct[starts], (np.cumsum(starts) - 1)[index]


def _rounding(x: Array) -> float:
    """How far the coordinates may have moved when they were printed."""
    top = float(np.abs(x).max())
    unit = 10.0 ** math.floor(math.log10(top))
    while np.abs(x - np.rint(x / unit) * unit)[np.abs(x) >= top / 2].max() > _SINGLE * top:
        unit /= 10
    return min(0.75 * unit + _SINGLE * top, float(np.diff(x).mean()) / 4)


def _fitted(x: Array, spacing: float | None = None) -> Array:
    """The even nodes that are nearest to `x`."""
    steps = np.arange(len(x)) - (len(x) - 1) / 2
    return np.asarray(x.mean() + steps * (spacing or steps @ (x - x.mean()) / (steps @ steps)))


def _is_even(x: Array, spacing: float | None = None) -> bool:
    return bool(np.abs(x - _fitted(x, spacing)).max() <= _rounding(x))


def _wrapped(x: Array, table: Array, a: int, period: float) -> tuple[Array, Array]:
    """The nodes of one period, and the table without a last sheet that repeats the first."""
    gap, spacings = period - np.ptp(x), np.diff(x)
    repeated = abs(gap) < min(spacings[[0, -1]]) / 2
    spacing = period / (len(x) - repeated)
    if _is_even(x, spacing) or (_is_even(x) and abs(spacing / spacings.mean() - 1) < 1e-5):
        x = _fitted(x, spacing)
    elif _is_even(x) or not -2 * _rounding(x) < gap < 2 * spacings.max():
        raise ValueError(
            f"period={period:g} does not fit the table: its {len(x)} coordinates on axis {a} run "
            f"from {x[0]:g} to {x[-1]:g}. Are both in the same units?"
        )
    if not repeated:
        return x, table
    lines = np.moveaxis(table, a, 0)
    first, last = (np.where(np.isfinite(lines[k]), lines[k], lines[-1 - k]) for k in (0, -1))
    seen = np.isfinite(first)
    if np.abs(first[seen] - last[seen]).max(initial=0) > 0.1 * np.ptp(table[np.isfinite(table)]):
        raise ValueError(
            f"the table is not periodic on axis {a}: its values at {x[0]:g} and {x[-1]:g} differ"
        )
    lines[0] = (first + last) / 2
    return x[:-1], np.moveaxis(lines[:-1], 0, a)
