"""The backward equation."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fokkerplanck.discretisation.scheme import Scheme
from fokkerplanck.errors import AccuracyError
from fokkerplanck.problem import Absorbing, Coefficient, Problem, check_problem, read_times
from fokkerplanck.questions.averages import cell_averages, rough_cells
from fokkerplanck.questions.bounded import Boundaries, BoundedField
from fokkerplanck.questions.largest import FLOOR, Largest, nodes_in
from fokkerplanck.questions.regions import Outlook, region_round, region_within, unmirrored, windows
from fokkerplanck.questions.solver import Solver
from fokkerplanck.questions.within import LargestWithin
from fokkerplanck.refinement.features import Probe
from fokkerplanck.refinement.ladder import MAX_VALUES, Refined, Resolution, Rung, refine
from fokkerplanck.refinement.spans import Span
from fokkerplanck.refinement.survey import EscapeError, Trial
from fokkerplanck.results.fields import Field, Fields
from grids import Array, Box, CutGrid, Grid, lattice
from grids.interpolation import resample
from grids.regions import smoothly_continued

_ONE_SIGN_FLOOR = 1e-5  # nothing cancels in the mean of such an f, but rounding remains
_GROWTH = 1e24  # of f from the region to the end of the cells
_SLACK = 20  # leaks are worst cases over the region, so they may be larger than those of masses


def expectation(
    problem: Problem,
    f: Any,
    times: Any,
    *,
    t0: float | None = None,
    tol: float | None = None,
    resolution: Resolution | None = None,
    estimate_error: bool = False,
) -> Fields:
    """For each time, the field x ↦ E[f(Xₜ) | X(t0) = x], from the backward equation.

    Paths that are absorbed or killed count as zero, so ``f=1`` gives the chance of survival,
    and `killing` discounts a payoff. A `source` plays no part.

    Parameters
    ----------
    f
        A number, or a function of the coordinates. It may have jumps and kinks, and take `t`.
    times
        Absolute times, in any order.
    tol
        The largest error allowed, over the largest value in each field's `.region`.
    t0, resolution, estimate_error
        As for `evolve`.

    Examples
    --------
    >>> import fokkerplanck as fp
    >>> problem = fp.Problem(fp.SDE(lambda x: -x, diffusion=1), fp.Box.space(1))
    >>> square = fp.expectation(problem, lambda x: x**2, times=[0.5, 1e8])
    >>> round(square[0](2.0), 5), round(square[1](2.0), 5), square.error < 1e-6
    (2.10364, 1.0, True)
    """
    asked, origin = read_times(times, t0)
    function = Coefficient(f, "f", check_problem(problem).box).scalar()
    problem = problem.replace(source=None) if problem.source else problem
    fields: dict[float, Field] = {}
    later = np.unique(asked[asked > origin])
    for group in later[:, None] if function.temporal else [later][: len(later)]:
        run = _Run(problem, function, origin, group, tol, resolution)
        found = run.on_box() if run.solver.grid is None else run.on_grid(estimate_error)
        fields.update(zip(group.tolist(), found, strict=True))
    if origin in asked:
        run = _Run(problem, function, origin, np.array([origin]), tol, resolution)
        fields[origin] = run.at_once(estimate_error, next(iter(fields.values()), None))
    return Fields(tuple(fields[t] for t in asked.tolist()), asked)


class _Backward(Solver):
    def needs_tracking(self, spans: list[Span]) -> bool:
        """Trials hold functions, so there is no mass to track."""
        return False


class _Run:
    """One function, read at rising `times`."""

    def __init__(
        self,
        problem: Problem,
        function: Coefficient,
        t0: float,
        times: Array,
        tol: float | None,
        resolution: Resolution | None,
    ) -> None:
        self.function, self.t0, self.times, self.durations = function, t0, times, times - t0
        examined = np.linspace(t0, times[-1], 7) if problem.time_dependent else [t0]
        self.solver = _Backward(problem, tol, resolution, list(examined))
        self.outlook = Outlook(
            problem, partial(self.f, checked=False), t0, *self.durations[[0, -1]]
        )
        self.further: dict[int, Field] = {}

    def f(self, points: Sequence[Array], checked: bool = True) -> Array:
        problem, shape = self.solver.problem, np.broadcast_shapes(*map(np.shape, points))
        values = self.function(points, self.times[0], checked=checked and not problem.inside)
        values = np.broadcast_to(values, shape)
        if problem.inside and (bad := ~np.isfinite(values)).any():
            # Beyond a curved wall, f need not be defined.
            if checked and (wrong := bad & problem.contains(points)).any():
                self.function([np.broadcast_to(x, shape)[wrong] for x in points], self.times[0])
            return np.where(bad, 0.0, values)
        return values

    def boundaries(self, region: Box) -> Boundaries | None:
        """The curved wall, if there is one."""
        problem = self.solver.problem
        zero = {name: 0.0 for name, wall in problem.walls.items() if wall == Absorbing()}
        return Boundaries(problem, region, values=zero) if problem.inside else None

    def field(
        self, grid: Grid, values: Array, error: float | None, region: Box, **more: Any
    ) -> Field:
        if boundaries := self.boundaries(region):
            return BoundedField.of(grid, values, boundaries, error, "E f", **more)
        return Field(grid, values, self.solver.problem.box, error, region, "E f", **more)

    def carry(
        self, grid: Grid, scheme: Scheme, values: Array, tol: float, **options: Any
    ) -> tuple[Array, Array]:
        """The expectations of `values` on one grid, and the error in time of each."""
        course = self.solver.integrate(
            grid, scheme, values.ravel(), self.t0, self.durations, tol, backward=True, **options
        )
        return course.cells, course.errors

    def at_once(self, estimate_error: bool, other: Field | None) -> Field:
        """f itself."""
        grid, box = self.solver.grid, self.solver.problem.box
        error = 0.0 if grid is None or estimate_error else None
        region = other.region if other else grid.box if grid else self.outlook.region
        if grid is None:
            pairs = zip(box.names, region.bounds, strict=True)
            grid = other.grid if other else Grid({name: (*pair, 32) for name, pair in pairs})
        values = self.f(grid.points)
        scale = float(np.abs(values).max())
        return Field(grid, values, box, error, region, "E f", self.t0, exact=self.f, scale=scale)

    def on_grid(self, estimate_error: bool) -> list[Field]:
        solver, grid = self.solver, self.solver.grid
        assert grid
        if len(self.times) * grid.size > MAX_VALUES:
            raise ValueError(
                f"{len(self.times)} times on {grid.size:,} cells is too large for memory: the "
                f"limit is {MAX_VALUES:,} stored values. Ask for fewer times."
            )
        solver.examine(grid, self.t0, self.durations[-1])
        found = self.carry(grid, solver.scheme(grid), self.f(grid.points), solver.grid_tol)[0]
        fields = [
            self.field(grid, values, None, grid.box, time=t, scale=np.abs(values).max())
            for values, t in zip(grid.extend(found), self.times.tolist(), strict=True)
        ]
        if not estimate_error:
            return fields
        run = _Run(solver.on_box(), self.function, self.t0, self.times, None, None)
        return [a.measured_against(b) for a, b in zip(fields, run.on_box(), strict=True)]

    def on_box(self, region: Box | None = None, floor: float = 0.0) -> list[Field]:
        try:
            region = region or region_within(self.outlook.region, self.solver.resolution)
            return _Region(self, region, floor).solve()
        except EscapeError as error:
            raise AccuracyError(
                f"the expectation may be infinite: weighted by f, {error}. Either f grows "
                "faster than the law falls off, or the process runs off in finite time."
            ) from None

    def beyond(self, index: int, field: Field, points: list[Array]) -> Array:
        """One field at points outside its region, from a solve of their own."""
        moved = self.outlook.off_remote_ends(points)
        allowed = 1e-2 * self.solver.accuracy.aim * field.scale
        if not (np.abs(self.f(moved) - self.f(points)) <= allowed).all():
            raise AccuracyError("f is too steep at a bound that paths never reach. Ask inside it.")
        known = self.further.get(index)
        if known is None or not known.region.encloses(moved).all():
            run = _Run(
                self.solver.problem,
                self.function,
                self.t0,
                self.times[[index]],
                self.solver.tol,
                None,
            )
            # The field's own error is a promise about these points too.
            aim = np.clip(
                field.error or 0.0, run.solver.accuracy.aim / 100, run.solver.accuracy.aim
            )
            run.solver.accuracy = replace(run.solver.accuracy, aim=float(aim))
            known = self.further[index] = run.on_box(region_round(moved, field), field.scale)[0]
        return np.asarray(known(*moved))


class _Region:
    """The solve on a `Box` for the starting points in `region`."""

    def __init__(self, run: _Run, region: Box, floor: float) -> None:
        self.run, self.solver, self.region = run, run.solver, region
        count = {1: 512, 2: 48}.get(region.dimension, 12)
        nodes = [np.linspace(*pair, 2 * count + 1)[1::2] for pair in region.bounds]
        values = run.f(lattice(nodes))
        values = values * self.solver.problem.contains(lattice(nodes))
        self.size = max(float(np.abs(values).max()), floor) or 1.0
        cancels = values.min() < 0 < values.max()
        self.norm = Largest(max(floor, self.size * (FLOOR if cancels else _ONE_SIGN_FLOOR)), region)
        if boundaries := run.boundaries(region):
            settle = self.solver.accuracy.settle
            self.norm = LargestWithin(self.norm.floor, region, boundaries=boundaries, settle=settle)
        self.shrinkage = 1.0  # the smallest field over f: errors in time are relative to f
        self.tight: dict[Any, Array] = {}  # the leaks of the cuts that were found to hold

    def solve(self) -> list[Field]:
        run, solver, accuracy = self.run, self.solver, self.solver.accuracy
        sketch = Grid(
            dict(zip(self.region.names, [(*b, 8) for b in self.region.bounds], strict=True))
        )
        solver.examine(sketch, run.t0, run.durations[-1])
        found = solver.survey(
            lambda: run.outlook.spans(self.region, solver.depth),
            self._attempt,
            [Probe(run.outlook.f)],
        )
        found = replace(found, layout=unmirrored(found.layout, run.outlook.hull))
        scheme, d = solver.scheme_for(found), self.region.dimension
        # In 1D every jump and kink of f is on a face. Elsewhere they may cross the cells.
        fine = found.layout.grid({1: 8, 2: 32, 3: 16}.get(d, 6))
        averaged = d > 1 and rough_cells(run.f(fine.points), fine).any()

        def solve(grid: Grid) -> Rung:
            terminal = cell_averages(run.f, grid) if averaged else run.f(grid.points)
            fields, errors = self._carry(grid, scheme, terminal, accuracy.time)
            if isinstance(grid, CutGrid):
                fields = smoothly_continued(fields, grid, grid.alive, degree=2)
            return Rung(grid, fields, unseen=np.tile(errors, self.norm.copies))

        def finish(result: Refined) -> list[Field]:
            assert result.value.fields is not None
            resolution = Resolution(found.layout, result.levels, found.clear, solver.swift)
            scales = self.norm.scales(result.value, result.errors, accuracy)
            errors, fields = self.norm.counted(result.value, result.errors) / scales, []
            more: dict[str, Any] = {"resolution": resolution}
            if isinstance(self.norm, LargestWithin):
                more["doubtful"] = self.norm.doubtful(result)
            for k, values in enumerate(result.value.fields):
                more |= {"time": float(run.times[k]), "scale": float(scales[k])}
                field = run.field(result.value.grid, values, float(errors[k]), self.region, **more)
                fields.append(replace(field, beyond=partial(run.beyond, k, field)))
            return fields

        def cut(value: Rung) -> Array:
            sizes = np.maximum(self.norm.largest(value), self.norm.floor)
            return np.tile((2 * _SLACK * found.leak + 1e-13) * sizes, self.norm.copies)

        try:
            return refine(
                solve,
                finish,
                found.layout,
                accuracy,
                powers=sorted({2, *scheme.powers}) if averaged else scheme.powers,
                norm=self.norm,
                shared=cut,
                levels=solver.levels,
            )
        except AccuracyError as error:
            error.best = error.best and Fields(tuple(error.best), run.times)
            raise

    def _carry(
        self, grid: Grid, scheme: Scheme, values: Array, tol: float, open_cuts: bool = False
    ) -> tuple[Array, Array]:
        """The expectations of `values`, and the error in time of each within the region."""
        values = values * (grid.volumes > 0)
        run, sizes = self.run, np.abs(values).ravel()
        # Far from the region f may be huge, and an error in proportion to that would swamp it.
        weights = 1 / (sizes + self.size) if sizes.max() > 30 * self.size else None
        tol *= self.shrinkage * (
            1 if weights is not None else self.size / max(sizes.max(), self.size)
        )
        fields, errors = run.carry(
            grid, scheme, values, max(tol, 1e-13), weights=weights, open_cuts=open_cuts
        )
        return fields, errors * (1 if weights is None else 2 * self.size)

    def _attempt(self, grid: Grid) -> Trial:
        solver, scheme = self.solver, self.solver.trial_scheme(grid)
        terminal = self.run.f(grid.points)
        if np.abs(terminal).max() > _GROWTH * self.size:
            raise AccuracyError(
                f"the expectation may be infinite: on {grid.box}, which paths reach, f grows to "
                f"{np.abs(terminal).max():.2g}. If it is finite, ask for a bounded part of f."
            )
        fields = self._carry(grid, scheme, terminal, 1e-7)[0]
        scales = np.maximum(self.norm.sizes(fields, grid), self.norm.floor)
        self.shrinkage = min(float(scales.min()) / self.size, 1.0)
        covered, fading = windows(self.region, grid)
        leaks = self.tight.get(grid.box.bounds, np.zeros((grid.dimension, 2)))
        opened = grid.box.bounds != solver.problem.box.bounds or any(scheme.noiseless)
        if opened and grid.box.bounds not in self.tight:
            bound = np.abs(terminal) + scales.min()
            if leak := self._leak(grid, scheme, bound, scales):
                leaks = leak * self._blame(grid, scheme, bound, covered)
            solver.refuse_noiseless_walls(grid, leaks)
            if leaks.max() <= solver.accuracy.cut:
                self.tight[grid.box.bounds] = leaks
        if not solver.resolution:
            # In a well the fitted flux is worth its smearing: it weighs the wells rightly.
            felt = fading * grid.volumes
            swift = solver.swift_axes(grid, felt[None] / felt.sum())
            solver.swift = tuple(a for a in swift if not self.run.outlook.wells[a])
        picked = np.unique(np.geomspace(1, len(fields), 8).round().astype(int) - 1)
        # Compressed, so that growth away from the region does not pass for roughness; and
        # scaled, because the survey sums over the other axes.
        shapes = np.arcsinh((fields[picked].T / scales[picked]).T)
        shapes *= fading * grid.size ** (1 / grid.dimension - 1)
        # Every wall matters to the paths that start by it, so each counts as draining.
        return Trial(shapes, leaks, np.ones_like(leaks), covered[None])

    def _leak(self, grid: Grid, scheme: Scheme, bound: Array, scales: Array) -> float:
        """The share of the answer that is due to paths which reach a cut.

        It is what the expectation of a `bound` on |f| loses when the cuts absorb.
        """
        tol = self.solver.accuracy.cut * _SLACK / 8
        (kept, first), (left, second) = (
            self._carry(grid, scheme, bound, tol, open_cuts) for open_cuts in (False, True)
        )
        # By straight lines: a high-order stencil would reach out to the cut itself.
        plain = Grid(dict(zip(grid.names, grid.edges, strict=True)))
        lost = resample(kept - left, plain, nodes_in(self.region, grid)).reshape(len(kept), -1)
        return float(((lost.max(axis=1) - 4 * (first + second)) / scales).max(initial=0)) / _SLACK

    def _blame(self, grid: Grid, scheme: Scheme, bound: Array, start: Array) -> Array:
        """(d, 2): each cut's share of the leak, from where paths that leave `start` go out."""
        run, solver = self.run, self.solver
        course = solver.integrate(
            grid, scheme, start.ravel(), run.t0, run.durations[-1:], 1e-11, open_cuts=True
        )
        sizes = [[bound.take(end, a).mean() for end in (0, -1)] for a in range(grid.dimension)]
        blame = solver.by_side(course.taken, cuts=True) * sizes
        return np.asarray(blame / max(blame.sum(), 1e-300))
