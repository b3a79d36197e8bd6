"""The refinement loop: solve on finer and finer grids, extrapolate, and estimate the error."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, TypeVar

import numpy as np

from fokkerplanck.blas import one_thread
from fokkerplanck.errors import AccuracyError
from fokkerplanck.progress import progress
from fokkerplanck.refinement.accuracy import COMFORTABLE_WORK, Accuracy
from grids import Array, CutGrid, GradedAxis, Grid, Layout
from grids.interpolation import apply_along_axes, lifting_matrix

# Steps of √2, so that neighbouring grids share next to no faces, and so no bias from a kink.
LEVELS = tuple(round(4 * 2 ** (k / 2)) for k in range(36))
_CLOSE = (4, 6, 8, 10, 12, 15, 19, 24, 30, 38, 48, 60, 75)  # for high order in many dimensions
MAX_VALUES = 250_000_000  # in the fields of one grid: 2 GB
_WIDE = 6  # the order beyond which a scheme has a wide stencil
Result = TypeVar("Result")


def first_level(dimension: int, wide: bool = False) -> int:
    """In 1D a coarser grid would be no quicker; from 3D up every cell counts.

    A `wide` stencil converges so fast that one more coarse grid saves a fine one.
    """
    return ({1: 8, 2: 6} if wide else {1: 23, 2: 8, 3: 6}).get(dimension, 4)


@dataclass(frozen=True, repr=False)
class Resolution:
    """The cells behind an answer. Pass it as ``resolution=`` to use the same ones again."""

    layout: Layout
    levels: tuple[int, ...]
    clear: tuple[bool, ...] = ()
    swift: tuple[int, ...] = ()

    def __repr__(self) -> str:
        return f"Resolution({len(self.levels)} grids up to {self.layout.grid(self.levels[-1])!r})"


@dataclass(frozen=True, eq=False)
class Rung:
    """An answer on one grid: fields (k, *shape) and numbers (m,), either of which may be empty.

    `unseen` bounds, for each field and then each number, the error that is not the grid's.
    `work` is about the number of multiplications that it took, if that was counted.
    """

    grid: Grid
    fields: Array | None = None
    numbers: Array = field(default_factory=lambda: np.zeros(0))
    unseen: Array | float = 0.0
    work: float = 0.0


@dataclass(frozen=True, eq=False)
class Refined:
    """The extrapolated answer, its last change, and the error of each field and number."""

    value: Rung
    change: Rung
    errors: Array
    levels: tuple[int, ...]


class Norm:
    """How errors are measured: by default L¹ for densities, and relative for numbers."""

    weighted = True  # whether the fields are densities

    def field_sizes(self, fields: Array, value: Rung) -> Array:
        return np.asarray(np.abs(fields).reshape(len(fields), -1) @ value.grid.volumes.ravel())

    def faults(self, value: Rung) -> Array | float:
        """Error that the answer shows by itself: a density that dips below zero."""
        if value.fields is None or not self.weighted:
            return 0.0
        dips = self.field_sizes(np.minimum(value.fields, 0), value)
        return np.concatenate([dips, np.zeros(len(value.numbers))])

    def score(self, value: Rung, errors: Array) -> float:
        """The one number that is compared with the tolerance."""
        scales = np.ones(len(errors))
        scales[len(errors) - len(value.numbers) :] = np.abs(value.numbers)
        return float((errors / np.maximum(scales, 1e-300)).max())


@one_thread()
def refine(
    solve: Callable[[Grid], Rung],
    finish: Callable[[Refined], Result],
    layout: Layout,
    accuracy: Accuracy,
    *,
    powers: Sequence[int] = (2, 4, 6, 8),
    norm: Norm | None = None,
    shared: Any = 0.0,
    inherited: float = 0.0,
    levels: Sequence[int] | None = None,
    first: int | None = None,
    close: bool = False,
) -> Result:
    """Refine until the tolerance is met, and return what `finish` makes of the answer.

    Parameters
    ----------
    powers
        The powers of the cell size in the error of `solve`.
    shared
        The error that all grids share, such as that of the cut; or a function of the answer
        that gives it.
    inherited
        The error of the input. It is reported, and counts against a given tolerance, but the
        loop does not chase it.
    levels
        Exactly these levels, in place of as many as are needed from `first` on.
    close
        Whether to take smaller steps, because a grid's cost grows steeply with its level.
    """
    norm = norm or Norm()
    ladder = _Ladder(tuple(powers), norm)
    d, wide = len(layout.gradings), powers[0] > _WIDE
    first = first or first_level(d, wide)
    steps = _CLOSE if close or (wide and d > 2) else LEVELS
    planned = list(levels or [n for n in steps if n >= first])
    scores: list[float] = []
    best = None
    with progress("refining") as report:
        for index, level in enumerate(planned):
            if layout.size(level) > accuracy.limit:
                break
            grid = layout.grid(level)
            if not all((axis.widths > 0).all() for axis in grid.axes):
                break
            if not (found := ladder.add(level, rung := solve(grid))):
                continue
            extra = shared(found.value) if callable(shared) else shared
            best = replace(found, errors=found.errors + extra + inherited)
            scores.append(norm.score(best.value, best.errors))
            own = norm.score(best.value, found.errors + extra) if inherited else scores[-1]
            report(math.log(max(scores[-1], 1e-300)) / math.log(accuracy.aim))
            if levels:
                continue
            if own <= accuracy.aim and (scores[-1] <= accuracy.settle or own < scores[-1] / 100):
                break
            count = 1 if best.value.fields is None else len(best.value.fields)
            limit = min(accuracy.limit, MAX_VALUES // count)
            sizes = [grid.size * (later / level) ** d for later in planned[index + 1 :]]
            left = sum(size <= limit for size in sizes)
            if not left or _stalled(scores):
                break
            costly = rung.work * 1.5 * sizes[0] / grid.size > COMFORTABLE_WORK
            if (costly or sizes[0] > accuracy.comfort) and (
                scores[-1] <= accuracy.settle or _within_reach(scores, left) > accuracy.settle
            ):
                break
    if best is None:
        raise AccuracyError(
            f"three grids do not fit within the limit of {accuracy.limit:,} cells: the coarsest "
            f"that resolves the problem has {layout.size(planned[0]):,}. Use simulate, or a Grid."
        )
    if scores[-1] <= accuracy.settle:
        return finish(best)
    if levels:
        cause = "the cells of resolution= do not suit this problem. Leave it out"
    elif own < scores[-1] / 2:
        cause = "the input already has more error than that. Compute it with a smaller tol"
    elif _stalled(scores):
        cause = "what is left is rounding error, which finer cells only add to"
    else:
        cause = (
            f"the limit is {accuracy.limit:,} cells, and the problem has a kink, a thin layer or "
            "fine structure that needs more. Name any kinks with breaks="
        )
    raise AccuracyError(
        f"an error of {accuracy.settle:g} is out of reach: {cause}. On {best.value.grid.size:,} "
        f"cells it is {scores[-1]:.2g}, so tol={_round_up(min(scores)):g} can be met; "
        ".best holds that answer.",
        finish(best) if math.isfinite(scores[-1]) else None,
    )


def _stalled(scores: list[float]) -> bool:
    return len(scores) > 4 and scores[-1] < 1e-7 and scores[-1] > 0.7 * min(scores[:-3])


def _within_reach(scores: list[float], levels_left: int) -> float:
    """The error to expect at the size limit, taking a hopeful view of the trend."""
    if len(scores) < 3:
        return 0.0
    fall = min(scores[-1] / scores[-2], scores[-2] / scores[-3], 0.5) / 2
    return scores[-1] * fall**levels_left


def _round_up(value: float) -> float:
    if not 0 < value < math.inf:
        return value
    unit = 10.0 ** math.floor(math.log10(value))
    return math.ceil(1.2 * value / unit) * unit


@cache
def extrapolation_weights(levels: tuple[int, ...], powers: tuple[int, ...]) -> Array:
    """Richardson's weights: they cancel as many powers of h as the levels allow."""
    used = levels[-len(powers) - 1 :]
    sizes = used[-1] / np.array(used)
    matrix = sizes ** np.array([0, *powers[: len(used) - 1]])[:, None]
    return np.pad(np.linalg.solve(matrix, np.eye(len(used))[0]), (len(levels) - len(used), 0))


