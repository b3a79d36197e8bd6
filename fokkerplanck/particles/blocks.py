"""Some blocks of particles, carried through a whole run on one thread.

A block has a fixed size and its own random streams, so its paths do not depend on which
thread or machine takes it.
"""

from typing import NamedTuple

import numpy as np

from fokkerplanck.particles.failures import explain
from fokkerplanck.particles.kernels.block import Record
from fokkerplanck.particles.layout import (
    ALIVE,
    BLOWN_UP,
    BORN,
    CLOCK,
    CULPRIT,
    DONE,
    FINISHED,
    LEG,
    POSITION,
    REFILL,
    SIZE,
    STEP,
)
from fokkerplanck.particles.program import Program
from fokkerplanck.particles.recorders import Recorder
from fokkerplanck.particles.schedule import Schedule
from grids import Array

BUFFER = 1 << 16  # coordinates that are kept before a recorder gets them


class Share(NamedTuple):
    """Consecutive blocks: where and when their particles begin, and each block's streams."""

    first: int
    points: Array
    births: Array
    states: Array


class Carrier:
    """Takes a `share` through a run. Another thread may read `done`, or set `stop[0]`."""

    def __init__(self, program: Program, schedule: Schedule, share: Share, stop: Array) -> None:
        self.program, self.schedule, self.share, self.stop = program, schedule, share, stop
        # Longer than it need be, so that two threads never write to one cache line.
        self.cursor = np.zeros(24, np.int64)

    @property
    def done(self) -> float:
        """In blocks."""
        return float(self.cursor[DONE] / max(self.schedule.total, 1))

    def fill(self, recorder: Recorder) -> Recorder:
        program, schedule, share = self.program, self.schedule, self.share
        width, d, legs = program.width, program.problem.box.dimension, len(schedule.steps)
        self.block, self.met = program.workspace()
        window = max(1, min(legs, BUFFER // (width * d)))
        self.record = record = Record(
            knots=schedule.knots,
            steps=schedule.steps,
            births=np.empty(width),
            positions=np.empty((window, width, d)),
            exit_times=np.empty(width),
            exit_codes=np.empty(width, np.int32),
            stop=self.stop,
        )
        ends = [0, *range(window, legs, window), legs]
        order = np.argsort(schedule.stops)
        groups = np.split(order, schedule.stops[order].searchsorted(ends[:-1], side="right"))
        slots, total = (schedule.stops - 1) % window, schedule.total
        for number, state in enumerate(share.states):
            columns = slice(number * width, min((number + 1) * width, len(share.points)))
            points, births = share.points[columns], share.births[columns]
            size = self._load(points, births, state)
            if len(groups[0]):
                present = np.where(births[:, None] > schedule.knots[0], np.nan, points)
                recorder.take(groups[0], columns, present[None].repeat(len(groups[0]), axis=0))
            for end, rows in zip(ends[1:], groups[1:], strict=True):
                if not self._advance(end):
                    return recorder
                positions = record.positions[slots[rows], :size]
                if program.motion and len(rows):
                    times = schedule.knots[schedule.stops[rows], None, None]
                    positions = program.motion.frame.to_moving(positions, times)
                recorder.take(rows, columns, positions)
            if not (share.first or number or program.step.smooth):
                reached = self.block.rows[POSITION : POSITION + d, :size]
                program.look_for_jumps(points[0], reached, schedule.knots[-1])
            recorder.close(columns, births, record.exit_times[:size], record.exit_codes[:size])
            self.cursor[DONE] = (number + 1) * total
        return recorder

    def _load(self, points: Array, births: Array, state: Array) -> int:
        program, block, record = self.program, self.block, self.record
        size, d = points.shape
        born, order = size, np.arange(size)
        if program.problem.source:
            born, order = 0, np.argsort(births, kind="stable")
            points, record.births[:size] = points[order], births[order]
        self.cursor[[SIZE, BORN, ALIVE, LEG, STEP, CULPRIT]] = size, born, born, 0, 0, 0
        block.state[:], block.identities[:size] = state, order
        block.rows[POSITION : POSITION + d, :size] = program.admit(points)
        record.exit_times[:], record.exit_codes[:] = np.inf, -1
        if self.met and (program.problem.killing or program.returns):
            self.generator = np.random.default_rng(state[:2])
            block.rows[CLOCK, :size] = self.generator.exponential(size=size)
            self.met.stock[:] = 0
        return int(size)

    def _advance(self, legs: int) -> bool:
        """False if the run was stopped."""
        program, block, met, cursor = self.program, self.block, self.met, self.cursor
        status = REFILL
        while status == REFILL:
            for wall, start in program.returns.items():
                assert met
                if met.stock[wall] < cursor[SIZE]:
                    met.stock[wall] = count = met.spares.shape[1]
                    met.spares[wall] = program.admit(start.draw(count, self.generator)).T
            status = program.advance(block, met, self.record, cursor, legs)
        if program.raised:
            raise program.raised[0]
        if status >= BLOWN_UP:
            leg, knots, d = cursor[LEG], self.schedule.knots, len(block.periods)
            dt = (knots[leg + 1] - knots[leg]) / self.schedule.steps[leg]
            before = block.rows[POSITION + d : POSITION + 2 * d, [cursor[CULPRIT]]]
            raise explain(status, program.problem, before, knots[leg] + cursor[STEP] * dt, dt)
        return status == FINISHED
