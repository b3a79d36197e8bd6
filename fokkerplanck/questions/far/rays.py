"""The cost of going out along given lines, at the best speed.

On a line the cost in unit time is av² − bv + c, and the best speed keeps E = av² − c
constant. So one integral for each E serves all distances, however stiff the drift.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.linalg import block_diag

from fokkerplanck.problem import Problem
from fokkerplanck.questions.far.coefficients import coefficients
from fokkerplanck.results.lines import Chart, Lines
from grids import Array, gauss

# Gauss's rules of three and of two points, on (0, 1).
_NODES = np.append(gauss(3)[0], gauss(2)[0])
_WEIGHTS = block_diag(gauss(3)[1], gauss(2)[1])
_RATIO = 3.0  # of one energy to the next


def rays(problem: Problem, chart: Chart, places: Array, duration: float, generous: bool) -> Lines:
    """The log of the density after `duration` along lines of `places`, over that at their start.

    It is that of true paths, and so errs downwards. A `generous` one errs upwards: it counts
    neither killing nor the drift across the line. NaN where an axis has no noise.
    """
    moves = np.diff(places)
    nodes = places[..., :-1, None] + moves[..., None] * _NODES
    drift, tensor, killing = coefficients(problem, chart, nodes, 0.0)
    move = np.broadcast_to(moves[..., None], drift.shape)
    across, along = _solved(tensor, drift), _solved(tensor, move)
    a, b = (move * along).sum(axis=0) / 4 + 1e-200, (move * across).sum(axis=0) / 2
    c = b**2 / (4 * a) if generous else (drift * across).sum(axis=0) / 4 + killing
    steady = 2 * np.sqrt(a) * np.sqrt(c) - b
    if duration == math.inf and (generous or (len(places) == 1 and not problem.loses_mass)):
        steady = -2 * b  # detailed balance, by which the density may also rise
    costs, rough = (np.cumsum(steady @ weights, axis=-1) for weights in _WEIGHTS)
    doubts = np.cumsum(np.abs(np.diff(costs - rough, prepend=0)), axis=-1)
    if duration < math.inf:
        costs = _in_time(a[..., :3], b[..., :3], c[..., :3], duration)[generous]
    # The cost is that of mass, in lengths that go like the noise.
    spread = np.log(np.einsum("aa...->a...", coefficients(problem, chart, places, 0.0)[1])).sum(0)
    logs = np.pad(-costs, ((0, 0), (1, 0))) - (spread - spread[:, 1:2]) / 2
    slopes = np.pad(-np.diff(logs) / (4 * a[..., 1]) * along[..., 1], ((0, 0), (0, 0), (1, 0)))
    logs[:, 0] = np.nan
    sources = np.broadcast_to(chart.centre[:, None, None], places.shape)
    doubts = np.pad(doubts, ((0, 0), (1, 0)))
    return Lines(places, slopes, sources, logs, doubts, np.zeros(logs.shape, dtype=bool))


def _solved(tensor: Array, vector: Array) -> Array:
    """D⁻¹v, and NaN where D is singular."""
    root = np.sqrt(np.einsum("aa...->a...", tensor))
    if len(vector) == 1 or not tensor[~np.eye(len(vector), dtype=bool)].any():
        return np.where(root > 0, vector / root**2, np.nan)
    scaled = np.moveaxis(tensor / root / root[:, None], (0, 1), (-2, -1))
    regular = np.linalg.det(np.nan_to_num(scaled)) > 1e-9
    scaled[~regular] = np.eye(len(vector))
    found = np.linalg.solve(scaled, np.moveaxis(vector / root, 0, -1)[..., None])[..., 0]
    return np.where(regular, np.moveaxis(found, -1, 0) / root, np.nan)


def _in_time(a: Array, b: Array, c: Array, duration: float) -> tuple[Array, Array]:
    """Bounds from above and from below on the least cost of arriving after `duration`.

    The cost is convex in the time, so chords lie above it and tangents below. A path that comes
    early waits where that is cheapest.
    """
    weights = _WEIGHTS[0, :3]
    lengths = np.cumsum(np.sqrt(a) @ weights, axis=-1)
    longest = lengths[lengths < 1e30].max(initial=1.0) / math.sqrt(duration)
    count = math.ceil(math.log(1e4 * max(longest, 1) ** 2, _RATIO)) + 2
    energies = 1e-4 / duration * _RATIO ** np.arange(count)[:, None, None]
    above, below = np.full((2, *lengths.shape), np.nan)
    waiting = np.minimum.accumulate(c.min(axis=-1), axis=-1)
    for k in np.flatnonzero(np.isfinite(lengths[:, 0])):
        speeds = np.sqrt((c[k] + energies) / a[k])
        times = np.cumsum(1 / speeds @ weights, axis=-1)
        costs = np.cumsum((a[k] * speeds - b[k] + c[k] / speeds) @ weights, axis=-1)
        below[k] = np.maximum((costs + energies[..., 0] * (times - duration)).max(axis=0), 0)
        swift, steps = (times <= duration).argmax(axis=0), np.arange(times.shape[1])
        (t0, t1), (s0, s1) = (x[[swift - 1, swift], steps] for x in (times, costs))
        rate = np.where(swift > 0, (s0 - s1) / (t0 - t1), waiting[k])
        above[k] = np.where(t1 <= duration, s1 + rate * (duration - t1), np.nan)
    return above, below
