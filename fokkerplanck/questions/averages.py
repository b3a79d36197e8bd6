"""Cell averages of a function whose jumps and kinks need not follow the faces."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from grids import Array, Grid, along, gauss, lattice, outer

_ORDERS = {2: 24, 3: 5}  # Gauss points along each axis of a rough cell
_RULES = 23
_BATCH = 1 << 19


def cell_averages(function: Callable[[Sequence[Array]], Array], grid: Grid) -> Array:
    """The mean over each cell, to fourth order; cells that a jump crosses get a dense rule.

    Values at the centres would put a staircase in place of a slanting jump, and its error does
    not fall regularly enough to be extrapolated.
    """
    d = grid.dimension
    means = np.zeros(grid.shape)
    for corner in np.ndindex(*[2] * d):
        shares = gauss(2)[0][list(corner)]
        nodes = [a.edges[:-1] + s * a.widths for a, s in zip(grid.axes, shares, strict=True)]
        means += function(lattice(nodes)) / 2**d
    cells = np.argwhere(rough_cells(means, grid))
    count = min(len(cells), max(_RULES, len(cells) * _ORDERS.get(d, 3) ** d // _BATCH))
    for k in range(count):
        # Neighbours get different rules, so that their errors along a straight jump cancel.
        batch, order = cells[k::count], _ORDERS.get(d, 3) + k % (_RULES if d == 2 else 3)
        rules = [gauss(order + a) for a in range(d)]
        points = [
            along(axis.edges[i], 0, d + 1) + along(axis.widths[i], 0, d + 1) * along(rule[0], a, d)
            for a, (axis, i, rule) in enumerate(zip(grid.axes, batch.T, rules, strict=True))
        ]
        values = function(points) * outer([rule[1] for rule in rules])
        means[tuple(batch.T)] = values.reshape(len(batch), -1).sum(axis=1)
    return means


def rough_cells(values: Array, grid: Grid) -> Array:
    """The cells near which sixth differences are not much smaller than second ones."""
    rough = np.zeros(values.shape, dtype=bool)
    for a, axis in enumerate(grid.axes):
        lines = np.moveaxis(values, a, 0)
        if len(lines) < 7:
            continue
        second = np.abs(np.diff(lines, 2, axis=0))
        second = np.maximum(np.maximum(second[1:-3], second[3:-1]), second[2:-2])
        found = np.abs(np.diff(lines, 6, axis=0)) > 0.5 * second + 1e-6 * np.abs(values).max()
        for seam in axis.seams:
            found[max(seam - 6, 0) : seam] = False
        # In the middle of a symmetric step the difference is zero.
        found[1:-1] |= found[:-2] | found[2:]
        found = np.pad(found, [(3, 3)] + [(0, 0)] * (values.ndim - 1), mode="edge")
        rough |= np.moveaxis(found, 0, a)
    return rough
