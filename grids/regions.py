"""Grids cut by a curved wall.

Values sit at the centres of whole cells, some of them outside the wall, and are extended smoothly
a few cells further. Interpolation then needs to know nothing of the wall.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from grids.arrays import Array
from grids.box import Box
from grids.grid import Grid, lattice, outer

_PARTS = 3  # along each axis, the pieces of a cut cell in which the wall is taken to be flat
_LAYERS = 6  # cells by which values are extended
_SMALLEST = 0.25  # the least volume of a cell, over its most open face


@dataclass(frozen=True)
class Region:
    """The part of space where `depth` is positive.

    If values `vanish` at its wall, a cell counts whole or not at all, as its centre lies.
    """

    depth: Callable[[Sequence[Array]], Array]
    vanish: bool = False

    def cut(self, grid: Grid, box: Box | None = None) -> CutGrid:
        """The cells of `grid` in the region. As a problem's domain, they need its `box`."""
        cut = CutGrid.__new__(CutGrid)
        vars(cut).update({"box": box} if box else {}, axes=grid.axes, region=self)
        return cut


class CutGrid(Grid):
    """The cells of a grid that lie in a `Region`. The others have no volume."""

    region: Region

    @cached_property
    def fractions(self) -> Array:
        """The share of each cell that is inside."""
        return self._shares(None)

    @cached_property
    def apertures(self) -> list[Array]:
        """For each axis, the open share of each face across it, walls of the box included."""
        return [self._shares(a) for a in range(self.dimension)]

    @cached_property
    def whole_volumes(self) -> Array:
        return outer([axis.volumes for axis in self.axes])

    @cached_property
    def alive(self) -> Array:
        """Which cells hold a value of their own."""
        if self.region.vanish:
            alive = np.broadcast_to(self.region.depth(self.points) > 0, self.shape)
        else:
            alive = self.fractions > 1e-9
        if not alive.any():
            raise ValueError(
                f"inside is positive on none of the cells of {Grid.from_axes(self.axes)}"
            )
        return alive

    @cached_property
    def volumes(self) -> Array:
        if self.region.vanish:
            return np.asarray(self.whole_volumes * self.alive)
        # A sliver would empty far faster than any other cell, so it borrows from its neighbour.
        volumes = (self.whole_volumes * self.fractions * self.alive).ravel()
        small = np.flatnonzero(self.alive & (self.fractions < _SMALLEST))
        index, rows = np.unravel_index(small, self.shape), np.arange(len(small))
        faces = np.array([self.face_shares(a, step)[index] for a, step in self.directions])
        lenders = np.array([beside(self, small, a, step) for a, step in self.directions])
        faces = np.where((lenders >= 0) & (self.fractions.ravel()[lenders] > 0.5), faces, 0)
        best = faces.argmax(axis=0)
        wanted = _SMALLEST / self.dimension * faces[best, rows] * self.whole_volumes[index]
        loans = np.maximum(wanted - volumes[small], 0)
        volumes[small] += loans
        np.subtract.at(volumes, lenders[best, rows], loans)
        return np.asarray(volumes.reshape(self.shape))

    @property
    def directions(self) -> list[tuple[int, int]]:
        return list(itertools.product(range(self.dimension), (-1, 1)))

    def face_shares(self, a: int, step: int) -> Array:
        """The open share of each cell's lower (−1) or upper face across axis `a`."""
        return self.apertures[a].take(np.arange(self.shape[a]) + (step > 0), a)

    def densities(self, masses: Array) -> Array:
        volumes = np.where(self.alive, self.volumes, np.inf)
        return self.extend(masses / volumes)

    def extend(self, values: Array) -> Array:
        return continued(values * self.alive, self._layers)

    def gather(self, masses: Array) -> Array:
        masses = masses.ravel()
        for layer in reversed(self._layers):
            masses = masses + layer.T @ masses
        return np.asarray(masses * self.alive.ravel())

    @cached_property
    def _layers(self) -> list[Any]:
        return layers_round(self, self.alive, _LAYERS, degree=1)

    def _shares(self, flat: int | None) -> Array:
        """The inside share of each cell or, if `flat` is an axis, of each face across it."""
        d, spanned = self.dimension, [a for a in range(self.dimension) if a != flat]
        corners = np.broadcast_to(self.region.depth(lattice(self.edges)), np.add(self.shape, 1))
        low, high = (_over_corners(corners, spanned, pick) for pick in (np.minimum, np.maximum))
        shares = (high > 0).astype(float)
        # A wall may bulge into a cell between its corners.
        index = np.nonzero(np.maximum(low, -high) < (high - low) / 2)
        points = []
        for a, (edges, i) in enumerate(zip(self.edges, index, strict=True)):
            x = edges[i, None]
            if a != flat:
                x = x + (edges[i + 1, None] - x) * np.linspace(0, 1, _PARTS + 1)
            points.append(x.reshape(len(i), *(x.shape[1] if b == a else 1 for b in range(d))))
        if index[0].size:
            depths = np.broadcast_to(self.region.depth(points), np.broadcast(*points).shape)
            pieces = _under_plane(depths, [a + 1 for a in spanned])
            shares[index] = pieces.reshape(len(pieces), -1).mean(axis=1)
        return shares


