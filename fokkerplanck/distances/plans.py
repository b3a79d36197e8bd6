"""Optimal transport between two sets of cells in two or more dimensions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fokkerplanck.distances.duality import Cloud, maximise
from fokkerplanck.distances.measures import NATIVE, Cells, Measure
from grids import Array, lattice

_WORK = 400  # multiplications for each cell and axis of a transform
_SOFTNESS = 1.05  # √ε in cells
_RIPPLE = 12 * math.exp(-2 * (math.pi * _SOFTNESS) ** 2)  # what a sum feels of the lattice


@dataclass(frozen=True, eq=False)
class Frame:
    """Coordinates in which two laws have mean 0 and the same deviation along each axis.

    A shift changes W² by its square, and (x, y) ↦ (Ax, y/A) keeps E[x·y] and so the optimal plan.
    """

    means: tuple[Array, Array]
    stretch: Array
    cost: float
    deviations: Array

    @classmethod
    def of(cls, source: Cells, target: Cells) -> Frame:
        flat = np.array([not axis.periodic for axis in source.grid.axes])
        first, second = (
            np.maximum(cells.deviations, [axis.widths.min() / 4 for axis in cells.grid.axes])
            for cells in (source, target)
        )
        cost = flat @ ((source.mean - target.mean) ** 2 + (first - second) ** 2)
        means = source.mean, np.where(flat, target.mean, source.mean)
        return cls(means, np.sqrt(second / first) ** flat, float(cost), np.sqrt(first * second))

    def cloud(self, cells: Cells, side: int, unit: float) -> Cloud:
        factors, axes = self.stretch ** (1 - 2 * side) / unit, cells.grid.axes
        nodes = [
            (a.centres - m) * k for a, m, k in zip(axes, self.means[side], factors, strict=True)
        ]
        return Cloud(nodes, cells.masses, factors * [a.periodic * np.ptp(a.edges) for a in axes])


@dataclass(frozen=True, eq=False)
class Plan:
    """The solution on one pair of grids. `cost` is W², and `error` that of the iteration.

    For a map, `cost` leaves out the part of the frame.
    """

    cells: Cells
    frame: Frame
    unit: float
    source: Cloud
    target: Cloud
    own: Array
    partner: Array
    cost: float
    error: float
    work: float

    def potential(self, nodes: Sequence[Array], unit: float) -> Array:
        """The source's potential in the frame, with lengths in another `unit`."""
        nodes = [x * unit / self.unit for x in nodes]
        values = self.target.transform(self.partner, nodes) - self.source.transform(self.own, nodes)
        return np.asarray(values * (self.unit / unit) ** 2)

    def fields(self) -> Array:
        """At the source's centres: each component of T(x) − x, and then the potential φ."""
        frame, nodes = self.frame, list(self.source.nodes)
        potential, moves = self.potential(nodes, self.unit) * self.unit**2, []
        for a, x in enumerate(lattice(nodes)):
            ahead, behind = (
                self.potential([*nodes[:a], nodes[a] + step, *nodes[a + 1 :]], self.unit)
                for step in (0.01, -0.01)
            )
            stretch, shift = frame.stretch[a], frame.means[1][a] - frame.means[0][a]
            offset = x * self.unit / stretch
            slope = (ahead - behind) / 0.02 * self.unit
            moves.append(shift + (stretch**2 - 1) * offset - stretch * slope)
            potential = potential - shift * offset - (stretch**2 - 1) * offset**2 / 2
        return np.array([*moves, potential - np.vdot(potential, self.cells.masses)])


class Planner:
    """Plans at rising levels, each started from the last.

    `aim` is relative to W² + `floor`. `power` is 2 if the map is wanted, and not just the cost.
    """

    def __init__(self, p: Measure, q: Measure, aim: float, floor: float, power: int = 1) -> None:
        self.aim, self.floor, self.change = aim, floor, 1e-6
        self.power = power
        self.last: Plan | None = None
        pair = [measure.cells(NATIVE) for measure in (p, q)]
        frame = Frame.of(*pair)
        widths = [
            [cells.marginal(a) @ axis.widths for a, axis in enumerate(cells.grid.axes)]
            * frame.stretch ** (1 - 2 * side)
            for side, cells in enumerate(pair)
        ]
        # The softness is the same in all directions, so the cells should be too.
        most = 4 if len(frame.stretch) == 2 else 2
        factors = np.clip(widths / np.max(widths, axis=0).min() + 0.2, 1, most).astype(int)
        self.unit = _SOFTNESS * float((widths / factors).max()) * NATIVE
        self.p, self.q = (
            replace(measure, factors=tuple((more * measure.factors).tolist()))
            for measure, more in zip((p, q), factors, strict=True)
        )

    def __call__(self, level: int) -> Plan:
        pair = [measure.cells(level) for measure in (self.p, self.q)]
        unit, frame = self.unit / level, Frame.of(*pair)
        if self.power == 2:
            # However far the frame moves the law, the map is judged against its spread.
            frame = replace(frame, cost=0.0)
        if self.last is None:
            for k in range(int(math.log2(max(frame.deviations.max() / unit, 1))) + 1, 0, -1):
                coarse = [_coarsened(cells, 2**k) for cells in pair]
                self.last = self._solve(coarse, frame, unit * 2**k, 1e-4)
        before = self.last.cost if self.last else 0.0
        self.last = self._solve(pair, frame, unit, max(self.aim, self.change**self.power))
        # There is no point in iterating far below the error of the cells.
        self.change = abs(self.last.cost - before) / (abs(self.last.cost) + self.floor)
        self.change = min(self.change / (1e4 if self.p.smooth and self.q.smooth else 300), 1e-5)
        return self.last

    def _solve(self, pair: list[Cells], frame: Frame, unit: float, aim: float) -> Plan:
        source, target = (frame.cloud(cells, side, unit) for side, cells in enumerate(pair))
        scale = 2 * unit**2
        slack = aim * (max(frame.cost, self.last.cost if self.last else 0) + self.floor) / scale
        (own, first), (_, second) = (cloud.own_potential(slack) for cloud in (source, target))
        start = own + (self.last.potential(source.nodes, unit) if self.last else 0)
        base = frame.cost / scale - (first + second) / 2
        found, left, steps = maximise(source, target, start, base + self.floor / scale, aim)
        # An axis along which the laws are thinner than the softness is not seen at all.
        hidden = float((frame.deviations**2)[frame.deviations < unit].sum())
        cost, error = scale * (found.value + base), scale * (left + slack + _RIPPLE) + hidden
        work = _WORK * (steps + 5) * len(source.nodes) * (source.masses.size + target.masses.size)
        return Plan(pair[0], frame, unit, source, target, own, found.target, cost, error, work)


def _coarsened(cells: Cells, factor: int) -> Cells:
    return cells.on(
        [np.append(x[: -1 : min(factor, len(x) // 4)], x[-1]) for x in cells.grid.edges]
    )
