"""A run, cut into blocks of particles.

The blocks have a fixed size and their own random streams, so the paths do not depend on which
thread takes which.
"""

import numpy as np

from fokkerplanck.particles.ensemble import Ensemble
from fokkerplanck.particles.failures import explain
from fokkerplanck.particles.kernels import streams
from fokkerplanck.particles.kernels.block import Block, Encounters, Record
from fokkerplanck.particles.kernels.stepping import advance
from fokkerplanck.particles.layout import (
    ALIVE,
    BLOWN_UP,
    CLOCK,
    CULPRIT,
    DONE,
    FIRST,
    LEG,
    POSITION,
    REFILL,
    SIZE,
    STEP,
)
from fokkerplanck.particles.program import Program
from fokkerplanck.particles.schedule import Schedule
from fokkerplanck.particles.threads import on_threads, thread_count
from grids import Array


def run(
    program: Program,
    times: Array,
    schedule: Schedule,
    particles: int,
    generator: np.random.Generator,
) -> Ensemble:
    """The particles at `times`, which are those of ``schedule.stops``."""
    box, job = program.problem.box, _Job(program, schedule, particles, generator)
    if schedule.total:
        # A function that NumPy runs holds the GIL, and need not be safe to share.
        threads = min(thread_count() if program.compiled else 1, len(job.cursors))
        on_threads(job.work, threads, job.done, job.halt)
    _, _, slots, positions, exit_times, exit_codes, _ = job.record
    for row, knot in enumerate(schedule.stops):
        if knot == 0:
            positions[row] = job.origins
        elif slots[knot] != row:
            positions[row] = positions[slots[knot]]
    causes = (*program.problem.walls, "killing")
    return Ensemble(
        times, positions, exit_times, exit_codes, causes, schedule.dt, box.names, program.compiled
    )


class _Job:
    """What the threads of one run share."""

    def __init__(
        self, program: Program, schedule: Schedule, particles: int, generator: np.random.Generator
    ) -> None:
        self.program, self.schedule = program, schedule
        firsts = np.arange(0, particles, program.width)
        # Wider than it need be, so that two threads never write to one cache line.
        self.cursors = np.zeros((len(firsts), 24), np.int64)
        self.cursors[:, FIRST] = firsts
        self.cursors[:, SIZE] = self.cursors[:, ALIVE] = np.diff(firsts, append=particles)
        self.states = streams.seeded(generator, len(firsts))
        self.origins = program.start.draw(particles, generator)
        self.queue = iter(range(len(firsts)))
        slots = np.full(len(schedule.knots), -1)
        slots[schedule.stops] = np.arange(len(schedule.stops))
        self.record = Record(
            knots=schedule.knots,
            steps=schedule.steps,
            slots=slots,
            positions=np.empty((len(schedule.stops), particles, program.problem.box.dimension)),
            exit_times=np.full(particles, np.inf),
            exit_codes=np.full(particles, -1, np.int32),
            stop=np.zeros(1, bool),
        )

    def work(self) -> None:
        """Take blocks until none is left."""
        block, met = self.program.workspace()
        for number in self.queue:
            if not self.record.stop[0]:
                self._carry(number, block, met)

    def done(self) -> float:
        return float(self.cursors[:, DONE].mean() / self.schedule.total)

    def halt(self) -> None:
        self.record.stop[0] = True

    def _carry(self, number: int, block: Block, met: Encounters | None) -> None:
        program, cursor, d = self.program, self.cursors[number], len(block.periods)
        first, size = cursor[FIRST], cursor[SIZE]
        block.state[:] = self.states[number]
        block.identities[:size] = np.arange(first, first + size)
        block.rows[POSITION : POSITION + d, :size] = program.admit(self.origins[first:][:size])
        if program.problem.killing or program.returns:
            generator = np.random.default_rng(block.state[:2])
            block.rows[CLOCK, :size] = generator.exponential(size=size)
        stage, status = program.step, REFILL
        while status == REFILL:
            for wall, start in program.returns.items():
                assert met
                if met.stock[wall] < size or not cursor[DONE]:
                    met.stock[wall] = count = met.spares.shape[1]
                    met.spares[wall] = program.admit(start.draw(count, generator)).T
            status = advance(
                block, met, program.boundary, stage.address, stage.parameters, self.record, cursor
            )
        if program.raised:
            raise program.raised[0]
        if status >= BLOWN_UP:
            leg, knots = cursor[LEG], self.schedule.knots
            dt = (knots[leg + 1] - knots[leg]) / self.schedule.steps[leg]
            before = block.rows[POSITION + d : POSITION + 2 * d, [cursor[CULPRIT]]]
            raise explain(status, program.problem, before, knots[leg] + cursor[STEP] * dt, dt)
        cursor[DONE] = self.schedule.total
