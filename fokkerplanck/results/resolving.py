"""Answering tail questions from solutions that have relative accuracy in every cell.

The cells widen until the question's own weight is negligible at the cuts. What the ladder then
extrapolates is log p.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import TypeVar

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.refinement.accuracy import Accuracy
from fokkerplanck.refinement.ladder import Norm, Refined, Rung, first_level, refine
from fokkerplanck.refinement.locating import NoMassError
from fokkerplanck.refinement.peaks import LogFunction, bounded, find_peaks
from fokkerplanck.refinement.spans import Span
from fokkerplanck.refinement.survey import Trial, read_leaks, survey
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.fields import clipped
from fokkerplanck.results.laws import Law
from fokkerplanck.results.lines import Lines
from fokkerplanck.results.logarithms import log_density
from fokkerplanck.results.profile import Profile, Reweighted, Tails
from fokkerplanck.results.snapshots import Witness
from fokkerplanck.results.updates import on_user_cells
from grids import BASE_LEVEL, Array, Box, Grid, Layout
from grids.interpolation import interpolate
from grids.overlaps import remap

FLOOR = 1e-300  # cell masses are held at least this large
WORK = 2e9  # the most cells × steps on one grid: a few seconds
_TOO_SMALL = math.log(1e-280)
_BELL = 70.0  # a bell that fills a span falls like exp(−70 (distance / length)²)
_STEEPEST = 3.0  # the fall of log p across one cell at the base level
_CELLS = {1: (8_000, 40_000), 2: (100_000, 600_000), 3: (300_000, 3_000_000)}
Result = TypeVar("Result")
Focus = Callable[[Array, Grid], Array]  # from log p, the log of each cell's part in the answer


@dataclass(frozen=True, eq=False)
class Solution:
    """The log of the cell masses, and the relative error that the start brings to each.

    Unless it is `unbounded`, masses near `FLOOR` have underflowed. `work` counts cells × steps.
    """

    logs: Array
    doubt: Array | float = 0.0
    unbounded: bool = False
    work: float = 0.0

    @property
    def lost(self) -> Array:
        return np.asarray((self.logs < _TOO_SMALL) & (not self.unbounded))


@dataclass(frozen=True, eq=False)
class Resolved:
    """log p within the cells of `grid`, and its error in each of them."""

    grid: Grid
    logs: LogFunction
    doubt: Array


class Resolvable(ABC):
    """The `Tails` of a density that can be solved for on any cells."""

    @property
    @abstractmethod
    def domain(self) -> Box: ...

    @property
    @abstractmethod
    def depth(self) -> int: ...

    @abstractmethod
    def shortened(self, depth: int) -> Resolvable | None: ...

    @abstractmethod
    def intact(self) -> bool: ...

    @abstractmethod
    def spans(self) -> list[Span]:
        """Spans that serve the bulk."""

    @abstractmethod
    def powers(self) -> tuple[int, ...]:
        """The powers of the cell size in the error of `solution`."""

    @abstractmethod
    def solution(self, grid: Grid, open_cuts: bool = False) -> Solution:
        """With `open_cuts`, without the mass that has ever been at a cut."""

    @abstractmethod
    def log_envelope(self, grid: Grid | None, points: Sequence[Array]) -> Array:
        """What is taken out of log p to leave it smooth at absorbing walls and singular ends."""

    def outlook(self, profile: Profile, generous: bool) -> Lines | None:
        """About the log of a density that this is behind, at any distance, if that is known."""
        return None

    def log_density(self, points: Sequence[Array]) -> Array:
        logs = self.log_envelope(None, points)
        if (inner := logs > -np.inf).any():
            logs[inner] = self._at([x[inner] for x in points])
        return logs

    def _at(self, points: Sequence[Array]) -> Array:
        def cells(grid: Grid) -> tuple[Array, ...]:
            pairs = zip(grid.edges, points, strict=True)
            return tuple(np.searchsorted(edges[1:-1], x) for edges, x in pairs)

        def focus(logs: Array, grid: Grid) -> Array:
            chosen = np.full(grid.shape, -np.inf)
            chosen[cells(grid)] = 0
            return chosen

        def rung(smooth: Array, grid: Grid) -> Rung:
            return Rung(grid, None, interpolate(smooth, grid, points))

        def finish(result: Refined, doubt: Array) -> Array:
            _refuse_inherited(float(doubt[cells(result.value.grid)].max()), 1e-2)
            return result.value.numbers + self.log_envelope(result.value.grid, points)

        spans = self.spans()
        for span, x in zip(spans, points, strict=True):
            self._include(span, x)
        return self._again(spans, focus, rung, finish, _OnLogs(), None)

    def tilted(
        self, log_weight: LogFunction, tol: float | None, distant: Array | None = None
    ) -> tuple[Profile, Estimate]:
        """As for `Tails`, on cells that reach the (d, k) places `distant` too."""
        weight, spans = bounded(log_weight, self.domain), self.spans()
        places = _likely_places(weight, spans, self.domain)
        places = places if distant is None else np.hstack([places, distant])
        for span, x in zip(spans, places, strict=True):
            self._include(span, x)

        def focus(logs: Array, grid: Grid) -> Array:
            return np.asarray(logs + _sampled(weight, grid) + np.log(grid.volumes))

        def finish(result: Refined, doubt: Array) -> tuple[Profile, Estimate]:
            grid, fields = result.value.grid, result.value.fields
            assert fields is not None

            def product(x: Sequence[Array]) -> Array:
                return np.asarray(self._between(fields[0], grid, x) + weight(x))

            shares = norm.shares(result.value)
            inherited = float((shares * doubt).sum())
            _refuse_inherited(2 * inherited, Accuracy.of(tol and 4 * tol, grid.dimension).settle)
            peak = np.unravel_index(shares.argmax(), grid.shape)
            hints = {axis.name: axis.centres[[i]] for axis, i in zip(grid.axes, peak, strict=True)}
            rough = weight, {axis.name: axis.edges[list(axis.seams)] for axis in grid.axes}
            law = Law(product, self.domain, grid.box, "the weighted density", hints, rough=rough)
            profile, evidence = law.tabulate(tol and tol / 2)
            own, cells = float(result.errors[0]), profile.grid
            profile = replace(profile, exact=None, support=None)
            carried = remap(shares * doubt, grid, cells) / cells.volumes
            profile = replace(
                profile,
                error=(profile.error or 0) + 2 * (own + inherited),
                known_doubt=profile.shape_doubt + own * profile.values + carried,
                leak=profile.leak + own * 1e-3,
                tails=Reweighted(self, (Witness.of(weight, cells),), evidence.value),
            )
            return profile, Estimate(evidence, (evidence.error or 0) + own + inherited)

        norm = _Weighted(
            lambda logs, grid: focus(logs + self.log_envelope(grid, grid.points), grid)
        )
        return self._again(
            spans, focus, lambda logs, grid: Rung(grid, logs[None]), finish, norm, tol and tol / 4
        )

    def resolved(self, focus: Focus, places: Array, tol: float | None) -> Resolved:
        """log p on cells that reach round the (d, k) `places`, and wherever `focus` lies."""

        def finish(result: Refined, doubt: Array) -> Resolved:
            grid, fields = result.value.grid, result.value.fields
            assert fields is not None
            logs = partial(self._between, fields[0], grid)
            # The error is a mean over the focus. It says nothing of cells at a wall, nor of those
            # so far from the focus that log p has not settled.
            assert result.change.fields is not None
            change = np.abs(result.change.fields[0])
            apart = change > 0.03 * (fields[0].max() - fields[0]) + 1
            for a, side in np.ndindex(grid.dimension, 2):
                if grid.edges[a][-side] == self.domain.bounds[a][side]:
                    apart[(slice(None),) * a + (-side,)] = True
            return Resolved(grid, logs, doubt + np.maximum(result.errors[0], change * apart))

        spans = self.spans()
        for span, x in zip(spans, places, strict=True):
            self._include(span, x)
        norm = _Weighted(
            lambda logs, grid: focus(logs + self.log_envelope(grid, grid.points), grid)
        )
        return self._again(
            spans, focus, lambda logs, grid: Rung(grid, logs[None]), finish, norm, tol
        )

    def _between(self, smooth: Array, grid: Grid, points: Sequence[Array]) -> Array:
        inside = clipped(points, grid.box)
        return np.asarray(interpolate(smooth, grid, inside) + self.log_envelope(grid, inside))

    def _include(self, span: Span, places: Array) -> None:
        """Reach round `places`, with cells short enough for the slope of a bell there."""
        middle, width = float(np.mean(span.ends)), span.ends[1] - span.ends[0]
        if self.depth and (reach := min(float(np.abs(places - middle).max()), 3 * width)) > 0:
            # Coarser cells would fatten the tails, and so draw the cuts ever further out.
            longest = _STEEPEST / 2 * width**2 / (2 * _BELL * reach)
            span.fixed = span.fixed[0], np.minimum(span.fixed[1], longest)
        ends = [places.min() - 0.1 * width, places.max() + 0.1 * width]
        for side, x in enumerate((places.min(), places.max())):
            if span.remote[side] and abs(x - span.bounds[side]) < 0.2 * width:
                ends[side] = (x + span.bounds[side]) / 2
        span.cover(float(ends[0]), float(ends[1]), keep=True)

    def _again(
        self,
        spans: list[Span],
        focus: Focus,
        rung: Callable[[Array, Grid], Rung],
        finish: Callable[[Refined, Array], Result],
        norm: Norm,
        tol: float | None,
    ) -> Result:
        powers, (comfort, limit) = self.powers(), _CELLS.get(len(spans), _CELLS[3])
        accuracy = replace(Accuracy.of(tol, len(spans)), comfort=comfort, limit=limit)
        doubts, slopes = [np.zeros(())], [0.0] * len(spans)

        @lru_cache(maxsize=1)
        def weigh(grid: Grid) -> tuple[Solution, Array, Array]:
            solution = self.solution(grid)
            logs = solution.logs - np.log(grid.volumes)
            shares = _shares(focus(logs, grid))
            if not shares.any() or shares[solution.lost].sum() > accuracy.cut:
                raise AccuracyError("the answer lies where the density is below 1e-280")
            return solution, logs - self.log_envelope(grid, grid.points), shares

        def attempt(grid: Grid) -> Trial:
            solution, smooth, shares = weigh(grid)
            for a, axis in enumerate(grid.axes):
                fall = math.sqrt((np.gradient(smooth, axis=a) ** 2 * shares).sum())
                slopes[a] = 0 if solution.unbounded else fall * axis.level / BASE_LEVEL  # type: ignore[attr-defined]
            trial = Trial(np.zeros((1, *grid.shape)), reach=shares[None])
            leaks = read_leaks(trial, spans)[1]
            if self.depth and leaks.max() <= accuracy.cut:
                # The answer may be far from the cuts, and yet owe to mass that came from there.
                spared = np.exp(np.minimum(self.solution(grid, True).logs - solution.logs, 0))
                touched = max(float((shares * (1 - spared)).sum()) - 1e-10, 0)
                leaks += touched * np.array([[span.is_cut(0), span.is_cut(1)] for span in spans])
            return replace(trial, leaks=leaks)

        def solve(grid: Grid) -> Rung:
            solution, smooth, _ = weigh(grid)
            doubts[0] = np.maximum(solution.doubt, solution.lost)
            return rung(smooth, grid)

        found = survey(spans, attempt, accuracy, [])
        gradings = []
        for grading, slope in zip(found.layout.gradings, slopes, strict=True):
            # Mass that ends in a steep tail has crossed the whole axis against that slope.
            factor = min(max(slope / _STEEPEST, 1), 6)
            clusters = tuple((x, width, factor * size) for x, width, size in grading.clusters)
            count, mirrors = factor * grading.count, (False, False)
            gradings.append(replace(grading, count=count, clusters=clusters, quiet=mirrors))
        layout, d = Layout(tuple(gradings)), len(spans)
        first = layout.grid(first_level(d))
        if work := weigh(first)[0].work:
            # The number of steps grows like 1/h².
            comfort, limit = (
                int(first.size * (w / work) ** (d / (d + 2))) for w in (WORK / 10, WORK)
            )
            accuracy = replace(
                accuracy, comfort=min(accuracy.comfort, comfort), limit=min(accuracy.limit, limit)
            )
        try:
            return refine(
                solve,
                lambda result: finish(result, doubts[0]),
                layout,
                accuracy,
                powers=powers,
                norm=norm,
                shared=4 * found.leak + 1e-11,
            )
        except AccuracyError as error:
            raise AccuracyError(
                f"the tails of this density are out of reach that far out: {error}", error.best
            ) from None


@dataclass(frozen=True, eq=False)
class OnCells:
    """The `Tails` of a density on a user's cells: it is solved for again on the same ones."""

    origin: Resolvable
    grid: Grid

    @property
    def depth(self) -> int:
        return self.origin.depth

    def shortened(self, depth: int) -> Tails | None:
        origin = self.origin.shortened(depth)
        return origin and OnCells(origin, self.grid)

    def intact(self) -> bool:
        return self.origin.intact()

    @cached_property
    def _profile(self) -> Profile:
        solution, volumes = self.origin.solution(self.grid), self.grid.volumes
        masses = np.exp(solution.logs)
        doubt = (masses * solution.doubt + 1e3 * FLOOR) / volumes
        mass = float(masses.sum())
        return Profile(self.grid, masses / volumes, self.grid.box, mass, None, known_doubt=doubt)

    def log_density(self, points: Sequence[Array]) -> Array:
        return log_density(self._profile, points)

    def tilted(self, log_weight: LogFunction, tol: float | None) -> tuple[Profile, Estimate]:
        update = on_user_cells(self._profile, log_weight)
        if update is None:
            raise AccuracyError("the answer lies where the density is below 1e-280")
        law, evidence = update
        _refuse_inherited(float((law.shape_doubt * self.grid.volumes).sum()), 1e-3)
        tails = Reweighted(self, (Witness.of(log_weight, self.grid),), evidence.value)
        return replace(law, tails=tails), evidence


