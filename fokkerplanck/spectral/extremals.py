"""The search for functions that beat the gap in the log-Sobolev inequality."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from fokkerplanck.discretisation.generator import Generator
from fokkerplanck.refinement.ladder import LEVELS, Norm, Refined, Resolution, Rung, refine
from fokkerplanck.refinement.survey import Survey, Trial, read_leaks
from fokkerplanck.results.fields import Field
from fokkerplanck.spectral.entropy import EntropyRatio, Summit
from fokkerplanck.spectral.outer_cells import outer_cells
from fokkerplanck.spectral.rays import Ray
from fokkerplanck.spectral.ridges import require_whole_ridges
from fokkerplanck.spectral.search import CUT_ERROR, Search, peaks_of, resampled, wall_error
from grids import Array, Grid

_STARTS = {1: 32, 2: 8, 3: 4}  # along each axis
_RIVALS = 0.93  # of the best ratio: a maximum above it is followed to finer cells
_FAITHFUL = 0.85  # the share of the true ratios below which the search is made on finer cells
_MOST_SEARCHED = 20_000  # cells
# Cells in 3D, by whether the climb can do without a factorisation of each grid.
_SOLID = {False: {"comfort": 30_000, "limit": 50_000}, True: {"comfort": 100_000, "limit": 600_000}}
_DEEPEST = 1000.0  # the rise of U to which the cells follow a tail


@dataclass(frozen=True, eq=False)
class Extremal:
    """The largest ratio found, its error, and a bound on what lies beyond the cells."""

    ratio: float = 0.0
    error: float = 0.0
    witness: Field | None = None
    resolution: Resolution | None = None
    unseen: float = 0.0


def summits_of(ratio: EntropyRatio, modes: Array) -> list[Summit]:
    """Climb from the slowest `modes`, and from steps into each well and each promising place."""
    shape = ratio.grid.shape
    lines = [np.unique(np.linspace(0, n - 1, _STARTS.get(len(shape), 3)).round()) for n in shape]
    cells = np.ravel_multi_index(np.ix_(*(line.astype(int) for line in lines)), shape)
    scores = np.reshape(
        [ratio.ratio(*ratio.step_into(int(c))) if ratio.active[c] else -1 for c in cells.ravel()],
        cells.shape,
    )
    wells = peaks_of(ratio.density.reshape(shape))
    chosen = {*cells.ravel()[peaks_of(scores)[:6]], *wells[:8], *wells[-8:]}
    starts = [(0.4, sign * mode) for mode in modes for sign in (1, -1)]
    starts += map(ratio.step_into, sorted(cell for cell in chosen if ratio.active[cell]))
    # A step towards one cell pays for its slopes along every axis; one towards a slab does not.
    numbers = np.arange(ratio.grid.size).reshape(shape)
    for a, line in enumerate(lines if len(shape) > 1 else []):
        slabs = [numbers.take(int(i), a).ravel() for i in line]
        steps = [ratio.step_into(slab) for slab in slabs if ratio.active[slab].any()]
        starts += [steps[k] for k in peaks_of(np.array([ratio.ratio(*s) for s in steps]))[:3]]
    found: list[Summit] = []
    for summit in sorted(
        (ratio.climb(*start, 1e-5, 60) for start in starts), key=lambda s: -s.ratio
    ):
        if all(abs(ratio.vector(summit) @ ratio.vector(other)) < 0.995 for other in found):
            found.append(summit)
    return found


def witness_of(ratio: EntropyRatio, summit: Summit, search: Search) -> Field:
    vector = ratio.vector(summit)
    values = np.abs(vector / (ratio.root + 1e-300)).reshape(ratio.grid.shape)
    if (outer := outer_cells(ratio.root, vector)).any():
        from scipy.ndimage import distance_transform_edt

        nearest = distance_transform_edt(outer.reshape(values.shape), None, False, True)
        values = values[tuple(nearest)]
    box = search.problem.box
    return Field(ratio.grid, values, box, None, box)


def on_grid(generator: Generator, search: Search) -> Extremal:
    level = search.modes(generator, generator.grid.dimension + 1, 1e-8)
    ratio = EntropyRatio(level.generator, float(level.modes.values[0]), own_cells=True)
    rough = summits_of(ratio, level.modes.vectors)[:3]
    climbs = [ratio.climb(s.angle, s.direction, search.solver.grid_tol, 400) for s in rough]
    best = max(climbs, key=lambda summit: summit.ratio)
    return Extremal(best.ratio, best.doubt, witness_of(ratio, best, search))


class _Largest(Norm):
    """Only the largest ratio counts, and only where it passes `floor`."""

    def __init__(self, floor: float) -> None:
        self.floor = floor

    def score(self, value: Rung, errors: Array) -> float:
        top = max(self.floor, float(value.numbers.max()))
        return float((value.numbers + errors).max() - top) / top


class Hunt:
    """The search on a `Box`. `tail` is the ratio that is approached at infinity."""

    def __init__(self, search: Search, gap: float, tail: float) -> None:
        self.search, self.solver, self.gap, self.tail = search, search.solver, gap, tail
        self.floor = max(1 / gap, tail)
        self.ratio: EntropyRatio
        self.summits: list[Summit] = []
        self.share = 1.0  # of the true ratios, that the cells of the last search reach

    def attempt(self, grid: Grid) -> Trial:
        search = self.search
        generator = search.generator(grid, self.solver.trial_scheme(grid))
        if not self.solver.resolution:
            require_whole_ridges(generator)
        level = search.modes(generator, grid.dimension + 1, self.solver.accuracy.cut / 10)
        self.ratio = ratio = EntropyRatio(generator, self.gap)
        found = summits_of(ratio, level.modes.vectors)
        best = max(found[0].ratio, self.floor)
        # Coarse cells across an oblique ridge lower every ratio, as they do that of the gap.
        self.share = min(1.0, self.gap / float(level.modes.values[0]), self.gap * found[0].ratio)
        self.summits, spans = [], search.spans()
        weights: list[Array] = []
        for span, edges in zip(spans, grid.edges, strict=True):
            span.ends = edges[[0, -1]].tolist()
        for summit in (s for s in found if s.ratio > _RIVALS * self.share * best):
            summit = ratio.climb(
                summit.angle, summit.direction, self.solver.accuracy.cut / 100, 150
            )
            weight = ratio.vector(summit).reshape(1, *grid.shape) ** 2
            # One that presses on the cut without passing the tail's ratio is on its way to it.
            leak = read_leaks(Trial(weight), spans)[1].max()
            if (summit.ratio > self.tail or leak < 1e-5) and len(weights) < 4:
                self.summits.append(summit)
                weights.append(weight)
        trial = search.trial(level.holding(level.modes.vectors[:1]))
        assert trial.reach is not None
        masses, reach = (np.concatenate([own, *weights]) for own in (trial.masses, trial.reach))
        return Trial(masses, reach=reach)

    def cells(self) -> tuple[Survey, float]:
        """Cells for the maxima, and the largest ratio that the tails promise beyond them."""
        search = self.search
        for _ in range(5):
            cells = search.fitted(self.attempt)
            best = max([self.floor, *(summit.ratio for summit in self.summits)])
            unseen, covered = 0.0, len(search.extra_cover)
            for ray in search.outskirts.rays:
                promise = _promise(ray, self.ratio, best)
                beyond = ray.beyond(self.ratio.grid.edges[0][-ray.side])
                unseen = max(unseen, float(promise[beyond].max(initial=0)))
                later = np.minimum.accumulate(promise[::-1])[::-1]
                worth = (promise > np.where(ray.level < 300, 0.7, 1) * best) & (
                    promise > later * 1.0001
                )
                worth &= beyond & (ray.level < _DEEPEST) & (promise >= np.roll(promise, 1))
                if worth.any() and not self.solver.resolution:
                    search.extra_cover.append(ray.x[None, np.flatnonzero(worth)[-1] + np.arange(2)])
            if len(search.extra_cover) == covered:
                break
        for level in LEVELS:
            size = cells.layout.size(level)
            if self.share < _FAITHFUL and self.ratio.grid.size < size <= _MOST_SEARCHED:
                self.attempt(cells.layout.grid(level))
        return cells, unseen

    def run(self) -> Extremal:
        search, accuracy = self.search, self.solver.accuracy
        cells, unseen = self.cells()
        if not self.summits:
            return Extremal(unseen=unseen)
        scheme = search.scheme_for(cells)

        def solve(grid: Grid) -> Rung:
            directions = np.array([summit.direction for summit in self.summits])
            directions = resampled(directions, self.ratio.grid, grid)
            self.ratio = EntropyRatio(search.generator(grid, scheme), self.gap)
            # Never from θ = 0 itself, which a symmetry can make a saddle.
            angles = [s.angle if abs(s.angle) > 0.02 else 0.05 for s in self.summits]
            starts = zip(angles, directions, strict=True)
            self.summits = [self.ratio.climb(*start, accuracy.time, 400) for start in starts]
            ratios, doubts = np.transpose([(s.ratio, s.doubt) for s in self.summits])
            return Rung(grid, None, ratios, doubts)

        def finish(result: Refined) -> Extremal:
            ratios, best = result.value.numbers, int(result.value.numbers.argmax())
            return Extremal(
                float(ratios[best]),
                float((ratios + result.errors).max() - ratios[best]),
                witness_of(self.ratio, self.summits[best], search),
                Resolution(cells.layout, result.levels, cells.clear),
                unseen,
            )

        def shared(value: Rung) -> Array:
            erratic = wall_error(cells, value.numbers, np.array([s.ratio for s in self.summits]))
            return np.asarray((CUT_ERROR * cells.leak + 1e-10) * value.numbers + erratic)

        solid = len(cells.layout.gradings) > 2
        kinked = any(grading.breaks for grading in cells.layout.gradings)
        return refine(
            solve,
            finish,
            cells.layout,
            replace(accuracy, **_SOLID[self.ratio.polynomial]) if solid else accuracy,
            first=4 if solid else None,
            close=solid,
            powers=(2, 3, 4, 5) if kinked else scheme.powers,
            norm=_Largest(self.floor),
            shared=shared,
            levels=self.solver.levels,
        )


def _promise(ray: Ray, ratio: EntropyRatio, constant: float) -> Array:
    """The ratio U / (U'²/2) of a bump at each place, with the width that suits `constant`."""
    axis = ratio.grid.axes[0]
    first = np.interp(ray.x[0], axis.centres, ratio.density)
    level = ray.level - first - math.log(2 * math.pi * constant * ray.spread[0]) / 2 - 0.05
    return np.asarray(2 * np.maximum(level, 0) / np.maximum(ray.slope**2, 1e-100 / constant))
