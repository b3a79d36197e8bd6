"""A density along lines out to every distance, and what a sum over its cells leaves out."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from fokkerplanck.refinement.peaks import LogFunction, drop_distances, find_peaks
from fokkerplanck.results.lines import Chart, Lines, underflowed
from fokkerplanck.results.profile import Profile, Reweighted
from fokkerplanck.results.resolving import Resolvable
from grids import Array, Box

SLACK = 8.0  # how far a path's cost may be from −log p
HOPELESS = 600.0  # a fall of log p that no solution follows
_PEAKS = 8  # of a function, beyond its cells
# Found once for each density, however many questions share it.
_OUTLOOKS: WeakKeyDictionary[Profile, dict[bool, Lines | None]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Rise:
    """A bound on what a sum leaves out, the (d, k) places that cells must reach to take it in,
    and how far log p falls there."""

    size: float
    places: Array
    depth: float


def outlook(profile: Profile, generous: bool = False) -> Lines | None:
    """About log p, if anything is known of it. It errs downwards, unless it is `generous`."""
    known = _OUTLOOKS.setdefault(profile, {})
    if (generous := generous and not profile.exact) not in known:
        known[generous] = None
        if profile.layout and profile.values.any():
            origin = profile.tails and Reweighted.of(profile.tails, (), 0.0).parent
            if profile.exact:
                known[generous] = _of_function(profile.exact, profile)
            elif isinstance(origin, Resolvable):
                known[generous] = origin.outlook(profile, generous)
    return known[generous]


def _charts(function: LogFunction, profile: Profile) -> list[Chart]:
    """Round the bulk, and round each peak beyond it."""
    charts, box = [Chart.of(profile)], profile.domain
    if peaks := find_peaks(function, box, [np.array([x]) for x in profile.peak]):
        apart = peaks.places[:, charts[0].radius(peaks.places) > 3][:, :_PEAKS]
        widths = drop_distances(function, apart, 0.5).max(axis=1).T if apart.size else ()
        charts += [Chart(box, x, np.diag(w)) for x, w in zip(apart.T, widths, strict=True)]
    return charts


def _of_function(function: LogFunction, profile: Profile) -> Lines | None:
    parts = []
    for chart in _charts(function, profile):
        places = chart.star()
        logs = chart.at(function, places)
        lost, fading = underflowed(logs)
        logs[lost | ~np.isfinite(logs)] = np.nan
        momenta = -chart.gradient(function, places)
        parts.append(Lines(places, momenta, places, logs, 1e-9 * np.abs(logs), fading))
    return Lines.joined(parts)


@np.errstate(all="ignore")
def left_out(profile: Profile, cells: Box, log_terms: Callable[[Chart], LogFunction]) -> float:
    """A bound on an integral beyond `cells`, wherever a density that is a function has mass."""
    if not profile.exact or cells.bounds == (profile.support or profile.domain).bounds:
        return 0.0
    total, d = 0.0, cells.dimension
    for chart in _charts(profile.exact, profile):
        places = chart.star()
        logs = np.where(cells.encloses(list(places)), -np.inf, chart.at(log_terms(chart), places))
        # The cube round each ball leaves room for the error of so few lines.
        shells = np.abs(np.gradient((2 * chart.radius(places)) ** d, axis=1))
        terms = np.exp(logs + np.log(shells) + np.linalg.slogdet(chart.root)[1])
        total += float(np.nan_to_num(terms, posinf=0).mean(axis=0).sum())
    return 2 * total


def rise_of(
    lines: Lines,
    chart: Chart,
    scores: Array,
    doubts: Array,
    dark: Array,
    fading: Array,
    negligible: float,
) -> Rise | None:
    """Where `scores`, the logs of what each place adds to a sum, grow in the `dark`."""
    highest = scores + SLACK + np.minimum(doubts, 2 * SLACK)
    counts = dark & (highest > math.log(negligible))
    rising = np.diff(scores, prepend=-np.inf) > -0.01
    if (rising & dark & fading).any():
        return Rise(math.inf, lines.places[:, counts], math.inf)
    if not (rising := rising & counts).any():
        return None
    # The way down from a summit counts with it.
    counts &= np.maximum.accumulate(rising, axis=1) & (scores > scores[rising].max() - 25)
    size = math.exp(min(highest[rising].max(), 700))
    masses = lines.logs + chart.log_room(lines.places)
    depth = -float(masses[counts].min())
    # On every side, since what is left out is judged by its mass, wherever that is.
    counts |= masses > -depth
    places = np.concatenate([lines.places[:, counts], lines.sources[:, counts]], axis=1)
    return Rise(size, np.array(chart.box.wrap(list(places))), depth)
