"""A chain that stops when it enters a set.

A jump into a set needs the value, beyond the boundary, of the smooth solution. That is
extrapolated from the boundary, the cell and the one behind it (Shortley and Weller), exactly for
constant coefficients. The rates stay non-negative, and the error at the boundary is of third order.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import exprel

from fokkerplanck.discretisation.generator import Generator
from fokkerplanck.discretisation.landscape import Landscape
from fokkerplanck.linalg.green import green
from fokkerplanck.linalg.resolvent import Solve
from fokkerplanck.questions.crossings import Moves
from fokkerplanck.questions.sets import Set
from grids import Array, CutGrid, Grid, Mesh
from grids.regions import beside

_NEAREST = 1e-6  # of a jump: a boundary is taken to be at least this far from a centre


@dataclass(frozen=True, eq=False)
class Stopped:
    """The jumps between the `free` cells, and the rate from each of them into each exit.

    Attributes
    ----------
    within
        For each set, which cells lie in it.
    trapped
        The cells in no set from which there is no way out. They are not `free`.
    changes
        For each set, what the extrapolation added to the chain's matrix between all cells.
    """

    grid: Grid
    free: Array
    rates: Any
    exits: dict[str, Array]
    within: dict[str, Array]
    trapped: Array
    changes: dict[str, Any]

    def green(
        self, tol: float, extra: Array | float = 0.0, backward: bool = True
    ) -> tuple[Solve, float]:
        """Green's operator, with `extra` rates out, and its relative error."""
        leaks = sum(self.exits.values(), np.zeros(self.rates.shape[0])) + extra
        return green(self.rates, leaks, self.grid.dimension, tol, backward)

    def entering(self, generator: Generator, masses: Array, name: str) -> Array:
        """The rate at which paths from one set enter each free cell, in the stationary state."""
        flows = (masses * self.within[name]) @ generator.chain.rates() - masses @ self.changes[name]
        return np.asarray(flows[self.free])

    def spread(self, values: Array | float) -> Array:
        """Values of the free cells on the whole grid, with zero elsewhere."""
        whole = np.zeros(self.grid.size)
        whole[self.free] = values
        return whole.reshape(self.grid.shape)


def stop(
    generator: Generator,
    sets: Sequence[Set],
    rates: Any = None,
    open_cells: Array | None = None,
) -> Stopped:
    """Stop the chain of `generator` or, given the `rates` of its time reversal, that one.

    `open_cells` are those at which the caller will add exits of its own.
    """
    grid, chain, forward = generator.grid, generator.chain, rates is None
    rates = (chain.rates() if forward else rates).tocsr()
    alive = grid.alive.ravel() if isinstance(grid, CutGrid) else np.ones(grid.size, dtype=bool)
    within = {
        s.name: np.broadcast_to(s.holds(grid.points), grid.shape).ravel() & alive for s in sets
    }
    free = alive & ~np.any(list(within.values()), axis=0)
    exits = dict(zip(generator.sinks, chain.exits.toarray(), strict=True)) if chain.sinks else {}
    changes, entries = {}, rates.tocoo()
    moves = Moves(grid, *(index.astype(np.intp) for index in entries.coords), entries.data)
    for part in sets:
        entering = moves.only(free[moves.origins] & within[part.name][moves.targets])
        exits[part.name], changes[part.name] = _shortened(
            generator, part, entering, rates, free, forward
        )
    rates = sum(changes.values(), rates)[free][:, free]
    rates.setdiag(0)
    rates.eliminate_zeros()
    ways_out = sum(map(np.abs, exits.values()), np.zeros(grid.size)) > 0
    labels = connected_components(rates, directed=False)[1]
    ending = np.isin(
        labels, labels[(ways_out if open_cells is None else ways_out | open_cells)[free]]
    )
    trapped = free.copy()
    trapped[free] = ~ending
    free &= ~trapped
    rates = rates if ending.all() else rates[ending][:, ending]
    exits = {name: out[free] for name, out in exits.items()}
    return Stopped(grid, free, rates, exits, within, trapped, changes)


def _shortened(
    generator: Generator, part: Set, moves: Moves, rates: Any, free: Array, forward: bool
) -> tuple[Array, Any]:
    """The rates into one set, and the change in the jumps between cells that goes with them."""
    grid, here, there = generator.grid, moves.origins, moves.targets
    if not here.size:
        return np.zeros(grid.size), scipy.sparse.csr_array(rates.shape)
    starts, steps = _places(grid, here), _displacements(grid, here, there)
    share = np.maximum(part.way_to_boundary(starts, steps), _NEAREST)
    carried, leaving = _without_noise(generator, here, steps if forward else -steps)
    volumes = grid.volumes.ravel()
    with np.errstate(all="ignore"):
        rise = np.log(moves.rates * volumes[here] / (rates[there, here] * volumes[there]))
    fitted = generator.landscape.dynamics.diagonal & ~carried & ~np.isnan(rise)
    rise = np.where(fitted, rise, 0).clip(-200, 200)
    behind = np.full_like(here, -1) if isinstance(grid, Mesh) else here
    for a in () if isinstance(grid, Mesh) else range(grid.dimension):
        behind = beside(grid, behind, a, -moves.steps(a))
    curved = (behind >= 0) & free[behind] & ~carried
    behind, longest = np.where(curved, behind, there), np.abs(steps).argmax(axis=0)
    back = np.abs(_displacements(grid, here, behind) / np.where(steps, steps, np.inf))
    back = back[longest, np.arange(len(here))].clip(0.3, 3)
    near, far = share * _bend(-rise * share), back * _bend(rise * back)
    weight = np.where(
        curved, (_bend(-rise) + far) / (near + far), exprel(-rise) / exprel(-rise * share)
    )
    # Without noise, a path that is carried away from the boundary never feels it.
    out = moves.rates * weight / share * ~leaving
    turned = moves.rates * (weight - 1) / back * curved
    entries = np.concatenate([turned, -turned - out, -moves.rates + out, moves.rates])
    index = np.tile(here, 4), np.concatenate([behind, here, there, here])
    return np.bincount(here, out, grid.size), scipy.sparse.csr_array((entries, index), rates.shape)


def _bend(z: Array) -> Array:
    """(eᶻ − 1 − z)/z²."""
    small = np.abs(z) < 1e-4
    return np.where(small, 0.5 + z / 6 + z * z / 24, (exprel(z) - 1) / np.where(small, 1, z))


def _places(grid: Grid, cells: Array) -> Array:
    return np.array([np.broadcast_to(x, grid.shape).flat[cells] for x in grid.points])


def _displacements(grid: Grid, origins: Array, targets: Array) -> Array:
    steps = _places(grid, targets) - _places(grid, origins)
    for a, name in enumerate(grid.names):
        if name in grid.periodic:
            period = np.ptp(grid.edges[a])
            steps[a] -= period * np.rint(steps[a] / period)
    return np.asarray(steps)


def _without_noise(generator: Generator, cells: Array, steps: Array) -> tuple[Array, Array]:
    """Which jumps are along an axis that has no noise, and which of those go against the drift."""
    landscape, grid = generator.landscape, generator.grid
    carried = leaving = np.zeros(len(cells), dtype=bool)
    if not isinstance(landscape, Landscape):
        return carried, leaving
    for a in (a for a in range(grid.dimension) if not landscape.diffusivities[a].any()):
        drift = landscape.velocity(a, grid.centres[a], grid.axes[a].widths)
        carried = carried | (steps[a] != 0)
        leaving = leaving | (np.broadcast_to(drift, grid.shape).flat[cells] * steps[a] < 0)
    return carried, leaving
