"""A bracket on W₂² from the best affine map, which is tight if the laws have the same shape.

If y = Ax + b matches the means and covariances at the cost G², then W² − G² is the least mean of
(y − y′)·A⁻¹(y − y′) over all couplings of the image of p with q. Moving only the mass by which
those two differ, and through the mean, bounds it.
"""

from __future__ import annotations

import numpy as np

from fokkerplanck.distances.measures import NATIVE, Cells, Measure
from grids import Array


def bracket(p: Measure, q: Measure) -> tuple[float, float]:
    """G², and a bound on its distance from W². Both laws need cells that the library chose."""
    (rough, _), (cost, excess) = (_on(p, q, level) for level in (NATIVE, 3 * NATIVE // 2))
    return cost, 2 * excess + 3 * abs(cost - rough)


def _on(p: Measure, q: Measure, level: int) -> tuple[float, float]:
    source, target = p.cells(level), q.cells(level)
    first, second = (np.linalg.cholesky(_covariance(cells)) for cells in (source, target))
    left, _, right = np.linalg.svd(second.T @ first)
    # A takes the columns of `first` to those of `turned`.
    turned = second @ left @ right
    cost = float(((source.mean - target.mean) ** 2).sum() + ((first - turned) ** 2).sum())
    inverse = first @ np.linalg.inv(turned)
    offsets = _offsets(target)
    back = np.tensordot(inverse, offsets, 1)
    image = p.profile.pdf(list((back.T + source.mean).T)) * abs(np.linalg.det(inverse))
    image = image * target.grid.volumes
    reach = (offsets * back).sum(axis=0)
    # What the image has beyond the cells of q shows in the second moment that it lacks on them.
    beyond = abs(float(((image - target.masses) * reach).sum()))
    return cost, 2 * (float((np.abs(image - target.masses) * reach).sum()) + beyond)


def _offsets(cells: Cells) -> Array:
    pairs = zip(cells.grid.points, cells.mean, strict=True)
    return np.array(np.broadcast_arrays(*(x - mean for x, mean in pairs)))


def _covariance(cells: Cells) -> Array:
    offsets = _offsets(cells).reshape(cells.grid.dimension, -1)
    return np.asarray(offsets * cells.masses.ravel() @ offsets.T)
