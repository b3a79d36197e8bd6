"""Solving again for the tails of a density, with relative accuracy.

With non-negative rates, implicit steps only ever add positive numbers, so the smallest masses
keep their digits. Their number grows like 1/h², which puts the error of time stepping into the
series in h² that the ladder removes. What is extrapolated is log p.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from fokkerplanck.discretisation.generator import Generator
from fokkerplanck.discretisation.scheme import Scheme
from fokkerplanck.errors import AccuracyError
from fokkerplanck.linalg.equilibrium import invariant_masses, steady_masses
from fokkerplanck.linalg.resolvent import resolvent
from fokkerplanck.problem import Absorbing
from fokkerplanck.questions.covering import mark_ends
from fokkerplanck.questions.forward import Forward
from fokkerplanck.questions.seeds import Seed
from fokkerplanck.questions.solver import Solver
from fokkerplanck.refinement.accuracy import Accuracy
from fokkerplanck.refinement.ladder import Norm, Refined, Rung, refine
from fokkerplanck.refinement.locating import NoMassError
from fokkerplanck.refinement.peaks import LogFunction, bounded, find_peaks
from fokkerplanck.refinement.spans import Span, spans_like
from fokkerplanck.refinement.survey import Survey, Trial, survey
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.laws import Law
from fokkerplanck.results.profile import Profile, Reweighted
from grids import Array, GradedAxis, Grid
from grids.interpolation import interpolate

_FLOOR = -690.0  # the log of the smallest density that is told from zero
_CELLS = {1: (3_000, 12_000), 2: (15_000, 70_000), 3: (150_000, 1_000_000)}
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Origin(ABC):
    """How a density was solved for. It serves as that density's `Tails`."""

    solver: Solver
    found: Survey

    @property
    def depth(self) -> int:
        return 1

    @abstractmethod
    def masses(self, grid: Grid, scheme: Scheme, tol: float) -> tuple[Array, float]:
        """The solution on other cells, and the L¹ error of its linear algebra."""

    @abstractmethod
    def log_masses(self, generator: Generator) -> Array:
        """The log of the cell masses, each with relative accuracy."""

    def log_density(self, points: Sequence[Array]) -> Array:
        walls = self._log_distance_to_walls(points)
        if (walls == -np.inf).all():
            return walls

        def at_points(logs: Array, grid: Grid) -> Array:
            return interpolate(logs - self._log_envelope(grid, grid.points), grid, points)

        def focus(logs: Array, grid: Grid) -> Array:
            lowest = max(at_points(logs, grid).min(), _FLOOR + 40)
            return np.asarray(np.minimum(logs - lowest, 0) + np.log(grid.volumes))

        def rung(logs: Array, grid: Grid) -> Rung:
            return Rung(grid, None, at_points(logs, grid))

        def finish(result: Refined) -> Array:
            return np.asarray(result.value.numbers + self._log_envelope(result.value.grid, points))

        spans = self._spans()
        for span, x in zip(spans, points, strict=True):
            span.cover(float(x.min()), float(x.max()), keep=True)
        logs = self._again(spans, focus, rung, finish, _OnLogs(), None)
        if (logs[walls > -np.inf] < _FLOOR + 40).any():
            raise AccuracyError(
                "the density there is below 1e-280, beyond what the solver can hold"
            )
        return logs

    def tilted(self, log_weight: LogFunction, tol: float | None) -> tuple[Profile, Estimate]:
        box = self.solver.problem.box
        weight, spans = bounded(log_weight, box), self._spans()
        if (weight(self.found.layout.grid(16).points) == -np.inf).all():
            peaks = find_peaks(
                lambda x: np.where(weight(x) > -np.inf, -sum(map(np.abs, x)), -np.inf),
                box,
                [np.zeros(0)] * len(spans),
                False,
            )
            if peaks is None:
                raise NoMassError("the weight is zero wherever the search looked")
            for span, x in zip(spans, peaks.places[:, 0], strict=True):
                margin = 0.2 * (span.ends[1] - span.ends[0])
                span.cover(x - margin, x + margin, keep=True)

        def focus(logs: Array, grid: Grid) -> Array:
            return np.asarray(logs + weight(grid.points) + np.log(grid.volumes))

        def rung(logs: Array, grid: Grid) -> Rung:
            return Rung(grid, (logs - self._log_envelope(grid, grid.points))[None])

        def finish(result: Refined) -> tuple[Profile, Estimate]:
            grid, fields = result.value.grid, result.value.fields
            assert fields is not None
            if (np.exp(norm.log_shares(result.value)) * (fields[0] < _FLOOR + 40)).sum() > 1e-9:
                raise AccuracyError("the answer lies where the density is below 1e-280")

            def product(x: Sequence[Array]) -> Array:
                inside = [np.clip(y, *pair) for y, pair in zip(x, grid.box.bounds, strict=True)]
                logs = interpolate(fields[0], grid, inside) + self._log_envelope(grid, inside)
                return np.asarray(logs + weight(x))

            law, evidence = Law(product, box, grid.box, "the weighted density").tabulate(
                tol and tol / 2
            )
            error = float(result.errors[0])
            law = replace(
                law, error=(law.error or 0) + 2 * error, exact=None, leak=law.leak + error * 1e-3
            )
            tails = Reweighted(self, weight, evidence.value)
            return replace(law, tails=tails), Estimate(evidence, (evidence.error or 0) + error)

        norm = _Weighted(
            lambda logs, grid: focus(logs + self._log_envelope(grid, grid.points), grid)
        )
        return self._again(spans, focus, rung, finish, norm, tol and tol / 4)

    def _spans(self) -> list[Span]:
        problem = self.solver.problem
        spans = spans_like(self.found.layout, problem.box)
        for span in spans:
            span.keep = list(span.ends)
        middle = np.array([np.mean(span.ends) for span in spans])
        return mark_ends(problem, spans, middle, self.solver.times[0])

    def _again(
        self,
        spans: list[Span],
        focus: Callable[[Array, Grid], Array],
        rung: Callable[[Array, Grid], Rung],
        finish: Callable[[Refined], Result],
        norm: Norm,
        tol: float | None,
    ) -> Result:
        """Widen the cells until `focus`, a log-mass, is negligible at the cuts; then refine."""
        solver, d = self.solver, len(spans)
        scheme = solver.trial_scheme(self.found.layout.grid(8))
        if scheme.powers[0] == 1 or solver.problem.time_dependent or solver.problem.inside:
            raise AccuracyError(
                "the tails of this density cannot be solved for with relative accuracy: that "
                "needs independent noise on every axis, flat walls, and constant coefficients. "
                "Ask about the bulk, or use simulate."
            )
        comfort, limit = _CELLS.get(d, _CELLS[3])
        accuracy = replace(Accuracy.of(tol, d), comfort=comfort, limit=limit)

        def logs_on(grid: Grid) -> Array:
            logs = self.log_masses(solver.generator(grid, scheme)).reshape(grid.shape)
            return np.asarray(np.maximum(logs - np.log(grid.volumes), _FLOOR))

        def attempt(grid: Grid) -> Trial:
            logs = logs_on(grid)
            # What underflowed is no mass, and must not be mistaken for a tail that never thins.
            wanted = np.where(logs > _FLOOR, focus(logs, grid), -np.inf)
            if wanted.max() == -np.inf:
                raise AccuracyError("the answer lies where the density is below 1e-280")
            shares = np.exp(wanted - wanted.max())
            return Trial(np.zeros((1, *grid.shape)), reach=(shares / shares.sum())[None])

        for span in spans:
            # The tail gets cells no longer than the longest that the bulk needed.
            places, lengths = span.fixed
            reach = np.linspace(span.ends[0], span.ends[1], 33)
            if len(self.found.layout.gradings[0].clusters) == 0:
                span.fixed = np.append(places, reach), np.append(lengths, [2 * lengths.max()] * 33)
        found = survey(spans, attempt, accuracy, [])
        return refine(
            lambda grid: rung(logs_on(grid), grid),
            finish,
            found.layout,
            accuracy,
            powers=scheme.powers,
            norm=norm,
            shared=4 * found.leak + 1e-11,
        )

    def _log_distance_to_walls(self, points: Sequence[Array], grid: Grid | None = None) -> Array:
        problem, total = self.solver.problem, np.zeros(np.broadcast(*points).shape)
        for a, name in enumerate(problem.box.names):
            for side, bound in enumerate(problem.box.bounds[a]):
                absorbs = isinstance(problem.walls.get(name + "-+"[side]), Absorbing)
                power = grid.axes[a].powers[side] if grid else None
                if power := float(absorbs) if power is None else power:
                    with np.errstate(divide="ignore"):
                        total = total + power * np.log(np.abs(points[a] - bound))
        return total

    def _log_envelope(self, grid: Grid, points: Sequence[Array]) -> Array:
        """What is taken out of log p to leave it smooth at absorbing walls and singular ends."""
        return self._log_distance_to_walls(points, grid)


