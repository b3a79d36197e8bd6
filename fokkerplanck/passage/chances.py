"""The chance of ever leaving by each wall, which lies beyond the times that were asked for."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.passage.result import FirstPassage
from fokkerplanck.problem import Box, Point, Problem
from fokkerplanck.refinement.accuracy import Accuracy
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.evolution import Outflow
from fokkerplanck.results.snapshots import snapshot
from fokkerplanck.results.starts import read_start
from grids import Array

_LOOKS = 9  # runs, each four times as long as the last


@dataclass(eq=False, repr=False)
class Chances(Mapping[str, Estimate]):
    """Worked out on first use, since a likelihood has no need of them.

    The user's functions are kept as they were, whatever becomes of the variables that they read.
    """

    solve: Callable[..., FirstPassage]
    problem: Problem
    start: Any
    t0: float
    tol: float | None
    exits: list[str]
    times: Array
    survival: Array
    outflow: Outflow
    error: float | None
    kept: dict[str, Any] = field(init=False)

    def __post_init__(self) -> None:
        self.start = snapshot(self.start)
        self.kept = {c.name: snapshot(c.value) for c in self.problem.coefficients}
        self.kept["bounds"] = snapshot(self.problem.box.moving)

    def __getitem__(self, name: str) -> Estimate:
        self.outflow[name]  # an unknown name is refused before any work
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.exits)

    def __len__(self) -> int:
        return len(self.exits)

    def __repr__(self) -> str:
        return repr(self._values)

    @cached_property
    def _values(self) -> dict[str, Estimate]:
        kept, problem = dict(self.kept), self.problem
        bounds, killing = kept.pop("bounds"), kept.pop("killing", None)
        domain = Box({problem.box.names[0]: bounds}) if bounds else problem.domain
        problem = problem.replace(
            model=replace(problem.model, **kept), domain=domain, killing=killing
        )
        if problem.time_dependent or not isinstance(problem.domain, Box):
            return self._by_waiting(problem)
        try:
            return {wall: self._by_field(problem, wall) for wall in self.exits}
        except AccuracyError:
            return self._by_waiting(problem)

    def _by_field(self, problem: Problem, wall: str) -> Estimate:
        from fokkerplanck.escape import exit_probability

        chance = exit_probability(problem, wall, tol=self.tol)
        start = read_start(self.start, problem)
        error = (chance.error or 0.0) * (chance.scale or 1.0)
        if isinstance(start, Point):
            return Estimate(chance(*start.coordinates), error)
        mean = start.expect(lambda *x: chance(*x))
        return Estimate(mean, (mean.error or 0.0) + error * start.mass)

    def _by_waiting(self, problem: Problem) -> dict[str, Estimate]:
        """Run on until next to nothing is left or, on a domain without end, nothing more leaves."""
        aim = Accuracy.of(self.tol, problem.box.dimension).aim
        horizon = float(self.times.max()) - self.t0
        horizon = horizon if horizon > 0 else 1.0
        width = np.ptp(problem.box.at(self.t0).bounds, axis=1).max()
        last = int(self.times.argmax())
        left, outflow, error = float(self.survival[last]), self.outflow, self.error
        for look in range(_LOOKS + 1):
            if left <= aim / 2:
                return {
                    k: Estimate(v[last], error if error is None else error + left)
                    for k, v in outflow.items()
                }
            horizon *= 4 if problem.time_dependent else 1000
            times = self.t0 + horizon * np.array([0.25, 0.5, 1])
            run = self.solve(problem, self.start, times, t0=self.t0, tol=self.tol and self.tol / 2)
            last, left, outflow, error = -1, float(run.survival[-1]), run.outflow, run.error
            gone = np.sum([*outflow.values()], axis=0)
            before, now = np.diff(gone)
            fading = now <= max(before / 2, 1e-3 * aim * gone[-1])
            receding = np.ptp(problem.box.at(times[-1]).bounds, axis=1).max() > 10 * width
            if (receding or np.isinf(width)) and look >= 2 and fading:
                left = min(left, 2 * abs(now))
            elif receding and look >= 2:
                break
        raise AccuracyError(
            f"by t={self.t0 + horizon:g} a mass of {left:.2g} is still leaving, "
            "so its fate is unknown. .outflow has what leaves by any given time."
        )
