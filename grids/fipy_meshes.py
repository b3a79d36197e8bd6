"""FiPy's meshes as cells, and values on cells as FiPy's variables."""

from __future__ import annotations

from typing import Any

import numpy as np

from grids.arrays import Array
from grids.axis import Axis, RadialAxis
from grids.grid import Grid
from grids.meshes import Mesh


def from_fipy(mesh: Any) -> Grid:
    """A `Grid` with axes x, y, z if the cells form a lattice, and otherwise a `Mesh`."""
    vertices, centres = np.asarray(mesh.vertexCoords, float), np.asarray(mesh.cellCenters, float)
    neighbours = np.ma.filled(mesh.faceCellIDs, -1).astype(np.intp)
    grid = _lattice(vertices, centres, neighbours, _curvature(mesh))
    if grid is None:
        if len(centres) != 2 or _curvature(mesh):
            raise ValueError(
                "an unstructured FiPy mesh must lie in the plane. In three dimensions use a "
                "Grid3D, or a Box with inside=."
            )
        faces = np.ma.filled(mesh.faceVertexIDs, -1).astype(np.intp)
        arrays = {"vertices": vertices, "faces": faces, "neighbours": neighbours}
        grid = Mesh.from_arrays(arrays | {"middles": centres})
    vars(grid).update(fipy_mesh=mesh)
    return grid


def to_fipy(grid: Grid, masses: Array) -> Any:
    """The cell means as a `CellVariable`, on the mesh that `grid` came from or on one like it."""
    import fipy

    mesh = vars(grid).get("fipy_mesh") or _like(grid)
    means = grid.means(masses).ravel()
    return fipy.CellVariable(mesh, "density", means[_order(grid, np.asarray(mesh.cellCenters))])


def from_fipy_order(grid: Grid, values: Array) -> Array:
    """Flat values on the FiPy mesh behind `grid`, indexed in axis order; others as they are."""
    if "fipy_mesh" not in vars(grid) or values.shape != (grid.size,):
        return values
    order = _order(grid, np.asarray(vars(grid)["fipy_mesh"].cellCenters))
    return np.asarray(values[np.argsort(order)].reshape(grid.shape))


def _curvature(mesh: Any) -> int:
    """The power of the radius in the measure."""
    name = type(mesh).__name__
    return name.startswith("Cylindrical") + 2 * name.startswith("Spherical")


def _order(grid: Grid, centres: Array) -> Array:
    """The flat number in `grid` of the cell that holds each of the `centres`."""
    if isinstance(grid, Mesh):
        return np.arange(grid.size)
    index = [np.searchsorted(edges, x) - 1 for edges, x in zip(grid.edges, centres, strict=True)]
    return np.asarray(np.ravel_multi_index(index, grid.shape, mode="clip"))


def _lattice(vertices: Array, centres: Array, neighbours: Array, curvature: int) -> Grid | None:
    lines = [np.unique(x) for x in vertices]
    lines = [x[np.diff(x, prepend=-np.inf) > 1e-11 * np.ptp(x)] for x in lines]
    if np.prod([len(x) - 1.0 for x in lines]) != centres.shape[1]:
        return None
    names = "xyz"[: len(lines)]
    plain = Grid(dict(zip(names, lines, strict=True)))
    index = np.array(np.unravel_index(_order(plain, centres), plain.shape))
    axes: list[Axis] = []
    for axis, x, i in zip(plain.axes, centres, index, strict=True):
        if (np.abs(x - axis.centres[i]) > 1e-6 * axis.widths[i]).any():
            return None
        pairs = i[neighbours[:, neighbours[1] >= 0]]
        # A seam joins the last cell to the first, against the order of all other faces.
        periodic = bool(np.abs(pairs[1] - pairs[0]).max(initial=0) > 1)
        axes.append(Axis(axis.name, axis.edges, axis.centres, periodic))
    if curvature:
        axes[0] = RadialAxis("x", axes[0].edges, axes[0].centres, False, curvature)
    return Grid.from_axes(axes)


def _like(grid: Grid) -> Any:
    import fipy

    if isinstance(grid, Mesh):
        order = np.argsort(grid.wedges[0], kind="stable")
        faces = np.r_[: grid.faces.shape[1], np.flatnonzero(grid.neighbours[1] >= 0)][order]
        cells = grid.wedges[0, order]
        rows = np.arange(len(cells)) - np.searchsorted(cells, cells)
        table = np.full((rows.max() + 1, grid.size), -1)
        table[rows, cells] = faces
        return fipy.meshes.mesh2D.Mesh2D(grid.vertices, grid.faces, np.ma.masked_less(table, 0))
    if grid.dimension > 3:
        raise ValueError("FiPy has no meshes in more than three dimensions: take a marginal")
    kind = ("", "Cylindrical", "Spherical")[grid.axes[0].curvature]
    build = getattr(fipy, f"{kind}Grid{grid.dimension}D")
    # FiPy's periodic meshes begin at 0, and lose their seam when moved, so none is made.
    return build(*(axis.widths for axis in grid.axes)) + tuple(x[:1] for x in grid.edges)
