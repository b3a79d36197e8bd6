"""The Wasserstein distance."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from fokkerplanck.distances.affine import bracket
from fokkerplanck.distances.measures import NATIVE, Measure
from fokkerplanck.distances.overlap import InfiniteError
from fokkerplanck.distances.pairs import Pair, accepted, circles, own_error, read_factors
from fokkerplanck.distances.plans import Planner
from fokkerplanck.distances.quantiles import Rearrangement
from fokkerplanck.errors import AccuracyError
from fokkerplanck.refinement.accuracy import SETTLE, Accuracy
from fokkerplanck.refinement.ladder import Norm, Refined, Rung, refine
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.integrals import expect
from fokkerplanck.results.profile import Profile
from grids import BASE_LEVEL, Array, Grading, Grid, Layout

FLOOR = 1e-3  # of the spread of the laws: below it, the tolerance is absolute
ROUGH = "the laws are too rough, or have too much error. Pass a larger tol, or sharper densities"
_CELLS = {1: (200_000, 2_000_000), 2: (110_000, 1_500_000)}  # comfortable, and the most
Result = TypeVar("Result")


def wasserstein(p: Any, q: Any, *, tol: float | None = None) -> Estimate:
    """The distance W₂: the root of the least mean square move that takes p to q.

    Parameters
    ----------
    p, q
        Each a `Density`, taken given survival, or a frozen `scipy.stats` law. Along a periodic
        axis, mass takes the shorter way round.
    tol
        The error allowed, relative to W₂ or, if that is larger, to 1e-3 of the root of the sum
        of the variances of both laws.

    Examples
    --------
    >>> from scipy import stats
    >>> round(wasserstein(stats.norm(3, 5), stats.norm()), 6)
    5.0
    """
    return distance(read_factors(p, q), tol)


def distance(factors: Sequence[Pair], tol: float | None) -> Estimate:
    """W² is the sum over the factors of two product laws."""
    known = all(law.error is not None for pair in factors for law in pair)
    finer = tol if tol is None or len(factors) == 1 else Accuracy.of(tol, 1).aim / 2
    squares, errors, spreads, blurs = np.transpose([_of_pair(*pair, finer) for pair in factors])
    if (square := float(squares.sum())) == math.inf:
        return Estimate(math.inf, 0.0 if known else None)
    found, spread = (
        Estimate(math.sqrt(square), _error_of_root(square, errors.sum())),
        math.hypot(*spreads),
    )
    blur = max(math.hypot(*blurs), 1e-4 * spread * (sum(p.grid.dimension for p, _ in factors) > 1))
    found = accepted("wasserstein", found, tol, max(FLOOR * spread, 1e-300), blur, ROUGH)
    return found if known else Estimate(found, None)


def _of_pair(first: Profile, second: Profile, tol: float | None) -> tuple[float, ...]:
    """W², its error, the spread of the laws, and the error in W that they cannot improve on."""
    aim = Accuracy.of(tol, first.grid.dimension).aim
    p, q = _with_variance(first), _with_variance(second)
    if p is None and q is None:
        raise AccuracyError("both laws have infinite variance, so no cells can hold the transport")
    if p is None or q is None:
        return math.inf, 0.0, 0.0, 0.0
    if first.atom or second.atom:
        square, error, spread = *_from_point(p.profile, q.profile, tol), 0.0
    else:
        spread = spread_of(p, q)
        with np.errstate(all="ignore"):
            square, error = _squared(p, q, tol, aim, FLOOR * spread)
            short = _error_of_root(square, error) > aim * max(math.sqrt(square), FLOOR * spread)
            if short and p.layout and q.layout and not first.domain.periodic and len(p.factors) > 1:
                square, error = min((square, error), bracket(p, q), key=lambda pair: pair[1])
        (a, b), (c, d) = p.doubt(), q.doubt()
        error += (a + c) * math.sqrt(square) + (b + d) ** 2 + p.left_out(q) + q.left_out(p)
        rounding = 1e-12 * spread + 1e-15 * max(map(abs, first.peak + second.peak))
        error += rounding * (2 * math.sqrt(square) + rounding)
    blur = 3 * spread * math.sqrt(own_error(p.profile) + own_error(q.profile))
    return square, error, spread, blur * (not (first.exact and second.exact))


def _with_variance(profile: Profile) -> Measure | None:
    try:
        return Measure.of(profile)
    except InfiniteError:
        return None


def spread_of(p: Measure, q: Measure) -> float:
    """The root of the sum of all variances."""
    pair = [measure.cells(NATIVE) for measure in (p, q)]
    least = sum(axis.widths.min() ** 2 / 12 for axis in pair[0].grid.axes)
    return math.sqrt(max(sum(cells.deviations @ cells.deviations for cells in pair), least))


def _from_point(p: Profile, q: Profile, tol: float | None) -> tuple[float, float]:
    point, law = (p.atom, q) if p.atom else (q.atom, p)
    assert point

    def square(points: Any) -> Array:
        total = np.zeros(())
        for x, at, ends in zip(points, point, circles(law.domain), strict=True):
            move = np.abs(x - at)
            total = total + (np.minimum(move, ends[1] - ends[0] - move) if ends else move) ** 2
        return total

    found = expect(law, square, tol)
    return found.value, found.error or 0.0


def _squared(
    p: Measure, q: Measure, tol: float | None, aim: float, floor: float
) -> tuple[float, float]:
    """W², and the error of computing it."""
    dimension = p.profile.grid.dimension
    if dimension == 1 and not (p.layout or q.layout):
        return Rearrangement(p.cells(NATIVE), q.cells(NATIVE)).cost(), 0.0
    if dimension > 1:
        aim = aim if tol or (p.layout and q.layout) else SETTLE
        planner = Planner(p, q, aim / 100, floor**2)
        p, q = planner.p, planner.q

    def solve(level: int, grid: Grid) -> Rung:
        if dimension > 1:
            plan = planner(level)
            return Rung(grid, None, np.array([plan.cost]), plan.error, plan.work)
        pair = (measure.cells(level if measure.layout else NATIVE) for measure in (p, q))
        return Rung(grid, None, np.array([Rearrangement(*pair).cost()]))

    def finish(result: Refined) -> tuple[float, float]:
        return max(float(result.value.numbers[0]), 0.0), float(result.errors[0])

    return refine_pair(solve, finish, p, q, aim / 8 if dimension == 1 else aim, tol, _Root(floor))


def refine_pair(
    solve: Callable[[int, Grid], Rung],
    finish: Callable[[Refined], Result],
    p: Measure,
    q: Measure,
    aim: float,
    tol: float | None,
    norm: Norm,
) -> Result:
    """Refine the cells of both laws together. The answer may fall short of the tolerance."""
    dimension = p.profile.grid.dimension
    comfort, limit = _CELLS.get(dimension, (120_000, 3_000_000))
    powers = (2, 4) if dimension == 1 else (4, 6, 8) if p.smooth and q.smooth else (2, 3, 4)
    # A user's cells serve for four levels, with less and less softening, before they are split.
    first = 128 if dimension == 1 else BASE_LEVEL if dimension == 2 and p.layout and q.layout else 6
    # The loop is given one family of grids: a stand-in with as many cells as the larger law's.
    size = max(m.size(NATIVE) for m in (p, q) if m.layout or dimension > 1)
    count = size ** (1 / dimension) * BASE_LEVEL / NATIVE
    layout = Layout(tuple(Grading(name, 0, 1, count=count) for name in p.profile.grid.names))

    def rung(grid: Grid) -> Rung:
        return solve(grid.shape[0] // int(layout.gradings[0].shares[-1]), grid)

    accuracy = Accuracy(aim, tol or SETTLE, comfort, limit)
    try:
        return refine(rung, finish, layout, accuracy, powers=powers, norm=norm, first=first)
    except AccuracyError as error:
        if error.best is None:
            raise
        best: Result = error.best
        return best


def _error_of_root(square: float, error: float) -> float:
    root = math.sqrt(max(square, 0))
    return max(math.sqrt(root**2 + error) - root, root - math.sqrt(max(square - error, 0)))


@dataclass(frozen=True)
class _Root(Norm):
    """W² is extrapolated, and W is judged."""

    floor: float

    def score(self, value: Rung, errors: Array) -> float:
        square = max(float(value.numbers[0]), 0)
        return _error_of_root(square, float(errors[0])) / max(math.sqrt(square), self.floor)
