"""Finding the switches and pulses in coefficients that depend on time."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fokkerplanck.linalg.collocation import Timetable
from fokkerplanck.problem import Coefficient, Problem
from fokkerplanck.refinement.features import Probe, scan
from fokkerplanck.refinement.spans import joined, no_needs
from grids import Array, Grid

# The first look takes two samples of anything that lasts 1/2000 of the run; the second, made
# only if that found something, has enough of them to tell its two ends apart.
_SAMPLES = 4096, 32768
_PLACES = 48
_STEP = 6.0  # the longest step, in the lengths that would resolve a feature on a grid


def timetable(problem: Problem, grid: Grid, t0: float, duration: float) -> Timetable:
    """What a time stepper must not skip, judged at places spread over `grid`."""
    rng = np.random.default_rng(0)
    shares = (np.arange(_PLACES) + 0.5) / _PLACES
    places = [x[(rng.permutation(shares) * len(x)).astype(int)] for x in grid.centres]
    stops, needs = [t - t0 for t in problem.breaks.get("t", ())], no_needs()
    for coefficient in (c for c in problem.coefficients if c.temporal):
        probe = _signature(coefficient, places, t0, duration)
        for count in _SAMPLES:
            nodes = [(np.arange(-8, count + 8) + 0.4631) * (duration / count)]
            breaks, found = scan(probe, 0, probe.function(nodes), nodes, 0)
            if not breaks and not (found[1] < 16 * duration / count).any():
                break
        stops, needs = stops + breaks, joined(needs, found)
    inner = np.unique([t for t in stops if 1e-13 * duration < t < duration * (1 - 1e-13)])
    grain = 1024 * float(np.spacing(abs(t0) + duration))
    distinct = np.diff(inner, prepend=0) > grain
    order = np.argsort(needs[0])
    return Timetable(inner[distinct], needs[0][order], _STEP * needs[1][order], grain)


def telling_times(table: Timetable, t0: float, duration: float) -> list[float]:
    """A few times at which to examine the coefficients: spread out, and inside brief episodes."""
    edges = np.concatenate([[0], table.stops, [duration]])
    briefest = ((edges[1:] + edges[:-1]) / 2)[np.argsort(np.diff(edges))[:4]]
    sharpest = table.places[np.argsort(table.lengths)[:1]]
    spread = duration * np.array([0, 0.137, 0.419, 0.733, 1])
    return list(t0 + np.unique(np.concatenate([spread, briefest, sharpest])))


def _signature(coefficient: Coefficient, places: Sequence[Array], t0: float, last: float) -> Probe:
    """One number for each time that changes if the coefficient does, at any of the places."""
    places = places if coefficient.spatial else [x[:1] for x in places]
    sizes = np.abs(coefficient.history(places, t0 + np.linspace(0, last, 9)))
    sizes = np.nan_to_num(sizes, posinf=0).max(axis=0)
    weights = np.random.default_rng(1).uniform(1, 2, len(sizes))
    weights /= sizes + np.median(sizes) if np.median(sizes) else 1

    def signature(points: Sequence[Array]) -> Array:
        # Beyond the run nothing is evaluated; the scan sees its mirror image there.
        inside = np.abs(last - np.abs(last - points[0]))
        values = coefficient.history(places, t0 + inside.ravel()) @ weights
        return np.nan_to_num(values, posinf=0, neginf=0).reshape(inside.shape)

    return Probe(signature)
