"""What a solved density keeps, so that it can be solved for again with relative accuracy.

With non-negative rates the steps here only ever add positive numbers, so the smallest masses
keep their digits. A chain of runs and updates is repeated as a whole, on one grid.
"""

from __future__ import annotations

import copy
import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import scipy.sparse
from scipy.special import gammaln

from fokkerplanck.discretisation.generator import Generator
from fokkerplanck.discretisation.scheme import Scheme
from fokkerplanck.errors import AccuracyError
from fokkerplanck.linalg.equilibrium import invariant_masses, steady_masses
from fokkerplanck.linalg.resolvent import factorable, resolvent
from fokkerplanck.problem import Absorbing, Problem
from fokkerplanck.problem.dynamics import ItoDynamics
from fokkerplanck.questions.covering import mark_ends
from fokkerplanck.questions.seeds import Seed
from fokkerplanck.questions.solver import Solver
from fokkerplanck.refinement.ladder import first_level
from fokkerplanck.refinement.peaks import drop_distances, find_peaks
from fokkerplanck.refinement.spans import Span, joined, spans_like
from fokkerplanck.refinement.survey import Survey
from fokkerplanck.results.lines import Lines
from fokkerplanck.results.profile import Profile, Reweighted
from fokkerplanck.results.quadrature import integrals_between
from fokkerplanck.results.resolving import FLOOR, WORK, OnCells, Resolvable, Solution
from fokkerplanck.results.snapshots import Witness, snapshot
from grids import BASE_LEVEL, Array, Box, GradedAxis, Grid, Layout
from grids.overlaps import remap

_IMPLICIT = {1: 4, 2: 30}  # the cost of an implicit step, in explicit ones
_GREAT_BARRIER = 200.0  # in units of the noise
_OVERHEAD = 2000  # the cost of any step, in cells


class _Kept:
    """A solver's coefficients as they are now, whatever becomes of the variables they read."""

    def __init__(self, solver: Solver, grid: Grid) -> None:
        self.original, problem, t = solver, solver.problem, solver.times[-1]
        self.values = {c.name: snapshot(c.value) for c in problem.coefficients}
        self.witnesses = {
            c.name: Witness.of(partial(c, t=t, checked=False), grid)
            for c in problem.coefficients
            if not c.constant
        }

    @cached_property
    def solver(self) -> Solver:
        solver, values = copy.copy(self.original), dict(self.values)
        fields = {name: values.pop(name, None) for name in ("killing", "source")}
        model = replace(solver.problem.model, **values)
        solver.problem = solver.problem.replace(model=model, **fields)
        return solver

    def intact(self) -> bool:
        t = self.solver.times[-1]
        return all(
            replace(self.witnesses[c.name], function=partial(c, t=t, checked=False)).holds()
            for c in self.solver.problem.coefficients
            if c.name in self.witnesses
        )


