"""A chain that stops when it enters a set.

A jump into a set needs the value, beyond the boundary, of the smooth solution. That is
extrapolated from the boundary, the cell and the one behind it (Shortley and Weller), exactly for
constant coefficients. The rates stay non-negative, and the error at the boundary is of third order.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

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
from grids import Array, Grid, Mesh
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
    generator: Generator, sets: Sequence[Set], rates: Any = None, open_cells: Array | None = None
) -> Stopped:
    """Stop the chain of `generator` or, given the `rates` of its time reversal, that one.

    `open_cells` are those at which the caller will add exits of its own.
    """
    grid, chain, forward = generator.grid, generator.chain, rates is None
    rates = (chain.rates() if forward else rates).tocsr()
    alive = grid.volumes > 0
    within = {part.name: (part.holds(grid.points) & alive).ravel() for part in sets}
    free = alive.ravel() & ~np.any(list(within.values()), axis=0)
    exits = dict(zip(generator.sinks, chain.exits.toarray(), strict=True)) if chain.sinks else {}
    changes = {}
    if sets:
        jumps = _Jumps.out_of(generator, rates, free, forward)
        shares = np.array([jumps.way_into(grid, part, within[part.name]) for part in sets])
        for k, (part, share) in enumerate(zip(sets, shares, strict=True)):
            first = (shares.argmin(axis=0) == k) & (share < np.inf)
            exits[part.name], changes[part.name] = jumps.shortened(first, share[first], grid.size)
        for wall in generator.sinks:
            exits[wall][jumps.here[(jumps.walls == wall) & (shares < np.inf).any(axis=0)]] = 0
    rates = sum(changes.values(), rates)[free][:, free]
    rates.setdiag(0)
    rates.eliminate_zeros()
    ways_out = np.any(
        [np.zeros(grid.size) if open_cells is None else open_cells, *exits.values()], axis=0
    )
    labels = connected_components(rates, directed=False)[1]
    ending = np.isin(labels, labels[ways_out[free]])
    trapped = free.copy()
    trapped[free] = ~ending
    free &= ~trapped
    rates = rates if ending.all() else rates[ending][:, ending]
    exits = {name: out[free] for name, out in exits.items()}
    return Stopped(grid, free, rates, exits, within, trapped, changes)


class _Jumps(NamedTuple):
    """The jumps that may meet a set: to a cell that is not free, or through one of the `walls`.

    Attributes
    ----------
    behind, back
        The free cell on the other side, or −1; and its distance, in lengths of the jump.
    rise
        The log of the ratio of the fluxes there and back.
    felt
        False where there is no noise, and the drift leads away.
    """

    here: Array
    there: Array
    walls: Array
    steps: Array
    rates: Array
    behind: Array
    back: Array
    rise: Array
    felt: Array

    @classmethod
    def out_of(cls, generator: Generator, rates: Any, free: Array, forward: bool) -> _Jumps:
        grid, entries = generator.grid, rates.tocoo()
        moves = Moves(grid, entries.row.astype(np.intp), entries.col.astype(np.intp), entries.data)
        moves = moves.only(free[moves.origins] & ~free[moves.targets])
        here, there, volumes = moves.origins, moves.targets, grid.volumes.ravel()
        with np.errstate(all="ignore"):
            rise = np.log(moves.rates * volumes[here] / (_at(rates, there, here) * volumes[there]))
        behind = np.full_like(here, -1) if isinstance(grid, Mesh) else here
        for a in () if isinstance(grid, Mesh) else range(grid.dimension):
            behind = beside(grid, behind, a, -moves.steps(a))
        walls, steps = np.full(len(here), ""), _displacements(grid, here, there)
        parts: list[tuple[Array, ...]] = [(here, there, walls, steps, moves.rates, behind, rise)]
        parts += [] if isinstance(grid, Mesh) else _through_walls(grid, rates, free)
        here, there, walls, steps, out, behind, rise = (
            np.concatenate(part, axis=-1) for part in zip(*parts, strict=True)
        )
        carried, leaving = _without_noise(generator, here, steps if forward else -steps)
        fitted = generator.landscape.dynamics.diagonal & ~carried & ~np.isnan(rise)
        behind = np.where(free[behind] & (leaving | ~carried), behind, -1)
        back = np.abs(_displacements(grid, here, behind) / np.where(steps, steps, np.inf)).max(
            axis=0
        )
        rise = np.where(fitted, rise, 0).clip(-200, 200)
        return cls(here, there, walls, steps, out, behind, back.clip(0.3, 3), rise, ~leaving)

    def way_into(self, grid: Grid, part: Set, within: Array) -> Array:
        """The share of each jump after which it enters a set; inf if it does not."""
        starts, reach = _places(grid, self.here), np.where(self.walls == "", 1, 0.5)
        into = np.where(reach < 1, part.holds(starts + self.steps * reach), within[self.there])
        shares = np.full(len(into), np.inf)
        if into.any():
            shares[into] = part.way_to_boundary(starts[:, into], (self.steps * reach)[:, into])
        return np.asarray(np.maximum(shares * reach, _NEAREST))

    def shortened(self, chosen: Array, share: Array, size: int) -> tuple[Array, Any]:
        """The rates into a set that some jumps meet after `share`, and the change in the matrix."""
        here, there, walls, _, rates, behind, back, rise, felt = (x[..., chosen] for x in self)
        near, far = share * _bend(-rise * share), back * _bend(rise * back)
        straight = exprel(-rise) / exprel(-rise * share)
        weight = np.where(behind < 0, straight, (_bend(-rise) + far) / (near + far))
        # A boundary that is not felt has no say: the value beyond it is on a straight line.
        out = rates * weight / share * felt
        turned = rates * np.where(felt, (weight - 1) / back, -1) * (behind >= 0)
        moved = (out - rates) * (walls == "")
        entries = np.concatenate([turned, moved, rates * (walls == "") - turned - out])
        index = np.tile(here, 3), np.concatenate([behind.clip(0), there, here])
        return np.bincount(here, out, size), scipy.sparse.csr_array((entries, index), (size, size))


def _through_walls(grid: Grid, rates: Any, free: Array) -> Iterator[tuple[Array, ...]]:
    """Jumps to the mirror images of the last cells, since a set may begin just before a wall."""
    cells = np.arange(grid.size).reshape(grid.shape)
    for (a, axis), side in itertools.product(enumerate(grid.axes), (0, 1)):
        here = cells.take(-side, a).ravel()
        here = here[free[here] & (not axis.periodic and axis.size > 1)]
        behind, steps = beside(grid, here, a, 1 - 2 * side), np.zeros((grid.dimension, len(here)))
        steps[a] = 2 * (axis.edges[-side] - axis.centres[-side]) * (1 - 1e-9)
        walls = np.full(len(here), axis.name + "-+"[side])
        yield here, here, walls, steps, _at(rates, here, behind), behind, np.zeros(len(here))


def _at(matrix: Any, rows: Array, columns: Array) -> Array:
    return np.asarray(matrix[rows, columns]) if len(rows) else np.zeros(0)


def _bend(z: Array) -> Array:
    """(eᶻ − 1 − z)/z²."""
    small = np.abs(z) < 1e-4
    direct: Array = (exprel(z) - 1) / np.where(small, 1, z)
    return np.where(small, 0.5 + z / 6 + z * z / 24, direct)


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
