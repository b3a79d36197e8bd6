"""Fitting cells to a question of escape.

Where the cells end short of the domain, trials let paths out, and count what those would have
added to the answer. So an infinite axis is right whether paths come back from afar or not.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fokkerplanck.discretisation.generator import Generator
from fokkerplanck.discretisation.scheme import Scheme
from fokkerplanck.errors import AccuracyError
from fokkerplanck.escape.outline import Outline
from fokkerplanck.escape.paths import Goal, Paths
from fokkerplanck.escape.stopping import Stopped
from fokkerplanck.linalg.chain import EPSILON
from fokkerplanck.problem.dynamics import KramersDynamics
from fokkerplanck.questions.regions import spans_for_law, unmirrored, windows
from fokkerplanck.refinement.accuracy import Accuracy
from fokkerplanck.refinement.ladder import Refined, Resolution, first_level
from fokkerplanck.refinement.spans import Span, joined
from fokkerplanck.refinement.survey import Trial, fitted
from grids import Array, Box, Grid, Layout, Region

_SLACK = 20  # leaks are worst cases over the region, so they may be larger than those of masses
# The comfortable and the most cells, where the rates of a noiseless axis make solves dearer.
_NOISELESS_CELLS = 25_000, 200_000
_RIPPLE_CELLS = 14_000  # the most for a second trial with such an axis
_TRIAL_TOL = 1e-3


@dataclass(frozen=True, eq=False)
class Cells:
    """The grids for a question, and the share of the answer that their ends cost.

    If they are `open`, paths that reach a cut never come back, and the cuts absorb. `tol` is
    for the linear algebra; it is zero if paths last so long that only exact elimination will do.
    """

    layout: Layout
    scheme: Scheme
    accuracy: Accuracy
    leak: float
    open: bool
    tol: float

    def resolution(self, result: Refined) -> Resolution:
        return Resolution(self.layout, result.levels)


def fit_cells(paths: Paths, goal: Goal, region: Box, floor: float = 0.0) -> Cells:
    """Cells for the answer in `region`, and for the stationary law if it depends on that."""
    solver, problem, accuracy = paths.solver, paths.problem, paths.solver.accuracy
    wall = solver.problem.region
    free = paths.boundaries(goal, region).free
    # The stationary masses go on inside the sets, and need cells there too.
    whole = goal.masses and not paths.noiseless.any()
    solver.free = wall if whole else Region(lambda x: free(x) - 0.5, vanish=True)
    trials = _Trials(paths, goal, region, floor)
    bounds = paths.prospect.energy_bounds(region, solver.depth - np.log(trials.slack))
    trials.known = bounds is not None and not solver.resolution
    spans = [] if solver.resolution else paths.prospect.spans(region, solver.depth, bounds)
    if goal.masses and spans:
        wells = spans_for_law(problem, solver.depth + 2)
        for span, well in zip(spans, wells, strict=True):
            span.cover(*well.ends)
            span.measured = joined(span.measured, well.measured)
    for span in spans[len(spans) // 2 :]:
        span.mirrored |= paths.mirrored
    for a in np.flatnonzero(paths.noiseless) if spans else ():
        # Paths graze a set at its tips, so every grid must meet those in the same way.
        spans[a].breaks |= set(paths.prospect.islands[:, a].ravel().tolist())
    layout = solver.resolution.layout if solver.resolution else fitted(spans)
    outline = Outline.of(problem, paths.sets, layout)
    for _ in range(3):
        for span, faces, needs in zip(spans, outline.faces, outline.needs, strict=False):
            span.fixed = joined(span.fixed, needs)
            for place in faces:
                span.add_break(place)
        found = solver.survey(lambda: spans, trials)
        if _ends(found.layout) != _ends(layout):
            outline = Outline.of(problem, paths.sets, found.layout)
        layout = replace(found.layout, region=wall)
        if solver.resolution or paths.mirrored or _on_faces(outline, layout):
            break
    layout = (
        layout
        if solver.resolution
        else _crowded(paths, unmirrored(layout, outline.free), outline, spans)
    )
    scheme = paths.scheme(layout.grid(first_level(region.dimension)))
    if paths.stops and scheme.powers[0] > 1:
        flat = outline.flat and _on_faces(outline, layout) and not any(outline.corners)
        smooth = flat and not wall and not any(scheme.noiseless)
        scheme = replace(scheme, powers=(2, 3, 4, 5) if smooth else (2,))
    if region.dimension > 2 and scheme.powers[0] > 1:
        # The first grids are so coarse here that more powers would only keep their errors.
        scheme = replace(scheme, powers=(2,))
    elif any(scheme.noiseless) and scheme.powers[0] > 1:
        # Over a barrier the higher powers outweigh the erratic error of paths that graze.
        scheme = replace(scheme, powers=(2, 4, 5))
    if any(scheme.noiseless) and region.dimension == 2:
        accuracy = replace(accuracy, comfort=_NOISELESS_CELLS[0], limit=_NOISELESS_CELLS[1])
    stiff = trials.jumps * EPSILON * 1000 > accuracy.time and region.dimension < 3
    # A curved boundary is located only so closely, which no refinement shows.
    curved = region.dimension > 1 and (problem.inside or (paths.stops and not outline.flat))
    leak = 2 * trials.slack * found.leak + (5e-8 if curved else 1e-13)
    # Extrapolation from close grids multiplies the error of each many times.
    tol = 0.0 if stiff else accuracy.time / (100 if region.dimension > 2 else 10)
    return Cells(layout, scheme, accuracy, leak, trials.open, tol)


def _ends(layout: Layout) -> list[tuple[float, float]]:
    return [(grading.lower, grading.upper) for grading in layout.gradings]


def _on_faces(outline: Outline, layout: Layout) -> bool:
    pairs = zip(outline.faces, layout.gradings, strict=True)
    return all(np.abs(g.knots - x).min() < 2e-9 * g.span for faces, g in pairs for x in faces)


def _crowded(paths: Paths, layout: Layout, outline: Outline, spans: list[Span]) -> Layout:
    """Crowd cells at the corners of sets, and where `Kramers` paths graze them."""
    places, dynamics = [list(corners) for corners in outline.corners], paths.problem.dynamics
    for a in range(dynamics.positions if isinstance(dynamics, KramersDynamics) else 0):
        places[a] = outline.faces[a]
        places[a + len(places) // 2] += [0.0] * bool(places[a])
    gradings = [
        replace(g, clusters=g.clusters + tuple((x, np.ptp(s.keep) / 150, 2.0) for x in some))
        for g, s, some in zip(layout.gradings, spans, places, strict=True)
    ]
    return replace(layout, gradings=tuple(gradings))


class _Trials:
    """Coarse solves with absorbing cuts."""

    known = False  # whether energy has placed the cuts, so that trials need not

    def __init__(self, paths: Paths, goal: Goal, region: Box, floor: float) -> None:
        self.paths, self.goal, self.region, self.floor = paths, goal, region, floor
        self.open, self.jumps = False, 0.0
        self.slack = _SLACK * (30 if paths.noiseless.any() and not paths.solver.tol else 1)

    def __call__(self, grid: Grid) -> Trial:
        trial = self._trial(grid)
        if self.known:
            leaks = np.full((grid.dimension, 2), self.paths.solver.accuracy.cut / 2)
            return Trial(
                trial.masses,
                leaks * np.not_equal(grid.box.bounds, self.paths.problem.box.bounds),
                np.ones_like(leaks),
            )
        assert trial.leaks is not None
        factor = min((_RIPPLE_CELLS / grid.size) ** (1 / grid.dimension), 2.5)
        leaking = trial.leaks.max() > self.paths.solver.accuracy.cut
        if self.paths.noiseless.any() and leaking and factor > 1.3:
            # On coarse cells, the ripples of a wide stencil would pass for paths that get out.
            finer = Layout.of(grid).grid(round(factor * first_level(grid.dimension)))
            return replace(trial, leaks=self._trial(finer).leaks)
        return trial

    def _trial(self, grid: Grid) -> Trial:
        paths, goal, d = self.paths, self.goal, grid.dimension
        grid = Grid.from_axes(grid.axes)
        grid = wall.cut(grid) if (wall := paths.solver.problem.region) else grid
        generator = paths.generator(grid)
        cuts = paths.cut_rates(generator)
        out = sum(cuts.values(), np.zeros(grid.size))
        stopped = paths.stopped(generator, goal, out > 0)
        free, (covered, fading) = stopped.free, windows(self.region, grid)
        covered = covered > 0
        starts = covered.ravel()[free]
        if not starts.any():
            return Trial(np.zeros((1, *grid.shape)), np.zeros((d, 2)), np.ones((d, 2)))
        green = stopped.green(_TRIAL_TOL, out[free])[0]
        values = goal.solve(stopped, green)
        scale = max(np.abs(values[starts]).max(), self.floor, 1e-300)
        shape = stopped.spread(values / scale)
        occupied = np.abs(stopped.green(_TRIAL_TOL, out[free], False)[0](starts / starts.sum()))
        self.jumps = float(occupied @ generator.chain.paces[free])
        visits = stopped.spread(np.minimum(occupied * generator.chain.paces[free], 1))
        # Compressed, so that growth away from the region does not pass for roughness; and
        # scaled, because the survey sums over the other axes.
        rows = [np.arcsinh(shape) * fading * grid.size ** (1 / d - 1)]
        rows += [stopped.spread(occupied / occupied.sum()) * fading] * (goal.exit is None)
        leaks, reach, entering = np.zeros((d, 2)), [visits], None
        if goal.masses:
            masses = goal.masses(generator)
            # Each rate is per unit of the mass on its own side, however little that is.
            ahead = np.clip(shape.ravel() * scale + stopped.within[goal.exit or ""], 0, 1)
            sides = [np.abs(masses) * part for part in (ahead, 1 - ahead)]
            reach += [side.reshape(grid.shape) / max(side.sum(), 1e-300) for side in sides]
            rows += reach[1:]
            entering = starts if goal.reverse else np.abs(stopped.entering(generator, masses, "a"))
        for (a, side), rates in cuts.items():
            worth = np.maximum(self._far_values(shape, grid, a, side), goal.exit is None)
            lost = np.abs(green((rates * worth.ravel())[free]))
            leaks[a, side] = lost[starts].max() / self.slack
            if entering is not None:
                share = entering @ lost / max(entering @ np.abs(values) / scale, 1e-300)
                leaks[a, side] += share / self.slack + np.take(reach[1:], -side, a + 1).sum()
        self._refuse_noiseless_walls(generator, stopped, occupied)
        if cuts and not (goal.masses or self.known) and leaks.max() <= paths.solver.accuracy.cut:
            # Cuts that reflect leave no layer, and are as good unless paths leave for ever.
            try:
                closed = paths.values(generator, goal, _TRIAL_TOL)[0]
                gap = np.abs(closed / scale - shape)[covered].max()
            except (ValueError, AccuracyError):
                gap = np.inf
            self.open = not gap <= 2 * self.slack * paths.solver.accuracy.cut + 1e-10
            leaks += 0 if self.open else gap / self.slack / leaks.size / 2
        return Trial(np.array(rows), leaks, reach=np.array(reach))

    def _far_values(self, shape: Array, grid: Grid, a: int, side: int) -> Array:
        """A bound on what a path at a cut is worth, from the outer half of the margin."""
        margin = np.count_nonzero(
            (2 * side - 1) * (grid.centres[a] - self.region.bounds[a][side]) > 0
        )
        count = max(int(margin) // 2, 2)
        outer_cells = shape.take(np.arange(count) - side * count, a)
        return np.broadcast_to(4 * np.abs(outer_cells).max(axis=a, keepdims=True), shape.shape)

    def _refuse_noiseless_walls(self, generator: Generator, stopped: Stopped, time: Array) -> None:
        solver, grid = self.paths.solver, generator.grid
        if self.paths.noiseless.any():
            opened = solver.generator(grid, self.paths.scheme(grid), open_cuts=True)
            taken = opened.chain.outflow(stopped.spread(time).ravel())
            leaks = solver.by_side(dict(zip(opened.sinks, taken, strict=True)), cuts=True)
            # Paths that start in a corner of the region may hit a wall that the mass never nears.
            solver.refuse_noiseless_walls(grid, leaks * (leaks > 0.1))