def resolved(tails: Tails, focus: Focus, places: Array, tol: float | None) -> Resolved:
    """A solved density with relative accuracy. If `tol` is out of reach, the best there is."""
    weights = Reweighted.of(tails, (), 0.0)
    parent = weights.parent

    def weighted(logs: Array, grid: Grid) -> Array:
        return focus(logs + weights.log_factor(grid.points), grid)

    if isinstance(parent, OnCells):
        grid, solution = parent.grid, parent.origin.solution(parent.grid)
        logs = partial(interpolate, solution.logs - np.log(grid.volumes), grid)
        found = Resolved(grid, logs, np.where(solution.lost, 1, solution.doubt + 1e-12))
    elif isinstance(parent, Resolvable):
        try:
            found = parent.resolved(weighted, places, tol)
        except AccuracyError as error:
            if not isinstance(error.best, Resolved):
                raise
            found = error.best
    else:
        raise AccuracyError("this density is kept as values, and cannot be solved for again")
    return replace(found, logs=lambda x: found.logs(x) + weights.log_factor(x))


def _refuse_inherited(error: float, allowed: float) -> None:
    if not error <= allowed:
        raise AccuracyError(
            f"the answer has an error of {min(error, 1):.2g} from the density that this one was "
            "evolved from, whose own tails are not known that well. Use a smaller tol throughout."
        )


