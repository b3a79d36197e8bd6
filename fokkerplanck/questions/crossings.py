"""The jumps of a chain as moves along the axes of its grid."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from fokkerplanck.discretisation.generator import Generator
from fokkerplanck.problem.dynamics import KramersDynamics
from grids import Array, Grid


@dataclass(frozen=True, eq=False)
class Moves:
    """Jumps from `origins` to `targets`, as flat cell numbers, at `rates`."""

    grid: Grid
    origins: Array
    targets: Array
    rates: Array

    @classmethod
    def of(cls, generator: Generator) -> Moves:
        entries = generator.chain.rates().tocoo()
        origins, targets = (index.astype(np.intp) for index in entries.coords)
        return cls(generator.grid, origins, targets, entries.data)

    def only(self, mask: Array) -> Moves:
        return Moves(self.grid, self.origins[mask], self.targets[mask], self.rates[mask])

    def places(self, cells: Array, a: int) -> Array:
        """The index along axis `a` of flat cell numbers."""
        return np.asarray(cells // math.prod(self.grid.shape[a + 1 :]) % self.grid.shape[a])

    def steps(self, a: int) -> Array:
        """How many cells each jump goes along axis `a`; round a circle, the short way."""
        axis = self.grid.axes[a]
        if axis.periodic and axis.size < 3:
            raise ValueError(
                f"the periodic axis {axis.name} has {axis.size} cells, too few to tell one way "
                "round from the other. Use more."
            )
        steps = self.places(self.targets, a) - self.places(self.origins, a)
        return (steps + axis.size // 2) % axis.size - axis.size // 2 if axis.periodic else steps


def face_flows(generator: Generator, masses: Array, a: int) -> Array:
    """The net mass through each face across axis `a` in unit time, walls included.

    A jump counts at every face that it passes. One that also moves along other axes counts half
    in the row that it leaves and half in the row where it lands.
    """
    grid, chain = generator.grid, generator.chain
    size, moves = grid.shape[a], Moves.of(generator)
    tally = _Tally(moves, a)
    mirrored = _mirrored(generator, moves)
    if a in mirrored:
        # To the wall at one velocity, and away from it at the opposite one.
        turned = moves.only(mirrored[a])
        flows = turned.rates * masses[turned.origins]
        for cells, sign in ((turned.origins, 1), (turned.targets, -1)):
            here = moves.places(cells, a)
            tally.add(cells, here, np.where(2 * here < size, -1, size) - here, sign * flows)
    steps = moves.steps(a)
    moving = (steps != 0) & ~np.any(list(mirrored.values()), axis=0)
    moves, steps = moves.only(moving), steps[moving]
    here, flows = moves.places(moves.origins, a), moves.rates * masses[moves.origins]
    for cells in (moves.origins, moves.targets):
        tally.add(cells, here, steps, flows / 2)
    for wall, suffix in ((-1, "-"), (size, "+")):
        if (name := grid.names[a] + suffix) in generator.sinks:
            exits = chain.exits[[generator.sinks.index(name)]]
            here = moves.places(exits.indices, a)
            tally.add(exits.indices, here, wall - here, exits.data * masses[exits.indices])
    return tally.faces()


class _Tally:
    def __init__(self, moves: Moves, a: int) -> None:
        self.axis, shape = moves.grid.axes[a], moves.grid.shape
        self.shape = (*shape[:a], shape[a] + 1, *shape[a + 1 :])
        self.a, self.stride = a, math.prod(shape[a + 1 :])
        self.total = np.zeros(math.prod(self.shape))

    def add(self, cells: Array, here: Array, steps: Array, flows: Array) -> None:
        """Flows that go `steps` cells from index `here`, in the rows of `cells`."""
        size, stride = self.axis.size, self.stride
        rows = cells // (size * stride) * ((size + 1) * stride) + cells % stride
        for passed in range(int(np.abs(steps).max(initial=0))):
            going = np.abs(steps) > passed
            faces = np.where(steps > 0, here + 1 + passed, here - passed)[going]
            faces = faces % size if self.axis.periodic else faces
            signed = (np.sign(steps) * flows)[going]
            self.total += np.bincount(rows[going] + faces * stride, signed, len(self.total))

    def faces(self) -> Array:
        faces = self.total.reshape(self.shape)
        if self.axis.periodic:
            lines = np.moveaxis(faces, self.a, 0)
            lines[-1] = lines[0]
        return faces


def _mirrored(generator: Generator, moves: Moves) -> dict[int, Array]:
    """For each position axis of `Kramers` that has walls, the jumps that bounce off them."""
    dynamics, grid, links = generator.landscape.dynamics, generator.grid, generator.chain.links
    if not isinstance(dynamics, KramersDynamics) or links is None:
        return {}
    # Velocities change by the bands of the chain; only a bounce changes one by a link.
    linked = np.asarray(links[moves.origins, moves.targets]) != 0
    found = {}
    for a in (a for a in range(dynamics.positions) if not grid.axes[a].periodic):
        v = a + dynamics.positions
        before, after = moves.places(moves.origins, v), moves.places(moves.targets, v)
        found[a] = linked & (before != after) & (before + after == grid.shape[v] - 1)
    return found