def _fades_out(grid: Grid) -> bool:
    """Whether a density meets no wall, on cells so costly that roots repay their own cost."""
    gradings = [axis.grading for axis in grid.axes if isinstance(axis, GradedAxis)]
    return (
        not isinstance(grid, CutGrid)
        and len(gradings) > 1
        and all(g.periodic or all(g.quiet) for g in gradings)
    )


def _rims(rung: Rung) -> Array:
    """The fields in the outermost cells, weighted to stand for what lies beyond them."""
    assert rung.fields is not None
    weights = np.zeros(rung.grid.shape)
    for a, axis in enumerate(rung.grid.axes):
        np.moveaxis(weights, a, 0)[[0, -1]] += 0 if axis.periodic else axis.size / 8
    return np.asarray(rung.fields * weights)


def _lift_roots(matrices: Sequence[Any], fields: Array) -> Array:
    """Interpolate the sixteenth root: that of a bell is four times as wide, and far smoother."""
    floor = -8 * fields.min(axis=tuple(range(1, fields.ndim)), keepdims=True, initial=0)
    roots = fields + floor
    for _ in range(4):
        np.sqrt(roots, out=roots)
    roots = apply_along_axes(matrices, roots)
    for _ in range(4):
        roots *= roots
    roots -= floor
    return np.asarray(roots)


