"""Kantorovich's dual problem on tensor grids, with the c-transform softened over one cell.

A hard minimum over cell centres cannot see a move of less than a cell. A soft one, of width √ε,
can. Subtracting each law's cost of transport to itself leaves an error of order ε², and ε shrinks
with the cells, so the refinement loop removes it and counts what is left.

Lengths here are in units of √ε, and potentials in units of ε.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse

from grids import Array
from grids.interpolation import apply_along_axes

_MEMORY, _MOST_STEPS = 20, 400


@dataclass(frozen=True, eq=False)
class Cloud:
    """Masses on the tensor product of `nodes`. The period of an axis that does not wrap is 0."""

    nodes: Sequence[Array]
    masses: Array
    periods: Array

    @cached_property
    def logs(self) -> Array:
        return np.asarray(np.log(self.masses))

    def transform(self, potential: Array, nodes: Sequence[Array]) -> Array:
        """−log Σ mass × exp(potential − |x − y|²/2), at the tensor product of `nodes`."""
        from fokkerplanck.distances.kernels import soft_maxima

        values = self.logs + potential
        for y, x, period in zip(self.nodes[::-1], nodes[::-1], self.periods[::-1], strict=True):
            rows = np.ascontiguousarray(values.reshape(-1, len(y)))
            if period:
                rows, y = np.tile(rows, 3), np.concatenate([y - period, y, y + period])
            values = soft_maxima(rows, y, x)
        return np.asarray(-values.reshape([len(x) for x in nodes]))

    def own_potential(self, slack: float) -> tuple[Array, float]:
        """The potential and the value of its transport to itself."""
        potential = self.transform(np.zeros(()), self.nodes) / 2
        for _ in range(40):
            step = self.transform(potential, self.nodes) - potential
            value = float(np.vdot(self.masses, 2 * potential + step))
            # The residual's eigenvalues lie between 1 and 2.
            potential = potential + step * 0.62
            if np.vdot(self.masses, step**2) < slack:
                break
        return potential, value


class _Multilevel:
    """A rough inverse of the Hessian, −∇·(p∇): its diagonal on ever coarser grids, summed."""

    def __init__(self, cloud: Cloud) -> None:
        self.masses = np.maximum(cloud.masses, 1e-300)
        self.levels: list[tuple[list[Array], Array]] = []
        nodes, masses = list(cloud.nodes), cloud.masses
        while max(map(len, nodes)) > 2:
            coarse = [np.append(x[:-1:2], x[-1]) for x in nodes]
            hats = [_hats(*pair) for pair in zip(coarse, nodes, strict=True)]
            under = apply_along_axes([(hat.T > 0) * 1.0 for hat in hats], masses)
            masses = apply_along_axes([hat.T for hat in hats], masses)
            rates = sum(np.ix_(*(np.gradient(x) ** -2.0 for x in coarse)))
            stiffness = under * np.minimum(rates / len(nodes), 1) * 0.5
            self.levels.append((hats, 1 / np.maximum(stiffness, 1e-300)))
            nodes = coarse

    def __call__(self, residual: Array) -> Array:
        parts = [residual]
        for hats, _ in self.levels:
            parts.append(apply_along_axes([hat.T for hat in hats], parts[-1]))
        total = np.zeros(())
        for (hats, inverse), part in zip(self.levels[::-1], parts[:0:-1], strict=True):
            total = apply_along_axes(hats, total + inverse * part)
        return np.asarray(total + residual / self.masses)


def _hats(coarse: Array, fine: Array) -> Array:
    """The matrix of straight-line interpolation: dense where that is quicker."""
    place = np.interp(fine, coarse, np.arange(len(coarse)))
    left = np.minimum(place.astype(np.intp), len(coarse) - 2)
    entries = np.transpose([left + 1 - place, place - left]).ravel()
    columns, starts = (left[:, None] + [0, 1]).ravel(), 2 * np.arange(len(fine) + 1)
    matrix = scipy.sparse.csr_array((entries, columns, starts), (len(fine), len(coarse)))
    return matrix.toarray() if len(fine) < 300 else matrix  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class Ascent:
    """A potential on the source, its transform on the target, and the dual value of the pair.

    `residual` is the mass of the source times the log of its ratio to the plan's marginal: near
    the maximum that is the gradient, and in the tails it stays tame.
    """

    source: Array
    target: Array
    value: float
    residual: Array

    @classmethod
    def at(cls, potential: Array, source: Cloud, target: Cloud) -> Ascent:
        partner = source.transform(potential, target.nodes)
        value = np.vdot(source.masses, potential) + np.vdot(target.masses, partner)
        back = target.transform(partner, source.nodes)
        return cls(potential, partner, float(value), source.masses * (back - potential))


def maximise(
    source: Cloud, target: Cloud, start: Array, base: float, aim: float
) -> tuple[Ascent, float, int]:
    """L-BFGS, until the gain still to come is `aim` × (value + `base`); that gain; the steps."""
    precondition, here = _Multilevel(source), Ascent.at(start, source, target)
    history: deque[tuple[Array, Array, float]] = deque(maxlen=_MEMORY)
    values, scale = [here.value], 0.5
    for _ in range(_MOST_STEPS):
        direction, shares = here.residual, []
        for move, change, product in reversed(history):
            shares.append(np.vdot(move, direction) / product)
            direction = direction - shares[-1] * change
        direction = scale * precondition(direction)
        for (move, change, product), share in zip(history, shares[::-1], strict=True):
            direction += (share - np.vdot(change, direction) / product) * move
        promise = abs(float(np.vdot(direction, here.residual)))
        # Slow progress is judged over the last third of the steps.
        left = 3 * promise + values[-1] - values[max(2 * len(values) // 3 - 1, 0)]
        if left < aim * max(here.value + base, 0) + 1e-13 * abs(here.value) and len(values) > 2:
            break
        for length in 1, 0.3, 0.03:
            there = Ascent.at(here.source + length * direction, source, target)
            if there.value >= here.value - 1e-14 * abs(here.value):
                break
        else:
            # Sinkhorn's step is slow, but never loses.
            there = Ascent.at(here.source + here.residual / precondition.masses, source, target)
            history.clear()
        move, change = there.source - here.source, here.residual - there.residual
        if (product := float(np.vdot(move, change))) > 0:
            history.append((move, change, product))
            scale = min(product / float(np.vdot(change, precondition(change))), 4.0)
        here = there
        values.append(here.value)
    return here, left, len(values)
