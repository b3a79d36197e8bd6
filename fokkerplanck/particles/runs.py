"""A problem, a start and output times, ready for any number of runs."""

from concurrent.futures import Executor
from typing import Any

import numpy as np

from fokkerplanck.particles.ensemble import Ensemble
from fokkerplanck.particles.frames import Motion
from fokkerplanck.particles.origins import Supply
from fokkerplanck.particles.program import Program
from fokkerplanck.particles.recorders import Paths, Recorder
from fokkerplanck.particles.schedule import Schedule
from fokkerplanck.particles.schemes import SCHEMES
from fokkerplanck.particles.workers import record
from fokkerplanck.problem import Absorbing, Grid, Problem
from fokkerplanck.problem.moving import fix_walls
from grids import Array


class Runner:
    """`gradient` and `tied` are as for `Program`."""

    def __init__(
        self,
        problem: Problem,
        start: Any,
        times: Array,
        t0: float,
        method: str = "euler",
        gradient: Any = None,
        tied: bool = False,
    ) -> None:
        if not isinstance(method, str) or method not in SCHEMES:
            raise ValueError(f"unknown method {method!r}; use {', '.join(map(repr, SCHEMES))}")
        if isinstance(problem.domain, Grid) and problem.domain.radial:
            raise ValueError(
                "particles do not run on a radial mesh. Use Cartesian axes, or put the drift of "
                "the geometry, D/r or 2D/r, in an SDE on a Box."
            )
        self.times, self.t0, span = times, t0, (t0, float(times.max()))
        motion = None
        if problem.box.moving:
            drains = all(isinstance(wall, Absorbing) for wall in problem.walls.values())
            fixed, frame = fix_walls(problem, *span, may_meet=drains and not problem.source)
            problem, motion = fixed, Motion(problem, frame)
        self.supply = Supply(start, problem, span)
        points = self.supply.glimpse()
        self.program = Program(problem, points, span, SCHEMES[method], gradient, tied, motion)

    def record(
        self,
        recorder: Recorder,
        schedule: Schedule,
        particles: int,
        generator: np.random.Generator,
        executor: Executor | None = None,
    ) -> None:
        record(recorder, self.program, self.supply, schedule, particles, generator, executor)

    def paths(
        self,
        schedule: Schedule,
        particles: int,
        generator: np.random.Generator,
        executor: Executor | None = None,
    ) -> Paths:
        """The particles at the stops of `schedule`."""
        problem = self.program.problem
        shape = len(schedule.stops), problem.box.dimension
        paths = Paths(*shape, self.t0, bool(problem.source), problem.loses_mass, particles)
        self.record(paths, schedule, particles, generator, executor)
        return paths

    def ensemble(
        self,
        schedule: Schedule,
        particles: int,
        generator: np.random.Generator,
        executor: Executor | None = None,
    ) -> Ensemble:
        """The particles at `times`, for which `schedule` was made."""
        paths, box = self.paths(schedule, particles, generator, executor), self.program.problem.box
        births, exit_times, exit_codes = paths.events
        return Ensemble(
            self.times,
            paths.positions,
            exit_times,
            exit_codes,
            self.program.causes,
            schedule.dt,
            box.names,
            self.program.compiled,
            birth_times=births,
            weight=self.supply.mass / particles,
            periods={
                name: float(np.ptp(box.bounds[box.names.index(name)])) for name in box.periodic
            },
        )
