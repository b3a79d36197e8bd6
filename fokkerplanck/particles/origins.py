"""Where and when particles begin."""

import math
from typing import Any

import numpy as np

from fokkerplanck.problem import SDE, Point, Problem
from fokkerplanck.results.density import Density
from fokkerplanck.results.laws import is_scipy_law, read_law
from fokkerplanck.results.starts import check_start, read_start
from grids import Array, Box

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


class Supply:
    """The start and the source together, over the times `span`.

    Attributes
    ----------
    mass
        All that they put in. Each particle carries an equal share of it.
    """

    def __init__(self, start: Any, problem: Problem, span: tuple[float, float]) -> None:
        if start is None and not problem.source:
            raise TypeError("start is None, which needs a problem with a source")
        self.problem, self.span = problem, span
        self.start = None if start is None else Origin(start, problem)
        self.source, self.added = _source(problem, span)
        if not (self.start or self.source):
            raise ValueError(
                f"there is no start, and the source has added nothing by t={span[1]:g}"
            )
        self.mass = self.added + (self.start.mass if self.start else 0.0)

    def draw(self, count: int, generator: np.random.Generator) -> tuple[Array, Array]:
        """Points (count, d), and the time at which each is born."""
        if self.start and not self.source:
            return self.start.draw(count, generator), np.broadcast_to(self.span[0], count)
        assert self.source
        d, late = self.problem.box.dimension, generator.random(count) < self.added / self.mass
        points, births = np.empty((count, d)), np.full(count, self.span[0])
        if self.start:
            points[~late] = self.start.draw(count - int(late.sum()), generator)
        events = self.source.draw(int(late.sum()), generator)
        points[late] = events[:, :d]
        timed = events.shape[1] > d
        births[late] = events[:, d] if timed else generator.uniform(*self.span, len(events))
        return points, births

    def glimpse(self) -> Array:
        """A few points, which do not depend on the seed."""
        return self.draw(64, np.random.default_rng(0))[0]


def _source(problem: Problem, span: tuple[float, float]) -> tuple[Origin | None, float]:
    """The source as a law, with time for a last axis if it depends on that, and its mass."""
    source, box, duration = problem.source, problem.box, span[1] - span[0]
    if source is None or not duration:
        return None, 0.0
    d, inside, hints = box.dimension, problem.inside, dict(problem.breaks)
    if source.temporal:
        clock = "_".join(["t", *box.names])
        hints[clock] = hints.pop("t", ())
        box = Box(
            {**dict(zip(box.names, box.bounds, strict=True)), clock: span},
            periodic=box.periodic,
            inside=inside and (lambda *x: inside(x[:d], checked=False)),
        )

    def rate(*x: Array) -> Array:
        if not source.temporal:
            return source(x, checked=False)
        # Users are promised one time in each call.
        x, values = np.broadcast_arrays(*x), np.empty(np.broadcast(*x).shape)
        order = np.argsort(x[d])
        instants, firsts = np.unique(x[d][order], return_index=True)
        for t, group in zip(instants, np.split(order, firsts[1:]), strict=False):
            values[group] = source([row[group] for row in x[:d]], t, checked=False)
        return values

    profile, log_mass = read_law(rate, box, "the source", hints).tabulate(None)
    place = Problem(SDE(0, noise=1), box)
    return Origin(Density.of(profile), place), math.exp(log_mass) * duration ** (
        not source.temporal
    )
