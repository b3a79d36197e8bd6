"""Walls, applied to the flagged particles after their free step.

Each wall is taken for a half-space, and the path for a Brownian bridge. Its overshoot decides
everything: an absorbing wall takes a path that has any, and a reflecting wall pushes it back
by that much along the conormal Dn. The push is the local time, so a Robin wall takes the
path with probability 1 − exp(−k·push/nᵀDn).

Below, `i` numbers a flagged particle and `k` a column of a probe.
"""

import math

import numba
import numpy as np

from fokkerplanck.particles.boundary import Boundary
from fokkerplanck.particles.kernels.block import Block, Encounters, wrap
from fokkerplanck.particles.kernels.bridges import bessel_gap, hitting_fraction, overshoot
from fokkerplanck.particles.kernels.native import call_stage, inner, routine
from fokkerplanck.particles.kernels.streams import uniform
from fokkerplanck.particles.layout import (
    EDGE,
    FADING,
    LEVEL,
    MIRROR,
    POINT,
    POSITION,
    REACH,
    REGULAR,
    REINJECT,
)
from grids import Array


def wall_routines(block: Block, met: Encounters | None, walls: Boundary) -> Array:
    """Compile what these walls need, and return the addresses for `Encounters.routines`."""
    functions = [
        meet_edge if axis == EDGE else meet_flat if nature == REGULAR else meet_degenerate
        for axis, nature in zip(walls.axis, walls.nature, strict=True)
    ]
    functions += [confine_to_edge] * (EDGE in walls.axis)
    kinds = [numba.typeof(argument) for argument in (block, met, walls, 0, 0, 0.0, 0.0)]
    return np.array([routine(function, *kinds).address for function in functions], np.int64)


