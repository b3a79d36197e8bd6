"""What is known about one axis while its cells are being chosen, and the grading that serves it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np

from grids import Array, Box, Grading, Layout, Region

Needs = tuple[Array, Array]  # places, and the cell length that each needs at the base level
_SPREAD = 3.0  # the width of a cluster in its smallest cells
_MOST_CLUSTERS = 24


def no_needs() -> Needs:
    return np.zeros(0), np.zeros(0)


def joined(*needs: Needs) -> Needs:
    return np.concatenate([n[0] for n in needs]), np.concatenate([n[1] for n in needs])


@dataclass
class Span:
    """The part of an axis that the cells cover. Pairs are (lower side, upper side).

    Attributes
    ----------
    ends
        Where the cells end; short of `bounds`, that is a cut.
    keep
        An interval that must stay covered.
    measured, fixed
        The needs that the last trial solution showed, and those known from the coefficients.
    remote
        Whether a finite bound is infinitely far away for the process, as 0 is for dX = X dB.
    mirrored
        Whether the cells must be symmetric about 0.
    smooth
        Whether they must change slowly from one to the next, as wide stencils need.
    region
        What a curved wall leaves of the domain.
    """

    name: str
    bounds: tuple[float, float]
    periodic: bool
    ends: list[float]
    keep: list[float] = field(default_factory=lambda: [math.inf, -math.inf])
    measured: Needs = field(default_factory=no_needs)
    fixed: Needs = field(default_factory=no_needs)
    breaks: set[float] = field(default_factory=set)
    powers: list[float | None] = field(default_factory=lambda: [None, None])
    remote: list[bool] = field(default_factory=lambda: [False, False])
    mirrored: bool = False
    smooth: bool = False
    region: Region | None = None

    def is_cut(self, side: int) -> bool:
        return self.ends[side] != self.bounds[side]

    def cover(self, low: float, high: float, *, keep: bool = False) -> None:
        """Reach at least from `low` to `high`, as far as the bounds allow."""
        low, high = max(low, self.bounds[0]), min(high, self.bounds[1])
        self.ends = [min(self.ends[0], low), max(self.ends[1], high)]
        if keep:
            self.keep = [min(self.keep[0], low), max(self.keep[1], high)]

    def add_break(self, place: float) -> bool:
        """Say whether it is new."""
        close = 1e-9 * (self.ends[1] - self.ends[0])
        new = all(abs(place - known) > close for known in self.breaks)
        self.breaks |= {place} if new else set()
        return new

    def grading(self, least: int) -> Grading:
        """The grading with the fewest cells, at least `least`, that meets the needs."""
        if self.mirrored:
            self.ends = [-max(map(abs, self.ends)), max(map(abs, self.ends))]
        lower, upper = self.ends
        margin = 1e-9 * (upper - lower)
        breaks = tuple(sorted(x for x in self.breaks if lower + margin < x < upper - margin))
        low, high = (None if self.is_cut(side) else self.powers[side] for side in (0, 1))
        clusters = tuple(
            (self.bounds[side], abs(self.ends[side] - self.bounds[side]), 2.0)
            for side in (0, 1)
            if self.remote[side] and self.is_cut(side)
        )
        plain = Grading(
            self.name, lower, upper, self.periodic, least, clusters, breaks, (low, high)
        )
        plain = replace(plain, quiet=(self.is_cut(0), self.is_cut(1)))
        places, lengths = joined(self.measured, self.fixed)
        within = (places >= lower) & (places <= upper)
        places, lengths = places[within], lengths[within]
        lengths = np.maximum(lengths, 1e3 * np.spacing(np.abs(places) + self.periodic * plain.span))
        enough = least + float((1 / lengths - plain.density(places)).max(initial=0)) * plain.span
        if self.mirrored:
            return replace(plain, count=min(enough, 256), breaks=())
        # Uniform cells extrapolate best, and are worth a few more.
        best, fewest = replace(plain, count=enough), enough / (2.0 if self.smooth else 1.4)
        count = least / 2
        while count + least / 2 < fewest and enough > 1.7 * least:
            if graded := _clustered(
                replace(plain, count=count), places, lengths, _SPREAD * (1 + self.smooth)
            ):
                cells = float(np.ptp(graded.stretch(graded.knots)))
                if cells < fewest:
                    best, fewest = graded, cells
            count *= 2.5
        if best.clusters != clusters and fewest < least:
            return replace(best, count=best.count + least - fewest)
        return best


def spans_of(box: Box) -> list[Span]:
    """One span for each axis, as yet covering nothing unless the axis is periodic."""
    return [
        Span(name, bounds, wraps, list(bounds) if wraps else [math.inf, -math.inf])
        for name, bounds in zip(box.names, box.bounds, strict=True)
        for wraps in [name in box.periodic]
    ]


def _clustered(grading: Grading, places: Array, lengths: Array, spread: float) -> Grading | None:
    """Add clusters, the neediest place first, until every need is met."""
    lacking = 1 / lengths - grading.density(places)
    clusters = list(grading.clusters)
    for _ in range(_MOST_CLUSTERS):
        unmet = lacking * lengths > 0.25
        if not unmet.any():
            return replace(grading, clusters=tuple(clusters))
        worst = int(np.argmax(lacking * unmet))
        width = spread * float(lengths[worst])
        clusters.append((float(places[worst]), width, float(lacking[worst]) * width))
        lacking -= clusters[-1][2] / np.hypot(grading.chord(places - places[worst]), width)
    return None


def spans_like(layout: Layout, box: Box) -> list[Span]:
    """Spans that ask for the cells of `layout`, as a base to add to."""
    spans = spans_of(box)
    for span, grading in zip(spans, layout.gradings, strict=True):
        centres = grading.axis(16).centres
        span.ends, span.powers = [grading.lower, grading.upper], list(grading.powers)
        span.region = layout.region
        span.fixed, span.breaks = (centres, 1 / grading.density(centres)), set(grading.breaks)
    return spans