def _likely_places(weight: LogFunction, spans: list[Span], box: Box) -> Array:
    """(d, k): where the weight could draw the mass to, were the density a bell across the spans.

    Widening the cells step by step would stop at the first such place.
    """
    middles, widths = (
        np.mean([s.ends for s in spans], axis=1),
        np.ptp([s.ends for s in spans], axis=1),
    )

    def product(points: Sequence[Array]) -> Array:
        scaled = zip(points, middles, widths, strict=True)
        return np.asarray(weight(points) - sum(_BELL * ((x - m) / w) ** 2 for x, m, w in scaled))

    near = np.clip(middles + np.outer([-3, 3], widths), *np.transpose(box.bounds)).T
    for region in Box(dict(zip(box.names, near, strict=True))), box:
        hints = [np.linspace(low, high, 8192 * (len(spans) == 1)) for low, high in near]
        if peaks := find_peaks(bounded(product, region), region, hints, second_look=False):
            places = peaks.places[:, peaks.heights > peaks.heights[0] - 40]
            # A bell that cannot hold the weight in says nothing.
            held = (np.abs(places.T - middles) < 2.9 * widths).all(axis=1) | (region is box)
            return places[:, held] if held.any() else middles[:, None]
    raise NoMassError("the weight is zero wherever the search looked")


