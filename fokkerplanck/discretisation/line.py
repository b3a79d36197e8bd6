"""The generator on a smooth interval at many times at once, for runs too brief to repay set-up.

These are the rates of `assemble`, as a table rather than a chain.
"""

from __future__ import annotations

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fokkerplanck.discretisation.fluxes import bernoulli
from fokkerplanck.discretisation.generator import cut_name
from fokkerplanck.discretisation.scheme import Scheme
from fokkerplanck.problem import Absorbing, Coefficient, Points, Problem, Robin
from fokkerplanck.problem.dynamics import Dynamics, LangevinDynamics
from fokkerplanck.problem.tables import tabulate
from grids import Array, GradedAxis, Grid, gauss


@dataclass(frozen=True, eq=False)
class Line:
    """A problem on cells between which mass only jumps to a neighbour."""

    problem: Problem
    axis: GradedAxis
    open_cuts: bool

    @classmethod
    def of(cls, problem: Problem, grid: Grid, scheme: Scheme, open_cuts: bool) -> Line | None:
        """None if the cells have seams, singular ends or other fluxes. Nothing is re-injected."""
        if scheme.fluxes != ("fitted",) or problem.inside or grid.periodic:
            return None
        axis = grid.axes[0]
        if not isinstance(axis, GradedAxis) or axis.seams or axis.powers != (None, None):
            return None
        return cls(problem, axis, open_cuts)

    @cached_property
    def outlets(self) -> dict[str, tuple[int, float]]:
        """For each end that lets mass out: its cell, and the flux over the density there."""
        problem, axis, found = self.problem, self.axis, {}
        for end, sign in ((0, "-"), (-1, "+")):
            if axis.edges[end] != problem.box.bounds[0][end]:
                if self.open_cuts:
                    found[cut_name(axis.name, -end)] = end, np.inf
            elif isinstance(wall := problem.walls[axis.name + sign], Absorbing):
                found[axis.name + sign] = end, np.inf
            elif isinstance(wall, Robin) and wall.k:
                found[axis.name + sign] = end, wall.k
        return found

    @cached_property
    def sinks(self) -> tuple[str, ...]:
        return (*self.outlets, *["killing"] * bool(self.problem.killing))

    @np.errstate(all="ignore")
    def rates(self, times: Array) -> Array | None:
        """For each time, rows of the rates up, down and into each sink, and then of any source.

        None if a coefficient is at fault, which `assemble` can explain.
        """
        problem, axis, size = self.problem, self.axis, self.axis.size
        inset = np.maximum(1e-9 * axis.widths[:: size - 1], 8 * np.spacing(abs(axis.edges[::size])))
        x = np.concatenate([axis.edges[:1], axis.centres, axis.edges[-1:]])
        gaps = x[1:] - x[:-1]
        inner = x[:-1] + gaps * gauss(2)[0][:, None]
        x[:: size + 1] += inset * (1, -1)
        rises, spread = _rises(_through(problem.dynamics, times), x, inner, gaps)
        walls, beside = rises[..., ::size].copy(), slice(1, size, size - 2)
        # Half the way to a mirror cell, found by extrapolation, keeps the error even in h.
        rises[..., ::size] += np.maximum(np.minimum(walls / 3 - rises[..., beside] / 6, 0.2), -0.2)
        gaps[::size] = gaps[::size] * (4 / 3) - gaps[beside] / 6
        ahead, back = bernoulli(rises)
        table = np.zeros((len(times), 2 + len(self.sinks) + bool(problem.source), size))
        scale = spread[..., 1:-1] / axis.volumes
        table[:, 0], table[:, 1] = scale * (ahead / gaps)[..., 1:], scale * (back / gaps)[..., :-1]
        for row, (end, speed) in enumerate(self.outlets.values(), start=2):
            rate = table[:, 1 + end, end]
            if speed < np.inf:
                climb = np.exp(np.minimum(walls[..., end] * (1 + 2 * end), 700))
                rate = 1 / (1 / rate + climb * spread[..., end] / (speed * scale[..., end]))
            table[:, row, end] = rate
        table[:, 0, -1] = table[:, 1, 0] = 0
        if problem.killing:
            table[:, 2 + len(self.outlets)] = _Table(problem.killing, times)([axis.centres])
        if problem.source:
            table[:, -1] = _Table(problem.source, times)([axis.centres]) * axis.volumes
        return table if table.min() >= 0 and table.max() < np.inf else None


def _rises(dynamics: Dynamics, x: Array, inner: Array, gaps: Array) -> tuple[Array, Array]:
    """The rise of W = log(Dπ) from each `x` to the next, and D. `inner` holds Gauss nodes."""
    nodes, count = inner.ravel(), len(gaps)
    points = np.concatenate([x, nodes])
    spread = dynamics.diffusivities([points], 0, checked=False)[0] + 0 * points
    here, between = spread[..., : count + 1], spread[..., count + 1 :]
    rises: Any = 0.0
    if isinstance(dynamics, LangevinDynamics):
        level = dynamics.log_gibbs([x], 0, checked=False) + np.log(here)
        rises = level[..., 1:] - level[..., :-1]
        if dynamics.has_gibbs_law:
            return rises, here
        slope = dynamics.tilt([nodes], 0, checked=False)[0] + 0 * nodes
    else:
        steps = 2e-3 * np.concatenate([gaps, gaps])
        slope = dynamics.drift([nodes], 0, [steps], checked=False)[0] / between
    return rises + (slope[..., :count] + slope[..., count:]) * (gaps / 2), here


def _through(dynamics: Dynamics, times: Array) -> Dynamics:
    """The same model with values that have an axis for `times`, before that of the points."""
    if not any(c.temporal for c in dynamics.coefficients.values()):
        return dynamics
    tables = {name: _Table(c, times) for name, c in dynamics.coefficients.items()}

    def temperature(t: float) -> Array:
        values = tables["temperature"]([np.zeros(1)])
        return np.where(values > 0, values, np.nan)

    batched = copy.copy(dynamics)
    vars(batched).update(coefficients=tables, temperature=temperature)
    return batched


@dataclass(frozen=True, eq=False)
class _Table:
    """Stands in for a coefficient, and answers for all of `times`."""

    coefficient: Coefficient
    times: Array

    @property
    def shape(self) -> tuple[int, ...]:
        return self.coefficient.shape

    def __call__(self, points: Points, t: float = 0.0, *, checked: bool = False) -> Array:
        return tabulate(self.coefficient, points, self.times)
