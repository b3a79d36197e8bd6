"""Where a solution of the backward equation is wanted, and a first guess at cells for it.

No start says where the mass is, so the region is a guess at where the field will be looked at.
A wrong guess costs time alone: points beyond the region are solved for when they are asked for.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.problem import Problem
from fokkerplanck.questions.covering import mark_ends, reach, spans_for_equilibrium
from fokkerplanck.questions.sets import hull_inside
from fokkerplanck.questions.solver import Solver
from fokkerplanck.questions.tails import stationary_masses
from fokkerplanck.refinement.features import Probe, add_features
from fokkerplanck.refinement.ladder import Resolution
from fokkerplanck.refinement.peaks import FAR
from fokkerplanck.refinement.spans import Span, joined, spans_of
from fokkerplanck.results.fields import Field
from grids import Array, Box, Grid, Layout, lattice, outer

_BULK = {1: 10.0, 2: 8.0}  # minus the log of the density, over its peak, at the edge of the bulk
_OFFSETS = np.geomspace(1 / FAR, FAR, 4001)


@dataclass(frozen=True)
class Outlook:
    """Paths that leave at `t0`, and on which `f` is read after durations `first` to `last`."""

    problem: Problem
    f: Callable[[Sequence[Array]], Array]
    t0: float
    first: float
    last: float

    @cached_property
    def region(self) -> Box:
        """The bulk of the equilibrium law or, with none, the surroundings of f's features."""
        box = self.problem.box
        if self.hull is not None:
            return Box(dict(zip(box.names, self.hull, strict=True)))
        bounds = []
        for a, well in enumerate(self.wells):
            ends = well.ends if well and tuple(well.ends) != box.bounds[a] else []
            # Mass that drifts to an open wall has its equilibrium there, but comes from afar.
            if not ends or {box.names[a] + "-", box.names[a] + "+"} & {*self.problem.open_walls}:
                ends = [*ends, *self._round_features(a)]
            bounds.append(self._to_walls(a, min(ends), max(ends)))
        nodes = [np.linspace(*pair, 33 if box.dimension < 3 else 9) for pair in bounds]
        if not self.f(lattice(nodes)).any():
            bounds = [
                (min([low, *places]), max([high, *places]))
                for (low, high), places in zip(bounds, self._features, strict=True)
            ]
        return Box(dict(zip(box.names, bounds, strict=True)))

    @cached_property
    def hull(self) -> Array | None:
        return hull_inside(self.problem)

    def spans(self, region: Box, depth: float) -> list[Span]:
        """Out to where paths from `region` get with a chance of e^−depth."""
        spans = spans_of(self.problem.box)
        middle = np.clip(self._anchor, *np.transpose(region.bounds))
        for a, (span, (low, high)) in enumerate(zip(spans, region.bounds, strict=True)):
            span.cover(low, high, keep=True)
            if self.hull is not None:
                span.cover(
                    *self.hull[a] + np.ptp(self.hull[a]) * np.array([-0.01, 0.01]), keep=True
                )
            for side, end in enumerate((low, high) if self.hull is None else ()):
                start = np.where(np.arange(len(spans)) == a, end, middle)
                ways = reach(self.problem, start, a, self.t0, self.last, depth)
                if not ways.any():
                    ways += 0.4 * (high - low)
                ways[side] = max(ways[side], 0.1 * (high - low))
                span.cover(end - ways[0], end + ways[1])
            if (well := self.wells[a]) is not None:
                # Paths must feel the drift that turns them back, or a trial lets them through.
                places = np.linspace(well.ends[0], well.ends[1], 9)
                span.fixed = joined(well.measured, (places, np.full(9, np.ptp(places) / 14)))
        mark_ends(self.problem, spans, middle, self.t0)
        for a, span in enumerate(spans):
            for side in (side for side in (0, 1) if span.remote[side]):
                # Distances from such an end count by their logarithm.
                bound, edge = span.bounds[side], region.bounds[a][side]
                inner = np.where(np.arange(len(spans)) == a, edge, middle)
                ways = reach(self.problem, inner, a, self.t0, self.last, depth)
                gap = abs(edge - bound)
                span.ends[side] = bound + (edge - bound) * gap / (gap + ways[1 - side])
        self._add_layers(spans, middle)
        return spans

    def _add_layers(self, spans: list[Span], middle: Array) -> None:
        """At first, walls and the kinks of f are felt only within a diffusion length."""
        add_features(spans, Layout(tuple(span.grading(32) for span in spans)), [Probe(self.f)])
        for a, span in enumerate(spans):
            walls = [span.ends[k] for k in (0, 1) if not (span.is_cut(k) or span.powers[k])]
            places = np.array([*span.breaks, *walls])
            places = places[(places >= span.ends[0]) & (places <= span.ends[1])]
            if places.size:
                spread = self.problem.dynamics.diffusivities(
                    self._line(a, places, middle), self.t0, checked=False
                )[a]
                lengths = 0.8 * np.sqrt(2 * np.abs(spread) * self.first) + 0 * places
                span.fixed = joined(span.fixed, (places[lengths > 0], lengths[lengths > 0]))

    @cached_property
    def wells(self) -> list[Span | None]:
        """For each axis the bulk of the equilibrium law, if the drift holds paths in."""
        problem = self.problem.at(self.t0) if self.problem.time_dependent else self.problem
        closed = problem.replace(killing=None, source=None, walls=None)
        d = problem.box.dimension
        if self.hull is not None:
            return [None] * d
        try:
            with np.errstate(invalid="ignore"):
                spans = spans_for_equilibrium(closed, _BULK.get(d, 6.0), every=False)
        except ValueError:
            return [None] * d
        middle = np.array([np.mean(span.ends) for span in spans])
        noisy = problem.dynamics.diffusivities(middle[:, None], self.t0, checked=False).ravel() > 0
        held = [
            not any(span.remote)
            and reach(closed, middle, a, self.t0, math.inf, 12.0).max() < 1e3 * np.ptp(span.ends)
            for a, span in enumerate(spans)
        ]
        if d > 1 and all(held) and not problem.inside:
            _trim(closed, spans, math.exp(-_BULK.get(d, 6.0) - 2))
        return [
            span if (held[a] if noisy[a] else all(held)) else None for a, span in enumerate(spans)
        ]

    @cached_property
    def _base(self) -> Array:
        """A point of the domain: in the bulk, or else as plain as the bounds allow."""
        base: list[float] = []
        bounds = self.problem.box.bounds if self.hull is None else self.hull.tolist()
        for well, (lower, upper) in zip(self.wells, bounds, strict=True):
            if well or math.isfinite(upper - lower):
                base.append(sum(well.ends if well else (lower, upper)) / 2)
            else:
                base.append(0.0 if lower < 0 < upper else lower + 1 if lower >= 0 else upper - 1)
        return np.array(base)

    @cached_property
    def _features(self) -> list[list[float]]:
        """On each axis, the kinks, steps or bumps of f that are nearest to the origin."""
        found: list[list[float]] = []
        for a, (lower, upper) in enumerate(self.problem.box.bounds):
            origin = float(np.clip(0.0, lower, upper))
            x = origin + np.array([-_OFFSETS, _OFFSETS])
            values = np.broadcast_to(self.f(self._line(a, x, self._base)), x.shape)
            values = np.where((x > lower) & (x < upper) & np.isfinite(values), values, np.nan)
            windows = np.lib.stride_tricks.sliding_window_view(np.abs(values), 101, axis=1)
            with np.errstate(all="ignore"):
                rough = np.abs(np.diff(values, 4, axis=1))[:, 48:-48] / windows.max(axis=2)
            # What f does where it is all but zero, or where rounding blurs it, is no feature.
            sizes = np.nan_to_num(windows.max(axis=2))
            seen = rough > 1e-4
            seen &= sizes > 1e-8 * np.nan_to_num(np.abs(values[:, 100:]))
            seen &= _OFFSETS[50:-50] > 1e-9 * abs(origin)
            offsets = (x - origin)[:, 50:-50][seen]
            offsets = offsets[np.abs(offsets) <= 2 * np.abs(offsets).min(initial=np.inf)]
            found.append([origin + offsets.min(), origin + offsets.max()] if offsets.size else [])
        return found

    @cached_property
    def _anchor(self) -> Array:
        triples = zip(self.wells, self._features, self._base, strict=True)
        return np.array([x if well or not at else np.mean(at) for well, at, x in triples])

    def _round_features(self, a: int) -> tuple[float, float]:
        lower, upper = self.problem.box.bounds[a]
        x = self._anchor[a]
        low, high = self._features[a] or (x, x)
        before, after = reach(self.problem, self._anchor, a, self.t0, self.last, 3.0)
        if not 0 < max(before, after) < FAR / 1e3:
            before = after = abs(x) or 1.0
        wide = max(before, after)
        if upper - lower < 3000 * wide:
            return lower + (x - lower) / 30, upper - (upper - x) / 30
        # Towards a finite bound, the step that the other side takes is mirrored as a ratio.
        return low - wide / (1 + wide / (low - lower)), high + wide / (1 + wide / (upper - high))

    def _to_walls(self, a: int, low: float, high: float) -> tuple[float, float]:
        """Take in each wall that is near, unless the process can never get there."""
        span = self._marked[a]
        ends = [float(low), float(high)]
        for side, bound in enumerate(span.bounds):
            # A steep climb to a wall is dear in more dimensions, unless the wall is the question.
            asked = len(self._marked) == 1 or span.name + "-+"[side] in self.problem.open_walls
            if abs(bound - ends[side]) < (high - low) * (3 if asked else 0.05):
                ends[side] = ends[side] if span.remote[side] else bound
        return ends[0], ends[1]

    @cached_property
    def _marked(self) -> list[Span]:
        spans = spans_of(self.problem.box)
        for span, x in zip(spans, self._anchor, strict=True):
            span.cover(x - (abs(x) or 1), x + (abs(x) or 1))
        return mark_ends(self.problem, spans, self._anchor, self.t0)

    def off_remote_ends(self, points: list[Array]) -> list[Array]:
        """Cells never touch a bound that paths cannot reach: a point on it takes the limit."""
        moved = list(points)
        for a, span in enumerate(self._marked):
            for bound in np.compress(span.remote, span.bounds):
                step = (self._anchor[a] - bound) * 1e-10
                moved[a] = np.where(moved[a] == bound, bound + step, moved[a])
        return moved

    @staticmethod
    def _line(a: int, x: Array, through: Array) -> list[Array]:
        return [x if b == a else np.full((1,) * x.ndim, y) for b, y in enumerate(through)]


