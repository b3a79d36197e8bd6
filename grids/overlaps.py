"""Contents of cells: their volumes and totals, and how they pass to other cells."""

from __future__ import annotations

import math

import numpy as np
import scipy.sparse

from grids.arrays import Array
from grids.grading import GradedAxis
from grids.grid import Grid, outer
from grids.interpolation import apply_along_axes, quadrature_weights
from grids.meshes import Mesh
from grids.regions import CutGrid


def whole_volumes(grid: Grid) -> Array:
    """The volumes of the cells, whether or not a curved wall cuts them."""
    return (
        outer([axis.volumes for axis in grid.axes]) if isinstance(grid, CutGrid) else grid.volumes
    )


def volumes_inside(grid: Grid) -> Array:
    """The true volume of the part of each cell that is in the domain."""
    return grid.fractions * whole_volumes(grid) if isinstance(grid, CutGrid) else grid.volumes


def variation(values: Array, grid: Grid) -> float:
    """A bound on the L¹ error of interpolating across jumps: the mass of the third differences."""
    rough = 0.0
    for a, size in enumerate(grid.shape):
        padded = values.take(np.arange(-2, size + 1), a, mode="clip")
        rough += float((np.abs(np.diff(padded, 3, axis=a)) * grid.volumes).sum())
    return rough / 4


def remap(masses: Array, source: Grid, target: Grid, overflow: bool = True) -> Array:
    """Cell masses shared by overlap. With `overflow`, the outermost cells take the rest."""
    matrices = []
    for old, new in zip(source.edges, target.edges, strict=True):
        knots = np.union1d(old, new.clip(old[0], old[-1]))
        rows, columns = (
            (np.searchsorted(edges, knots[:-1], "right") - 1).clip(0, len(edges) - 2)
            for edges in (new, old)
        )
        shares, shape = np.diff(knots) / np.diff(old)[columns], (len(new) - 1, len(old) - 1)
        shares *= overflow | (knots[:-1] >= new[0]) & (knots[1:] <= new[-1])
        matrices.append(scipy.sparse.csr_array((shares, (rows, columns)), shape))
    return apply_along_axes(matrices, masses)


def total(values: Array, grid: Grid) -> Array:
    """The integral, to high order, of each density in `values` on a graded grid."""
    for axis in reversed(grid.axes):
        values = values @ quadrature_weights(axis)
    return values


def _knots(grid: Grid) -> list[Array]:
    if isinstance(grid, Mesh):
        return [np.linspace(*pair, 3 * math.isqrt(grid.size)) for pair in grid.box.bounds]
    return [
        a.edges if isinstance(a, GradedAxis) else np.append(a.edges, a.centres) for a in grid.axes
    ]


def subdivided(grid: Grid, other: Grid, about: float = 1e6) -> Grid:
    """Cells that resolve both the straight lines between the centres of `grid`, and `other`."""
    fine = []
    for lines in zip(_knots(grid), _knots(other), strict=True):
        knots = np.union1d(*lines)
        parts = int(np.clip(about ** (1 / grid.dimension) / len(knots), 1, 8))
        steps = np.arange((len(knots) - 1) * parts + 1) / parts
        fine.append(np.unique(np.interp(steps, np.arange(len(knots)), knots)))
    return Grid(dict(zip(grid.names, fine, strict=True)))