def meet_flat(
    block: Block, met: Encounters, walls: Boundary, wall: int, flagged: int, t: float, dt: float
) -> int:
    """A face of the box. Like every routine here, it returns −1 if all is well.

    Otherwise it returns the column of a particle that it cannot reflect for want of noise.
    """
    rows, state, d = block.rows, block.state, len(met.direction)
    axis, sign, place = walls.axis[wall], walls.sign[wall], walls.place[wall]
    hits = 0
    for i in range(flagged):
        before, after, variance = _gaps(rows, met, i, axis, sign, place, dt)
        if after > 0 and before * after > REACH * variance:
            continue
        met.chosen[hits] = i
        met.depths[hits] = overshoot(_chance(block, met.columns[i]), before, after, variance)
        if met.depths[hits] >= 0:
            for j in range(d):
                met.anchors[POINT + j, hits] = met.home[POINT + j, i]
            met.anchors[POINT + axis, hits] = walls.lower[axis] if sign > 0 else walls.upper[axis]
            hits += 1
    probe(block, met, met.anchors, hits, t, dt)
    curved = walls.axis[-1] == EDGE
    for k in range(hits):
        i, column = met.chosen[k], met.columns[met.chosen[k]]
        if curved and not met.anchors[LEVEL, k] > 1e-6 * met.home[LEVEL, i]:
            continue  # the curved wall comes first here, and one crossing must not count twice
        before, after, variance = _gaps(rows, met, i, axis, sign, place, dt)
        if walls.kind[wall] <= REINJECT:
            take(met, i, wall, hitting_fraction(state, before, after, variance))
        elif walls.kind[wall] == MIRROR:
            rows[POSITION + axis, column] = place - sign * after
            rows[POSITION + d // 2 + axis, column] *= -1
        elif variance > 0:
            _push(block, met, walls, wall, k)
        elif met.fates[i] < 0:
            return int(column)
    return -1


def meet_degenerate(
    block: Block, met: Encounters, walls: Boundary, wall: int, flagged: int, t: float, dt: float
) -> int:
    """A fading or singular face. Near it, the step across it is drawn anew."""
    rows, d = block.rows, len(met.direction)
    axis, sign, place = walls.axis[wall], walls.sign[wall], walls.place[wall]
    absorbs = walls.kind[wall] <= REINJECT
    for i in range(flagged):
        column = met.columns[i]
        before, after, variance = _gaps(rows, met, i, axis, sign, place, dt)
        gap = after
        if before * before <= REACH * variance:
            drift = sign * rows[POSITION + 2 * d + axis, column]
            if walls.nature[wall] == FADING:
                gap = bessel_gap(block.state, before, drift, variance, absorbs)
            else:  # by Itô's lemma, the square of this gap has fading noise and a finite drift
                square, drift = before * before, 2 * before * drift + variance
                gap = bessel_gap(block.state, square, drift, 4 * square * variance, absorbs)
                gap = math.copysign(math.sqrt(abs(gap)), gap)
        elif after > 0:
            continue
        if gap < 0 and absorbs:
            take(met, i, wall, uniform(block.state))
        gap = max(gap, 0.0)
        # Axes whose noise is correlated with this one's follow it.
        _shift(rows, column, met, _conormal(met, met.home, i, axis), sign * (gap - after))
        rows[POSITION + axis, column] = place + sign * gap
    return -1


def meet_edge(
    block: Block, met: Encounters, walls: Boundary, wall: int, flagged: int, t: float, dt: float
) -> int:
    """The half-space is the tangent at the point of the wall nearest to the step's start."""
    rows, anchors, d = block.rows, met.anchors, len(met.direction)
    for row in range(len(anchors)):
        for i in range(flagged):
            anchors[row, i] = met.home[row, i]
    for _ in range(2):  # Newton's steps
        for i in range(flagged):
            across = _conormal(met, anchors, i, EDGE)
            for j in range(d if across > 0 else 0):
                moved = anchors[POINT + j, i] - anchors[LEVEL, i] * met.direction[j] / across
                if block.periods[j, 1] == 0:
                    moved = min(max(moved, walls.lower[j]), walls.upper[j])
                anchors[POINT + j, i] = moved
        probe(block, met, anchors, flagged, t, dt)
    for i in range(flagged):
        if _turned(met, i):  # at a corner, whose tangent is anyone's guess
            for row in range(len(anchors)):
                anchors[row, i] = met.home[row, i]
        before = after = anchors[LEVEL, i]
        for j in range(d):
            slope = anchors[POINT + d + j, i]
            before += slope * (met.home[POINT + j, i] - anchors[POINT + j, i])
            after += slope * (rows[POSITION + j, met.columns[i]] - anchors[POINT + j, i])
            met.home[POINT + d + j, i] = slope
        if met.home[LEVEL, i] <= 0:
            before = 0.0
        variance = 2 * dt * _conormal(met, met.home, i, EDGE)
        if not (before >= 0 and variance >= 0):
            continue  # no tangent was found, as in a corner: `confine_to_edge` decides
        depth = overshoot(_chance(block, met.columns[i]), before, after, variance)
        if depth >= 0 and walls.kind[wall] <= REINJECT:
            take(met, i, wall, hitting_fraction(block.state, before, after, variance))
        elif depth > 0:
            met.chosen[i], met.depths[i] = i, depth
            _push(block, met, walls, wall, i)
    return -1


def confine_to_edge(
    block: Block, met: Encounters, walls: Boundary, wall: int, flagged: int, t: float, dt: float
) -> int:
    """Deal with the particles that the wall's curvature has left outside."""
    rows, anchors, d = block.rows, met.anchors, len(met.direction)
    absorbs = walls.kind[wall] <= REINJECT
    for i in range(flagged):
        met.chosen[i] = i
    for attempt in range(3):
        for k in range(flagged):
            for j in range(d):
                anchors[POINT + j, k] = rows[POSITION + j, met.columns[met.chosen[k]]]
        wrap(anchors, POINT, flagged, block.periods)
        probe(block, met, anchors, flagged, t, dt)
        outside = 0
        for k in range(flagged):
            i, column = met.chosen[k], met.columns[met.chosen[k]]
            if anchors[LEVEL, k] >= 0:
                continue
            across = _conormal(met, anchors, k, EDGE)
            if absorbs:
                take(met, i, wall, 1.0)
            elif attempt < 2 and across > 0 and anchors[LEVEL, k] < 0:
                _shift(rows, column, met, across, -2 * anchors[LEVEL, k])
                confine_to_box(block, walls, column)
                met.chosen[outside] = i
                outside += 1
            else:
                for j in range(d):
                    rows[POSITION + j, column] = met.home[POINT + j, i]
        flagged = outside
    return -1


@inner
def confine_to_box(block: Block, walls: Boundary, column: int) -> None:
    """Fold back a particle that one wall has pushed through another."""
    for j in range(len(walls.lower)):
        x, lower, upper = block.rows[POSITION + j, column], walls.lower[j], walls.upper[j]
        if block.periods[j, 1] == 0 and not lower <= x <= upper:
            beyond, width = max(lower - x, x - upper), upper - lower
            if beyond > width:
                beyond = abs(beyond - 2 * width * np.floor(beyond / (2 * width) + 0.5))
            # A point on the wall itself stays as near to it as it can.
            beyond = beyond if beyond > 1e-99 else 0.0
            block.rows[POSITION + j, column] = lower + beyond if x < lower else upper - beyond


@inner
def probe(block: Block, met: Encounters, points: Array, count: int, t: float, dt: float) -> None:
    if count:
        call_stage(met.probe, points, block.normals, met.parameters, count, t, dt)


@inner
def take(met: Encounters, i: int, fate: int, fraction: float) -> None:
    """Of several fates in one step, the earliest counts."""
    if met.fates[i] < 0 or fraction < met.fractions[i]:
        met.fates[i], met.fractions[i] = fate, fraction


@inner
def _chance(block: Block, column: int) -> float:
    """A uniform number. In a tied block it comes from the particle's own last two normals."""
    if block.tied:
        a, b = block.normals[-2, column], block.normals[-1, column]
        return math.exp(-(a * a + b * b) / 2)
    return uniform(block.state)


@inner
def _turned(met: Encounters, i: int) -> bool:
    """Whether the gradients of `inside` at a particle and at its anchor differ in direction."""
    d, overlap = len(met.direction), 0.0
    sizes = _conormal(met, met.anchors, i, EDGE) * _conormal(met, met.home, i, EDGE)
    for j in range(d):
        overlap += met.direction[j] * met.anchors[POINT + d + j, i]
    return overlap * abs(overlap) < 0.8 * sizes


@inner
def _gaps(
    rows: Array, met: Encounters, i: int, axis: int, sign: float, place: float, dt: float
) -> tuple[float, float, float]:
    """The gaps to a flat wall before and after the step, and the step's variance across it."""
    d = len(met.direction)
    diffusivity = met.home[POINT + 2 * d + (axis * (d + 1) if met.full else axis), i]
    before, after = met.home[POINT + axis, i], rows[POSITION + axis, met.columns[i]]
    return sign * (before - place), sign * (after - place), 2 * dt * diffusivity


@inner
def _push(block: Block, met: Encounters, walls: Boundary, wall: int, k: int) -> None:
    i, axis, depth = met.chosen[k], walls.axis[wall], met.depths[k]
    # D on the wall keeps the bias of order dt, unless D degenerates there.
    nearby = _conormal(met, met.home, i, axis)
    across = _conormal(met, met.anchors, k, axis)
    if not 1e-3 * nearby < across < math.inf:
        across = _conormal(met, met.home, i, axis)
    _shift(block.rows, met.columns[i], met, across, walls.sign[wall] * depth)
    leak, d = walls.leak[wall], len(met.direction)
    if axis == EDGE:  # where n is not of unit length
        square = 0.0
        for j in range(d):
            square += met.anchors[POINT + d + j, k] ** 2
        leak *= math.sqrt(square)
    if leak > 0 and uniform(block.state) > math.exp(-leak * depth / across):
        take(met, i, wall, uniform(block.state))


@inner
def _conormal(met: Encounters, points: Array, k: int, axis: int) -> float:
    """Put Dn into `met.direction` and return nᵀDn. n is an axis, or the gradient of `inside`."""
    d = len(met.direction)
    across = 0.0
    for a in range(d):
        total = 0.0
        for b in range(0 if met.full else a, d if met.full else a + 1):
            component = points[POINT + d + b, k] if axis == EDGE else 1.0 * (b == axis)
            total += points[POINT + 2 * d + (a * d + b if met.full else a), k] * component
        met.direction[a] = total
        across += total * (points[POINT + d + a, k] if axis == EDGE else 1.0 * (a == axis))
    return across


@inner
def _shift(rows: Array, column: int, met: Encounters, across: float, distance: float) -> None:
    """Move a particle along the conormal, by `distance` as measured along the normal."""
    for j in range(len(met.direction) if across > 0 else 0):
        rows[POSITION + j, column] += distance * (met.direction[j] / across)