def spans_for_law(problem: Problem, depth: float) -> list[Span]:
    """Round every well of the stationary law, or over all that a curved wall encloses."""
    hull = hull_inside(problem)
    if hull is None:
        return spans_for_equilibrium(problem, depth, every=True)
    spans = spans_of(problem.box)
    for span, pair in zip(spans, hull, strict=True):
        span.cover(*pair, keep=True)
    return mark_ends(problem, spans, hull.mean(axis=1), 0.0)


def region_within(region: Box, resolution: Resolution | None) -> Box:
    """The part of `region` that given cells cover."""
    if resolution is None:
        return region
    bounds = {}
    for grading, (low, high) in zip(resolution.layout.gradings, region.bounds, strict=True):
        low, high = max(low, grading.lower), min(high, grading.upper)
        if not low < high:
            raise ValueError(f"{resolution} does not reach {region}, where the field is wanted")
        bounds[grading.name] = low, high
    return Box(bounds)


def region_round(points: list[Array], field: Field) -> Box:
    """A region that holds the points, with a margin so that their neighbours need no new solve."""
    bounds = {}
    for name, x, (lower, upper), (low, high) in zip(
        field.domain.names, points, field.domain.bounds, field.region.bounds, strict=True
    ):
        margin = (high - low) / 20
        bounds[name] = (
            max(x.min() - margin, (x.min() + lower) / 2),
            min(x.max() + margin, (x.max() + upper) / 2),
        )
    return Box(bounds)


