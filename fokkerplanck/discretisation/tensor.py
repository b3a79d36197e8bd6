"""The off-diagonal part of the diffusion tensor, as conductances round each cell corner.

With ρ the correlation of two axes, the two diagonals of a corner conduct in proportion to
ρ² ± ρ, and its four sides give up their mean. At ρ = ±1 this is the seven-point stencil; it is
smooth where ρ changes sign, and positive semi-definite throughout.
"""

from __future__ import annotations

import itertools

import numpy as np

from fokkerplanck.discretisation.jumps import Jumps
from fokkerplanck.discretisation.landscape import Landscape
from fokkerplanck.discretisation.transport import second_difference
from grids import Array, Axis


def cross_terms(jumps: Jumps, landscape: Landscape, closed: list[tuple[int, int, float]]) -> None:
    """Add ∂ᵢ(Dᵢⱼ∂ⱼp) for i ≠ j. `closed` lists (axis, side, k) of the Robin and zero-flux walls."""
    for a, b in itertools.combinations(range(landscape.grid.dimension), 2):
        _corners(jumps, landscape, a, b, closed)
    for wall in closed:
        for b in set(range(landscape.grid.dimension)) - {wall[0]}:
            _wall_strip(jumps, landscape, b, *wall)


def wide_cross_terms(jumps: Jumps, landscape: Landscape, width: int) -> None:
    """Add 2Dᵢⱼ∂ᵢ∂ⱼf for i < j by wide differences along the same lines, where no wall matters."""
    grid = landscape.grid
    tensor = landscape.dynamics.diffusion(landscape.points, landscape.t)
    for a, b in itertools.combinations(range(grid.dimension), 2):
        area = landscape.line(a, grid.axes[a].volumes) * landscape.line(b, grid.axes[b].volumes)
        mixed, square = tensor[a, b] / area, _square(tensor, a, b, tensor[a, b]) / area
        lines = {(1, 1): (square + mixed) / 2, (1, -1): (square - mixed) / 2}
        lines |= {(1, 0): -square, (0, 1): -square}
        for (along, across), rates in lines.items() if mixed.any() else ():
            for k, weight in second_difference(width).items():
                offset = np.add(jumps.unit(a, k * along), jumps.unit(b, k * across))
                jumps.add(offset.tolist(), weight * rates)


def _square(tensor: Array, a: int, b: int, mixed: Array) -> Array:
    """ρ² times the geometric mean of the two diffusivities."""
    return np.asarray(mixed**2 / np.maximum(np.sqrt(tensor[a, a] * tensor[b, b]), 1e-300))


def _corners(
    jumps: Jumps, landscape: Landscape, a: int, b: int, closed: list[tuple[int, int, float]]
) -> None:
    grid = landscape.grid
    points = landscape.at(a, _upper_faces(grid.axes[a]))
    points[b] = landscape.line(b, _upper_faces(grid.axes[b]))
    tensor = landscape.dynamics.diffusion(points, landscape.t)
    mixed = tensor[a, b]
    for n, side, _ in closed:
        if n not in (a, b):
            mixed = mixed - _strip(landscape, n, side) * _slant(tensor, a, n) * tensor[n, b]
    if not mixed.any():
        return
    square = _square(tensor, a, b, mixed)
    present = _has_next(landscape, a) * _has_next(landscape, b)
    area = landscape.line(a, grid.axes[a].volumes) * landscape.line(b, grid.axes[b].volumes)
    links = {((0, 0), (1, 1)): (square + mixed) / 2, ((1, 0), (0, 1)): (square - mixed) / 2}
    for side_pair in (((0, 0), (1, 0)), ((0, 1), (1, 1)), ((0, 0), (0, 1)), ((1, 0), (1, 1))):
        links[side_pair] = -square / 2
    corners = list(itertools.product((0, 1), repeat=2))
    shares = dict(zip(corners, _shares(landscape, corners, (a, b)), strict=True))
    for pair, conductance in links.items():
        for origin, target in (pair, pair[::-1]):
            flux = np.broadcast_to(conductance * present * shares[origin], grid.shape)
            offset = [0] * grid.dimension
            offset[a], offset[b] = target[0] - origin[0], target[1] - origin[1]
            jumps.add(offset, np.roll(flux, origin, (a, b)) / area)


def _wall_strip(jumps: Jumps, landscape: Landscape, b: int, n: int, side: int, k: float) -> None:
    """No corner lies in the half cell along a wall. There the wall condition gives ∂ₙp."""
    grid, dynamics, t = landscape.grid, landscape.dynamics, landscape.t
    axis = grid.axes[b]
    points = landscape.at(b, _upper_faces(axis))
    tensor = dynamics.diffusion(points, t)
    slant = _strip(landscape, n, side) * _slant(tensor, b, n) * _has_next(landscape, b)
    if not slant.any():
        return
    gaps = np.diff(axis.centres, append=axis.centres[0] + axis.edges[-1] - axis.edges[0])
    conductance = -slant * tensor[n, b] / landscape.line(b, gaps)
    speed = -side * k + np.zeros(())
    if not landscape.reversible:
        steps = landscape.steps
        speed = (
            speed + dynamics.drift(points, t, steps)[n] - dynamics.divergence(points, t, steps)[n]
        )
    volumes = landscape.line(b, axis.volumes)
    shares = _shares(landscape, [(0,), (1,)], (b,))
    for origin, (step, share) in enumerate(zip((1, -1), shares, strict=True)):
        flux = np.broadcast_to(conductance * share - step * slant * speed / 2, grid.shape)
        jumps.add(jumps.unit(b, step), np.roll(flux, origin, b) / volumes)


def _shares(landscape: Landscape, cells: list[tuple[int, ...]], axes: tuple[int, ...]) -> Array:
    """The harmonic mean of π over neighbouring cells, over π in each: Gibbs's law stays exact."""
    if not landscape.reversible:
        return np.ones(len(cells))
    logs = np.array([np.roll(landscape.log_density, np.negative(cell), axes) for cell in cells])
    inverse = np.exp(logs.min(axis=0) - logs)
    # Where a fitted rate has underflowed, what is taken from it must vanish too.
    inverse[inverse < 1e-290] = 0
    return np.asarray(inverse / inverse.mean(axis=0))


def _slant(tensor: Array, b: int, n: int) -> Array:
    return np.asarray(tensor[b, n] / np.maximum(tensor[n, n], 1e-300))


def _strip(landscape: Landscape, n: int, side: int) -> Array:
    """The share of each cell that lies between its centre and this wall."""
    share = np.zeros(landscape.grid.shape[n])
    share[0 if side < 0 else -1] = 0.5
    return landscape.line(n, share)


def _has_next(landscape: Landscape, a: int) -> Array:
    axis = landscape.grid.axes[a]
    return landscape.line(a, (np.arange(axis.size) < axis.size - 1) | axis.periodic)


def _upper_faces(axis: Axis) -> Array:
    """Each cell's upper face; a wall, where nothing is evaluated, is replaced by the centre."""
    return axis.edges[1:] if axis.periodic else np.append(axis.edges[1:-1], axis.centres[-1])
