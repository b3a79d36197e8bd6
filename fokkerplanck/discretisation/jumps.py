"""Collecting the rates of jumps between the cells of a grid into a chain."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse

from fokkerplanck.linalg.chain import Chain
from grids import Array, Grid


def cells_along(axis: int, part: slice | Sequence[int] | Array) -> tuple[Any, ...]:
    """The index that takes `part` of one axis and all of the others."""
    return (slice(None),) * axis + (part,)


class Jumps:
    """Rates from each cell to the cell at some offset, and into named sinks."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.strides = [math.prod(grid.shape[a + 1 :]) for a in range(grid.dimension)]
        self.bands: dict[int, Array] = {}
        self.links: list[tuple[Array, Array, Array]] = []
        self.exits: dict[str, list[tuple[Array, Array]]] = {}

    def unit(self, axis: int, steps: int = 1) -> tuple[int, ...]:
        return tuple(steps * (a == axis) for a in range(self.grid.dimension))

    def numbers(self, index: tuple[Any, ...]) -> Array:
        """The flat numbers of the cells that `index` takes."""
        index += (slice(None),) * (self.grid.dimension - len(index))
        lines = zip(self.grid.shape, index, self.strides, strict=True)
        return np.asarray(sum(np.ix_(*(np.arange(n)[part] * step for n, part, step in lines))))

    def add(self, offset: Sequence[int], rates: Array) -> None:
        """Jumps from every cell. They wrap round periodic axes; through walls they are dropped."""
        shape = self.grid.shape
        rates = np.broadcast_to(rates, shape)
        # On each axis, the cells from which the jump stays inside and those from which it wraps.
        choices = []
        for axis, steps in zip(self.grid.axes, offset, strict=True):
            n = axis.size
            stay = slice(0, max(n - steps, 0)) if steps >= 0 else slice(-steps, n)
            wrap = slice(stay.stop, n) if steps >= 0 else slice(0, -steps)
            choices.append([stay, wrap] if axis.periodic and steps else [stay])
        inner, *wrapping = itertools.product(*choices)
        if rates[inner].size:
            flat = sum(k * stride for k, stride in zip(offset, self.strides, strict=True))
            self._band(flat)[inner] += rates[inner]
        for index in wrapping:
            moved = zip(shape, index, offset, strict=True)
            targets = tuple((np.arange(n)[part] + steps) % n for n, part, steps in moved)
            self.link(index, targets, rates[index])

    def add_from(self, axis: int, cell: int, steps: int, rates: Array) -> None:
        """Jumps along an axis from one sheet of cells across it."""
        if steps:
            self._band(steps * self.strides[axis])[cells_along(axis, slice(cell, cell + 1))] += (
                rates
            )

    def _band(self, offset: int) -> Array:
        if offset not in self.bands:
            self.bands[offset] = np.zeros(self.grid.shape)
        return self.bands[offset]

    def link(self, origins: tuple[Any, ...], targets: tuple[Any, ...], rates: Array) -> None:
        """Jumps between two blocks of cells of the same shape."""
        self.link_cells(*np.broadcast_arrays(self.numbers(origins), self.numbers(targets), rates))

    def link_cells(self, origins: Array, targets: Array, rates: Array) -> None:
        """Jumps between cells given by their flat numbers."""
        moving = (origins != targets) & (rates != 0)
        self.links.append((origins[moving], targets[moving], rates[moving]))

    def drain(self, sink: str, index: tuple[Any, ...], rates: Array) -> None:
        self.drain_cells(sink, *np.broadcast_arrays(self.numbers(index), rates))

    def drain_cells(self, sink: str, cells: Array, rates: Array) -> None:
        self.exits.setdefault(sink, []).append((cells.ravel(), rates.ravel()))

    def towards(self, axis: int, step: int) -> Array:
        """The rate from each cell to the next along `axis`, if jumps go no further."""
        stride, size = self.strides[axis], self.grid.shape[axis]
        rates = np.array(self.bands.get(step * stride, np.zeros(self.grid.shape)))
        for origins, targets, values in self.links:
            wrapping = targets - origins == step * stride * (1 - size)
            rates.flat[origins[wrapping]] += values[wrapping]
        return rates

    def chain(self, returns: dict[str, Array]) -> Chain:
        """The finished chain. Its sinks are in the order of `exits`."""
        size = self.grid.size
        offsets = np.array([0, *self.bands])
        bands = np.zeros((len(offsets), size))
        for row, offset in enumerate(offsets[1:].tolist(), start=1):
            bands[row] = self.bands.pop(offset).ravel()
        sinks = list(self.exits)
        drains = [
            (np.full(len(cells), row), cells, values)
            for row, sink in enumerate(sinks)
            for cells, values in self.exits[sink]
        ]
        return Chain(
            offsets,
            bands,
            _sparse(self.links, (size, size)),
            _sparse(drains, (len(sinks), size)),
            {sinks.index(sink): law for sink, law in returns.items() if sink in sinks},
            max(1, sum(n > 1 for n in self.grid.shape)),
        )


def _sparse(entries: list[tuple[Array, Array, Array]], shape: tuple[int, int]) -> Any:
    if not entries:
        return None
    rows, columns, values = map(np.concatenate, zip(*entries, strict=True))
    return scipy.sparse.csr_array((values, (rows, columns)), shape)