def unmirrored(layout: Layout, bounds: Array | None) -> Layout:
    """No mirror at the ends that lie beyond `bounds`, where values are merely continued."""
    if bounds is None:
        return layout
    gradings = tuple(
        replace(
            g,
            quiet=(
                g.quiet[0] and low < g.lower + 1e-3 * g.span,
                g.quiet[1] and high > g.upper - 1e-3 * g.span,
            ),
        )
        for g, (low, high) in zip(layout.gradings, bounds.tolist(), strict=True)
    )
    return replace(layout, gradings=gradings)


def windows(region: Box, grid: Grid) -> tuple[Array, Array]:
    """Equal masses on the cells of the region; and 1 there, fading away towards each cut."""
    covered, fading = [], []
    for (low, high), x, edges in zip(region.bounds, grid.centres, grid.edges, strict=True):
        inside = (edges[1:] >= low) & (edges[:-1] <= high)
        gaps = np.maximum([low - edges[0], edges[-1] - high], 1e-300)
        outward = np.maximum((low - x).clip(0) / gaps[0], (x - high).clip(0) / gaps[1])
        covered.append(inside / inside.sum())
        fading.append(np.exp(-((1.7 * outward) ** 4)))
    return outer(covered), outer(fading)


def _trim(problem: Problem, spans: list[Span], share: float) -> None:
    """Pull each end in until that share of a coarse equilibrium lies beyond it."""
    solver, d = Solver(problem, None), len(spans)
    grid = Layout(tuple(span.grading(16) for span in spans)).grid({2: 32, 3: 10}.get(d, 4))
    scheme = solver.trial_scheme(grid)
    try:
        masses = stationary_masses(solver.generator(grid, scheme), 1e-6)[0].reshape(grid.shape)
    except AccuracyError:
        return
    for a, span in enumerate(spans):
        marginal = np.moveaxis(masses, a, 0).reshape(grid.shape[a], -1).sum(axis=1)
        if not span.periodic:
            below = np.append(0, np.cumsum(marginal))
            span.ends = np.interp([share, 1 - share], below, grid.edges[a]).tolist()
