"""Cell averages of a function that jumps along a curve, which no faces can follow."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from grids import Array, Grid

Function = Callable[[Sequence[Array]], Array]
_SAMPLES = {2: 610, 3: 34}  # in each cell that a jump crosses
_EDGES = 8  # the largest steps between neighbours that are looked at closely


def jumps_off_faces(function: Function, grid: Grid, weights: Array | float = 1.0) -> bool:
    """Whether it has a jump that is not on a seam. `weights` say in which cells one matters."""
    if grid.dimension == 1:
        return False
    values = np.nan_to_num(np.broadcast_to(function(grid.points), grid.shape), posinf=0, neginf=0)
    starts, ends = [], []
    for a, axis in enumerate(grid.axes):
        steps = np.abs(np.diff(values, axis=a, append=values.take([-1], a))) * weights
        steps[(slice(None),) * a + (np.array(axis.seams, dtype=np.intp) - 1,)] = 0
        index = list(np.unravel_index(np.argpartition(-steps.ravel(), _EDGES)[:_EDGES], grid.shape))
        index = [i[steps[tuple(index)] > 0] for i in index]
        starts.append([x[i] for x, i in zip(grid.centres, index, strict=True)])
        ends.append([x[index[b] + (a == b)] for b, x in enumerate(grid.centres)])
    low: Array = np.concatenate(starts, axis=1)
    high: Array = np.concatenate(ends, axis=1)
    rows, sizes = np.arange(low.shape[1]), []
    for _ in range(2 if rows.size else 0):
        line = low[..., None] + (high - low)[..., None] * np.linspace(0, 1, 65)
        steps = np.abs(np.diff(np.broadcast_to(function(list(line)), line.shape[1:]), axis=1))
        largest = steps.argmax(axis=1)
        low, high = line[:, rows, largest], line[:, rows, largest + 1]
        sizes.append(steps[rows, largest])
    return bool(sizes and (sizes[1] > sizes[0] / 2).any())


def cell_means(function: Function, grid: Grid, density: Array | None = None) -> Array:
    """The values at the centres, but the average over each cell that a jump may cross.

    Given the values of a smooth `density`, the averages allow for its slope.
    """
    values = np.array(np.broadcast_to(function(grid.points), grid.shape))
    finite, rough = np.nan_to_num(values, posinf=0, neginf=0), np.zeros(grid.shape, dtype=bool)
    for a in range(grid.dimension):
        padded = finite.take(np.arange(-2, grid.shape[a] + 2), a, mode="clip")
        steps = np.moveaxis(np.abs(np.diff(padded, axis=a)), a, 0)
        # A step that stands out from one beside it; that on the other side may be a jump too.
        stands_out = steps[1:-1] > 4 * np.minimum(steps[:-2], steps[2:]) + 1e-12 * steps.max()
        stands_out &= steps[1:-1] >= np.maximum(steps[:-2], steps[2:]) / 2
        rough |= np.moveaxis(stands_out[1:] | stands_out[:-1], 0, a)
    cells, count = np.nonzero(rough), _SAMPLES.get(grid.dimension, 16)
    # A Kronecker sequence, shifted at random in each cell so that errors cancel along the curve.
    rng, points, weights = np.random.default_rng(0), [], np.ones(())
    for axis, index, step in zip(
        grid.axes, cells, (1 / count, 0.618034, 0.414214, 0.302776), strict=False
    ):
        shares = (rng.random((len(index), 1)) + step * np.arange(count)) % 1
        points.append(axis.edges[index, None] + axis.widths[index, None] * shares)
        if density is not None:
            slope = np.gradient(density, axis.centres, axis=len(points) - 1)[cells]
            slope = (slope * axis.widths[index] / np.maximum(density[cells], 1e-300)).clip(-1, 1)
            offsets = (points[-1] - axis.centres[index, None]) / axis.widths[index, None]
            weights = weights + slope[:, None] * offsets
    if rough.any():
        values[cells] = np.broadcast_to(function(points) * weights, points[0].shape).mean(axis=1)
    return values
