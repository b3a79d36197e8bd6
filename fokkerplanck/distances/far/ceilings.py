"""How large a solved density can be at far places."""

from __future__ import annotations

import math

import numpy as np

from fokkerplanck.questions.far.rays import rays
from fokkerplanck.questions.far.solved import origin_of
from fokkerplanck.questions.tails import RunOrigin
from fokkerplanck.results.lines import Chart, Lines
from fokkerplanck.results.outlook import outlook
from fokkerplanck.results.profile import Profile
from grids import Array


def ceiling(profile: Profile, places: Array) -> tuple[Array, Array]:
    """About the most that log p can be on lines of places, and the error of that. NaN if unknown.

    Under detailed balance it is the cost of going along those very lines. Otherwise a cheaper way
    may lead there, so each place gets the largest value that is found as far out.
    """
    if (behind := origin_of(profile)) is None:
        return places[0] * np.nan, np.zeros(places.shape[1:])
    (origin, weights), chart = behind, Chart.of(profile)
    level = -float(np.linalg.slogdet(chart.root)[1])
    duration = origin.duration if isinstance(origin, RunOrigin) else math.inf
    direct = rays(origin.problem, chart, _unbroken(places, chart), duration, generous=True)
    factor = chart.at(weights.log_factor, places)
    logs = level + direct.logs[:, 1:] + factor - weights.log_factor(list(chart.centre))
    doubts = 2 * direct.doubts[:, 1:]
    if duration == math.inf and origin.balanced:
        return logs, doubts
    if (lines := outlook(profile, generous=True)) is None:
        return logs * np.nan, doubts
    top = _envelope(lines, chart, level, places)
    if not origin.problem.time_dependent:
        top = np.maximum(top, np.fmax(logs + doubts, -np.inf))
    return top, 0.02 * np.abs(top - level)


def _unbroken(places: Array, chart: Chart) -> Array:
    """The lines led from the centre, and standing still across their gaps."""
    centres = np.broadcast_to(chart.centre[:, None, None], places[..., :1].shape)
    places = np.concatenate([centres, places], axis=-1)
    known = chart.box.encloses(list(places))
    last = np.maximum.accumulate(known * np.arange(known.shape[1]), axis=1)
    return np.take_along_axis(places, last[None], axis=-1)


def _envelope(lines: Lines, chart: Chart, level: float, places: Array) -> Array:
    """The largest value on any line at the distance of each place. In 1D each side counts apart."""
    top = np.full(places.shape[1:], np.nan)
    # In these terms powers, exponentials and bells are all nearly straight.
    depths = np.arcsinh(level - lines.logs - 2 * lines.doubts)
    for side in (-1, 1) if len(places) == 1 else (0,):
        asked, radii = (
            np.log(side * chart.round(x)[0] if side else chart.radius(x))
            for x in (places, lines.places)
        )
        for radius, depth in zip(radii, depths, strict=True):
            known = np.flatnonzero(np.isfinite(radius + depth))
            x, y = (values[known[radius[known].argsort()]] for values in (radius, depth))
            if len(x) > 2:
                # A line that stops short goes on as it was going.
                slope = np.fmax((y[-1] - y[-3]) / (x[-1] - x[-3]), 0)
                found = np.interp(asked, x, y, np.nan) + slope * np.maximum(asked - x[-1], 0)
                top = np.fmax(top, level - np.sinh(found))
    return top
