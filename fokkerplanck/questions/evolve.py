"""The density through time."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fokkerplanck.blas import one_thread
from fokkerplanck.errors import AccuracyError
from fokkerplanck.problem import Problem, check_problem, read_times
from fokkerplanck.problem.moving import Frame, fix_walls
from fokkerplanck.questions.frames import placed, refitted
from fokkerplanck.questions.metastable import scheme_for_long_times
from fokkerplanck.questions.pilot import LeakError, Pilot, grid_over
from fokkerplanck.questions.seeds import Seed
from fokkerplanck.questions.solver import Course, Solver
from fokkerplanck.questions.tails import RunOrigin
from fokkerplanck.refinement.ladder import (
    MAX_VALUES,
    Norm,
    Refined,
    Resolution,
    Rung,
    refine,
)
from fokkerplanck.refinement.survey import EscapeError, Survey
from fokkerplanck.results.density import Density
from fokkerplanck.results.evolution import Evolution, Outflow
from fokkerplanck.results.integrals import MAX_DEPTH
from fokkerplanck.results.profile import Profile, distance, profiles_of
from grids import Array, Grid


@one_thread()
def evolve(
    problem: Problem,
    start: Any,
    times: Any,
    *,
    t0: float | None = None,
    tol: float | None = None,
    resolution: Resolution | None = None,
    estimate_error: bool = False,
) -> Evolution:
    """Solve the forward equation ∂p/∂t = −∇·(μp) + ∂ᵢ∂ⱼ(Dᵢⱼp).

    Parameters
    ----------
    problem
        In 1D its walls may move, but not meet before the last time.
    start
        A `Point`, a function, a frozen `scipy.stats` law, a `Density`, or None with a source.
    times
        Absolute times, in any order.
    t0
        The time of the start: by default its own if it is a `Density` with one, else 0.
    tol
        The L¹ error allowed at every time. On a `Grid` it governs the time integration alone.
    resolution
        An earlier answer's cells, to use again.
    estimate_error
        On a `Grid`, measure the error against a refined solution.

    Examples
    --------
    >>> import fokkerplanck as fp
    >>> problem = fp.Problem(fp.SDE(lambda x: -x, noise=1), fp.Box.space(1))
    >>> run = fp.evolve(problem, fp.Point(1), times=[0.5, 1])
    >>> round(run[0].pdf(0.5), 5), run.error < 1e-6
    (0.69699, True)
    """
    asked, origin = read_times(times, t0, start)
    if check_problem(problem, moving=True).box.moving:
        fixed, frame = fix_walls(problem, origin, float(asked.max()))
        try:
            found = evolve(
                fixed, start, asked, t0=origin, tol=tol, resolution=refitted(resolution, fixed)
            )
        except AccuracyError as error:
            error.best = error.best and _in_place(error.best, frame, problem)
            raise
        return _in_place(found, frame, problem)
    run = _Run(problem, start, asked, origin, tol, resolution)
    if run.solver.grid is None:
        try:
            return run.on_box()
        except EscapeError as error:
            raise AccuracyError(
                f"{error}: the process runs off in finite time, or sticks at a bound where its "
                "noise vanishes. Give the domain an absorbing wall there."
            ) from None
    result = run.on_grid(run.solver.grid)
    if not estimate_error:
        return result
    truth = evolve(run.solver.on_box(), start, asked, t0=origin)
    pairs = zip(result, truth, strict=True)
    errors = [2 * b.mass if b.profile.atom else distance(a.profile, b.profile) for a, b in pairs]
    measured = (replace(a.profile, error=e) for a, e in zip(result, errors, strict=True))
    return replace(result, densities=tuple(map(Density.of, measured)))


def _in_place(run: Evolution, frame: Frame, problem: Problem) -> Evolution:
    """A run between walls that were held still, with each density put back where it belongs."""
    pairs = zip(run, run.times.tolist(), strict=True)
    moved = (placed(density.profile, frame, problem.box.at(t)) for density, t in pairs)
    return replace(run, densities=tuple(map(Density.of, moved)))


@dataclass(frozen=True)
class _Absolute(Norm):
    """Densities and outflows alike are judged against the most mass that there is."""

    start: float
    count: int

    def score(self, value: Rung, errors: Array) -> float:
        return float(errors.max() / max(self.start, value.numbers[: self.count].max(), 1e-300))


class _Run:
    def __init__(
        self,
        problem: Problem,
        start: Any,
        asked: Array,
        t0: float,
        tol: float | None,
        resolution: Resolution | None,
    ) -> None:
        if start is None and problem.source is None:
            raise TypeError("start is None, which needs a problem with a source")
        self.asked, self.t0 = asked, t0
        self.durations = np.unique(asked[asked > t0] - t0)
        self.solver = Solver(problem, tol, resolution, [t0])
        self.seed = None if start is None else Seed(start, problem, self.solver.accuracy)
        self.mass = self.seed.mass if self.seed else 0.0
        self.sinks = [*problem.open_walls, *["killing"] * bool(problem.killing)]
        self.pilot = Pilot(self.solver, self.seed, t0, self.durations)

    def on_grid(self, grid: Grid) -> Evolution:
        solver = self.solver
        if len(self.durations) * grid.size > MAX_VALUES:
            raise ValueError(
                f"{len(self.durations)} times on {grid.size:,} cells is too large for memory: the "
                f"limit is {MAX_VALUES:,} stored values. Ask for fewer times."
            )
        if not self.durations.size:
            return self._collect([], np.zeros((len(self.sinks) + 1, 0)), grid, None)
        start = self.seed.plain_masses(grid) if self.seed else np.zeros(grid.size)
        solver.examine(grid, self.t0, self.durations[-1])
        scheme = solver.scheme(grid)
        if any(scheme.noiseless):
            self.pilot.trial(grid, solver.trial_scheme(grid), start)
        found = solver.integrate(grid, scheme, start, self.t0, self.durations, solver.grid_tol)
        kept, *flows = self._accounts(found)
        profiles = []
        for cells, mass, error in zip(found.cells, kept, found.errors, strict=True):
            np.maximum(cells, 0, out=cells)
            cells *= mass / max(cells.sum(), 1e-300)
            cells[...] = grid.means(cells)
            profiles.append(Profile(grid, cells, grid.box, float(mass), None, noise=float(error)))
        return self._collect(self._with_origins(profiles, None), np.array(flows), grid, None)

    def on_box(self) -> Evolution:
        problem = self.solver.problem
        if not len(self.durations):
            cell = grid_over(self.seed.hull if self.seed else problem.box.bounds, problem, 1)
            return self._collect([], np.zeros((len(self.sinks) + 1, 0)), cell, None)
        found = self.pilot.guess()
        while True:
            try:
                return self._refine(found)
            except LeakError:
                found = self.pilot.widen()

    def _refine(self, found: Survey) -> Evolution:
        solver, pilot, count = self.solver, self.pilot, len(self.durations)
        problem = solver.problem
        longest = 0.0 if problem.time_dependent else float(self.durations[-1])
        scheme = scheme_for_long_times(solver, found, longest)

        def solve(grid: Grid) -> Rung:
            masses = pilot.rung(grid, scheme)
            numbers = np.array(self._accounts(masses))
            unseen = np.tile(masses.errors, len(numbers) + 1)
            return Rung(grid, grid.densities(masses.cells), numbers.ravel(), unseen, masses.work)

        def finish(result: Refined) -> Evolution:
            resolution = Resolution(found.layout, result.levels, found.clear, solver.swift)
            kept, *flows = np.maximum(result.value.numbers.reshape(-1, count), 0)
            if not self.sinks and not problem.source:
                kept = np.full(count, self.mass)
            value = replace(result.value, unseen=np.asarray(result.value.unseen)[:count])
            worst = replace(
                result, value=value, errors=result.errors.reshape(-1, count).max(axis=0)
            )
            profiles = profiles_of(worst, kept, resolution, problem.box, pilot.cut_error)
            profiles = self._with_origins(profiles, found)
            return self._collect(profiles, np.array(flows), result.value.grid, resolution)

        return refine(
            solve,
            finish,
            found.layout,
            solver.accuracy,
            powers=scheme.powers,
            norm=_Absolute(self.mass, count),
            shared=lambda _: pilot.cut_error,
            inherited=self.seed.error if self.seed else 0.0,
            levels=solver.levels,
        )

    def _accounts(self, found: Course) -> list[Array]:
        """The mass kept, that through each sink, and that supplied, made to add up exactly."""
        kept = np.maximum(found.cells.reshape(len(found.cells), -1).sum(axis=1), 0)
        taken = {name: np.maximum(found.taken.get(name, 0 * kept), 0) for name in self.sinks}
        lossy = [name for name in self.sinks if name not in self.solver.returns]
        whole, lost = self.mass + found.supplied, sum(taken[name] for name in lossy) + 0 * kept
        # The smaller part keeps its own digits, and the larger takes up the rounding.
        kept = np.where(kept > lost, whole - lost, kept)
        for name in lossy:
            taken[name] = taken[name] * np.where(
                kept > lost, 1, (whole - kept) / np.maximum(lost, 1e-300)
            )
        return [kept, *taken.values(), found.supplied]

    def _with_origins(self, profiles: list[Profile], found: Survey | None) -> list[Profile]:
        """The densities with what it takes to solve again for their tails."""
        origins = [RunOrigin(self.solver, found, self.seed, self.t0, t) for t in self.durations]
        if origins[0].depth > MAX_DEPTH:
            return profiles
        return [origin.behind(profile) for origin, profile in zip(origins, profiles, strict=True)]

    def _collect(
        self, profiles: list[Profile], flows: Array, grid: Grid, resolution: Resolution | None
    ) -> Evolution:
        """Put the answers in the order asked, with the start itself wherever t0 was."""
        solver, first = self.solver, None
        if (self.asked == self.t0).any():
            chosen = solver.grid is None
            first = Profile(
                grid, np.zeros(grid.shape), solver.problem.box, 0.0, 0.0 if chosen else None
            )
            first = self.seed.as_profile(grid, solver.tol, chosen) if self.seed else first
        index = np.searchsorted(self.durations, self.asked - self.t0, side="right")
        every = [first or profiles[0], *profiles]
        densities = [
            every[i].labelled(time=t) for i, t in zip(index, self.asked.tolist(), strict=True)
        ]
        *left, supplied = np.concatenate([np.zeros((len(flows), 1)), flows], axis=1)[:, index]
        outflow = Outflow({name: np.zeros(len(index)) for name in solver.problem.walls})
        outflow.update(zip(self.sinks, left, strict=True))
        inflow = supplied + sum(outflow[name] for name in solver.returns)
        return Evolution(tuple(map(Density.of, densities)), self.asked, outflow, inflow, resolution)