@dataclass(frozen=True, eq=False)
class Origin(Resolvable):
    """How a density was solved for. `found` is None on a user's cells."""

    solver: Solver
    found: Survey | None

    def __post_init__(self) -> None:
        # Once for all the times of a run.
        if "kept" not in vars(self.solver):
            vars(self.solver)["kept"] = _Kept(self.solver, self._cells(2))

    @property
    def _kept(self) -> _Kept:
        kept: _Kept = vars(self.solver)["kept"]
        return kept

    @property
    def problem(self) -> Problem:
        """The problem, with its coefficients as they were."""
        return self._kept.solver.problem

    @cached_property
    def balanced(self) -> bool:
        """Whether detailed balance holds, with no mass coming or going."""
        solver = self._kept.solver
        if solver.problem.open_walls or solver.problem.source:
            return False
        return solver.trial_scheme(self._cells(BASE_LEVEL)).reversible

    @property
    def domain(self) -> Box:
        return self.solver.problem.box

    @property
    def inherited(self) -> float:
        """The L¹ error of the density that it set out from."""
        return 0.0

    @abstractmethod
    def masses(self, grid: Grid, scheme: Scheme, tol: float) -> tuple[Array, float]:
        """The solution on other cells, and the L¹ error of its linear algebra."""

    def behind(self, profile: Profile) -> Profile:
        """The density that it solved for, able to answer for its tails."""
        if self.found is None:
            return profile.labelled(tails=OnCells(self, profile.grid))
        return profile.labelled(tails=self, origin=self)

    def intact(self) -> bool:
        return self._kept.intact()

    def outlook(self, profile: Profile, generous: bool) -> Lines | None:
        from fokkerplanck.questions.far.solved import solved_outlook

        return solved_outlook(profile, generous)

    def spans(self) -> list[Span]:
        assert self.found
        problem = self._kept.solver.problem
        spans = spans_like(self.found.layout, problem.box)
        for span, grading in zip(spans, self.found.layout.gradings, strict=True):
            span.keep = list(span.ends)
            if grading.even:
                # Light tails get cells as short as those of the bulk.
                places = grading.lower + grading.span * np.linspace(-4, 5, 145)
                span.fixed = joined(span.fixed, (places, 1 / grading.density(places)))
        middle = np.array([np.mean(span.ends) for span in spans])
        return mark_ends(problem, spans, middle, self.solver.times[0])

    def powers(self) -> tuple[int, ...]:
        return self._scheme.powers

    def log_envelope(self, grid: Grid | None, points: Sequence[Array]) -> Array:
        problem, total = self.solver.problem, np.zeros(np.broadcast(*points).shape)
        for a, name in enumerate(problem.box.names):
            for side, bound in enumerate(problem.box.bounds[a]):
                absorbs = isinstance(problem.walls.get(name + "-+"[side]), Absorbing)
                power = grid.axes[a].powers[side] if grid else None
                if power := float(absorbs) if power is None else power:
                    with np.errstate(divide="ignore"):
                        total = total + power * np.log(np.abs(points[a] - bound))
        return total

    def _cells(self, level: int) -> Grid:
        grid = self.found.layout.grid(level) if self.found else self.solver.grid
        assert grid
        return grid

    @cached_property
    def _scheme(self) -> Scheme:
        solver = self._kept.solver
        problem, cells = solver.problem, self._cells(BASE_LEVEL)
        scheme = solver.trial_scheme(cells) if self.found else solver.scheme(cells)
        positive = set(scheme.fluxes) == {"fitted"} and problem.dynamics.diagonal
        if not positive or problem.time_dependent or problem.inside:
            raise AccuracyError(
                "the tails of this density cannot be solved for with relative accuracy: that "
                "needs independent noise on every axis, flat walls, and coefficients that do not "
                "depend on time. Compute it with a smaller tol, or use expectation or simulate."
            )
        return scheme


@dataclass(frozen=True, eq=False)
class StationaryOrigin(Origin):
    @property
    def depth(self) -> int:
        return 0

    def shortened(self, depth: int) -> StationaryOrigin:
        return self

    def masses(self, grid: Grid, scheme: Scheme, tol: float) -> tuple[Array, float]:
        return stationary_masses(self._kept.solver.generator(grid, scheme), tol)

    def solution(self, grid: Grid, open_cuts: bool = False) -> Solution:
        generator = self._kept.solver.generator(grid, self._scheme)
        if generator.reversible and generator.source is None:
            logs = _balanced(generator)[0].reshape(grid.shape)
            return Solution(logs - np.logaddexp.reduce(logs.ravel()), unbounded=True)
        if not factorable(generator.chain):
            raise AccuracyError(
                "the tails of a law with a current are solved for in 1D and 2D only. Compute it "
                "with a smaller tol, or use simulate."
            )
        masses = stationary_masses(generator, 1e-9, relative=True)[0]
        return Solution(np.log(np.maximum(masses, FLOOR)).reshape(grid.shape))


