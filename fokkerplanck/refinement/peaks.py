"""Finding the peaks of a function on a domain, whatever their place and scale."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from grids import Array, Box, lattice

LogFunction = Callable[[Sequence[Array]], Array]
FAR = 1e24  # the search spans from 1/FAR to FAR
_NODES = {1: 4096, 2: 128, 3: 40, 4: 16}  # along each axis
_SEEDS = 64
_STEPS = np.geomspace(1 / FAR, FAR, 161)
_ZOOM = np.linspace(0, 1, 17)


@dataclass(frozen=True, eq=False)
class Peaks:
    """Places (d, k) and the values there, highest first."""

    places: Array
    heights: Array


def bounded(function: LogFunction, box: Box) -> LogFunction:
    """The function, but −inf outside the box and where it is not a number."""

    def values(points: Sequence[Array]) -> Array:
        with np.errstate(all="ignore"):
            found = function(box.wrap(points))
        return np.where(box.encloses(points), np.fmax(found, -np.inf), -np.inf)

    return values


def find_peaks(
    function: LogFunction, box: Box, hints: Sequence[Array], second_look: bool = True
) -> Peaks | None:
    """The local maxima of a `bounded` function, or None if it is −inf wherever it was tried.

    `hints` has, for each axis, coordinates that are worth a look.
    """
    d = box.dimension
    for nodes in _lattices(box, hints):
        if peaks := _from_lattice(function, nodes):
            break
    else:
        return None
    if (
        not second_look
        or np.isfinite(box.bounds).all()
        or np.abs(peaks.places[:, 0]).max() > FAR / 100
    ):
        return peaks
    # Now that the scale is known, look again, much more finely, round what was found.
    near = peaks.places[:, peaks.heights >= peaks.heights[0] - 50]
    widths = drop_distances(function, peaks.places[:, :1], 2.0).max(axis=1)[:, 0]
    reach = _second_look(d)
    nodes = []
    for a, (lower, upper) in enumerate(box.bounds):
        line = near[a].mean() + reach * min(np.ptp(near[a]) / 2 + 2 * widths[a], FAR)
        if np.isfinite(upper - lower):
            line = _evenly(lower, upper, len(reach))
        nodes.append(np.unique(np.append(line[(line > lower) & (line < upper)], near[a, :4])))
    again = _from_lattice(function, nodes) or peaks
    places = np.concatenate([peaks.places, again.places], axis=1)
    return _distinct(function, places, np.concatenate([peaks.heights, again.heights]))


def drop_distances(function: LogFunction, places: Array, drop: float, mass: bool = False) -> Array:
    """(d, 2, k): how far from each place, each way along each axis, the function falls by `drop`.

    With `mass`, a slow fall counts for less, because of the volume that it covers.
    """
    return distances_to(falls_from(function, places), drop, mass)


def falls_from(function: LogFunction, places: Array) -> Array:
    """(d, 2, k, steps): how far the function has fallen at steps of every size along the axes."""
    d = len(places)
    steps = np.multiply.outer([-1, 1], np.append(0, _STEPS))[:, None]
    points = [x[:, None] + np.eye(d)[a, :, None, None, None] * steps for a, x in enumerate(places)]
    values = function(points)
    with np.errstate(invalid="ignore"):
        return np.asarray(values[..., :1] - values[..., 1:])


def distances_to(falls: Array, drop: float, mass: bool = False) -> Array:
    """`drop_distances`, from the table of `falls_from`."""
    fall = falls.reshape(-1, len(_STEPS))
    needed, rows = np.full(fall.shape, drop), np.arange(len(fall))
    if mass:
        needed += np.log(np.maximum(_STEPS / _STEPS[(fall > 1).argmax(axis=1)][:, None], 1))
    passed = fall > needed
    after = np.maximum(np.where(passed.any(axis=1), passed.argmax(axis=1), len(_STEPS) - 1), 1)
    # Steps double, so the last one is split by the power law through its two ends.
    with np.errstate(all="ignore"):
        ends = np.log([fall[rows, after - 1], needed[rows, after], fall[rows, after]])
        share = (ends[1] - ends[0]) / (ends[2] - ends[0])
    share = np.where(np.isfinite(ends).all(axis=0) & np.isfinite(share), share.clip(0, 1), 1)
    return np.reshape(_STEPS[after - 1] * (_STEPS[1] / _STEPS[0]) ** share, falls.shape[:-1])


@cache
def _second_look(dimension: int) -> Array:
    """Offsets out to a thousand widths, closest together near the middle."""
    count = 2 * _NODES[dimension] if dimension < 3 else _NODES[dimension] * 3 // 2
    return np.sinh(np.linspace(-7.6, 7.6, count))


@cache
def _every_scale(count: int) -> Array:
    return np.geomspace(1 / FAR, FAR, count // 2 * 2 + 1)


def _evenly(lower: float, upper: float, count: int) -> Array:
    return lower + (upper - lower) * (np.arange(count) + 0.5) / count


def _lattices(box: Box, hints: Sequence[Array]) -> Iterator[list[Array]]:
    """One lattice over all scales; then, for functions that underflow, denser ones."""
    count = _NODES[box.dimension]

    def lines(unbounded: Array, number: int) -> list[Array]:
        nodes = []
        for (lower, upper), hint in zip(box.bounds, hints, strict=True):
            if np.isfinite(upper - lower):
                line = np.append(_evenly(lower, upper, number), [0.0] * (lower < 0 < upper))
            else:
                origins = [x for x in (lower, upper) if np.isfinite(x) and x] + [0.0]
                line = np.add.outer(origins, np.concatenate([-unbounded, [0], unbounded])).ravel()
            line = np.append(line, hint)
            nodes.append(np.unique(line[(line > lower) & (line < upper)]))
        return nodes

    yield lines(_every_scale(count), count // (4 if len(hints) == 1 else 2))
    dense = int(300_000 ** (1 / box.dimension))
    if np.isfinite(box.bounds).all():
        yield lines(np.zeros(0), dense * (3 if box.dimension < 3 else 2))
        return
    for power in sorted(range(-12, 13), key=abs):
        yield lines(_evenly(0, 10.0**power, dense // 2), dense)


def _from_lattice(function: LogFunction, nodes: list[Array]) -> Peaks | None:
    shape = tuple(map(len, nodes))
    values = np.broadcast_to(function(lattice(nodes)), shape)
    if not (values > -np.inf).any():
        return None
    cells = _summits(values)
    index = np.unravel_index(cells, shape)
    places = np.array([line[i] for line, i in zip(nodes, index, strict=True)])
    heights, resolved = values[index], np.ones(places.shape[1], dtype=bool)
    for a, step in np.ndindex(len(nodes), 2):
        beside = list(index)
        beside[a] = (index[a] + 2 * step - 1).clip(0, shape[a] - 1)
        with np.errstate(invalid="ignore"):
            fall = heights - values[tuple(beside)]
        resolved &= (fall < 1) & (fall > 1e-8)
    if resolved.all():
        return _distinct(function, places, heights)
    places[:, ~resolved] = _climb(function, places[:, ~resolved])
    return _distinct(function, places, function(list(places)))


def _summits(values: Array) -> Array:
    """The flat indices of the local maxima; of a plateau, only its last point."""
    # Rounded, so that noise on a plateau does not pass for peaks.
    with np.errstate(over="ignore"):
        levels = np.rint(values * 1e9)
    top = values > -np.inf
    for a in range(values.ndim):
        here, there = ((slice(None),) * a + (part,) for part in (slice(-1), slice(1, None)))
        higher = levels[here] > levels[there]
        top[here] &= higher
        top[there] &= ~higher
    cells = np.flatnonzero(top)
    cells = cells[np.argsort(-values.ravel()[cells])[: 16 * _SEEDS]]
    for a in range(values.ndim if len(cells) > 1 else 0):
        # The end of a plateau is no summit if the way on to the plateau was downhill.
        index = np.unravel_index(cells, values.shape)
        before = (*index[:a], np.maximum(index[a] - 1, 0), *index[a + 1 :])
        keep = np.ones(len(cells), dtype=bool)
        for k in np.flatnonzero(levels[before] == levels[index]).tolist():
            point: list[int | slice] = [int(i[k]) for i in index]
            point[a] = slice(point[a], None, -1)
            line = levels[tuple(point)]
            keep[k] = line[(line != line[0]).argmax()] <= line[0]
        cells = cells[keep]
    return cells[:_SEEDS]


def _climb(function: LogFunction, places: Array) -> Array:
    """Powell's method for all places at once, with line searches over every scale."""
    d, count = places.shape
    axes = [np.eye(d)[:, [a]] * np.ones(count) for a in range(d)]
    directions = list(axes)
    for sweep in range(24):
        begin, before = places, function(list(places))
        for direction in directions:
            places = _line_search(function, places, direction)
        if d > 1:
            directions = [*directions[1:], places - begin]
            places = _line_search(function, places, directions[-1])
            directions = list(axes) if sweep % (d + 1) == d else directions
        with np.errstate(invalid="ignore"):
            if not (function(list(places)) - before > 1e-3).any():
                break
    return places


