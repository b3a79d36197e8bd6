"""What every grid question shares: the problem, its tolerance, and its generator on any cells."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any, TypeVar, cast

import numpy as np

from fokkerplanck.discretisation.generator import Generator, assemble, cut_name
from fokkerplanck.discretisation.scheme import Scheme, choose_scheme
from fokkerplanck.linalg.flow import Flow
from fokkerplanck.linalg.propagation import Habit, propagate
from fokkerplanck.problem import Problem, check_problem
from fokkerplanck.questions.covering import probes_of, with_wall_layers
from fokkerplanck.questions.seeds import Seed, returning_seeds
from fokkerplanck.questions.timing import Clock, Drive, telling_times
from fokkerplanck.refinement.accuracy import Accuracy
from fokkerplanck.refinement.features import Probe
from fokkerplanck.refinement.ladder import Resolution, first_level
from fokkerplanck.refinement.spans import Span, joined, spans_like
from fokkerplanck.refinement.survey import EscapeError, Survey, Trial, summary, survey
from fokkerplanck.refinement.tracking import track
from fokkerplanck.results.laws import check_near
from grids import Array, Box, Grid, lattice

GRID_TOL = 1e-9  # for the linear algebra on a user's cells, where it is the only error we make
Built = TypeVar("Built")
_PECLET = 2.0  # drift × cell over D, beyond which fitted fluxes add a third to the noise


@dataclass(frozen=True, eq=False)
class Course:
    """For each time: the cells' values, the mass in each sink and from the source, an error."""

    cells: Array
    taken: dict[str, Array]
    supplied: Array
    errors: Array
    work: int


