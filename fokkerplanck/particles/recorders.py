"""What is kept of the particles as they pass the output times."""

from __future__ import annotations

import threading
from collections.abc import Callable
from copy import copy
from functools import partial
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from fokkerplanck.problem import Coefficient
from grids import Array

_TURN = threading.Lock()  # a user's function need not be safe to share between threads


class Recorder(Protocol):
    def take(self, rows: Array, columns: slice, positions: Array) -> None:
        """The positions (rows, columns, d) of one block at some of the output times."""

    def close(self, columns: slice, births: Array, exit_times: Array, exit_codes: Array) -> None:
        """That block has finished."""

    def part(self, columns: slice) -> Self:
        """A recorder for some of the particles, which numbers them from 0."""

    def blank(self) -> Callable[[int], Self]:
        """What makes a part for so many particles on another machine."""

    def merge(self, columns: slice, part: Self) -> None:
        """Take in a filled part. They come in order."""


class Paths:
    """Keeps everything. What is the same for every particle takes no memory."""

    def __init__(
        self, times: int, d: int, t0: float, staggered: bool, mortal: bool, particles: int
    ) -> None:
        def column(value: Any, varies: bool) -> Array:
            return np.full(particles, value) if varies else np.broadcast_to(value, particles)

        self._settings = times, d, t0, staggered, mortal
        self.positions = np.empty((times, particles, d))
        self.events = [column(t0, staggered), column(np.inf, mortal), column(np.int32(-1), mortal)]

    def take(self, rows: Array, columns: slice, positions: Array) -> None:
        self.positions[rows, columns] = positions

    def close(self, columns: slice, *events: Array) -> None:
        for kept, values in zip(self.events, events, strict=True):
            if kept.flags.writeable:
                kept[columns] = values

    def part(self, columns: slice) -> Paths:
        part = copy(self)
        part.positions, part.events = self.positions[:, columns], [a[columns] for a in self.events]
        return part

    def blank(self) -> Callable[[int], Paths]:
        return partial(Paths, *self._settings)

    def merge(self, columns: slice, part: Paths) -> None:
        if part.positions.base is not self.positions:
            self.positions[:, columns] = part.positions
            self.close(columns, *part.events)


class Moments(NamedTuple):
    """Counts (times,); means and sums of squared deviations (observables, times)."""

    counts: Array
    means: Array
    squares: Array

    def joined(self, other: Moments) -> Moments:
        """By Chan's formula, which loses no digits to a mean far from 0."""
        counts, shift = self.counts + other.counts, other.means - self.means
        share = other.counts / np.maximum(counts, 1)
        squares = self.squares + other.squares + shift * shift * self.counts * share
        return Moments(counts, self.means + shift * share, squares)


class Tally:
    """Keeps the moments of `functions`, and a histogram with these `edges` on some axes.

    Blocks are joined one by one and in order, so that even the rounding is always the same.
    """

    def __init__(
        self, times: Array, functions: list[Coefficient], edges: dict[int, Array], _: int = 0
    ) -> None:
        self.times, self.functions, self.edges = times, functions, edges
        self.histogram = np.zeros((len(times), *(len(x) - 1 for x in edges.values())), np.int64)
        self.blocks: list[Moments] = []
        self.total = self._empty()

    def take(self, rows: Array, columns: slice, positions: Array) -> None:
        there = ~np.isnan(positions[..., 0])
        x, counts = positions[there].T, there.sum(axis=1)
        self.total.counts[rows] = counts
        for k, function in enumerate(self.functions if counts.any() else ()):
            values = np.zeros(there.shape)
            with _TURN:
                for i in np.flatnonzero(counts) if function.temporal else ():
                    values[i, there[i]] = function(positions[i, there[i]].T, self.times[rows[i]])
                if not function.temporal:
                    values[there] = function(x)
            self.total.means[k, rows] = means = values.sum(axis=1) / np.maximum(counts, 1)
            self.total.squares[k, rows] = (((values - means[:, None]) * there) ** 2).sum(axis=1)
        if self.edges:
            within = np.all(
                [(x[a] >= e[0]) & (x[a] <= e[-1]) for a, e in self.edges.items()], axis=0
            )
            cells = [e[1:-1].searchsorted(x[a, within], "right") for a, e in self.edges.items()]
            flat = np.ravel_multi_index((rows.repeat(counts)[within], *cells), self.histogram.shape)
            np.add.at(self.histogram.reshape(-1), flat, 1)

    def close(self, columns: slice, *events: Array) -> None:
        self.blocks.append(self.total)
        self.total = self._empty()

    def part(self, columns: slice) -> Tally:
        return self.blank()(0)

    def blank(self) -> Callable[[int], Tally]:
        return partial(Tally, self.times, self.functions, self.edges)

    def merge(self, columns: slice, part: Tally) -> None:
        self.histogram += part.histogram
        for block in part.blocks:
            self.total = self.total.joined(block)

    def __getstate__(self) -> dict[str, object]:
        # On the way back from a worker, which may have only the standard pickle.
        return {**vars(self), "functions": []}

    def _empty(self) -> Moments:
        shape = len(self.functions), len(self.times)
        return Moments(np.zeros(shape[1], np.int64), np.zeros(shape), np.zeros(shape))