@dataclass(frozen=True, eq=False)
class RunOrigin(Origin):
    seed: Seed | None
    t0: float
    duration: float
    _explicit: dict[Layout | None, bool] = field(default_factory=dict, init=False)

    @property
    def depth(self) -> int:
        profile = self.seed and self.seed.profile
        return 1 + (profile.tails.depth if profile and profile.tails else 0)

    @property
    def inherited(self) -> float:
        return self.seed.error if self.seed and self.seed.profile else 0.0

    def shortened(self, depth: int) -> RunOrigin | None:
        if depth == 0:
            return None
        return replace(self, seed=self.seed and self.seed.shortened(depth - 1))

    def intact(self) -> bool:
        return super().intact() and (self.seed is None or self.seed.intact())

    def masses(self, grid: Grid, scheme: Scheme, tol: float) -> tuple[Array, float]:
        start = self.seed.masses(grid) if self.seed else np.zeros(grid.size)
        return self._run(grid, scheme, start, tol)

    def carried_doubt(self, grid: Grid) -> Array:
        """Where the error of the start has gone, as masses: it moves as the density does."""
        assert self.seed
        assert self.seed.profile
        cells = self._cells(first_level(grid.dimension))
        start, solver = cells.gather(self.seed.profile.doubtful_masses(cells)), self._kept.solver
        scheme = solver.scheme(cells, self.found.clear if self.found else None)
        masses = np.abs(self._run(cells, scheme, start, 1e-4, fed=False)[0])
        return remap(masses.reshape(cells.shape), cells, grid)

    def _run(
        self, grid: Grid, scheme: Scheme, start: Array, tol: float, fed: bool = True
    ) -> tuple[Array, float]:
        solver = self._kept.solver
        if solver.problem.source and not fed:
            solver = copy.copy(solver)
            solver.problem = solver.problem.replace(source=None)
        found = solver.integrate(grid, scheme, start, self.t0, np.array([self.duration]), tol)
        return found.cells[0].ravel(), float(found.errors[0])

    @cached_property
    def _earlier(self) -> tuple[Origin, Reweighted] | None:
        """What solved for the start, and the weights since, if that can be repeated here."""
        profile = self.seed and self.seed.profile
        if not (profile and profile.tails) or profile.domain != self.domain:
            return None
        weights = Reweighted.of(profile.tails, (), 0.0)
        parent = weights.parent
        if isinstance(parent, OnCells):
            same = parent.grid == self.solver.grid and isinstance(parent.origin, Origin)
            return (parent.origin, weights) if same else None  # type: ignore[return-value]
        return (parent, weights) if self.found and isinstance(parent, Origin) else None

    @cached_property
    def _outliers(self) -> tuple[Array, Array]:
        """(d, k): the places and widths of bumps of the start that were too light for its cells."""
        seed, none = self.seed, np.zeros((self.domain.dimension, 0))
        function = seed and (
            seed.law.log_density if seed.law else seed.profile and seed.profile.exact
        )
        if not (seed and function):
            return none, none
        hull = np.array(seed.hull)
        peaks = find_peaks(function, self.domain, list(hull.mean(axis=1)[:, None]))
        if peaks is None:
            return none, none
        places, inside = peaks.places, peaks.places.clip(hull[:, :1], hull[:, 1:])
        way = function(list(np.linspace(inside, places, 128, axis=-1)))
        # A ripple on a falling tail is no bump.
        apart = way.reshape(-1, 8, 16).max(axis=-1).min(axis=-1) < peaks.heights - 3
        places = places[:, apart & (peaks.heights > peaks.heights[0] + math.log(FLOOR) / 2)]
        return places, drop_distances(function, places, 0.5).max(axis=1) if places.size else none

    def spans(self) -> list[Span]:
        spans = super().spans()
        for span, places, widths in zip(spans, *self._outliers, strict=True):
            if places.size:
                span.cover((places - 7 * widths).min(), (places + 7 * widths).max(), keep=True)
        if not (self._earlier and self.seed and self.seed.profile and self.seed.profile.layout):
            return spans
        for others in self._earlier[0].spans(), spans_like(self.seed.profile.layout, self.domain):
            for span, other in zip(spans, others, strict=True):
                span.cover(*other.ends, keep=True)
                span.fixed, span.breaks = (
                    joined(span.fixed, other.fixed),
                    span.breaks | other.breaks,
                )
        return spans

    def solution(self, grid: Grid, open_cuts: bool = False) -> Solution:
        start = self._start(grid, open_cuts)
        for a, side in np.ndindex(grid.dimension, 2 * open_cuts):
            if grid.edges[a][-side] != self.domain.bounds[a][side]:
                start[(slice(None),) * (a + 1) + (-side,)] = 0
        generator = self._kept.solver.generator(grid, self._scheme, open_cuts=open_cuts)
        (masses, *doubt), work = self._advance(generator, start.reshape(len(start), -1))
        masses = np.maximum(masses, FLOOR)
        ratio = np.minimum(doubt[0], 1e3 * masses) / masses if doubt else np.zeros(grid.size)
        return Solution(
            np.log(masses).reshape(grid.shape), ratio.reshape(grid.shape), work=work * self.depth
        )

    def _start(self, grid: Grid, open_cuts: bool) -> Array:
        """The cell masses at t0 and, if they are in doubt, a bound on their error."""
        if not self._earlier:
            return self.seed.with_tails(grid) if self.seed else np.zeros((1, *grid.shape))
        origin, weights = self._earlier
        earlier = origin.solution(grid, open_cuts)
        with np.errstate(invalid="ignore"):
            logs = np.nan_to_num(earlier.logs + weights.log_factor(grid.points), nan=-np.inf)
        masses = np.exp(np.minimum(logs, 600))
        doubt = masses * np.where(earlier.lost, 1, earlier.doubt)
        return np.array([masses, doubt] if doubt.max() > 1e-270 and not open_cuts else [masses])

    def _advance(self, generator: Generator, rows: Array) -> tuple[Array, float]:
        """Rows of masses after the duration, and the work. The source feeds the first row."""
        grid, chain = generator.grid, generator.chain
        axis = grid.axes[0] if self.found else None
        count = axis.level**2 if isinstance(axis, GradedAxis) else 100_000
        jumps = float(-chain.bands[0].min()) * self.duration
        cost = count * _IMPLICIT.get(grid.dimension, math.inf)
        # One method for all levels: implicit steps put their own error into the series in h².
        explicit = jumps < cost or (not self.found and jumps * grid.size < WORK)
        explicit = self._explicit.setdefault(Layout.of(grid) if self.found else None, explicit)
        work = (jumps if explicit else cost) * (grid.size + _OVERHEAD / (1 if explicit else 4))
        if work > 2 * WORK:
            raise AccuracyError(
                "solving for the tails of so long a run would take too many steps. Compute it "
                "with a smaller tol, or use expectation."
            )
        source = np.zeros(rows.shape)
        source[0] = 0.0 if generator.source is None else generator.source
        if explicit:
            return _uniformized(generator, rows, source, jumps, self.duration), work * len(rows)
        rate = count / self.duration
        solve, _ = resolvent(chain, rate, 1e-10 / count)
        for masses, supply in zip(rows, source + FLOOR * rate / count, strict=True):
            for _ in range(count):
                masses[:] = solve(masses * rate + supply)
        return rows, work * len(rows)


