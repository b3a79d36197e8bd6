"""Particles that redraw one coordinate at a time."""

from __future__ import annotations

import numpy as np

from fokkerplanck.results.density import Density
from fokkerplanck.samplers.lattices import cells_of, log_masses
from fokkerplanck.samplers.resampling import Resampling
from grids import Array
from grids.overlaps import subdivided

_DRAWN = 500_000  # cells from which a density's conditional laws are drawn


class Hops:
    """Walkers among finitely many states."""

    def __init__(self, nodes: list[Array], chain: Resampling, x: Array) -> None:
        self.nodes, self.chain = nodes, chain
        pairs = list(zip(nodes, x.T, strict=True))
        self.cells = np.transpose([np.searchsorted(values[:-1], u) for values, u in pairs])
        known = all(np.isin(u, values).all() for values, u in pairs)
        if not known or np.isinf(chain.logs[tuple(self.cells.T)]).any():
            raise ValueError("the start must be on points at which the law has mass")

    def redraw(self, x: Array, rows: Array, a: int, rng: np.random.Generator) -> None:
        self.cells[rows, a] = self.chain.redraw(self.cells[rows], a, rng)
        x[rows, a] = self.nodes[a][self.cells[rows, a]]


class Slides:
    """Walkers under a density. Cells propose, and Metropolis's rule removes their bias."""

    def __init__(self, law: Density, x: Array) -> None:
        self.pdf, profile = law.profile.pdf, law.profile
        grid = (
            cells_of(law, _DRAWN, x) if profile.layout else subdivided(law.grid, law.grid, _DRAWN)
        )
        self.edges, self.chain = grid.edges, Resampling(log_masses(law, grid))
        self.heights = np.exp(self.chain.logs) / grid.volumes
        pairs = zip(self.edges, x.T, strict=True)
        self.cells = np.transpose([np.searchsorted(edges[1:-1], u) for edges, u in pairs])
        self.values = self.pdf(list(x.T))
        lost = ~grid.box.encloses(list(x.T)) | (self.values == 0)
        if lost.any():
            raise ValueError(f"the start {x[lost][0]} is where the law has no mass that is known")

    def redraw(self, x: Array, rows: Array, a: int, rng: np.random.Generator) -> None:
        for _ in range(3):
            cells, moved = self.cells[rows], x[rows]
            before = self.heights[tuple(cells.T)]
            cells[:, a] = index = self.chain.redraw(cells, a, rng)
            moved[:, a] = rng.uniform(self.edges[a][index], self.edges[a][index + 1])
            values = self.pdf(list(moved.T))
            with np.errstate(all="ignore"):
                odds = values / self.heights[tuple(cells.T)] * (before / self.values[rows])
            taken = (values > 0) & ((rng.random(len(rows)) < odds) | (before == 0))
            chosen = rows[taken]
            x[chosen], self.cells[chosen], self.values[chosen] = (
                moved[taken],
                cells[taken],
                values[taken],
            )
