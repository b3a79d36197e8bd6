"""Where mass may gather under a drift that has no known potential."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import partial

import numpy as np

from fokkerplanck.problem import Problem
from fokkerplanck.refinement.peaks import FAR, bounded, find_peaks
from grids import Array, Box

_STEEP_CLIMB = 50.0  # the rise of U from the stillest place to another, at the slope found there
_FLOW_STEPS = 600


def resting_places(problem: Problem, box: Box, walls: bool = True) -> Array:
    """(k, d): the zeros of the drift, or where it is weakest, and a point by each wall."""
    hints = [np.array(problem.breaks.get(name, ()), float) for name in box.names]
    peaks = find_peaks(bounded(partial(_stillness, problem), box), box, hints, second_look=False)
    places = np.zeros((0, box.dimension)) if peaks is None else peaks.places.T
    places = places[np.abs(places).max(axis=1) < FAR * 1e-6]
    origin = np.clip(0.0, *np.transpose(box.bounds))
    if len(places) and box.dimension > 1 and np.isinf(problem.box.bounds).all(axis=1).sum() > 1:
        places = _out_of_valleys(problem, places, origin)
    places = places[:12]
    if not walls:
        return np.asarray(places)
    base = places[0] if len(places) else origin
    found = [*places] or [base]
    for a, side in zip(*np.nonzero(np.isfinite(box.bounds)), strict=True):
        if np.isinf(box.bounds[a][1 - side]):
            found.append(np.where(np.arange(len(base)) == a, box.bounds[a][side], base))
    return np.array(found)


def _drift(problem: Problem, points: Sequence[Array]) -> list[Array]:
    return problem.dynamics.drift(
        points, 0.0, [1e-6 * np.abs(x) + 1e-30 for x in points], checked=False
    )


def _stillness(problem: Problem, points: Sequence[Array]) -> Array:
    """Minus the log of the squared slope of U."""
    spread = problem.dynamics.diffusivities(points, 0.0, checked=False)
    pairs = zip(_drift(problem, points), spread, strict=True)
    return np.asarray(-np.log(sum(v**2 / np.where(d > 0, d, 1) for v, d in pairs) + 1e-290))


@np.errstate(all="ignore")
def _out_of_valleys(problem: Problem, places: Array, origin: Array) -> Array:
    """Searches also stall all along the floor of a narrow valley, where the drift is not weak."""

    def climbs(start: Array, ends: Array) -> Array:
        spread = problem.dynamics.diffusivities(ends.T, 0.0, checked=False).T
        distances = ((ends - start) ** 2 / np.where(spread > 0, spread, 1)).sum(axis=1)
        return np.asarray(np.sqrt(distances * np.exp(-_stillness(problem, list(ends.T)))))

    if climbs(origin, places[:1])[0] > 1e-2:
        both = np.array([_end_of_flow(problem, origin, np.abs(places[0])), places[0]])
        new, old = _stillness(problem, list(both.T)) + np.zeros(2)
        if new > old + 5 and problem.contains(list(both[0])):
            places = np.concatenate([both[:1], places])
    return np.asarray(places[~(climbs(places[0], places) > _STEEP_CLIMB)])


def _end_of_flow(problem: Problem, start: Array, sizes: Array) -> Array:
    """The stillest place to which the drift alone carries `start`."""
    from scipy.integrate import LSODA

    def velocity(t: float, x: Array) -> Array:
        return np.ravel(np.broadcast_arrays(*_drift(problem, problem.box.wrap(list(x[:, None])))))

    flow = LSODA(velocity, 0.0, start, 1e100, rtol=1e-4, atol=1e-10 * sizes + 1e-30)
    path = [start]
    with warnings.catch_warnings(action="ignore"):
        while flow.status == "running" and len(path) < _FLOW_STEPS:
            flow.step()
            path.append(flow.y)
    points = problem.box.wrap(list(np.transpose(path)))
    return np.array(points)[:, np.nan_to_num(_stillness(problem, points), nan=-np.inf).argmax()]
