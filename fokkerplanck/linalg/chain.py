"""A continuous-time Markov chain, held as its rates."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from fokkerplanck.linalg.stencil import Stencil
from grids import Array

EPSILON = float(np.finfo(float).eps)


@dataclass(frozen=True, eq=False)
class Chain:
    """Rates between states, and rates out of the system. Some may be negative.

    The diagonal is derived from them, so mass is conserved by construction.

    Attributes
    ----------
    offsets, bands
        bands[k, i] is the rate from state i to state i + offsets[k]. offsets[0] is 0, and
        that row is filled here with the diagonal.
    links
        A CSR matrix of further rates from row to column, or None.
    exits
        exits[s, i] is the rate from state i into sink s; a CSR matrix, or None.
    returns
        For some sinks, the law with which what they take is put back.
    dimension
        That of the lattice behind the states: it sets what a factorisation costs.
    """

    offsets: Array
    bands: Array
    links: Any = None
    exits: Any = None
    returns: dict[int, Array] = field(default_factory=dict)
    dimension: int = 1

    def __post_init__(self) -> None:
        diagonal = self.bands[1:].sum(axis=0, out=self.bands[0])
        if self.links is not None:
            diagonal += self.links.sum(axis=1)
        diagonal += self.leaks
        diagonal *= -1

    @property
    def size(self) -> int:
        return int(self.bands.shape[1])

    @cached_property
    def latest(self) -> dict[Any, Any]:
        """Room for the last factorisation, which a repeated step needs again."""
        return {}

    @property
    def width(self) -> float:
        """The number of diagonals, over that of a nearest-neighbour stencil."""
        return len(self.offsets) / (2 * self.dimension + 1)

    @property
    def sinks(self) -> int:
        return 0 if self.exits is None else int(self.exits.shape[0])

    @cached_property
    def leaks(self) -> Array:
        """The rate from each state into all sinks."""
        return np.zeros(1) if self.exits is None else np.asarray(self.exits.sum(axis=0))

    @cached_property
    def lossy(self) -> Array:
        """1 for each sink that keeps what it takes, else 0."""
        return np.array([s not in self.returns for s in range(self.sinks)], dtype=float)

    @property
    def conservative(self) -> bool:
        return not self.lossy.any()

    @cached_property
    def paces(self) -> Array:
        """The sum of the sizes of the entries in each state's row."""
        total: Array = np.abs(self.leaks) * bool(self.returns)
        for band in self.bands:
            total = total + np.abs(band)
        if self.links is not None:
            total += abs(self.links).sum(axis=1)
        return total

    @cached_property
    def radius(self) -> float:
        """Gershgorin's bound on the size of any eigenvalue."""
        return float(self.paces.max())

    def slowed(self, limit: float) -> Chain:
        """The same chain, but that time passes more slowly in states whose pace is over `limit`."""
        factors = limit / np.maximum(self.paces, limit)
        links = None if self.links is None else (self.links * factors[:, None]).tocsr()
        exits = None if self.exits is None else (self.exits * factors).tocsr()
        return replace(self, bands=self.bands * factors, links=links, exits=exits)

    @cached_property
    def forward(self) -> Stencil:
        """The operator on masses."""
        couplings = tuple((law, self.exits[[s]].toarray()[0]) for s, law in self.returns.items())
        strays = None if self.links is None else self.links.T.tocsr()
        return Stencil(-self.offsets, self.bands, strays, couplings)

    @cached_property
    def backward(self) -> Stencil:
        """The operator on functions: the exact transpose of `forward`."""
        return self.forward.transposed()

    def symmetric(self) -> Stencil:
        """For a reversible chain, the operator on √π × a function."""
        rows = {int(k): row for row, k in enumerate(self.backward.offsets)}
        data = self.bands.copy()
        for row, k in enumerate(self.forward.offsets[1:], start=1):
            data[row] = np.sign(data[row]) * np.sqrt(data[row] * self.backward.data[rows[int(k)]])
        if self.links is None:
            return Stencil(self.forward.offsets, data)
        strays = (self.links * self.links.T).sqrt() * self.links.sign()
        return Stencil(self.forward.offsets, data, strays.tocsr())

    def rates(self) -> Any:
        """All rates between states as one CSR matrix, without the returns."""
        shape = (self.size, self.size)
        matrix = scipy.sparse.dia_array((self.bands[1:], -self.offsets[1:]), shape).tocsc().T
        return matrix if self.links is None else matrix + self.links

    def outflow(self, masses: Array) -> Array:
        """The rate at which each sink fills; the last axis of `masses` counts states."""
        states, rates = self._rim
        return np.asarray(masses.take(states, axis=-1) @ rates)

    @cached_property
    def _rim(self) -> tuple[Array, Array]:
        """The states with a way out, and their rates into each sink."""
        if self.exits is None:
            return np.zeros(0, np.intp), np.zeros((0, 0))
        states = np.flatnonzero(np.bincount(self.exits.indices))
        return states, self.exits[:, states].toarray().T
