"""A solved density along lines out to every distance, from the problem behind it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.questions.far.characteristics import carried
from fokkerplanck.questions.far.rays import rays
from fokkerplanck.questions.seeds import Seed
from fokkerplanck.questions.tails import Origin, RunOrigin
from fokkerplanck.results.lines import Chart, Lines, spokes
from fokkerplanck.results.outlook import outlook
from fokkerplanck.results.profile import Profile, Reweighted
from grids import Array

# Found once for each start, however many times share it.
_STARTS: WeakKeyDictionary[Seed, Profile | None] = WeakKeyDictionary()


def origin_of(profile: Profile) -> tuple[Origin, Reweighted] | None:
    """What solved for a density on cells that the library chose, and the weights since."""
    if not (profile.tails and profile.tails.intact()):
        return None
    weights = Reweighted.of(profile.tails, (), 0.0)
    return (weights.parent, weights) if isinstance(weights.parent, Origin) else None


def solved_outlook(profile: Profile, generous: bool) -> Lines | None:
    if (behind := origin_of(profile)) is None:
        return None
    origin, weights = behind
    chart, problem = Chart.of(profile), origin.problem
    if generous and (problem.source or origin.solver.returns):
        return None  # mass may enter anywhere
    start, duration, parts = None, math.inf, []
    source: Chart | None = chart
    if isinstance(origin, RunOrigin):
        duration, source = origin.duration, None
        start = _start(origin.seed) if origin.seed else None
        if origin.seed and (centre := origin.seed.point or (start and start.peak)):
            source = replace(chart, centre=np.array(centre))
        known = (origin.seed and origin.seed.point) or (start and outlook(start, generous))
        if generous and not known:
            return None
        parts = _carried(origin, start, source, chart, generous)
    if source and not problem.time_dependent:
        straight = rays(problem, source, source.star(), duration, generous)
        if generous and np.isnan(straight.logs).all():
            return None  # a few paths need not include the cheapest
        level = math.log(start.mass if start else 1.0) - np.linalg.slogdet(chart.root)[1]
        parts.append(replace(straight, logs=straight.logs + level))
    elif generous and len(chart.centre) > 1:
        return None
    if (lines := Lines.joined(parts)) is None:
        return None

    def factor(points: Sequence[Array]) -> Array:
        """The weights, and the fall to zero at an absorbing wall."""
        walls = origin.log_envelope(None, points) - origin.log_envelope(None, list(chart.centre))
        return np.asarray(weights.log_factor(points) + np.minimum(walls, 0))

    logs = lines.logs + chart.at(factor, lines.places)
    momenta = lines.momenta - chart.gradient(factor, lines.places)
    return replace(lines, logs=np.where(np.isfinite(logs), logs, np.nan), momenta=momenta)


def _carried(
    origin: RunOrigin, start: Profile | None, source: Chart | None, chart: Chart, generous: bool
) -> list[Lines]:
    """The tails of the start at the end of the run and, if it has none, paths from its middle."""
    parts = []
    if start and (lines := outlook(start, generous)):
        parts.append(replace(lines, logs=lines.logs + Chart.of(start).log_room(lines.places)))
    if source and not (parts and np.isfinite(parts[0].logs[:, 1:]).any(axis=1).all()):
        momenta = np.tensordot(np.linalg.inv(source.root).T, spokes(len(source.centre)), 1)
        places = np.broadcast_to(source.centre[:, None, None], momenta.shape)
        zeros = np.zeros(momenta.shape[1:])
        parts.append(Lines(places, momenta, places, zeros, zeros, zeros > 0))
    if (masses := Lines.joined(parts)) is None:
        return []
    masses = carried(masses, origin.problem, chart, origin.t0, origin.duration)
    return [replace(masses, logs=masses.logs - chart.log_volume(masses.places))]


def _start(seed: Seed) -> Profile | None:
    if not seed.law:
        return None if seed.point else seed.profile
    if seed not in _STARTS:
        try:
            _STARTS[seed] = seed.law.tabulate(1e-2)[0]
        except AccuracyError:
            _STARTS[seed] = None
    return _STARTS[seed]