class Solver:
    """A problem made ready to solve. `times` are those at which its coefficients are examined."""

    def __init__(
        self,
        problem: Problem,
        tol: float | None,
        resolution: Resolution | None = None,
        times: Sequence[float] = (0.0,),
    ) -> None:
        self.problem, self.tol, self.times = check_problem(problem), tol, times
        self.accuracy = Accuracy.of(tol, problem.box.dimension)
        self.grid = problem.domain if isinstance(problem.domain, Grid) else None
        self.returns = returning_seeds(problem, self.accuracy)
        self.resolution = resolution
        self.tracking, self._alarms = False, 0
        self.tries = 1.0  # how often mass comes up against a cut
        self._habits: dict[tuple[Scheme, bool, Box], Habit] = {}
        self.clock = Clock()
        if resolution is not None:
            _check_resolution(resolution, problem)
            layout = replace(resolution.layout, region=problem.region)
            self.resolution = replace(resolution, layout=layout)
        self.swift = resolution.swift if resolution else ()

    @property
    def depth(self) -> float:
        """Minus the log of the mass that may be cut off."""
        return -math.log(self.accuracy.cut)

    @property
    def levels(self) -> tuple[int, ...] | None:
        return self.resolution.levels if self.resolution else None

    @property
    def grid_tol(self) -> float:
        return GRID_TOL if self.tol is None else max(min(self.tol, 1e-3), 1e-13)

    def require_constant(self, question: str) -> None:
        if self.problem.time_dependent:
            raise ValueError(
                f"{question} needs coefficients that do not depend on time. "
                "Freeze them with problem.at(t)."
            )

    def on_box(self) -> Problem:
        """The same problem with the cells left to the library: the truth behind a `Grid`."""
        if self.grid and self.grid.radial:
            raise ValueError(
                "the error of a radial mesh cannot be estimated. Put the drift of the geometry, "
                "D/r or 2D/r, in an SDE on a Box."
            )
        return self.problem.replace(domain=self.problem.box)

    @cached_property
    def _fingerprint(self) -> int:
        """Of the coefficients on the user's cells, whose functions may read changing variables."""
        assert self.grid
        values = (c(self.grid.points, checked=False) for c in self.problem.coefficients)
        return hash(tuple(hash(array.tobytes()) for array in values))

    def _once(self, grid: Grid, key: Any, build: Callable[[], Built]) -> Built:
        """On the user's cells, what an earlier question has built already."""
        if grid is not self.grid or self.problem.time_dependent or self.returns:
            return build()
        known = _set_up(self.problem, self._fingerprint)
        if key not in known:
            known[key] = build()
        return cast("Built", known[key])

    def scheme(self, grid: Grid, clear: Sequence[bool] | None = None) -> Scheme:
        build = partial(
            choose_scheme, self.problem, grid, self.times, clear=clear, swift=self.swift
        )
        return build() if clear or self.swift else self._once(grid, "scheme", build)

    def scheme_for(self, found: Survey) -> Scheme:
        level = first_level(self.problem.box.dimension)
        return self.scheme(found.layout.grid(level), found.clear)

    def generator(
        self, grid: Grid, scheme: Scheme, t: float | None = None, open_cuts: bool = False
    ) -> Generator:
        returns = {}
        for name, seed in self.returns.items():
            masses = seed.plain_masses(grid)
            returns[name] = masses / masses.sum()
        when = self.times[0] if t is None else t
        build = partial(assemble, self.problem, grid, scheme, when, returns=returns)
        return self._once(grid, (scheme, open_cuts), partial(build, open_cuts=open_cuts))

    def integrate(
        self,
        grid: Grid,
        scheme: Scheme,
        vector: Array,
        t0: float,
        durations: Array,
        tol: float,
        *,
        backward: bool = False,
        weights: Array | None = None,
        open_cuts: bool = False,
    ) -> Course:
        """Masses at t0 carried forward by each of the rising, positive `durations`.

        With `backward`, `vector` is a function at each of those times, carried back to t0.
        `weights` multiply a vector before its error is measured.
        """
        if self.problem.time_dependent:
            drive = self.drive(grid, scheme, t0, float(durations[-1]), open_cuts)
            sinks, leg = drive.run(vector, durations, tol, backward, weights)
            taken, supplied = leg.taken[:, :-1], leg.taken[:, -1]
        else:
            generator = self.generator(grid, scheme, t0, open_cuts)
            sinks, source = ((), None) if backward else (generator.sinks, generator.source)
            balance = (lambda: generator.log_masses) if generator.reversible else None
            flow = Flow(generator.chain, backward, weights, balance)
            habit = self._habits.setdefault((scheme, backward, grid.box), Habit())
            leg = propagate(flow, vector, durations, tol, source, habit)
            taken, supplied = leg.taken, durations * (0.0 if source is None else source.sum())
        by_sink = dict(zip(sinks, taken.T, strict=True))
        return Course(leg.states.reshape(-1, *grid.shape), by_sink, supplied, leg.errors, leg.work)

    def drive(
        self, grid: Grid, scheme: Scheme, t0: float, duration: float, open_cuts: bool = False
    ) -> Drive:
        generator = partial(self.generator, grid, scheme, open_cuts=open_cuts)
        return Drive(self.problem, grid, scheme, open_cuts, generator, self.clock, t0, duration)

    def examine(self, grid: Grid, t0: float, duration: float) -> None:
        """Choose the times at which the coefficients of a run are examined, pulses included."""
        if self.problem.time_dependent:
            table = self.clock.table(self.problem, grid, t0, duration)
            self.times = telling_times(table, t0, duration)

    def trial_scheme(self, grid: Grid) -> Scheme:
        """Non-negative rates: they blur a coarse solution, but never make its tails ring.

        While mass is being tracked, it is the accurate scheme.
        """
        if self.tracking:
            return self.scheme(grid, [True] * grid.dimension)
        return choose_scheme(self.problem, grid, self.times, monotone=True)

    def swift_axes(self, grid: Grid, masses: Array) -> tuple[int, ...]:
        """The axes along which drift, on average over any of `masses`, outruns noise in a cell."""
        dynamics, shares = self.problem.dynamics, np.abs(masses).reshape(len(masses), -1)
        widths = grid.widths
        swift = set()
        for t in self.times:
            drift = dynamics.drift(grid.points, t, [1e-3 * width for width in widths])
            for a, spread in enumerate(dynamics.diffusivities(grid.points, t)):
                pair = (np.abs(drift[a]) * widths[a], spread)
                carried, diffused = (shares @ np.broadcast_to(x, grid.shape).ravel() for x in pair)
                if ((carried > _PECLET * diffused) & (shares.sum(axis=1) > 1e-3)).any():
                    swift.add(a)
        return tuple(sorted(swift))

    def survey(
        self,
        guess: Callable[[], list[Span]],
        attempt: Callable[[Grid], Trial],
        probes: Sequence[Probe] = (),
        tracking: bool = True,
    ) -> Survey:
        """Fit cells to the question or, if they were given, see what they cut off."""
        problem = self.problem
        if self.resolution:
            layout = self.resolution.layout
            trial = attempt(layout.grid(self.resolution.levels[0]))
            found = summary(layout, trial, spans_like(layout, problem.box), self.accuracy)
            return Survey(layout, found.leak, self.resolution.clear or found.clear, found.needs)
        spans = self.with_walls(guess())
        probes = [*probes_of(problem, self.times), *probes]
        tracked = tracking and self.needs_tracking(spans) and self.track(spans, attempt, probes)
        return self.finished(tracked or survey(spans, attempt, self.accuracy, probes), spans)

    def needs_tracking(self, spans: list[Span]) -> bool:
        """Whether an axis has no noise, so that upwinding could heat the mass without bound."""
        if self.problem.scheme or self.problem.inside or any(any(s.remote) for s in spans):
            return False
        nodes = lattice([np.linspace(span.ends[0], span.ends[1], 9)[1:-1] for span in spans])
        spreads = [self.problem.dynamics.diffusivities(nodes, t) for t in self.times]
        return not np.reshape(spreads, (len(spreads), len(spans), -1)).any(axis=(0, 2)).all()

    def track(
        self,
        spans: list[Span],
        attempt: Callable[[Grid], Trial],
        probes: Sequence[Probe],
        origins: Sequence[float] | None = None,
    ) -> Survey | None:
        """Fit cells by trials with the accurate scheme; `spans` change only if that works."""
        self.tracking, self._alarms, moved = True, 0, copy.deepcopy(spans)
        deeper = replace(self.accuracy, aim=self.accuracy.aim / self.tries)
        try:
            found = track(moved, attempt, deeper, probes, origins)
        finally:
            self.tracking = False
        if found:
            spans[:] = moved
        return found and replace(found, leak=self.accuracy.cut)

    def finished(self, found: Survey, spans: list[Span]) -> Survey:
        """Check the coefficients round the cells that were found, and resolve wall layers."""
        problem, cut = self.problem, any(s.is_cut(0) or s.is_cut(1) for s in spans)
        for coefficient in (c for c in problem.coefficients if c.spatial and cut):
            check_near(coefficient, problem.box, [s.ends for s in spans], t=self.times[0])
        return replace(found, layout=with_wall_layers(problem, found.layout))

    def with_walls(self, spans: list[Span]) -> list[Span]:
        """Add what the walls need: the cut of a curved one, and cells where mass is put back."""
        for span in spans:
            span.region = self.problem.region
        for seed in self.returns.values():
            for span, pair, needs in zip(spans, seed.hull, seed.needs, strict=True):
                span.cover(*pair, keep=True)
                if seed.point:
                    span.add_break(pair[0])
                else:
                    span.fixed = joined(span.fixed, needs)
        return spans

    def source_seed(self) -> Seed:
        """The shape of the source, summed over time, to say where the cells must be."""
        source, box = self.problem.source, self.problem.box
        assert source
        times = np.linspace(self.times[0], self.times[-1], 65 if source.temporal else 1)
        times = np.union1d(times, self.times if source.temporal else [])

        def shape(*x: Array) -> Array:
            return np.asarray(sum(source(x, t, checked=False) for t in times) + 0 * x[0])

        try:
            seed = Seed(shape, self.problem, self.accuracy, "source")
            seed.needs  # noqa: B018
        except EscapeError:
            raise ValueError(f"the source puts infinite mass into {box}") from None
        return seed

    def refuse_noiseless_walls(self, grid: Grid, leaks: Array) -> None:
        """Without noise nothing turns mass round at a wall: it would pile up with no density."""
        box = self.problem.box
        reached = np.equal(grid.box.bounds, box.bounds) & (leaks > self.accuracy.settle / 8)
        if self.tracking:
            # Ripples reach walls too, but only until the cells have been fitted.
            self._alarms = self._alarms + 1 if (reached & (leaks > 1e-3)).any() else 0
            reached &= self._alarms > 2
        for a, side in zip(*np.nonzero(reached), strict=True):
            raise ValueError(
                f"mass reaches the reflecting wall {box.names[a]}{'-+'[side]}, where there is no "
                "noise to turn it round. Move the wall out, make it Absorbing(), or use Kramers."
            )

    def pressure(self, grid: Grid, scheme: Scheme, masses: Array) -> Array:
        """(d, 2): the share of all jumps from `masses` that would cross each cut."""
        opened, masses = self.generator(grid, scheme, open_cuts=True), masses.ravel()
        rates = dict(zip(opened.sinks, opened.chain.outflow(masses), strict=True))
        return self.by_side(rates, cuts=True) / float(np.abs(opened.chain.bands[0] * masses).sum())

    def by_side(self, taken: dict[str, Any], cuts: bool) -> Array:
        """(d, 2): what has crossed each cut, or each wall."""
        sides = [
            [cut_name(name, side) if cuts else name + "-+"[side > 0] for side in (-1, 1)]
            for name in self.problem.box.names
        ]
        return np.array([[np.max(np.abs(taken.get(name, 0.0))) for name in pair] for pair in sides])


@lru_cache(1)
def _set_up(problem: Problem, fingerprint: int) -> dict[Any, Any]:
    """Room for the generator of the latest problem, so that a repeated step need not build it."""
    return {}


def _check_resolution(resolution: object, problem: Problem) -> None:
    if not isinstance(resolution, Resolution):
        raise TypeError(
            f"resolution must be an earlier answer's .resolution, not {resolution!r:.60}"
        )
    box, gradings = problem.box, resolution.layout.gradings
    fits = tuple((g.name, g.periodic) for g in gradings) == tuple(
        (name, name in box.periodic) for name in box.names
    ) and all(
        (g.lower, g.upper) == bounds
        if g.periodic
        else bounds[0] <= g.lower and g.upper <= bounds[1]
        for g, bounds in zip(gradings, box.bounds, strict=True)
    )
    if isinstance(problem.domain, Grid) or not fits:
        raise ValueError(f"{resolution} does not lie in the domain {problem.domain}")