@dataclass(frozen=True, eq=False)
class StationaryOrigin(Origin):
    def masses(self, grid: Grid, scheme: Scheme, tol: float) -> tuple[Array, float]:
        return stationary_masses(self.solver.generator(grid, scheme), tol)

    def log_masses(self, generator: Generator) -> Array:
        if generator.reversible and generator.source is None:
            logs = generator.log_masses
            return np.asarray(logs - np.logaddexp.reduce(logs))
        return np.log(np.maximum(stationary_masses(generator, 1e-9, relative=True)[0], 1e-305))


@dataclass(frozen=True, eq=False)
class RunOrigin(Origin):
    seed: Seed | None
    t0: float
    duration: float

    @property
    def depth(self) -> int:
        earlier = self.seed and self.seed.profile
        return 1 + (0 if not earlier else earlier.tails.depth if earlier.tails else 0)

    def masses(self, grid: Grid, scheme: Scheme, tol: float) -> tuple[Array, float]:
        start = self.seed.masses(grid) if self.seed else np.zeros(grid.size)
        found = Forward(self.solver, self.t0, np.array([self.duration])).run(
            grid, scheme, start, tol
        )
        return found.cells[0].ravel(), float(found.errors[0])

    def log_masses(self, generator: Generator) -> Array:
        grid, axis = generator.grid, generator.grid.axes[0]
        assert isinstance(axis, GradedAxis)
        if grid.dimension > 2:
            raise AccuracyError(
                "the tails of an evolved density are solved for in 1D and 2D only. Ask about "
                "the bulk, or use expectation."
            )
        steps = axis.level**2 * grid.dimension
        rate = steps / self.duration
        solve, _ = resolvent(generator.chain, rate, 1e-10 / steps)
        masses = self.seed.masses(grid, tails=True) if self.seed else np.zeros(grid.size)
        source = 0.0 if generator.source is None else generator.source
        for _ in range(steps):
            masses = solve(masses * rate + source)
        return np.asarray(np.log(np.maximum(masses, 1e-305)))


