"""Unstructured meshes of polygons in the plane."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from grids.arrays import Array
from grids.axis import Axis
from grids.box import Box
from grids.grid import Grid, picks

_SIDES = ("x-", "x+", "y-", "y+")


class Mesh(Grid):
    """Polygons, with one value at the centre of each. Their `shape` is (cells,).

    Attributes
    ----------
    vertices
        (2, vertices).
    faces
        (2, faces): the vertices at the ends of each, so that its first cell is on the left.
    neighbours
        (2, faces): the cells on either side of each; the second is −1 at a wall.
    middles
        (2, cells): the centres.
    """

    vertices: Array
    faces: Array
    neighbours: Array
    middles: Array
    names, periodic, dimension, radial = ("x", "y"), (), 2, False

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Mesh:
        mesh = cls.__new__(cls)
        vars(mesh).update(arrays)
        first, second = mesh.vertices[:, mesh.faces].transpose(1, 0, 2)
        left = signed_areas(mesh.middles[:, mesh.neighbours[0]], first, second) > 0
        vars(mesh).update(faces=np.where(left, mesh.faces, mesh.faces[::-1]))
        return mesh

    def arrays(self) -> dict[str, Array]:
        return {name: vars(self)[name] for name in ("vertices", "faces", "neighbours", "middles")}

    @property
    def axes(self) -> tuple[Axis, ...]:
        raise ValueError(
            "this needs cells that line up along the axes, and the mesh is unstructured. "
            "Use a Grid, or a Box with inside=."
        )

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return (self.middles.shape[1],)

    @property
    def points(self) -> list[Array]:
        return list(self.middles)

    def scattered(self, count: int) -> list[Array]:
        return list(self.middles[:, picks(self.size, count)])

    @cached_property
    def nodes(self) -> Array:
        """(2, ·): the centres, and then the vertices."""
        return np.concatenate([self.middles, self.vertices], axis=1)

    @cached_property
    def wedges(self) -> Array:
        """(3, ·): the `nodes` of the triangles that join each centre to each of its faces."""
        ends, inner = self.faces + self.size, self.neighbours[1] >= 0
        behind = np.array([self.neighbours[1], *ends[::-1]])[:, inner]
        return np.concatenate([[self.neighbours[0], *ends], behind], axis=1)

    @cached_property
    def wedge_areas(self) -> Array:
        return signed_areas(*self.nodes[:, self.wedges].transpose(1, 0, 2))

    @cached_property
    def volumes(self) -> Array:
        return np.bincount(self.wedges[0], self.wedge_areas)

    @property
    def widths(self) -> list[Array]:
        return [np.sqrt(self.volumes)] * 2

    @cached_property
    def walls(self) -> dict[str, Array]:
        """The faces of each wall. Two or more on a side of the bounding box take its name."""
        left, walls = np.flatnonzero(self.neighbours[1] < 0), {}
        for name, (a, side) in zip(_SIDES, np.ndindex(2, 2), strict=True):
            bounds = self._bounds[a]
            gaps = np.abs(self.vertices[a, self.faces[:, left]] - bounds[side]).max(axis=0)
            if (flat := gaps < 1e-9 * np.ptp(bounds)).sum() > 1:
                walls[name], left = left[flat], left[~flat]
        return walls | ({"edge": left} if left.size else {})

    @cached_property
    def _bounds(self) -> Array:
        used = self.vertices[:, self.faces.ravel()]
        return np.stack([used.min(axis=1), used.max(axis=1)], axis=1)

    @cached_property
    def box(self) -> Box:
        """The same region, with room between the "edge" and any side that has no faces."""
        bare = np.reshape([name not in self.walls for name in _SIDES], (2, 2))
        bounds = self._bounds + 0.02 * np.ptp(self._bounds, axis=1)[:, None] * bare * [-1, 1]
        inside = self.depth if "edge" in self.walls else None
        return Box(dict(zip(self.names, bounds, strict=True)), inside=inside)

    def depth(self, x: Array, y: Array) -> Array:
        """The distance from the "edge", negative outside."""
        x, y = np.broadcast_arrays(np.nan_to_num(x), np.nan_to_num(y))
        places = np.stack([x.ravel(), y.ravel()]).clip(-1e100, 1e100)
        ends, tree = self._edge
        near = tree.query(places.T, range(1, min(tree.n, 6) + 1))[1].T
        start, run = ends[:, 0, near], ends[:, 1, near] - ends[:, 0, near]
        offset = places[:, None] - start
        share = ((offset * run).sum(axis=0) / (run**2).sum(axis=0)).clip(0, 1)
        distance = np.hypot(*(offset - share * run)).min(axis=0)
        # Beyond a flat wall, the sign is that of the nearest point behind it.
        limits = self.box.bounds + 1e-9 * np.ptp(self._bounds, axis=1)[:, None] * [1, -1]
        within = self.locate(places.clip(limits[:, :1], limits[:, 1:])) >= 0
        return np.asarray(np.where(within, distance, -distance).reshape(x.shape))

    @cached_property
    def _edge(self) -> tuple[Array, Any]:
        from scipy.spatial import KDTree

        ends = self.vertices[:, self.faces[:, self.walls["edge"]]]
        return ends, KDTree(ends.mean(axis=1).T)

    @cached_property
    def triangulation(self) -> Any:
        """The `wedges`, as matplotlib has them."""
        from matplotlib.tri import Triangulation

        return Triangulation(self.nodes[0], self.nodes[1], self.wedges.T)

    def locate(self, points: Sequence[Array] | Array) -> Array:
        """The wedge that holds each point, or −1."""
        return np.asarray(self.triangulation.get_trifinder()(*np.broadcast_arrays(*points)))

    @cached_property
    def _touching(self) -> Any:
        """(vertices, cells): 1 where a cell has a vertex."""
        pairs = self.wedges[1] - self.size, self.wedges[0]
        shape = self.vertices.shape[1], self.size
        return scipy.sparse.csr_array((np.ones(len(pairs[0])), pairs), shape)

    @cached_property
    def _to_vertices(self) -> Any:
        """Values at the vertices, from a plane fitted to the cells round each."""
        near = self._touching
        # At a wall those cells may be too few, or in line; their neighbours count a little.
        near = (near + 1e-3 * (near @ (near.T @ near)).sign()).tocoo()
        offsets = self.middles[:, near.col] - self.vertices[:, near.row]
        rows = np.array([np.ones(near.nnz), *offsets / np.abs(offsets).mean()]).T
        normal = np.zeros((near.shape[0], 3, 3))
        np.add.at(normal, near.row, near.data[:, None, None] * rows[:, None] * rows[:, :, None])
        weights = near.data * (np.linalg.pinv(normal, 1e-14)[near.row, 0] * rows).sum(axis=1)
        return scipy.sparse.csr_array((weights, (near.row, near.col)), near.shape)

    def at_nodes(self, values: Array) -> Array:
        return np.concatenate([values, self._to_vertices @ values])

    def interpolate(self, values: Array, points: Sequence[Array]) -> Array:
        """Continuous, and linear in each wedge. Outside, the nearest node's value holds."""
        places = np.array(np.broadcast_arrays(*points))
        flat, known = places.reshape(2, -1), self.at_nodes(values)
        found = self.locate(flat)
        a, b, c = self.nodes[:, self.wedges[:, found]].transpose(1, 0, 2)
        shares = [signed_areas(flat, *pair) for pair in ((b, c), (c, a), (a, b))]
        result = (known[self.wedges[:, found]] * shares).sum(axis=0) / self.wedge_areas[found]
        result[found < 0] = known[self._tree.query(flat.T[found < 0])[1]]
        return np.asarray(result.reshape(places.shape[1:]))

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self.nodes[:, : self.size].T)

    def shares(self, point: Sequence[float]) -> Array:
        """A point shared among the cells round it: never negative, and with its own mean."""
        from scipy.optimize import nnls

        found = int(self.locate(np.array(point)[:, None])[0])
        cell = self.wedges[0, found] if found >= 0 else self._tree.query(point)[1]
        cells = (self._touching.T[[cell]] @ self._touching).tocsr().indices
        offsets = (self.middles[:, cells] - np.array(point)[:, None]) / self.widths[0][cell]
        rows = [np.full(len(cells), 1e3), *offsets, 1e-3 * (offsets**2).sum(axis=0)]
        weights = nnls(np.array(rows), np.array([1e3, 0, 0, 0]))[0]
        return np.bincount(cells, weights / weights.sum(), self.size)

    def draw(self, values: Array, count: int, rng: np.random.Generator) -> Array:
        """(count, 2) random points, whose density in each cell is proportional to `values`."""
        weights = values[self.wedges[0]] * self.wedge_areas
        corners = self.wedges[:, rng.choice(len(weights), count, p=weights / weights.sum())]
        return np.asarray((self.nodes[:, corners] * rng.dirichlet([1] * 3, count).T).sum(axis=1).T)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Mesh) and all(
            map(np.array_equal, self.arrays().values(), other.arrays().values())
        )

    def __hash__(self) -> int:
        return hash(self.shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return Mesh.from_arrays, (self.arrays(),)

    def __repr__(self) -> str:
        return f"Mesh({self.size} cells, walls={tuple(self.walls)})"


def signed_areas(a: Array, b: Array, c: Array) -> Array:
    """Of triangles with corners of shape (2, ·); positive if they run anticlockwise."""
    return np.asarray(((b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])) / 2)
