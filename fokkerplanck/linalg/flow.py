"""What a time integrator is asked, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fokkerplanck.linalg.chain import Chain
from fokkerplanck.linalg.stencil import Stencil
from grids import Array


@dataclass(frozen=True, eq=False)
class Flow:
    """A chain run forward on masses, with errors in L¹, or backward on functions, in L∞.

    `weights`, if given, multiply a vector before it is measured. For a reversible chain,
    `balance` gives the log of the masses that it leaves alone.
    """

    chain: Chain
    backward: bool = False
    weights: Array | None = None
    balance: Callable[[], Array] | None = None

    @property
    def operator(self) -> Stencil:
        return self.chain.backward if self.backward else self.chain.forward

    @property
    def sinks(self) -> int:
        return 0 if self.backward else self.chain.sinks

    def outflow(self, vectors: Array) -> Array:
        return np.zeros((*vectors.shape[:-1], 0)) if self.backward else self.chain.outflow(vectors)

    def limit(self, vector: Array) -> Array:
        """What `vector` tends to, if the chain is reversible and keeps its mass."""
        assert self.balance
        logs = self.balance()
        shares = np.exp(logs - logs.max())
        shares /= shares.sum()
        return np.full(len(vector), shares @ vector) if self.backward else shares * vector.sum()

    def norm(self, vectors: Array) -> Array:
        sizes = np.abs(vectors if self.weights is None else vectors * self.weights)
        return np.asarray(sizes.max(axis=-1) if self.backward else sizes.sum(axis=-1))


@dataclass(frozen=True, eq=False)
class Leg:
    """States at some times, what each sink has taken by then, and a bound on each error.

    `work` counts the steps of one method or, for a whole integration, about its multiplications.
    """

    states: Array
    taken: Array
    errors: Array
    work: int = 0

    @classmethod
    def joined(cls, legs: list[Leg]) -> Leg:
        if len(legs) == 1:
            return legs[0]
        parts = [[leg.states, leg.taken, leg.errors] for leg in legs]
        states, taken, errors = map(np.concatenate, zip(*parts, strict=True))
        return cls(states, taken, errors, sum(leg.work for leg in legs))
