"""Fluxes on unstructured meshes, where two points alone give no consistent flux.

The centres on either side of a face make a triangle with each of its ends. Linear elements on
those give conductances, and each link gets a Scharfetter–Gummel flux. The vertices hold no mass
and are not linked to each other, so what enters one is passed straight on.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import spsolve

from fokkerplanck.discretisation.fluxes import bernoulli
from fokkerplanck.discretisation.landscape import gradient_of_log_density
from fokkerplanck.linalg.chain import Chain
from fokkerplanck.problem import Problem, Robin
from grids import Array, gauss
from grids.meshes import Mesh, signed_areas


class Network:
    """A problem at one time on the links of a mesh. With `balanced` False, none is looked for."""

    def __init__(self, problem: Problem, mesh: Mesh, t: float, balanced: bool = True) -> None:
        self.problem, self.mesh, self.t, self.balanced = problem, mesh, t, balanced
        self.dynamics = problem.dynamics
        self.links: list[tuple[Array, Array, Array]] = []
        self.drains: dict[str, Array] = {}
        inner = mesh.neighbours[1] >= 0
        (left, right), (back, front) = mesh.neighbours[:, inner], mesh.faces[:, inner] + mesh.size
        for corners in ((left, right, front), (right, left, back)):
            weights = self._conductances(*(mesh.nodes[:, k] for k in corners))
            self.links += [(corners[k - 2], corners[k - 1], weights[k]) for k in range(3)]
        for name, faces in mesh.walls.items():
            self._add_wall(name, faces)
        first, second, weights = map(np.concatenate, zip(*self.links, strict=True))
        pairs = np.minimum(first, second), np.maximum(first, second)
        self.graph = scipy.sparse.coo_array((weights, pairs), (mesh.nodes.shape[1],) * 2)
        self.graph.sum_duplicates()
        self.rises = self._rises(*(mesh.nodes[:, k] for k in self.graph.coords))

    def _tensor(self, places: Array) -> Array:
        tensor = self.dynamics.diffusion(list(places), self.t)
        if self.dynamics.diagonal:
            tensor = np.einsum("ij,i...->ij...", np.eye(2), tensor)
        if not (tensor[0, 0] * tensor[1, 1] > (1 + 1e-9) * tensor[0, 1] ** 2).all():
            raise ValueError("an unstructured mesh needs noise in every direction. Use a Box.")
        return np.broadcast_to(tensor.reshape(2, 2, -1), (2, 2, places.shape[1]))

    def _conductances(self, a: Array, b: Array, c: Array) -> Array:
        """(3, ·): that of the side opposite each corner of anticlockwise triangles."""
        areas = signed_areas(a, b, c)
        if areas.min() <= 0:
            x, y = a[:, areas.argmin()]
            raise ValueError(
                f"the mesh is too distorted near (x={x:.4g}, y={y:.4g}): the line between two "
                "neighbouring centres misses their face. Mesh it again with rounder cells."
            )
        normals = np.array([c - b, a - c, b - a])[:, ::-1] * [[1], [-1]]
        others = np.roll(normals, 1, axis=0), np.roll(normals, 2, axis=0)
        products = np.einsum("kin,kjn,ijn->kn", *others, self._tensor((a + b + c) / 3))
        return np.asarray(-products / (4 * areas))

    def _rises(self, start: Array, stop: Array) -> Array:
        """Of the log of the density that would carry no flux, along straight lines."""
        dynamics, t = self.dynamics, self.t
        if dynamics.has_gibbs_law:
            rises = dynamics.log_gibbs(list(stop), t) - dynamics.log_gibbs(list(start), t)
            return np.broadcast_to(rises, start.shape[1])
        run, total = stop - start, np.zeros(start.shape[1])
        steps = [1e-3 * np.hypot(*run)] * 2
        for node, weight in zip(*gauss(3), strict=True):
            slope = gradient_of_log_density(dynamics, list(start + node * run), t, steps)
            total += weight * (slope * run.T).sum(axis=1)
        return total

    def _add_wall(self, name: str, faces: Array) -> None:
        """Each centre has a foot on the wall, whose density is a share `kept` of its own."""
        mesh, wall = self.mesh, self.problem.walls[name]
        cells, ends = mesh.neighbours[0, faces], mesh.faces[:, faces] + mesh.size
        centre, back, front = (mesh.nodes[:, k] for k in (cells, *ends))
        length, tensor = np.hypot(*(front - back)), self._tensor(centre)
        normal = (front - back)[::-1] * [[1], [-1]] / length
        conormal = np.einsum("ijn,jn->in", tensor, normal)
        resistance = ((back - centre) * normal).sum(axis=0) / (conormal * normal).sum(axis=0)
        share = ((centre + resistance * conormal - back) * (front - back)).sum(axis=0) / length**2
        share = share.clip(0.05, 0.95)
        foot = back + share * (front - back)
        speed = 0 * length
        if name in self.problem.open_walls:
            speed += wall.k if isinstance(wall, Robin) else 1e14 / resistance
            self.drains[name] = np.zeros(mesh.nodes.shape[1])
        kept, rise = 1 / (1 + speed * resistance), self._rises(centre, foot)
        before, after = (
            self._conductances(centre, back, foot),
            self._conductances(centre, foot, front),
        )
        halves = (ends[0], share, before), (ends[1], 1 - share, after[[0, 2, 1]])
        for vertex, part, (along, across, direct) in halves:
            self.links.append((cells, vertex, direct + kept * along))
            if name in self.drains:
                series = 1 / bernoulli(rise)[0] + np.exp(-rise.clip(-700)) / (speed * resistance)
                out = across / series - along * kept * (1 - kept)
                np.add.at(self.drains[name], cells, out)
                np.add.at(self.drains[name], vertex, speed * part * length / 2 + along * (1 - kept))

    @cached_property
    def _balance(self) -> Array | None:
        """log π at the nodes, if the rises are its differences."""
        nodes, (first, second) = self.mesh.nodes, self.graph.coords
        if self.dynamics.has_gibbs_law:
            return np.broadcast_to(self.dynamics.log_gibbs(list(nodes), self.t), nodes.shape[1])
        if not self.balanced:
            return None
        identity = scipy.sparse.eye_array(nodes.shape[1], format="csr")
        differences = identity[second] - identity[first]
        logs = spsolve(differences.T @ differences + 1e-13 * identity, differences.T @ self.rises)
        misfit = np.abs(differences @ logs - self.rises).max()
        return logs if misfit <= 1e-7 * np.abs(self.rises).max() else None

    @property
    def diffusivities(self) -> Array:
        return self.dynamics.diffusivities(self.mesh.points, self.t)

    @property
    def reversible(self) -> bool:
        return self._balance is not None

    @property
    def log_density(self) -> Array:
        assert self._balance is not None
        return self._balance[: self.mesh.size]

    def chain(self, killing: Array | None, returns: dict[str, Array]) -> tuple[Chain, list[str]]:
        """The chain between the cells, and the names of its sinks."""
        n, (first, second) = self.mesh.size, self.graph.coords
        pairs = np.concatenate([first, second]), np.concatenate([second, first])
        values = np.concatenate([self.graph.data * part for part in bernoulli(self.rises)])
        flows = scipy.sparse.csr_array((values, pairs), self.graph.shape)
        drains = dict(self.drains)
        if killing is not None:
            drains["killing"] = np.pad(killing * self.mesh.volumes, (0, flows.shape[0] - n))
        exits = np.reshape(list(drains.values()), (len(drains), flows.shape[0]))
        leaving = flows[n:].sum(axis=1) + exits[:, n:].sum(axis=0)
        onward = flows[:n, n:] * (1 / np.where(leaving == 0, np.inf, leaving))
        links: Any = (flows[:n, :n] + onward @ flows[n:, :n]) * (1 / self.mesh.volumes[:, None])
        links = (scipy.sparse.triu(links, 1) + scipy.sparse.tril(links, -1)).tocsr()
        exits = (exits[:, :n] + (onward @ exits[:, n:].T).T) / self.mesh.volumes
        sinks = list(drains)
        back = {sinks.index(name): law for name, law in returns.items() if name in sinks}
        sparse = scipy.sparse.csr_array(exits) if sinks else None
        return Chain(np.zeros(1, np.intp), np.zeros((1, n)), links, sparse, back, 2), sinks
