"""Walls that move. Particles are kept in the coordinate y in which the walls stand still.

Each step is taken in the user's own coordinate, with the user's own functions, so that it can
be compiled and owes nothing to the grid's change of variable.
"""

from typing import Any, NamedTuple

import numpy as np

from fokkerplanck.particles.calculus import Calculus, Differences, elementwise
from fokkerplanck.particles.equation import Equation, Move, interior
from fokkerplanck.problem import Coefficient, Problem
from fokkerplanck.problem.moving import Frame
from grids import Array


class Motion(NamedTuple):
    """The user's problem, and the frame in which its walls are fixed."""

    problem: Problem
    frame: Frame

    def walls(self) -> list[Coefficient]:
        """Where each wall is."""
        box = self.problem.box
        ends = [end for end in box.moving or () if callable(end) or np.isfinite(end)]
        return [
            Coefficient(_of_time(end) if callable(end) else end, f"the wall {name}", box).scalar()
            for name, end in zip(box.wall_names, ends, strict=True)
        ]


def _of_time(function: Any) -> Any:
    return lambda t: function(t)


class MovingEquation(Equation):
    """What a step and a probe need of `fixed`, worked out from the problem in `motion`."""

    def __init__(
        self,
        fixed: Problem,
        gradient: Coefficient | None,
        motion: Motion,
        ends: list[Coefficient],
        calculus: Calculus,
    ) -> None:
        super().__init__(fixed, calculus)
        if isinstance(calculus, Differences):
            calculus = Differences(*interior(motion.problem.box))
        self.own, self.anchor = Equation(motion.problem, calculus, gradient), motion.frame.anchor
        self.ends = ends

    def step(self, move: Move, x: Array, t: Any, dt: Any, normals: Array) -> tuple[Array, Array]:
        place = self.calculus.pin(self._place(x, t))
        drift, kick = move(self.own, place, t, dt, normals)
        wall, stretch = self._walls(x, t + dt)
        return self.anchor + (place + drift - wall) / stretch - x, kick / stretch

    def diffusion(self, x: Array, t: Any) -> Array:
        return np.asarray(self.own.diffusion(self._place(x, t), t) / self._walls(x, t)[1] ** 2)

    def killing(self, x: Array, t: Any) -> Array:
        return self.own.killing(self._place(x, t), t)

    def _place(self, y: Array, t: Any) -> Array:
        wall, stretch = self._walls(y, t)
        return np.asarray(wall + (y - self.anchor) * stretch)

    def _walls(self, y: Array, t: Any) -> tuple[Array, Any]:
        """Where the first wall is, and dx/dy."""
        first, *other = (self.calculus.evaluate(end, y, t) for end in self.ends)
        if not other:
            return first, 1.0
        # Once absorbing walls have met, this throws any particle that is left through one.
        stretch = (other[0] - first) / np.ptp(self.problem.box.bounds)
        return first, elementwise(np.maximum, stretch, 1e-9)
