"""What every grid question shares: the problem, its tolerance, and its generator on any cells."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fokkerplanck.discretisation.generator import Generator, assemble, cut_name
from fokkerplanck.discretisation.scheme import Scheme, choose_scheme
from fokkerplanck.problem import Problem, check_problem
from fokkerplanck.questions.covering import probes_of
from fokkerplanck.questions.seeds import Seed, returning_seeds
from fokkerplanck.refinement.accuracy import Accuracy
from fokkerplanck.refinement.features import Probe
from fokkerplanck.refinement.ladder import Resolution, first_level
from fokkerplanck.refinement.spans import Span, joined, spans_like
from fokkerplanck.refinement.survey import EscapeError, Survey, Trial, summary, survey
from fokkerplanck.results.laws import check_near
from grids import Array, Grid

GRID_TOL = 1e-9  # for the linear algebra on a user's cells, where it is the only error we make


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
        if resolution is not None:
            _check_resolution(resolution, problem)

    @property
    def depth(self) -> float:
        """Minus the log of the mass that may be cut off."""
        return -math.log(self.accuracy.cut)

    @property
    def levels(self) -> tuple[int, ...] | None:
        return self.resolution and self.resolution.levels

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
        return self.problem.replace(domain=self.problem.box)

    def scheme(self, grid: Grid, clear: Sequence[bool] | None = None) -> Scheme:
        return choose_scheme(self.problem, grid, self.times, clear=clear)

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
        return assemble(self.problem, grid, scheme, when, returns=returns, open_cuts=open_cuts)

    def trial_scheme(self, grid: Grid) -> Scheme:
        """Non-negative rates: they blur a coarse solution, but never make its tails ring."""
        return choose_scheme(self.problem, grid, self.times, monotone=True)

    def survey(
        self,
        guess: Callable[[], list[Span]],
        attempt: Callable[[Grid], Trial],
        probes: Sequence[Probe] = (),
    ) -> Survey:
        """Fit cells to the question or, if they were given, see what they cut off."""
        problem = self.problem
        if self.resolution:
            layout = self.resolution.layout
            trial = attempt(layout.grid(self.resolution.levels[0]))
            found = summary(layout, trial, spans_like(layout, problem.box), self.accuracy)
            return Survey(layout, found.leak, self.resolution.clear or found.clear, found.needs)
        spans = guess()
        for seed in self.returns.values():
            for span, pair, needs in zip(spans, seed.hull, seed.needs, strict=True):
                span.cover(*pair, keep=True)
                if seed.point:
                    span.add_break(pair[0])
                else:
                    span.fixed = joined(span.fixed, needs)
        found = survey(spans, attempt, self.accuracy, [*probes_of(problem, self.times), *probes])
        for coefficient in problem.coefficients:
            if coefficient.spatial and any(s.is_cut(0) or s.is_cut(1) for s in spans):
                check_near(coefficient, problem.box, [s.ends for s in spans], t=self.times[0])
        return found

    def source_seed(self) -> Seed:
        """The shape of the source, summed over time, to say where the cells must be."""
        source, box = self.problem.source, self.problem.box
        assert source
        times = np.linspace(self.times[0], self.times[-1], 65 if source.temporal else 1)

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
        at_wall = np.equal(grid.box.bounds, box.bounds)
        for a, side in zip(*np.nonzero(at_wall & (leaks > self.accuracy.settle / 8)), strict=True):
            raise ValueError(
                f"mass reaches the reflecting wall {box.names[a]}{'-+'[side]}, where there is no "
                "noise to turn it round. Move the wall out, make it Absorbing(), or use Kramers."
            )

    def by_side(self, taken: dict[str, Any], cuts: bool) -> Array:
        """(d, 2): what has crossed each cut, or each wall."""
        sides = [
            [cut_name(name, side) if cuts else name + "-+"[side > 0] for side in (-1, 1)]
            for name in self.problem.box.names
        ]
        return np.array([[np.max(np.abs(taken.get(name, 0.0))) for name in pair] for pair in sides])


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