def stationary_masses(
    generator: Generator, tol: float, relative: bool = False
) -> tuple[Array, float]:
    """The cell masses in the long run, and the L¹ error of the linear algebra."""
    if generator.source is not None:
        return steady_masses(generator.chain, generator.source, tol)
    if not generator.reversible:
        return invariant_masses(generator.chain, tol, relative)
    logs = generator.log_masses
    masses = np.exp(logs - logs.max())
    return masses / masses.sum(), 1e-15 * (1 + abs(float(logs.max())))


@dataclass(frozen=True)
class _OnLogs(Norm):
    def score(self, value: Rung, errors: Array) -> float:
        return float((errors / np.maximum(np.abs(value.numbers), 1)).max())


@dataclass(frozen=True)
class _Weighted(Norm):
    """The error of log p, averaged over the weighted law."""

    focus: Callable[[Array, Grid], Array]
    weighted = False

    def log_shares(self, value: Rung) -> Array:
        assert value.fields is not None
        logs = self.focus(value.fields[0], value.grid)
        return np.asarray(logs - logs.max() - math.log(np.exp(logs - logs.max()).sum()))

    def field_sizes(self, fields: Array, value: Rung) -> Array:
        return np.array([(np.abs(fields[0]) * np.exp(self.log_shares(value))).sum()])
