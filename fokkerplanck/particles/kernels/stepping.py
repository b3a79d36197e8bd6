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
    BORN,
    CLOCK,
    CULPRIT,
    DONE,
    FINISHED,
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
    legs: int,
) -> int:
    """Go on from `cursor` until `legs` are done or the run needs Python, and say which.

    Without `met`, numba leaves the walls out, which shortens the first compilation.
    """
    rows, knots, steps = block.rows, record.knots, record.steps
    while cursor[LEG] < legs:
        leg = cursor[LEG]
        dt = (knots[leg + 1] - knots[leg]) / steps[leg]
        while cursor[STEP] < steps[leg] and (cursor[ALIVE] or cursor[BORN] < cursor[SIZE]):
            t, status = knots[leg] + cursor[STEP] * dt, FINISHED
            _admit(block, record, cursor, t + dt / 2)
            count = cursor[ALIVE]
            _shake(block, count, cursor[SIZE] if block.tied else count)
            flags = call_stage(stage, rows, block.normals, parameters, count, t, dt) if count else 0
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
        _admit(block, record, cursor, knots[leg + 1])
        _write(block, record.positions[leg % len(record.positions)], cursor)
        cursor[LEG], cursor[STEP] = leg + 1, 0
    return FINISHED


@inner
def _admit(block: Block, record: Record, cursor: Array, t: float) -> None:
    """Let in the particles that are born by the time `t`."""
    while cursor[BORN] < cursor[SIZE] and record.births[cursor[BORN]] <= t:
        _move(block, cursor[BORN], cursor[ALIVE])
        cursor[BORN] += 1
        cursor[ALIVE] += 1


@inner
def _shake(block: Block, count: int, drawn: int) -> None:
    fill_normals(block.state, block.bits, block.halves, block.normals, drawn)
    # In place: a particle only ever moves to an earlier column.
    for row in range(len(block.normals) if count < drawn else 0):
        for i in range(count):
            block.normals[row, i] = block.normals[row, block.identities[i]]


@inner
def _move(block: Block, column: int, target: int) -> None:
    block.identities[target] = block.identities[column]
    for row in range(POSITION + len(block.periods)):
        block.rows[row, target] = block.rows[row, column]


@inner
def _write(block: Block, positions: Array, cursor: Array) -> None:
    for j in range(len(block.periods)):
        for i in range(cursor[SIZE] if cursor[ALIVE] < cursor[SIZE] else 0):
            positions[i, j] = math.nan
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
            if met.stock[fate] < cursor[SIZE]:
                status = REFILL
            continue
        if fate < len(walls.kind) and walls.kind[fate] == REINJECT:
            fate = len(walls.kind)  # put back, but killed within the same step
        record.exit_times[block.identities[column]] = t + met.fractions[i] * dt
        record.exit_codes[block.identities[column]] = fate
        cursor[ALIVE] -= 1
        _move(block, cursor[ALIVE], column)
    return status
