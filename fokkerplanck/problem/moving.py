"""Walls that move, in 1D: the same process in a coordinate in which they stand still."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.problem.coefficients import Coefficient
from fokkerplanck.problem.models import Langevin
from fokkerplanck.problem.problem import Problem
from fokkerplanck.problem.tables import tabulate
from fokkerplanck.problem.walls import Absorbing, Robin
from grids import Array, Box
from grids.panels import Panels, fit_panels

_SHARES = np.linspace(0, 1, 4097)  # two samples of any movement that lasts 1/2000 of the run
_MET = 1e-4  # the share of their first distance at which walls count as having met
_MISFIT = 1e-11  # of a wall's path, relative to that distance or to how far it goes
_MOST = 20_000  # panels of that path


@dataclass(frozen=True, eq=False)
class Frame:
    """The coordinate y in which the walls stay where they were at `t0`, so that y = x then.

    It holds until `end`. Times may be numbers, or arrays that broadcast with the coordinates.

    Attributes
    ----------
    anchor
        Where the lower wall, or the only one, was at `t0`.
    path
        Against the time since `t0`: how far that wall has moved, the log of the factor by which
        the interval has grown, and the rates of both.
    """

    t0: float
    end: float
    anchor: float
    path: Panels

    def motion(self, t: Any) -> Array:
        """The four components of `path`, each with the shape of `t`."""
        times = np.minimum(np.maximum(np.ravel(t) - self.t0, 0), self.path.edges[-1])
        return self.path(times).T.reshape(4, *np.shape(t))

    def stretch(self, t: Any) -> Array:
        """dx/dy."""
        return np.asarray(np.exp(self.motion(t)[1]))

    def to_moving(self, y: Any, t: Any) -> Array:
        """The user's coordinate x."""
        return self.follow(y, t)[0]

    def to_fixed(self, x: Any, t: Any) -> Array:
        """The inverse of `to_moving`."""
        shift, growth = self.motion(t)[:2]
        return np.asarray(self.anchor + (x - self.anchor - shift) * np.exp(-growth))

    def follow(self, y: Any, t: Any) -> tuple[Array, Array, Array]:
        """Where the point at `y` is, dx/dy there, and its velocity."""
        shift, growth, speed, rate = self.motion(t)
        stretch = np.exp(growth)
        offset = (y - self.anchor) * stretch
        return self.anchor + shift + offset, stretch, speed + rate * offset


def fix_walls(
    problem: Problem, t0: float, last: float, *, may_meet: bool = False
) -> tuple[Problem, Frame]:
    """The equivalent problem on the box as it is at `t0`, for a run until `last`, and its frame.

    A start needs no mapping. Walls that meet are refused or, if they `may_meet`, the frame ends
    just before they do. The fixed problem's ``breaks["t"]`` divide the walls' paths into smooth
    pieces.
    """
    box = problem.box.at(t0)
    for name, wall in problem.walls.items():
        if isinstance(wall, Absorbing) and wall.reinject is not None:
            raise ValueError(f"{name} re-injects, which cannot be combined with walls that move")
        if isinstance(wall, Robin) and wall.k and len(problem.walls) > 1:
            raise ValueError(f"{name} is a Robin wall, which needs an interval of fixed length")
    frame = _frame(problem, box, t0, last)
    if frame.end < last and not may_meet:
        raise ValueError(
            f"the walls meet at t={frame.end:.4g}, before the last time, {last:g}. Ask for earlier "
            "times; first_passage can go on past the meeting."
        )
    given = {c.name: c for c in problem.coefficients}

    def value(name: str, x: Array, t: Array) -> Any:
        return _single(given[name].call([x], t)) if name in given else 0.0

    def carried(name: str, power: int) -> Callable[..., Any]:
        """A coefficient whose unit holds the length to minus that power."""

        def field(*y: Array, t: Array) -> Any:
            x, stretch, _ = frame.follow(y[0], t)
            return _times(given[name].call([x], t), stretch**power)

        def uniform(t: Array) -> Any:
            return _times(given[name].call([], t), frame.stretch(t) ** power)

        return field if given[name].spatial else uniform

    def drift(*y: Array, t: Array) -> Any:
        x, stretch, velocity = frame.follow(y[0], t)
        return (value("drift", x, t) - velocity) / stretch

    def force(*y: Array, t: Array) -> Any:
        x, stretch, velocity = frame.follow(y[0], t)
        mobility = value("mobility", x, t) + value("diffusion", x, t) / value("temperature", x, t)
        return (value("force", x, t) - velocity / mobility) * stretch

    powers = {"noise": -1, "diffusion": -2, "mobility": -2, "potential": 0}
    changes: dict[str, Any] = {name: carried(name, powers[name]) for name in powers.keys() & given}
    changes |= {"force": force} if isinstance(problem.model, Langevin) else {"drift": drift}
    fields = {
        name: carried(name, power)
        for name, power in (("killing", 0), ("source", 1))
        if name in given
    }
    for function in (*changes.values(), *fields.values()):
        # No pulse need be searched for, if only the walls bring in the time.
        vars(function)["smooth"] = not any(c.temporal for c in given.values())
    fixed = Problem(
        replace(problem.model, **changes),
        box,
        problem.walls,
        **fields,
        breaks={"t": [*problem.breaks.get("t", ()), *(t0 + frame.path.edges[1:-1])]},
        scheme=problem.scheme,
    )
    return fixed, frame


