"""A first guess at the cells for a problem, from its coefficients alone. Surveys correct it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fokkerplanck.problem import Absorbing, Coefficient, Problem
from fokkerplanck.problem.dynamics import KramersDynamics
from fokkerplanck.questions.resting import resting_places
from fokkerplanck.questions.seeds import Seed
from fokkerplanck.refinement.features import Probe
from fokkerplanck.refinement.locating import (
    SMOOTH_POWER,
    peaks_of,
    settled,
    spans_round,
    towards_end,
)
from fokkerplanck.refinement.peaks import FAR, bounded
from fokkerplanck.refinement.spans import Span, joined, spans_of
from fokkerplanck.refinement.survey import EscapeError
from grids import Array, Box, Layout

_OFFSETS = np.geomspace(1 / FAR, FAR, 640)


def spans_for_run(
    problem: Problem,
    seeds: Sequence[Seed],
    times: Sequence[float],
    first: float,
    last: float,
    depth: float,
) -> list[Span]:
    """For mass that sets out from `seeds` and is looked at after durations `first` to `last`."""
    spans = spans_of(problem.box)
    for seed in seeds:
        for span, pair in zip(spans, seed.hull, strict=True):
            span.cover(*pair, keep=True)
    anchor = np.array([places[lengths.argmin()] for places, lengths in seeds[0].needs])
    spreads = [problem.dynamics.diffusivities(anchor[:, None], t, checked=False) for t in times]
    totals = np.nan_to_num(spreads).sum(axis=(1, 2))
    # Noise may set in late; the survey corrects what one instant gets wrong.
    instant = int(np.argmax(totals > 0))
    t0, spread = times[instant], np.nan_to_num(spreads[instant]).ravel()
    if not spread.all():
        # Axes feed each other, which no one line shows for long. Trials take it from there.
        last = min(last, _turning_time(problem, anchor, spans, t0) / 2)
        first = min(first, 4 * last)
    widths = np.sqrt(2 * np.abs(spread) * first)
    for a, span in enumerate(spans):
        length = span.bounds[1] - span.bounds[0]
        if span.ends[1] - span.ends[0] + 7 * math.sqrt(2 * abs(spread[a]) * last) > length / 6:
            span.cover(*span.bounds)
        else:
            before, after = reach(problem, anchor, a, t0, last, depth)
            span.cover(span.ends[0] - before, span.ends[1] + after)
        if widths[a] > 4 * seeds[0].needs[a][1].min() and (span.is_cut(0) or span.is_cut(1)):
            widths[a] = min(widths[a], max(reach(problem, anchor, a, t0, first, 0.5)))
    _spread_noiseless(problem, spans, anchor, widths, t0, first, last)
    for seed in seeds:
        for span, width, (places, lengths) in zip(spans, widths, seed.needs, strict=True):
            lengths = np.hypot(lengths, 0.6 * width)
            span.measured = joined(span.measured, (places[lengths > 0], lengths[lengths > 0]))
    return mark_ends(problem, spans, anchor, t0)


def spans_for_equilibrium(problem: Problem, depth: float, every: bool) -> list[Span]:
    """For the long run: round the wells that hold mass or, with `every`, round all of them."""
    box, dynamics = problem.box, problem.dynamics
    tilted = any(name in box.periodic for name in box.names) and box.dimension > 1
    if dynamics.has_gibbs_law and not (problem.open_walls or problem.killing or tilted):
        function = bounded(lambda x: dynamics.log_gibbs(x, 0.0, checked=False), box)
        peaks = peaks_of(function, box, problem.breaks)
        return mark_ends(
            problem, spans_round(function, box, peaks, depth, every), peaks.places[:, 0], 0.0
        )
    spans = spans_of(box)
    anchors = resting_places(problem, box)
    _cover_anchors(problem, spans, anchors, depth, every)
    if not np.isfinite(box.bounds).all():
        for factor in (2, 30):
            wider = {s.name: _widened(s, factor) for s in spans}
            anchors = resting_places(problem, Box(wider, periodic=box.periodic), walls=False)
            _cover_anchors(problem, spans, anchors, depth, every)
    for span in spans:
        for side, name in enumerate((span.name + "-", span.name + "+")):
            if name in problem.open_walls:
                span.cover(span.bounds[side], span.bounds[side], keep=True)
    middle = np.array([np.mean(span.ends) for span in spans])
    return mark_ends(problem, spans, middle, 0.0)


def reach(
    problem: Problem, anchor: Array, a: int, t: float, duration: float, depth: float
) -> Array:
    """How far mass gets down and up axis `a` before its chance falls to e^−depth.

    That is where it has climbed a barrier of that height, or run out of time.
    """
    dynamics, (lower, upper) = problem.dynamics, problem.box.bounds[a]
    offsets = _OFFSETS[1e-12 * abs(anchor[a]) < _OFFSETS]
    signs, lengths = np.array([[-1.0], [1.0]]), np.diff(offsets, prepend=0)
    points = list(anchor[:, None, None])
    points[a] = anchor[a] + signs * (offsets - lengths / 2)
    steps = [1e-6 * np.abs(x) + 1e-3 * offsets for x in points]
    with np.errstate(all="ignore"):
        speed = signs * dynamics.drift(points, t, steps, checked=False)[a]
        speed, spread, _ = np.broadcast_arrays(
            speed, dynamics.diffusivities(points, t, checked=False)[a], offsets
        )
        speed = np.where(np.isfinite(speed) | (offsets > 1e-6 * abs(anchor[a])), speed, 0)
        level = np.cumsum(-speed / spread * lengths, axis=1)
        barrier = level - np.minimum.accumulate(np.minimum(level, 0), axis=1)
        tries = 0 if math.isinf(duration) or depth < 1 else np.log1p(duration * speed**2 / spread)
        pace = np.maximum(speed, 0) + 2 * np.sqrt(depth * spread / duration)
        going = (barrier < depth + tries) & (np.cumsum(lengths / pace, axis=1) <= duration)
    going &= (points[a] > lower) & (points[a] < upper)
    stops = np.where(going.all(axis=1), np.inf, offsets[going.argmin(axis=1)])
    return np.where((spread > 0).any(axis=1), stops, 0.0)


def mark_ends(problem: Problem, spans: list[Span], anchor: Array, t: float) -> list[Span]:
    """Add what the problem says of each axis: breaks, singular ends, and symmetry."""
    dynamics = problem.dynamics
    for a, span in enumerate(spans):
        span.breaks |= set(problem.breaks.get(span.name, ()))
        if not span.ends[0] < span.ends[1] or math.isinf(span.ends[1] - span.ends[0]):
            if span.ends[0] < span.ends[1]:
                raise EscapeError(f"{span.name} = {max(span.ends, key=abs):g}")
            raise ValueError(
                f"nothing spreads the start along {span.name}, so it has no density there. "
                "Give the start some width, or add noise."
            )
        for side in (0, 1):
            if math.isfinite(span.bounds[side]) and not span.periodic:
                _mark_singular(problem, spans, a, side, anchor, t)
    if isinstance(dynamics, KramersDynamics):
        for position, velocity in zip(spans, spans[dynamics.positions :], strict=False):
            walls = {position.name + sign for sign in "-+"} & set(problem.walls)
            velocity.mirrored = bool(walls - set(problem.open_walls)) and not sum(
                np.sign(velocity.bounds) * np.minimum(np.abs(velocity.bounds), FAR)
            )
    return spans


def with_wall_layers(problem: Problem, layout: Layout) -> Layout:
    """Crowd cells at the walls that `Kramers` mass hits: the density is not smooth there."""
    dynamics, gradings = problem.dynamics, list(layout.gradings)
    count = dynamics.positions if isinstance(dynamics, KramersDynamics) else 0

    def crowd(a: int, places: Sequence[float]) -> None:
        layers = tuple((x, gradings[a].span / 60, 3.5) for x in places)
        gradings[a] = replace(gradings[a], clusters=gradings[a].clusters + layers)

    for a, axis in enumerate(layout.gradings[:count]):
        hit = [side for side in (0, 1) if not (axis.periodic or axis.quiet[side])]
        crowd(a, [(axis.lower, axis.upper)[side] for side in hit])
        if any(axis.name + "-+"[side] in problem.open_walls for side in hit):
            # Where paths graze an absorbing wall, the density goes like √|v|.
            crowd(a + count, [0.0])
    return replace(layout, gradings=tuple(gradings))


def probes_of(problem: Problem, times: Sequence[float]) -> list[Probe]:
    """The coefficients that vary in space, for the search for kinks and narrow features."""

    def probe(coefficient: Coefficient, t: float) -> Probe:
        unit = problem.dynamics.temperature(t) if coefficient.name == "potential" else None
        sign = -1 if unit else 1
        return Probe(lambda x: sign * coefficient(x, t, checked=False), unit)

    spatial = [coefficient for coefficient in problem.coefficients if coefficient.spatial]
    return [probe(c, t) for c in spatial for t in (times if c.temporal else times[:1])]


def _mark_singular(
    problem: Problem, spans: list[Span], a: int, side: int, anchor: Array, t: float
) -> None:
    """Classify an end where D ~ xⁿ and the drift is κD/x, so that π ~ x^(κ − n)."""
    span, dynamics = spans[a], problem.dynamics
    distances, points = towards_end(spans, a, side, anchor)
    steps = [
        1e-4 * distances if b == a else np.array(1e-6 * np.ptp(s.ends)) for b, s in enumerate(spans)
    ]
    with np.errstate(all="ignore"):
        spread = np.broadcast_to(dynamics.diffusivities(points, t, checked=False)[a], 3)
        pushes = (
            (1 - 2 * side) * dynamics.drift(points, t, steps, checked=False)[a] * distances / spread
        )
        if not spread.all() or (abs(spread[0] / spread[2] - 1) < 1e-3 and abs(pushes[2]) < 1e-4):
            return
        order, push = settled(np.diff(np.log(spread)) / np.diff(np.log(distances))), settled(pushes)
    if order is None or (push is None and abs(pushes[2]) < abs(pushes[0])):
        return
    absorbs = isinstance(problem.walls[span.name + "-+"[side]], Absorbing)
    if push is not None and order < 2:
        power = 1 - order if absorbs and push < 1 else push - order
        if power > -1 + 1e-6:
            span.powers[side] = power if power < SMOOTH_POWER or (absorbs and push < 1) else None
            return
    span.remote[side] = True
    bound, inner = (
        span.bounds[side],
        anchor[a] if anchor[a] != span.bounds[side] else np.mean(span.ends),
    )
    if abs(span.ends[side] - bound) < 1e-2 * abs(inner - bound):
        span.ends[side] = bound + 1e-2 * (inner - bound)
    if span.keep[side] != bound and (2 * side - 1) * (span.keep[side] - span.ends[side]) > 0:
        span.ends[side] = span.keep[side]


def _turning_time(problem: Problem, anchor: Array, spans: list[Span], t: float) -> float:
    """The time in which the drift, linearised about `anchor`, changes."""
    steps = np.array([np.ptp(span.ends) / 8 for span in spans])
    steps = np.where(steps > 0, steps, 1e-4 * np.where(anchor, np.abs(anchor), 1))
    points = anchor[:, None] + np.concatenate([np.diag(steps), -np.diag(steps)], axis=1)
    drift = problem.dynamics.drift(list(points), t, list(steps / 100), checked=False)
    ahead, behind = np.split(np.array(np.broadcast_arrays(*drift, points[0])[:-1]), 2, axis=1)
    rate = np.abs(np.linalg.eigvals(np.nan_to_num((ahead - behind) / (2 * steps)))).max()
    return float(1 / rate) if rate else math.inf


def _spread_noiseless(
    problem: Problem,
    spans: list[Span],
    anchor: Array,
    widths: Array,
    t: float,
    first: float,
    last: float,
) -> None:
    """An axis without noise spreads because its drift differs across the others."""
    quiet = np.flatnonzero(widths == 0)
    if not quiet.size:
        return
    spread = problem.dynamics.diffusivities(anchor[:, None], t, checked=False).ravel()
    lengths = np.array([span.ends[1] - span.ends[0] for span in spans])
    crossing = [(size / 14) ** 2 / d for size, d in zip(lengths, spread, strict=True) if d > 0]
    duration = min([last, *crossing])
    for _ in quiet:
        nodes = [np.linspace(span.ends[0], span.ends[1], 7)[1:-1] for span in spans]
        points = np.meshgrid(*nodes, indexing="ij")
        steps = [1e-6 * (np.ptp(x) or abs(x[0]) or 1e-6) + np.zeros(()) for x in nodes]
        drift = problem.dynamics.drift(points, t, steps, checked=False)
        for a in quiet:
            speed = np.nan_to_num(drift[a])
            spans[a].cover(
                anchor[a] + duration * min(speed.min(), 0),
                anchor[a] + duration * max(speed.max(), 0),
            )
            spans[a].cover(*_widened(spans[a], 1.2))
            widths[a] = np.ptp(speed) / 14 * duration * min(first / duration, 1) ** 1.5


def _widened(span: Span, factor: float) -> tuple[float, float]:
    middle, half = (span.ends[0] + span.ends[1]) / 2, (span.ends[1] - span.ends[0]) * factor / 2
    return max(middle - half, span.bounds[0]), min(middle + half, span.bounds[1])


def _cover_anchors(
    problem: Problem, spans: list[Span], anchors: Array, depth: float, every: bool
) -> None:
    d = len(spans)
    for anchor in anchors:
        far = np.array([reach(problem, anchor, a, 0.0, math.inf, depth) for a in range(d)])
        near = np.array([reach(problem, anchor, a, 0.0, math.inf, 0.5) for a in range(d)]).max(
            axis=1
        )
        if d > 1:
            # One line through the anchor need not meet the barrier that holds the mass in.
            usable = (far > 0) & (far < FAR * 1e-6)
            far = np.where(usable, far, far[usable].max() if usable.any() else 1.0)
        for span, x, (before, after), width in zip(spans, anchor, far, near, strict=True):
            span.cover(x - before, x + after)
            if 0 < width < min(before, after) / 2:
                span.measured = joined(span.measured, (np.array([x]), np.array([0.6 * width])))
                span.cover(x - 2 * width, x + 2 * width, keep=every)
    for span in spans:
        length = span.bounds[1] - span.bounds[0]
        if math.isfinite(length) and (span.ends[1] - span.ends[0] > length / 6 or problem.source):
            span.cover(*span.bounds)
