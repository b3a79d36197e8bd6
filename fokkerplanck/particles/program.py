"""Everything that the compiled loop needs to know about one problem."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np

from fokkerplanck.particles import stages
from fokkerplanck.particles.boundary import read_boundary
from fokkerplanck.particles.calculus import Calculus, Differences
from fokkerplanck.particles.equation import Equation, interior
from fokkerplanck.particles.failures import (
    JumpError,
    check_coefficients,
    check_continuity,
    read_gradient,
)
from fokkerplanck.particles.formulas import Formula, probe, step_formula
from fokkerplanck.particles.frames import Motion, MovingEquation
from fokkerplanck.particles.kernels import streams
from fokkerplanck.particles.kernels.block import Block, Encounters, Record
from fokkerplanck.particles.kernels.stepping import advance
from fokkerplanck.particles.kernels.walls import wall_routines
from fokkerplanck.particles.layout import CLOCK, POINT, POSITION
from fokkerplanck.particles.origins import Origin
from fokkerplanck.particles.schemes import Scheme
from fokkerplanck.problem import Absorbing, Problem
from grids import Array

PADDING = 8  # keeps the rows of a block out of each other's cache sets
SPARES = 4  # points drawn at a time for each particle that a wall may have to put back


class Program:
    """`problem`, made ready for particles that begin near `points` and run over the times `span`.

    If `tied`, each particle's noise depends on the seed alone, so that two runs can share it.
    With a `motion`, `problem` is the user's in the frame of its walls.

    Attributes
    ----------
    width
        The number of particles in a block.
    compiled
        Whether the step is machine code.
    cost
        Roughly what a step of one particle costs, a compiled one in 1D being 1.
    order
        Of the bias in the time step.
    returns
        The start of each wall that puts particles back, by the wall's number.
    """

    def __init__(
        self,
        problem: Problem,
        points: Array,
        span: tuple[float, float],
        scheme: Scheme,
        gradient: Any = None,
        tied: bool = False,
        motion: Motion | None = None,
    ) -> None:
        self._arguments = problem, points, span, scheme, gradient, tied, motion
        d, self._tied, self.motion = problem.box.dimension, tied, motion
        self.problem, self.scheme, self.limits = problem, scheme, interior(problem.box)
        points = self.admit(points)
        check_coefficients(problem, points, span[0])
        # Scattered, so that what is wrong cannot look right by a symmetry of the start.
        scatter = np.random.default_rng(0).uniform(-0.5, 0.5, (d, 7))
        some = points[:, :7]
        self._samples = self.admit((some + scatter * np.where(abs(some) > 1e-90, some, 1.0)).T)
        self._instant = span[0] + 0.37 * (span[1] - span[0])
        own = motion.problem if motion else problem
        gradient = read_gradient(gradient, own, self._samples, self._instant)
        self.equation = Equation(problem, Differences(*self.limits), None if motion else gradient)
        self._bind: Callable[[Calculus], Equation] = (
            partial(MovingEquation, problem, gradient, motion, motion.walls())
            if motion
            else partial(Equation, problem, gradient=gradient)
        )
        if scheme.check:
            scheme.check(Equation(own, self.equation.calculus), self._samples, span)
        self._normals = scheme.normals(self.equation.sources)
        self.returns = {
            number: Origin(wall.reinject, problem)
            for number, wall in enumerate(problem.walls.values())
            if isinstance(wall, Absorbing) and wall.reinject is not None
        }
        walls = {} if scheme.confines else problem.walls
        self.boundary = read_boundary(self.equation, walls, points, span)
        self.causes = (*walls, "killing")
        self._full = not problem.dynamics.diagonal
        self._block_height = POSITION + 3 * d
        self._probe_height = POINT + 2 * d + (d * d if self._full and walls else d)

        step = step_formula(self.boundary, scheme.move)
        size = self.equation.sources if tied else d
        self.width = 1024 if size <= 2 else 512 if size <= 8 else 128
        fast = self._compiled(step, POSITION)
        self.compiled = fast is not None
        self.cost = d * (40 if not fast or fast.tabulated else 3 if walls else 1)
        if not (self.compiled or tied):
            self.width *= 8  # to hide what Python costs a step
        self.step = self._probe = fast or self._interpreted(step, self._block_height)
        plain = self.step.smooth and not (walls or problem.killing or problem.source)
        self.order: float = scheme.order if plain else 1
        if scheme.confines and (problem.inside or (problem.walls and self._full)):
            self.order = 0.5  # as many proposals are rejected there, however short the step
        self._routines, self._loop = np.zeros(0, np.int64), None
        if walls:
            fast = self._compiled(probe, POINT)
            self._probe = fast or self._interpreted(probe, self._probe_height)
            self._routines = wall_routines(*self.workspace(), self.boundary)

    def __reduce__(self) -> tuple[Any, ...]:
        return Program, self._arguments

    def advance(
        self, block: Block, met: Encounters | None, record: Record, cursor: Array, legs: int
    ) -> int:
        """See `stepping.advance`."""
        step = self.step
        arguments = block, met, self.boundary, step.address, step.parameters, record, cursor, legs
        # Once only: numba takes as long to find these types as a block takes for 200 steps.
        loop = self._loop = self._loop or advance.compile(tuple(map(numba.typeof, arguments)))  # type: ignore[attr-defined]
        return int(loop(*arguments))

    def look_for_jumps(self, origin: Array, reached: Array, t: float) -> None:
        """Only a Metropolis test feels a jump, and it then converges more slowly."""
        try:
            check_continuity(self.problem, origin, reached, t)
        except JumpError:
            if not self.scheme.confines:
                raise
            self.order = 0.5

    def fingerprint(self) -> Array:
        """Some values of every function, by which two copies of the problem can be compared."""
        functions = [*self.problem.coefficients, *self.equation.given.values(), self.problem.inside]
        values = [f(self._samples, self._instant, checked=False) for f in functions if f]
        return np.concatenate(values, axis=None)

    @property
    def raised(self) -> list[BaseException]:
        """What the user's functions have raised during runs."""
        return [*self.step.failures, *self._probe.failures]

    def admit(self, points: Array) -> Array:
        """Points (n, d) as rows (d, n) that are off the walls."""
        return np.asarray(np.minimum(np.maximum(points, self.limits[0]), self.limits[1]).T)

    def workspace(self) -> tuple[Block, Encounters | None]:
        """The memory for one thread."""
        box, walls, stride = self.problem.box, len(self.boundary.axis), self.width + PADDING
        periods = [
            (lower, upper - lower) if name in box.periodic else (0.0, 0.0)
            for name, (lower, upper) in zip(box.names, box.bounds, strict=True)
        ]
        bits = _aligned(np.uint64, streams.STREAMS)
        block = Block(
            rows=_aligned(np.float64, self._block_height, stride),
            identities=np.empty(stride, np.int64),
            state=_aligned(np.uint64, streams.STATE),
            bits=bits,
            halves=bits.view(np.int32),
            normals=_aligned(np.float32, self._normals + 2 * self._tied, stride),
            periods=np.array(periods),
            tied=self._tied,
        )
        block.rows[CLOCK] = 1.0  # which never runs down unless there is killing
        if not (walls or self.problem.killing):
            return block, None
        return block, Encounters(
            columns=np.empty(stride, np.int64),
            home=np.zeros((self._probe_height, stride)),
            fates=np.empty(stride, np.int64),
            fractions=np.empty(stride),
            chosen=np.empty(stride, np.int64),
            anchors=np.zeros((self._probe_height, stride)),
            depths=np.empty(stride),
            direction=np.empty(box.dimension),
            routines=self._routines,
            probe=self._probe.address,
            parameters=self._probe.parameters,
            full=self._full,
            spares=np.empty((walls, SPARES * self.width if self.returns else 0, box.dimension)),
            stock=np.zeros(walls, np.int64),
        )

    def _compiled(self, formula: Formula, first: int) -> stages.Stage | None:
        """For a formula whose coordinates begin at row `first`."""
        samples = np.concatenate([np.ones((first, self._samples.shape[1])), self._samples])
        return stages.compiled(
            formula, self._bind, samples, self._normals, self._instant, self.width + PADDING
        )

    def _interpreted(self, formula: Formula, height: int) -> stages.Stage:
        equation = self._bind(self.equation.calculus)
        return stages.interpreted(formula, equation, height, self._normals, self.width + PADDING)


def _aligned(dtype: type, *shape: int) -> Array:
    """Zeros that begin on a cache line, so that no vector store is split over two."""
    size = math.prod(shape)
    memory: Array = np.zeros(size + 16, dtype)
    return memory[-memory.ctypes.data % 64 // memory.itemsize :][:size].reshape(shape)