def _single(result: Any) -> Any:
    """The one entry of a vector or matrix in 1D."""
    while isinstance(result, list | tuple):
        result = result[0]
    return result


def _times(result: Any, factor: Array) -> Any:
    if isinstance(result, list | tuple):
        return [_times(item, factor) for item in result]
    return result * factor


def _frame(problem: Problem, box: Box, t0: float, last: float) -> Frame:
    assert problem.box.moving
    (lower, upper), bounds = box.bounds[0], problem.box.moving
    anchor, gap = lower if math.isfinite(lower) else upper, upper - lower
    finite = [bound for bound in bounds if callable(bound) or math.isfinite(bound)]
    walls = [_sampler(*pair, box, t0) for pair in zip(finite, box.wall_names, strict=True)]

    def place(times: Array) -> Array:
        """The shift and the growth; the second is NaN once the walls have met."""
        ends = [wall(times) for wall in walls]
        ratio = (ends[1] - ends[0]) / gap if len(ends) > 1 else np.ones(len(times))
        met = ratio < _MET
        lost = ~np.isfinite(ends).all(axis=0) & ~np.logical_or.accumulate(met)
        if lost.any():
            raise ValueError(f"a moving wall is not finite at t={t0 + times[lost][0]:.6g}")
        return np.stack([ends[0] - anchor, np.log(np.where(met, np.nan, ratio))], axis=1)

    times = (last - t0 or 1e-9 * max(abs(t0), 1e-100)) * _SHARES
    while (met := np.isnan((seen := place(times))[:, 1])).any():
        closer = times[met.argmax() - 1] + times[1] * _SHARES
        times = closer[max(np.isnan(place(closer)[:, 1]).argmax() - 1, 0)] * _SHARES
        last = t0 + float(times[-1])
    units = np.array([gap if math.isfinite(gap) else np.ptp(seen[:, 0]), 1])
    rounding = 1e-14 * (abs(anchor) + np.abs(seen[:, 0]).max())

    def allowed(samples: Array) -> Array:
        narrowing = np.exp(-samples[..., 1].min(axis=1, initial=0))
        return np.asarray(_MISFIT * units + rounding * narrowing[:, None] ** [0, 1] / [1, gap])

    def accepts(nodes: Array, samples: Array, misfits: Array) -> Array:
        return np.asarray((misfits <= allowed(samples)).all(axis=1))

    breaks = np.array(problem.breaks.get("t", ())) - t0
    edges = np.union1d(times[[0, -1]], breaks[(breaks > 0) & (breaks < times[-1])])
    while path := fit_panels(place, edges, accepts, _MOST):
        # A brief movement may lie between the nodes of a panel.
        missed = (np.abs(path(times) - seen) > 1e3 * allowed(seen[:, None])).any(axis=1)
        halved = (path.edges[:-1] + path.widths / 2)[path.locate(times[missed])]
        edges = np.union1d(path.edges, halved)
        if len(edges) == len(path.edges) or np.diff(edges).min() < 1e-12 * times[-1]:
            break
    else:
        raise AccuracyError("the walls move too roughly, or too often, to be followed")
    starts = (-1.0) ** np.arange(path.terms.shape[1]) @ path.terms
    steps = np.abs(starts - np.vstack([[0, 0], path.terms.sum(axis=1)[:-1]])) + path.misfits
    if (jumps := (steps > 1e4 * allowed(starts[:, None])).any(axis=1)).any():
        raise ValueError(
            f"a wall jumps at t={t0 + path.edges[jumps.argmax()]:.6g}. Walls must move "
            "continuously: let it get there along a ramp."
        )
    terms = np.concatenate([path.terms, path.slopes()], axis=2)
    return Frame(t0, last, anchor, replace(path, terms=terms))


def _sampler(bound: Any, name: str, box: Box, t0: float) -> Callable[[Array], Array]:
    """A wall's place at any array of times since `t0`."""
    if not callable(bound):
        return lambda times: np.full(len(times), bound)
    wall = Coefficient(lambda t: bound(t0 + t), f"the wall {name}", box).scalar()
    return lambda times: tabulate(wall, [np.zeros(1)], times)[:, 0]
