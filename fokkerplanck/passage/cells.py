"""Choosing the cells for a first passage."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fokkerplanck.discretisation.scheme import Scheme
from fokkerplanck.linalg.tridiagonal import run_line
from fokkerplanck.questions.covering import probes_of
from fokkerplanck.questions.pilot import Pilot
from fokkerplanck.questions.seeds import Seed
from fokkerplanck.questions.solver import Course, Solver
from fokkerplanck.refinement.features import add_features
from fokkerplanck.refinement.spans import Span
from fokkerplanck.refinement.survey import Survey
from grids import BASE_LEVEL, Array, Grading, Grid, Layout

SMOOTH = Scheme(("fitted",), (False,), True, (2, 4, 6, 8))
_SHARES = np.linspace(0, 1, 33)
_PECLET = 300  # drift × length over D, beyond which mass keeps to a small part of an interval


class LineSolver(Solver):
    """In 1D, keeps to fluxes between neighbours, so that trials too take the compiled loop."""

    def scheme(self, grid: Grid, clear: Sequence[bool] | None = None) -> Scheme:
        return super().scheme(grid, clear and [False])

    def track(self, *arguments: Any, **options: Any) -> None:
        return None

    def integrate(
        self,
        grid: Grid,
        scheme: Scheme,
        vector: Array,
        t0: float,
        durations: Array,
        tol: float,
        **options: Any,
    ) -> Course:
        drive = self.drive(grid, scheme, t0, float(durations[-1]), options.get("open_cuts", False))
        # Steps keep the relative accuracy of what leaks, without a tolerance as small as that.
        if not (found := drive.line_rates(max(tol, 1e-6))):
            return super().integrate(grid, scheme, vector, t0, durations, tol, **options)
        sinks, rates = found
        leg = run_line(rates, len(sinks), vector, durations, max(tol, 1e-6))[0]
        taken = dict(zip(sinks, leg.taken.T, strict=False))
        return Course(leg.states, taken, leg.taken[:, -1], leg.errors, leg.work)


def plain_cells(solver: Solver, seed: Seed, t0: float, span: tuple[float, float]) -> Survey | None:
    """Cells without trial runs, for a point in a finite interval with mild, smooth coefficients.

    They take the scheme `SMOOTH`.
    """
    problem, box = solver.problem, solver.problem.box
    (lower, upper), name = box.bounds[0], box.names[0]
    if box.dimension > 1 or box.periodic or box.inside or math.isinf(upper - lower):
        return None
    if given := solver.resolution:
        cells = given.layout.gradings[0]
        plain = (cells.lower, cells.upper, cells.powers) == (lower, upper, (None, None))
        smooth = plain and not (given.swift or cells.breaks)
        return Survey(given.layout, 0.0, given.clear, []) if smooth else None
    if not seed.point or name in problem.breaks:
        return None
    grading = Grading(name, lower, upper)
    if problem.time_dependent:
        solver.examine(Layout((grading,)).grid(BASE_LEVEL), t0, span[1])
    x, peclet, least = lower + grading.span * _SHARES, 0.0, math.inf
    for t in solver.times:
        spread = problem.dynamics.diffusivities([x], t, checked=False)[0]
        if not 0 < spread.max() < 30 * spread.min():
            return None
        step = np.full(1, 1e-6 * grading.span)
        with np.errstate(all="ignore"):
            drift = problem.dynamics.drift([x], t, [step], checked=False)[0]
        here = float(np.abs(drift / spread).max()) * grading.span
        if not here < _PECLET:
            return None
        peclet, least = max(peclet, here), min(least, spread.min())
    clusters = []
    for wall, sign in ((lower, "-"), (upper, "+")):
        # By the first time, the start has spread to the wall or has not been felt there.
        layer = max(abs(seed.point[0] - wall), math.sqrt(2 * least * span[0]))
        if layer < grading.span / 5 and name + sign in problem.open_walls:
            clusters.append((wall, layer, 3.0))
    layout = Layout((replace(grading, count=max(8.0, peclet / 3), clusters=tuple(clusters)),))
    spans = [Span(name, (lower, upper), False, [lower, upper])]
    if add_features(spans, layout, probes_of(problem, solver.times)):
        return None
    return Survey(layout, 0.0, (False,), [])


def pilot_for(solver: Solver, seed: Seed, t0: float, span: tuple[float, float]) -> Pilot:
    """Trial runs over the times at which mass leaves, on cells that reach every open wall."""
    problem = solver.problem
    first = max(span[0], _onset(solver, seed, t0, span))
    pilot = Pilot(solver, seed, t0, np.geomspace(first, span[1], 8))
    for axis in pilot.spans:
        for bound, sign in zip(axis.bounds, "-+", strict=True):
            if axis.name + sign in problem.open_walls:
                axis.cover(bound, bound, keep=True)
    return pilot


def _onset(solver: Solver, seed: Seed, t0: float, span: tuple[float, float]) -> float:
    """A time before which a point has not reached a wall, so that its shape is of no account."""
    if not seed.point:
        return 0.0
    problem, point = solver.problem, np.array(seed.point)[:, None]
    spread = problem.dynamics.diffusivities(point, t0, checked=False).reshape(-1, 1)
    times = np.geomspace(span[0], max(span[0], span[1] / 30), 60)
    reach: Array = 4 * np.sqrt(2 * np.abs(spread) * times)
    moves = np.concatenate([np.eye(len(point)), -np.eye(len(point))], axis=1)
    inside = problem.contains(point[..., None] + moves[..., None] * reach[:, None]).all(axis=0)
    return float(times[np.logical_and.accumulate(inside)].max(initial=0.0))
