"""Cells for a density that is known as a function."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from fokkerplanck.refinement.accuracy import Accuracy
from fokkerplanck.refinement.features import Probe
from fokkerplanck.refinement.peaks import (
    FAR,
    LogFunction,
    Peaks,
    bounded,
    distances_to,
    falls_from,
    find_peaks,
)
from fokkerplanck.refinement.spans import Span, joined, spans_of
from fokkerplanck.refinement.survey import EscapeError, Survey, Trial, survey
from grids import Array, Box, Grid

Breaks = Mapping[str, Sequence[float] | Array]
Rough = tuple[LogFunction, Breaks]
SMOOTH_POWER = 3.0  # an end where the density vanishes faster than this needs no care


class NoMassError(ValueError):
    """A function is zero wherever the search looked."""


def locate(
    log_density: LogFunction,
    box: Box,
    accuracy: Accuracy,
    hints: Breaks,
    rough: Rough | None = None,
) -> Survey:
    """Find where the mass of exp(`log_density`) is, and fit cells to it.

    `rough` gives the log of the one factor to search for kinks, and the kinks of the rest.
    """

    def beside_poles(points: Sequence[Array]) -> Array:
        """On a line where it is infinite, no width along the other axes can be read."""
        logs = log_density(points)
        return np.where(logs == np.inf, -np.inf, logs)

    function = bounded(beside_poles if box.dimension > 1 else log_density, box)
    peaks = peaks_of(function, box, hints)
    spans = spans_round(function, box, peaks, -math.log(accuracy.cut) + 2, every=False)
    for a, span in enumerate(spans):
        for side in (side for side in (0, 1) if not (span.periodic or span.is_cut(side))):
            power = end_exponent(function, spans, a, side, peaks.places[:, 0])
            if power is not None and power <= -1 + 1e-6:
                raise EscapeError(f"{span.name} = {span.bounds[side]:g}")
            regular = power is None or power >= SMOOTH_POWER or power == round(power)
            span.powers[side] = None if regular else power
    suspect, known = (bounded(rough[0], box), rough[1]) if rough else (function, {})
    for span in spans:
        span.breaks |= set(known.get(span.name, ()))
    level = 0.0

    def attempt(grid: Grid) -> Trial:
        nonlocal level
        values = np.broadcast_to(function(grid.points), grid.shape)
        if not -np.inf < values.max() < np.inf:
            raise NoMassError("it is zero or infinite on all the cells that were tried")
        masses = np.exp(values - values.max()) * grid.volumes
        level = float((suspect(grid.points) if rough else values).flat[masses.argmax()])
        return Trial(masses[None] / masses.sum())

    def probe(points: Sequence[Array]) -> Array:
        # A factor may grow without bound where the product is nothing: level it off smoothly.
        values = np.exp(np.minimum(suspect(points) - level, 50))
        return np.asarray(values / (1 + values / 10) if rough else values)

    return survey(spans, attempt, accuracy, [Probe(probe)])


def peaks_of(function: LogFunction, box: Box, hints: Breaks) -> Peaks:
    """The peaks of a `bounded` log-density, which must thin out towards infinity."""
    peaks = find_peaks(function, box, [np.array(hints.get(name, ()), float) for name in box.names])
    if peaks is None:
        raise NoMassError("it is zero wherever the search looked")
    best = peaks.places[:, 0]
    axes, sides = np.nonzero(np.isinf(box.bounds))
    points = np.tile(best[:, None, None], (1, len(axes), 2))
    points[axes, np.arange(len(axes))] = np.outer(2 * sides - 1, [FAR / 100, FAR])
    far = function(list(points)) if axes.size else ()
    for a, side, (inner, outer) in zip(axes, sides, far, strict=True):
        if (2 * side - 1) * best[a] > FAR / 100 or outer > inner - 1.02 * math.log(100):
            raise EscapeError(f"{box.names[a]} = {box.bounds[a][side]:g}")
    return peaks


def spans_round(
    function: LogFunction, box: Box, peaks: Peaks, depth: float, every: bool
) -> list[Span]:
    """A first guess: out to where the density is e^−depth of the peak's.

    That is the highest peak's or, with `every`, each peak's own, however light it is.
    """
    heights = peaks.heights
    places = peaks.places[:, every | (heights >= heights[0] - depth - 15) | np.isinf(heights[0])]
    falls = falls_from(function, places)
    widths, reaches = distances_to(falls, 0.5).max(axis=1), distances_to(falls, depth, mass=True)
    spans = spans_of(box)
    for span, place, width, reach in zip(spans, places, widths, reaches, strict=True):
        span.cover(float((place - reach[0]).min()), float((place + reach[1]).max()))
        # A density that diverges at a wall has no width there.
        regular = width > np.minimum(1e-9 * reach.max(axis=0), 1e6 / FAR + 1e-12 * np.abs(place))
        span.measured = joined(span.measured, (place[regular], 0.6 * width[regular]))
        if every:
            span.cover(
                float((place - 2 * width).min()), float((place + 2 * width).max()), keep=True
            )
    return spans


def end_exponent(
    log_function: Callable[[Sequence[Array]], Array],
    spans: list[Span],
    a: int,
    side: int,
    anchor: Array,
) -> float | None:
    """The a with which a function goes like |x − end|ᵃ along the line through `anchor`."""
    distances, points = towards_end(spans, a, side, anchor)
    with np.errstate(invalid="ignore"):
        return settled(
            np.diff(np.broadcast_to(log_function(points), 3)) / np.diff(np.log(distances))
        )


def towards_end(spans: list[Span], a: int, side: int, anchor: Array) -> tuple[Array, list[Array]]:
    """Three points ever closer to a finite bound, and their distances from it."""
    span = spans[a]
    bound, length = span.bounds[side], abs(span.ends[1 - side] - span.bounds[side])
    if (scale := max(abs(anchor[a] - bound), abs(bound))) > 1e3 / FAR:
        # A heavy tail makes the span no measure of what is close.
        length = min(length, 1e3 * scale)
    nearest = max(length * (1e-8 if bound else 1e-14), 4 * float(np.spacing(abs(bound))))
    points = list(anchor[:, None])
    points[a] = bound + (1 - 2 * side) * nearest * np.array([100, 10, 1])
    return np.abs(points[a] - bound), points


def settled(exponents: Array) -> float | None:
    """The limit of local exponents, each ten times closer to the end, if they have one."""
    if not np.isfinite(exponents).all() or abs(exponents[-1] - exponents[-2]) > 1e-3:
        return None
    limit = float(exponents[-1] + (exponents[-1] - exponents[-2]) / 9)
    return float(round(limit)) if abs(limit - round(limit)) < 1e-5 else limit
