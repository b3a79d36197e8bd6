"""Cutting two-point fluxes at a curved wall, to second order.

At a reflecting wall each face conducts by its open share. At an absorbing one, a jump that would
cross the wall is a shorter jump to the wall itself.
"""

from __future__ import annotations

from functools import reduce

import numpy as np

from fokkerplanck.discretisation.fluxes import bernoulli
from fokkerplanck.discretisation.jumps import Jumps
from grids import Array, CutGrid
from grids.regions import beside

_SPECK = 1e-3  # of a cell
_NEAREST = 0.01  # of a cell: a wall is taken to be at least this far from a centre


def cut_jumps(whole: Jumps, grid: CutGrid, speed: float, diffusivities: Array) -> Jumps:
    """The jumps of `whole` that are left in `grid`; `speed` is the k of a Robin wall, or 0."""
    jumps, alive = Jumps(grid), grid.alive
    gain = grid.whole_volumes / np.where(alive, grid.volumes, np.inf)
    cells = np.arange(grid.size)
    rates = {direction: whole.towards(*direction) for direction in grid.directions}
    unshaded: dict[
        tuple[int, int], Array
    ] = {}  # what is left of the jumps through each wall of the box
    faces = {} if grid.region.vanish else _open_shares(grid)
    for (a, step), rate in rates.items():
        next_cells = beside(grid, cells, a, step)
        joined = (alive.ravel()[next_cells] & (next_cells >= 0)).reshape(grid.shape)
        share = faces.get((a, step), 1.0)
        jumps.add(jumps.unit(a, step), rate * gain * share * joined)
        if grid.region.vanish:
            last = np.flatnonzero(alive.ravel() & ~joined.ravel())
            # Where the box ends, the rates over the face before stand in for the missing ones.
            ends = next_cells[last] < 0
            here = np.where(ends, beside(grid, last, a, -step), last)
            out, back = rate.flat[here], rates[a, -step].flat[beside(grid, here, a, step)]
            share = _way_to_wall(grid, last, a, step)
            rise = np.log(np.maximum(out, 1e-300) / np.maximum(back, 1e-300))
            out = out * bernoulli(share * rise)[0] / np.maximum(bernoulli(rise)[0], 1e-300) / share
            first = ~ends | (share < 0.5 + 1e-6)
            jumps.drain_cells("edge", last[first], out[first])
            unshaded[a, step] = alive & ~np.isin(cells, last[first]).reshape(grid.shape)
        else:
            unshaded[a, step] = gain * share
    for sink, parts in whole.exits.items():
        name, sign = sink.removeprefix("beyond ")[:-1], {"-": -1, "+": 1}.get(sink[-1])
        share = unshaded[grid.names.index(name), sign] if sign else alive
        for where, rate in parts:
            jumps.drain_cells(sink, where, rate * share.ravel()[where])
    if speed:
        jumps.drain("edge", (), gain * _robin(grid, speed, diffusivities))
    return jumps


def _open_shares(grid: CutGrid) -> dict[tuple[int, int], Array]:
    """Of each cell's face in each direction.

    Where the wall passes through a corner, a speck of a cell can be left with no open face, and
    would hold a slow mode of its own. It is joined to its most open neighbour.
    """
    faces = {direction: grid.face_shares(*direction) for direction in grid.directions}
    widest = reduce(np.maximum, faces.values())
    specks = np.flatnonzero(grid.alive & (widest < grid.fractions / 10) & (grid.fractions < _SPECK))
    around = np.array([beside(grid, specks, *direction) for direction in faces])
    sizes = np.where(around >= 0, widest.ravel()[around], 0)
    # Two specks that were joined only to each other would be an island.
    best = np.where(sizes.max(axis=0) >= _SPECK, sizes.argmax(axis=0), -1)
    for k, (a, step) in enumerate(faces):
        here, there = specks[best == k], around[k, best == k]
        faces[a, step].flat[here] = faces[a, -step].flat[there] = grid.fractions.flat[here]
    return faces


def _way_to_wall(grid: CutGrid, cells: Array, a: int, step: int) -> Array:
    """The share of the way to the next centre at which the wall is met; 1 if it is not."""
    index, axis = np.unravel_index(cells, grid.shape), grid.axes[a]
    points = [x[i] for x, i in zip(grid.centres, index, strict=True)]
    there = np.take(axis.widths, index[a] + step, mode="wrap" if axis.periodic else "clip")
    start, length = points[a], step * (axis.widths[index[a]] + there) / 2
    low, high = np.zeros(len(cells)), np.ones(len(cells))
    for _ in range(26 if len(cells) else 0):
        middle = (low + high) / 2
        points[a] = start + length * middle
        inside = grid.region.depth(points) > 0
        low, high = np.where(inside, middle, low), np.where(inside, high, middle)
    return np.asarray(np.maximum(high, _NEAREST))


def _robin(grid: CutGrid, speed: float, diffusivities: Array) -> Array:
    """The flux through the wall in each cell, for each unit of density and of whole volume."""
    depth = np.broadcast_to(grid.region.depth(grid.points), grid.shape)
    slopes = np.reshape(np.gradient(depth, *grid.centres), (-1, *grid.shape))
    steepness = np.maximum(np.linalg.norm(slopes, axis=0), 1e-300)
    spread = np.maximum((diffusivities * (slopes / steepness) ** 2).sum(axis=0), 1e-300)
    pairs = enumerate(zip(grid.apertures, grid.widths, strict=True))
    area = np.linalg.norm([np.diff(faces, axis=a) / width for a, (faces, width) in pairs], axis=0)
    # The density at the wall differs from that at the centre, which may lie on either side.
    with np.errstate(over="ignore"):
        return np.asarray(area / np.maximum(1 / speed + depth / steepness / spread, 0.2 / speed))