def _uniformized(
    generator: Generator, rows: Array, source: Array, jumps: float, duration: float
) -> Array:
    """The exact exponential, as a Poisson mixture of the steps of a discrete chain."""
    operator, jumps = generator.chain.forward, max(jumps, 1e-3)
    step, size = duration / jumps, operator.size
    matrix = scipy.sparse.eye_array(size, format="dia") + step * operator.sparse()
    counts = np.arange(int(jumps + 38 * math.sqrt(jumps) + 300))
    weights = np.exp(counts * math.log(jumps) - jumps - gammaln(counts + 1))
    weights = np.trim_zeros(weights / weights.sum() * (weights > FLOOR), "b").tolist()
    totals = np.zeros(rows.shape)
    # Scaled up, because arithmetic on denormal numbers is many times slower.
    scale = 1e250 / max(float(rows.max()), duration * float(source.max()), 1.0)
    for total, masses, supply in zip(totals, (rows + FLOOR) * scale, source * scale, strict=True):
        fed = supply.any()
        for weight in weights:
            if weight:
                total += weight * masses
            following = matrix @ masses
            for column, row in operator.couplings:
                following += column * (step * (row @ masses))
            masses = following + step * supply if fed else following
    return totals / scale


def stationary_masses(
    generator: Generator, tol: float, relative: bool = False
) -> tuple[Array, float]:
    """The cell masses in the long run, and the L¹ error of the linear algebra."""
    if generator.source is not None:
        return steady_masses(generator.chain, generator.source, tol)
    if not generator.reversible:
        return invariant_masses(generator.chain, tol, relative)
    logs, error = _balanced(generator)
    masses = np.exp(logs - logs.max())
    return masses / masses.sum(), error


def _balanced(generator: Generator) -> tuple[Array, float]:
    """The log of the masses of a reversible chain, up to a constant, and its error.

    On a line, a great barrier is integrated adaptively: its height sets the weights of the wells,
    to which a fixed rule would pass its error undamped.
    """
    logs, dynamics, grid = generator.log_masses, generator.landscape.dynamics, generator.grid
    axis = grid.axes[0] if grid.dimension == 1 else None
    rounding = 1e-15 * (1 + abs(float(logs.max())))
    if not (isinstance(dynamics, ItoDynamics) and isinstance(axis, GradedAxis)):
        return logs, rounding
    rims = np.minimum(np.maximum.accumulate(logs), np.maximum.accumulate(logs[::-1])[::-1])
    if (rims - logs).max() < _GREAT_BARRIER:
        return logs, rounding

    def slope(x: Array) -> Array:
        steps = [1e-3 * np.interp(x, axis.centres, axis.widths)]
        return np.asarray(dynamics.drift([x], 0.0, steps)[0] / dynamics.diffusivities([x], 0.0)[0])

    rises, error = integrals_between(slope, axis.centres)
    spread = dynamics.diffusivities([axis.centres], 0.0)[0]
    logs = np.append(0, np.cumsum(rises)) + np.log(axis.volumes / spread)
    return logs, error + 1e-15 * float(np.abs(rises).sum())
