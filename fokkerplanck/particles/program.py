"""Everything that the compiled loop needs to know about one problem."""

import math

import numpy as np

from fokkerplanck.particles import stages
from fokkerplanck.particles.boundary import interior, read_boundary
from fokkerplanck.particles.calculus import Differences
from fokkerplanck.particles.equation import Equation
from fokkerplanck.particles.failures import check_coefficients, check_continuity
from fokkerplanck.particles.formulas import Formula, probe_formula, step_formula
from fokkerplanck.particles.kernels import streams
from fokkerplanck.particles.kernels.block import Block, Encounters
from fokkerplanck.particles.kernels.walls import wall_routines
from fokkerplanck.particles.layout import CLOCK, POINT, POSITION
from fokkerplanck.particles.origins import Origin
from fokkerplanck.particles.schemes import Scheme
from fokkerplanck.problem import Absorbing, Problem
from grids import Array

PADDING = 8  # keeps the rows of a block out of each other's cache sets
SPARES = 4  # points drawn at a time for each particle that a wall may have to put back


class Program:
    """`problem`, made ready for particles that leave `start` and run over the times `span`.

    Attributes
    ----------
    width
        The number of particles in a block.
    compiled
        Whether the step is machine code.
    cost
        Roughly what a step of one particle costs, a compiled one in 1D being 1.
    returns
        The start of each wall that puts particles back, by the wall's number.
    """

    def __init__(
        self, problem: Problem, start: Origin, span: tuple[float, float], scheme: Scheme
    ) -> None:
        d = problem.box.dimension
        self.problem, self.start, self.limits = problem, start, interior(problem.box)
        self.equation = Equation(problem, Differences(*self.limits))
        self.returns = {
            number: Origin(wall.reinject, problem)
            for number, wall in enumerate(problem.walls.values())
            if isinstance(wall, Absorbing) and wall.reinject is not None
        }
        points = self.admit(start.draw(64, np.random.default_rng(0)))
        check_coefficients(problem, points, span[0])
        check_continuity(problem, points, span[0])
        self.boundary = read_boundary(problem, points, span)
        self._full = not problem.dynamics.diagonal
        self._block_height = POSITION + 3 * d
        self._probe_height = POINT + 2 * d + (d * d if self._full and problem.walls else d)

        step = step_formula(problem, self.boundary, scheme)
        self.width = 1024 if d <= 2 else 512 if d <= 8 else 128
        fast = self._compiled(step, POSITION, points, span)
        self.compiled = fast is not None
        self.cost = d * ((3 if problem.walls else 1) if self.compiled else 20)
        if not self.compiled:
            self.width *= 8  # to hide what Python costs a step
        self.step = self._probe = fast or self._interpreted(step, self._block_height)
        self._routines = np.zeros(0, np.int64)
        if problem.walls:
            probe = probe_formula(problem)
            fast = self._compiled(probe, POINT, points, span)
            self._probe = fast or self._interpreted(probe, self._probe_height)
            self._routines = wall_routines(*self.workspace(), self.boundary)

    @property
    def raised(self) -> list[BaseException]:
        """What the user's functions have raised during runs."""
        return [*self.step.failures, *self._probe.failures]

    def admit(self, points: Array) -> Array:
        """Points (n, d) as rows (d, n) that are off the walls."""
        return np.asarray(np.minimum(np.maximum(points, self.limits[0]), self.limits[1]).T)

    def workspace(self) -> tuple[Block, Encounters | None]:
        """The memory for one thread."""
        box, walls, stride = self.problem.box, len(self.problem.walls), self.width + PADDING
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
            normals=_aligned(np.float32, self.equation.sources, stride),
            periods=np.array(periods),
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

    def _compiled(
        self, formula: Formula, first: int, points: Array, span: tuple[float, float]
    ) -> stages.Stage | None:
        """For a formula whose coordinates begin at row `first`."""
        # Scattered, so that a wrong trace cannot agree by a symmetry of the start.
        x = points[:, :7]
        scatter = np.random.default_rng(0).uniform(-0.5, 0.5, x.shape)
        x = self.admit((x + scatter * np.where(np.abs(x) > 1e-90, x, 1.0)).T)
        samples = np.concatenate([np.ones((first, x.shape[1])), x])
        t = span[0] + 0.37 * (span[1] - span[0])
        return stages.compiled(formula, samples, self.equation.sources, t, self.width + PADDING)

    def _interpreted(self, formula: Formula, height: int) -> stages.Stage:
        calculus, sources = self.equation.calculus, self.equation.sources
        return stages.interpreted(formula, calculus, height, sources, self.width + PADDING)


def _aligned(dtype: type, *shape: int) -> Array:
    """Zeros that begin on a cache line, so that no vector store is split over two."""
    size = math.prod(shape)
    memory: Array = np.zeros(size + 16, dtype)
    return memory[-memory.ctypes.data % 64 // memory.itemsize :][:size].reshape(shape)
