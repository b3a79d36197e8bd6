"""Values between cell centres, and integrals of them.

`weighted` says that the values are a density, which follows the power laws of singular ends.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import scipy.sparse

from grids.arrays import Array, along
from grids.axis import Axis
from grids.grading import BASE_LEVEL, GradedAxis, Grading
from grids.grid import Grid
from grids.meshes import Mesh

_DENSE = 40_000  # entries up to which a dense matrix is quicker to build and apply
_GATHER = 1 << 20  # values gathered at once for scattered points


def interpolation_matrix(axis: Axis, x: Array, weighted: bool = False) -> Any:
    """The matrix, dense or sparse, that takes values at the centres to values at `x`."""
    cells, weights = _stencil(axis, x, weighted)
    if len(x) * axis.size > _DENSE:
        starts = np.arange(len(x) + 1) * cells.shape[1]
        return scipy.sparse.csr_array((weights.ravel(), cells.ravel(), starts), (len(x), axis.size))
    cells += np.arange(len(x))[:, None] * axis.size
    entries = np.bincount(cells.ravel(), weights.ravel(), len(x) * axis.size)
    return entries.reshape(len(x), axis.size)


def lifting_matrix(coarse: Axis, fine: Axis, weighted: bool) -> Any:
    """The matrix that takes values from one level of a grading to the centres of another."""
    if isinstance(coarse, GradedAxis) and coarse.grading.even and not coarse.grading.breaks:
        grading = coarse.grading
        return _even_lift(coarse.size, fine.size, grading.periodic, grading.quiet)
    return interpolation_matrix(coarse, fine.centres, weighted)


@lru_cache(64)
def _even_lift(coarse: int, fine: int, periodic: bool, quiet: tuple[bool, bool]) -> Any:
    """Between equal cells it depends on their numbers alone."""
    axis = Grading("x", 0, 1, periodic, BASE_LEVEL, quiet=quiet).axis(coarse)
    matrix = interpolation_matrix(axis, (np.arange(fine) + 0.5) / fine)
    return matrix.toarray() if _DENSE < coarse * fine < 4 * _DENSE else matrix


def apply_along_axes(matrices: Sequence[Any], values: Array) -> Array:
    """Apply one matrix to each of the trailing axes of `values`; None leaves one alone."""
    for position, matrix in enumerate(matrices, start=values.ndim - len(matrices)):
        if matrix is None:
            continue
        before, after = values.shape[:position], values.shape[position + 1 :]
        stack = values.reshape(-1, values.shape[position], math.prod(after))
        if not after:
            stack = stack[..., 0] @ matrix.T
        elif isinstance(matrix, np.ndarray):
            stack = matrix @ stack
        else:
            stack = np.array([matrix @ sheet for sheet in stack])
        values = stack.reshape(*before, matrix.shape[0], *after)
    return values


def resample(values: Array, grid: Grid, nodes: Sequence[Array], weighted: bool = False) -> Array:
    """The values on the tensor product of `nodes`. Leading axes of `values` are kept."""
    pairs = zip(grid.axes, nodes, strict=True)
    return apply_along_axes([interpolation_matrix(a, x, weighted) for a, x in pairs], values)


def interpolate(
    values: Array, grid: Grid, points: Sequence[Array], weighted: bool = False
) -> Array:
    """The values at points that broadcast together. Beyond the grid the edge value holds."""
    if isinstance(grid, Mesh):
        return grid.interpolate(values, points)
    points = np.broadcast_arrays(*points)
    if lines := _lattice_lines(points):
        nodes, order = lines
        return np.transpose(resample(values, grid, nodes, weighted), np.argsort(order))
    result = np.empty(points[0].size)
    flat = [x.ravel() for x in points]
    chunk = max(1, _GATHER // 8**grid.dimension)
    for first in range(0, len(result), chunk):
        part = slice(first, first + chunk)
        stencils = [_stencil(a, x[part], weighted) for a, x in zip(grid.axes, flat, strict=True)]
        index = stencils[0][0]
        for size, (cells, _) in zip(grid.shape[1:], stencils[1:], strict=True):
            index = (index[:, :, None] * size + cells[:, None, :]).reshape(len(cells), -1)
        block = values.ravel().take(index)
        for _, weights in stencils:
            block = np.einsum("nk,nkr->nr", weights, block.reshape(*weights.shape, -1))
        result[part] = block[:, 0]
    return result.reshape(points[0].shape)


def cell_rule(axis: Axis, order: int) -> tuple[Array, Array]:
    """Gauss nodes and weights of every cell, flat."""
    nodes, weights = axis.rule(axis.edges[:-1], axis.edges[1:], order)
    return nodes.ravel(), weights.ravel()


def cell_integrals(values: Array, grid: Grid, order: int = 5) -> Array:
    """The integral of an interpolated density over each cell."""
    matrices = []
    for axis in grid.axes:
        nodes, weights = cell_rule(axis, order)
        starts = np.arange(axis.size + 1) * order
        total = scipy.sparse.csr_array((weights, np.arange(len(nodes)), starts))
        matrices.append(total @ interpolation_matrix(axis, nodes, weighted=True))
    return apply_along_axes(matrices, values)


def quadrature_weights(axis: Axis, order: int = 5) -> Array:
    """The weights with which the values at the centres sum to the integral of their density."""
    nodes, weights = cell_rule(axis, order)
    cells, shares = _stencil(axis, nodes, weighted=True)
    return np.bincount(cells.ravel(), (shares * weights[:, None]).ravel(), axis.size)


def without_weight(values: Array, grid: Grid) -> Array:
    """A density divided by the power laws of the singular ends."""
    for position, axis in enumerate(grid.axes):
        if any(axis.powers):
            values = values / along(axis.weight(axis.centres), position, grid.dimension)
    return values


def _stencil(axis: Axis, x: Array, weighted: bool) -> tuple[Array, Array]:
    first, weights = axis.stencil(x)
    cells = first[:, None] + np.arange(weights.shape[1])
    if axis.periodic:
        cells %= axis.size
    else:
        cells = np.maximum(cells, ~cells)
        cells = np.minimum(cells, 2 * axis.size - 1 - cells)
    if weighted and any(axis.powers):
        weights = weights * np.minimum(axis.weight(x), 1e150)[:, None]
        weights /= axis.weight(axis.centres)[cells]
    return cells, weights


def _lattice_lines(points: Sequence[Array]) -> tuple[list[Array], list[int]] | None:
    """If the points are a meshgrid: each coordinate's nodes, and the axis it runs along."""
    d = len(points)
    if d < 2 or points[0].ndim != d or not points[0].size:
        return None
    for order in (list(range(d)), [1, 0, *range(2, d)]):
        nodes = [np.moveaxis(x, a, -1)[(0,) * (d - 1)] for x, a in zip(points, order, strict=True)]
        if all((x == along(n, a, d)).all() for x, n, a in zip(points, nodes, order, strict=True)):
            return nodes, order
    return None
