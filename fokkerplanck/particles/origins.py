"""Where particles begin."""

from typing import Any

import numpy as np

from fokkerplanck.problem import Point, Problem
from fokkerplanck.results.laws import is_scipy_law
from fokkerplanck.results.starts import check_start, read_start
from grids import Array

BATCH = 1 << 20  # numbers drawn at a time
LEAST_INSIDE = 0.1, 1e-3  # of a scipy law, and of a density that fills the bounding box


class Origin:
    """A checked start to draw from, restricted to the domain of `problem`.

    A `scipy.stats` law is drawn by its own sampler, which needs no grid in any dimension.

    Attributes
    ----------
    mass
        What the start has left. The draws are given survival.
    """

    def __init__(self, start: Any, problem: Problem) -> None:
        self.problem, self.frozen = problem, is_scipy_law(start)
        if self.frozen:
            check_start(start, problem)
            self.law: Any = start if isinstance(start, list | tuple) else [start]
        else:
            self.law = read_start(start, problem)
        self.mass = float(getattr(self.law, "mass", 1.0))

    def draw(self, count: int, generator: np.random.Generator) -> Array:
        """Points (count, d), within their periods."""
        box = self.problem.box
        if isinstance(self.law, Point):
            return np.broadcast_to(self.law.coordinates, (count, box.dimension))
        points = np.empty((count, box.dimension))
        kept = tried = 0
        while kept < count:
            wanted = (count - kept) * (tried + 1) // (kept + 1) + 32
            batch = box.wrap(list(self._sample(min(wanted, BATCH // box.dimension), generator).T))
            inside = np.flatnonzero(self.problem.contains(batch))
            tried, found = tried + len(batch[0]), kept + len(inside)
            least = LEAST_INSIDE[not self.frozen]
            if found < least * tried and least * tried > 50:
                raise ValueError(
                    f"the start is outside the domain: only {found / tried:.2g} of it is in {box}"
                )
            for axis, x in enumerate(batch):
                points[kept:found, axis] = x[inside[: count - kept]]
            kept = found
        return points

    def _sample(self, count: int, generator: np.random.Generator) -> Array:
        if not self.frozen:
            return np.asarray(self.law.sample(count, seed=generator))
        return np.column_stack(
            [
                part.rvs(size=count, random_state=generator)
                if hasattr(part, "rvs")
                else part.sample(count, rng=generator)
                for part in self.law
            ]
        )
