"""The loop that takes one block of particles through all its steps while it sits in cache."""

import math

from fokkerplanck.particles.boundary import Boundary
from fokkerplanck.particles.kernels.block import Block, Encounters, Record, wrap
from fokkerplanck.particles.kernels.native import call_routine, call_stage, inner, kernel
from fokkerplanck.particles.kernels.streams import fill_normals
from fokkerplanck.particles.kernels.walls import (
    confine_to_box,
    probe,
    take,
)
from fokkerplanck.particles.layout import (
    ALIVE,
    BLOWN_UP,
    CLOCK,
    CULPRIT,
    DONE,
    FINISHED,
    FIRST,
    FLAG,
    HAZARD,
    HUGE,
    LEG,
    NOISELESS,
    POINT,
    POSITION,
    REFILL,
    REINJECT,
    SIZE,
    STEP,
    STOPPED,
)
from grids import Array


@kernel
def advance(
    block: Block,
    met: Encounters | None,
    walls: Boundary,
    stage: int,
    parameters: Array,
    record: Record,
    cursor: Array,
) -> int:
    """Go on from `cursor` until the run ends or needs Python, and say which.

    Without `met`, numba leaves the walls out, which shortens the first compilation.
    """
    rows, knots, steps = block.rows, record.knots, record.steps
    while cursor[LEG] < len(steps):
        leg = cursor[LEG]
        dt = (knots[leg + 1] - knots[leg]) / steps[leg]
        while cursor[STEP] < steps[leg] and cursor[ALIVE]:
            t, count, status = knots[leg] + cursor[STEP] * dt, cursor[ALIVE], FINISHED
            fill_normals(block.state, block.bits, block.halves, block.normals, count)
            flags = call_stage(stage, rows, block.normals, parameters, count, t, dt)
            if flags < 0 or record.stop[0]:
                return STOPPED
            if flags:
                if met is None:
                    while not rows[FLAG, cursor[CULPRIT]]:
                        cursor[CULPRIT] += 1
                    return BLOWN_UP
                status = _settle(block, met, walls, record, cursor, t, dt)
                if status > REFILL:
                    return status
            wrap(rows, POSITION, count, block.periods)
            cursor[STEP] += 1
            cursor[DONE] += 1
            if status == REFILL:
                return status
        if record.slots[leg + 1] >= 0:
            _write(block, record.positions[record.slots[leg + 1]], cursor)
        cursor[LEG], cursor[STEP] = leg + 1, 0
    return FINISHED


@inner
def _write(block: Block, positions: Array, cursor: Array) -> None:
    for j in range(len(block.periods)):
        for i in range(cursor[SIZE] if cursor[ALIVE] < cursor[SIZE] else 0):
            positions[cursor[FIRST] + i, j] = math.nan
        for i in range(cursor[ALIVE]):
            positions[block.identities[i], j] = block.rows[POSITION + j, i]


@inner
def _settle(
    block: Block,
    met: Encounters,
    walls: Boundary,
    record: Record,
    cursor: Array,
    t: float,
    dt: float,
) -> int:
    """Decide what became of the flagged particles."""
    rows, d, count = block.rows, len(block.periods), len(walls.axis)
    flagged = 0
    for column in range(cursor[ALIVE]):
        met.columns[flagged] = column
        flagged += rows[FLAG, column] != 0
    for i in range(flagged):
        column = cursor[CULPRIT] = met.columns[i]
        for j in range(d):
            if not (abs(rows[POSITION + j, column]) < HUGE and rows[HAZARD, column] >= 0):
                return BLOWN_UP
            met.home[POINT + j, i] = rows[POSITION + d + j, column]
        met.fates[i] = -1
        if rows[CLOCK, column] <= 0:
            fraction = 1 + rows[CLOCK, column] / rows[HAZARD, column]
            take(met, i, count, fraction if fraction > 0 else 0.0)
    if count:
        probe(block, met, met.home, flagged, t, dt)
    for wall in range(count):
        culprit = call_routine(met.routines[wall], (block, met, walls, wall, flagged, t, dt))
        if culprit >= 0:
            cursor[CULPRIT] = culprit
            return NOISELESS
    for i in range(flagged):
        confine_to_box(block, walls, met.columns[i])
    if len(met.routines) > count:
        call_routine(met.routines[count], (block, met, walls, count - 1, flagged, t, dt))
    return _retire(block, met, walls, record, cursor, flagged, t, dt)


@inner
def _retire(
    block: Block,
    met: Encounters,
    walls: Boundary,
    record: Record,
    cursor: Array,
    flagged: int,
    t: float,
    dt: float,
) -> int:
    """Put back or remove the particles that were taken."""
    rows, d, status = block.rows, len(block.periods), FINISHED
    # Backwards, so that the last column, which fills the hole, has been dealt with.
    for i in range(flagged - 1, -1, -1):
        fate, column = met.fates[i], met.columns[i]
        if fate < 0:
            continue
        if fate < len(walls.kind) and walls.kind[fate] == REINJECT and rows[CLOCK, column] > 0:
            met.stock[fate] -= 1
            for j in range(d):
                rows[POSITION + j, column] = met.spares[fate, met.stock[fate], j]
            if met.stock[fate] < cursor[ALIVE]:
                status = REFILL
            continue
        if fate < len(walls.kind) and walls.kind[fate] == REINJECT:
            fate = len(walls.kind)  # put back, but killed within the same step
        record.exit_times[block.identities[column]] = t + met.fractions[i] * dt
        record.exit_codes[block.identities[column]] = fate
        cursor[ALIVE] -= 1
        block.identities[column] = block.identities[cursor[ALIVE]]
        for row in range(POSITION + d):
            rows[row, column] = rows[row, cursor[ALIVE]]
    return status