def beside(grid: Grid, cells: Array, a: int, steps: Array | int) -> Array:
    """The flat numbers of the cells `steps` along axis `a`; −1 beyond the box."""
    size, stride = grid.shape[a], math.prod(grid.shape[a + 1 :])
    here = cells // stride % size
    there = (here + steps) % size
    valid = (grid.axes[a].periodic | (there == here + steps)) & (cells >= 0)
    return np.where(valid, cells + (there - here) * stride, -1)


def layers_round(grid: Grid, known: Array, count: int, degree: int) -> list[Any]:
    """For each layer of cells round the `known` ones, the matrix that extrapolates into it.

    A new cell takes the mean of the polynomials of the highest degree that reach it along an axis.
    """
    known = np.append(known.ravel(), False)  # the last entry stands for beyond the box
    directions, layers = list(itertools.product(range(grid.dimension), (-1, 1))), []
    reaches = np.arange(1, degree + 2)
    weights = np.array([[-((-1) ** k) * math.comb(n, k) for k in reaches] for n in reaches])
    front = np.flatnonzero(known)
    for _ in range(count):
        near = np.concatenate([beside(grid, front, a, step) for a, step in directions])
        front = np.unique(near[(near >= 0) & ~known[near]])
        lines = np.array(
            [beside(grid, front, a, step * reaches[:, None]) for a, step in directions]
        )
        lengths = known[lines].cumprod(axis=1).sum(axis=1)
        used = lengths == lengths.max(axis=0)
        side, row = np.nonzero(used)
        entries = weights[lengths[side, row] - 1] / used.sum(axis=0)[row, None]
        index = np.repeat(front[row], degree + 1), lines[side, :, row].clip(0).ravel()
        layers.append(scipy.sparse.coo_array((entries.ravel(), index), (grid.size, grid.size)))
        known[front] = True
    return layers


def continued(values: Array, layers: Sequence[Any]) -> Array:
    """Values that are zero in all of `layers`, extrapolated into them."""
    flat = values.reshape(-1, layers[0].shape[0]).T
    for layer in layers:
        flat = flat + (layer @ flat).reshape(flat.shape)
    return flat.T.reshape(values.shape)


def eroded(grid: Grid, known: Array, depths: Sequence[int]) -> Array:
    """The `known` cells that are whole, and that have only such within `depths` along each axis."""
    whole = known.reshape(grid.shape)
    if isinstance(grid, CutGrid):
        whole = whole & (grid.volumes == grid.whole_volumes)
    found, cells = whole.flatten(), np.arange(grid.size)
    for a, depth in enumerate(depths):
        for step in range(-depth, depth + 1) if grid.shape[a] > 4 * depth else ():
            found &= np.append(whole, False)[beside(grid, cells, a, step)]
    return found.reshape(grid.shape)


def smoothly_continued(values: Array, grid: Grid, known: Array, degree: int = 3) -> Array:
    """Values replaced by polynomials beyond the `known` cells, as far as interpolation reaches."""
    if known.all():
        return values
    layers = layers_round(grid, known, 4 * grid.dimension + 2, degree)
    return continued(np.where(known.reshape(grid.shape), values, 0), layers)


def _over_corners(values: Array, axes: Sequence[int], combine: Callable[..., Array]) -> Array:
    for a in axes:
        before = (slice(None),) * a
        values = combine(values[(*before, slice(1, None))], values[(*before, slice(-1))])
    return values


def _under_plane(depths: Array, axes: list[int]) -> Array:
    """The share of each box where the plane that best fits its corners' `depths` is positive."""

    def mean(first: Array, second: Array) -> Array:
        return np.asarray((first + second) / 2)

    middle = _over_corners(depths, axes, mean)
    if not axes:
        return np.asarray(middle > 0, dtype=float)
    slopes = np.abs(
        [_over_corners(np.diff(depths, axis=a), [b for b in axes if b != a], mean) for a in axes]
    )
    steepest = np.maximum(slopes.max(axis=0), 1e-300)
    slopes = np.maximum(slopes / steepest, 1e-3)
    # The smaller part, by inclusion and exclusion over the corners.
    height = np.maximum(
        slopes.sum(axis=0) / 2 - np.minimum(np.abs(middle), 9 * steepest) / steepest, 0
    )
    smaller = sum(
        (-1) ** sum(corner) * np.maximum(height - np.tensordot(corner, slopes, 1), 0) ** len(axes)
        for corner in itertools.product((0, 1), repeat=len(axes))
    ) / (math.factorial(len(axes)) * slopes.prod(axis=0))
    return np.asarray(np.where(middle > 0, 1 - smaller, smaller))