def _line_search(function: LogFunction, places: Array, direction: Array) -> Array:
    """Go uphill to the nearest maximum along the line."""
    rows = np.arange(places.shape[1])

    def along_line(steps: Array) -> Array:
        moved = places[:, :, None] + direction[:, :, None] * steps
        return np.where(np.abs(moved).max(axis=0) <= FAR, function(list(moved)), -np.inf)

    steps = np.concatenate([[0], _STEPS[::2]])
    summits = []
    for values in (along_line(-steps), along_line(steps)):
        with np.errstate(invalid="ignore"):
            falling = values[:, 1:] < values[:, :-1] - 1e-13 * (1 + np.abs(values[:, :-1]))
        valid = np.cumsum(np.pad(falling, ((0, 0), (1, 0))), axis=1) == 0
        best = np.where(valid, values, -np.inf).argmax(axis=1)
        summits.append((best, values[rows, best]))
    forward = summits[1][1] >= summits[0][1]
    best, sign = np.where(forward, summits[1][0], summits[0][0]), np.where(forward, 1, -1)
    low, high = (sign * steps[(best + k).clip(0, len(steps) - 1)] for k in (-1, 1))
    chosen, height = sign * steps[best], np.maximum(summits[0][1], summits[1][1])
    for _ in range(3):
        trial = low[:, None] + (high - low)[:, None] * _ZOOM
        values = along_line(trial)
        top = values.argmax(axis=1)
        chosen = np.where(values[rows, top] > height, trial[rows, top], chosen)
        height = np.maximum(height, values[rows, top])
        low, high = chosen - (high - low) / 16, chosen + (high - low) / 16
    return np.asarray(places + direction * chosen)


def _distinct(function: LogFunction, places: Array, heights: Array) -> Peaks:
    """Drop each peak that a higher one reaches by a straight path with no dip."""
    order = np.argsort(-heights, kind="stable")
    places, heights = places[:, order], heights[order]
    keep = np.ones(len(heights), dtype=bool)
    for k in range(len(heights) - 1):
        later = np.flatnonzero(keep[k + 1 :]) + k + 1
        if keep[k] and later.size:
            offsets = (places[:, [k]] - places[:, later])[:, :, None]
            path = places[:, later, None] + offsets * np.array([1e-3, 0.01, *_ZOOM[1:-1]])
            keep[later] = function(list(path)).min(axis=1) < heights[later] - 0.05
    return Peaks(places[:, keep], heights[keep])