def _sampled(weight: LogFunction, grid: Grid) -> Array:
    """The weight at the centres or, if it is so narrow that they all miss it, between them."""
    logs = np.broadcast_to(weight(grid.points), grid.shape)
    if logs.max() > -np.inf:
        return logs
    peaks = find_peaks(weight, grid.box, grid.centres, second_look=False)
    logs = logs.copy()
    if peaks:
        pairs = zip(grid.edges, peaks.places, strict=True)
        logs[tuple(np.searchsorted(edges[1:-1], x) for edges, x in pairs)] = peaks.heights
    return logs


def _shares(logs: Array) -> Array:
    if logs.max() == -np.inf:
        return np.zeros(logs.shape)
    shares = np.exp(logs - logs.max())
    return np.asarray(shares / shares.sum())


@dataclass(frozen=True)
class _OnLogs(Norm):
    def score(self, value: Rung, errors: Array) -> float:
        return float((errors / np.maximum(np.abs(value.numbers), 1)).max())


@dataclass(frozen=True)
class _Weighted(Norm):
    """The error of log p, averaged over the weighted law."""

    focus: Focus
    weighted = False

    def shares(self, value: Rung) -> Array:
        assert value.fields is not None
        return _shares(self.focus(value.fields[0], value.grid))

    def field_sizes(self, fields: Array, value: Rung) -> Array:
        return np.array([(np.abs(fields[0]) * self.shares(value)).sum()])