class _Ladder:
    """The solutions so far, and the history of their differences."""

    def __init__(self, powers: tuple[int, ...], norm: Norm) -> None:
        self.powers, self.norm = powers, norm
        self.levels: tuple[int, ...] = ()
        self.rungs: list[Rung] = []
        self.changes: list[Array] = []
        self.steps: list[Array] = []

    def add(self, level: int, rung: Rung) -> Refined | None:
        """The best answer now, once there are enough rungs to judge it."""
        self.levels += (level,)
        self.rungs = [*self.rungs[-len(self.powers) - 1 :], rung]
        count = len(self.rungs)
        if count == 1:
            return None
        weights = np.zeros((3, count))
        weights[0] = extrapolation_weights(self.levels, self.powers)[-count:]
        weights[1, :-1] = -extrapolation_weights(self.levels[:-1], self.powers)[1 - count :]
        weights[1] += weights[0]
        weights[2, -2:] = -1, 1
        (value, change, step), blur = self._combine(weights)
        self.changes.append(self._sizes(change, value))
        self.steps.append(self._sizes(step, value))
        if count == 2:
            return None
        unseen = sum(abs(w) * r.unseen for w, r in zip(weights[0], self.rungs, strict=True))
        value, estimate = Rung(value.grid, value.fields, value.numbers, unseen), self._estimate()
        if self.norm.weighted and rung.fields is not None and count > 3:
            # A kink across the axes spoils interpolation, which extrapolation then magnifies.
            own = self._unextrapolated()[: len(rung.fields)]
            for k in np.flatnonzero(own < estimate[: len(own)] / 2).tolist():
                assert value.fields is not None
                assert change.fields is not None
                assert step.fields is not None
                value.fields[k], change.fields[k] = rung.fields[k], step.fields[k]
                estimate[k] = own[k]
        errors = estimate + unseen + blur + self.norm.faults(value)
        return Refined(value, change, np.where(np.isnan(errors), np.inf, errors), self.levels)

    def _combine(self, weights: Array) -> tuple[list[Rung], Array | float]:
        """Sums of the rungs on the finest grid, one for each row of weights.

        The second value is the error of reading between its cells, where the sums do not show it.
        """
        finest, weighted = self.rungs[-1], self.norm.weighted
        numbers = weights @ np.array([rung.numbers for rung in self.rungs])
        if finest.fields is None:
            return [Rung(finest.grid, None, row) for row in numbers], 0.0
        by_roots = weighted and _fades_out(finest.grid)
        sums = [weight * finest.fields for weight in weights[:, -1]]
        for column, rung in zip(weights.T, self.rungs[:-1], strict=False):
            assert rung.fields is not None
            pairs = zip(rung.grid.axes, finest.grid.axes, strict=True)
            matrices = [lifting_matrix(*pair, weighted) for pair in pairs]
            lifted = (_lift_roots if by_roots else apply_along_axes)(matrices, rung.fields)
            for total, weight in zip(sums, column.tolist(), strict=True):
                if weight:
                    total += weight * lifted
        rungs = [Rung(finest.grid, *pair) for pair in zip(sums, numbers, strict=True)]
        blur: Array | float = 0.0
        if weighted and self.powers[0] > _WIDE:
            # The ripples of a wide stencil hide from a coarse trial what lies near the cuts.
            blur += self._sizes(Rung(finest.grid, _rims(finest), 0 * numbers[0]), rungs[0])
        if not by_roots:
            return rungs, blur
        # Between the finest cells that error is 16 times less than between the last but one.
        assert rung.fields is not None
        lifted -= apply_along_axes(matrices, rung.fields)
        return rungs, blur + self._sizes(Rung(finest.grid, lifted, 0 * numbers[0]), rungs[0]) / 6

    def _sizes(self, difference: Rung, value: Rung) -> Array:
        numbers = np.abs(difference.numbers)
        if difference.fields is None:
            return numbers
        return np.concatenate([self.norm.field_sizes(difference.fields, value), numbers])

    def _unextrapolated(self) -> Array:
        """The error of the finest rung itself, if the last two steps show an order above 1.2."""
        first, second, last = self.steps[-3:]
        fall = (self.levels[-1] / self.levels[-3]) ** 0.6
        steady = (fall * last <= second) & (fall * second <= first)
        return np.where(steady, 1.5 * np.maximum(last, second / 2) / (fall - 1), np.inf)

    def _estimate(self) -> Array:
        """The last change alone is no estimate: two wrong answers can agree by chance."""
        last, before = self.changes[-1], self.changes[-2]
        below_first_order = (
            self.steps[-1] * self.levels[-1] > self.steps[-2] * self.levels[-2] * 1.1
        )
        cautious = 3 * np.maximum(last, before) * np.where(below_first_order, 10, 1)
        if len(self.changes) < 3:
            return np.asarray(cautious)
        # What a fourth-order error would fall by, from one grid to the next.
        fall = min((self.levels[-1] / self.levels[-3]) ** 2, 4)
        earlier = np.maximum(fall**2 * last, 2 * before) <= self.changes[-3]
        settled = (fall * last <= before) & earlier
        return np.asarray(np.where(settled, np.maximum(2 * last, before / 10), cautious))
