"""The law in the long run."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from fokkerplanck.problem import Problem
from fokkerplanck.problem.dynamics import KramersDynamics, bind
from fokkerplanck.questions.covering import spans_for_equilibrium, spans_for_run
from fokkerplanck.questions.metastable import scheme_for_long_times
from fokkerplanck.questions.seeds import Seed
from fokkerplanck.questions.solver import Solver
from fokkerplanck.questions.tails import StationaryOrigin, stationary_masses
from fokkerplanck.refinement.ladder import Norm, Refined, Resolution, Rung, first_level, refine
from fokkerplanck.refinement.peaks import FAR
from fokkerplanck.refinement.spans import Span, joined
from fokkerplanck.refinement.survey import EscapeError, Survey, Trial, fitted
from fokkerplanck.results.density import Density, public_best
from fokkerplanck.results.laws import Law
from fokkerplanck.results.profile import Profile, distance, profiles_of
from fokkerplanck.results.snapshots import snapshot
from grids import Array, Grid, lattice

# The comfortable and the most cells where a wide stencil makes each solve ten times dearer.
_WIDE_STENCIL_CELLS = {2: (40_000, 300_000), 3: (100_000, 3_000_000)}


def stationary(
    problem: Problem,
    *,
    tol: float | None = None,
    resolution: Resolution | None = None,
    estimate_error: bool = False,
) -> Density:
    """The density with L*p = 0 and mass 1 or, with a source, the steady state that it feeds.

    `tol` is the L¹ error allowed; the other arguments are as for `evolve`.

    Examples
    --------
    >>> import fokkerplanck as fp
    >>> law = fp.stationary(fp.Problem(fp.SDE(lambda x: 3 - x, diffusion=4), fp.Box.space(1)))
    >>> print(law.mean().round(5), law.covariance().round(5))
    [3.] [[4.]]
    """
    solver = _Settling(problem, tol, resolution)
    require_equilibrium(solver, "stationary", "quasi_stationary", fed=True)
    if solver.grid is None:
        with explaining_escape(), public_best():
            return Density.of(_on_box(solver))
    grid = solver.grid
    masses, noise = stationary_masses(solver.generator(grid, solver.scheme(grid)), solver.grid_tol)
    mass = float(masses.sum()) if problem.source else 1.0
    masses = np.maximum(masses.reshape(grid.shape), 0)
    values = grid.means(masses * (mass / masses.sum()))
    profile = Profile(grid, values, grid.box, mass, None, noise=noise * (noise > 1e-13))
    profile = StationaryOrigin(solver, None).behind(profile)
    if estimate_error:
        profile = replace(profile, error=distance(profile, stationary(solver.on_box()).profile))
    return Density.of(profile)


class _Settling(Solver):
    def needs_tracking(self, spans: list[Span]) -> bool:
        """Non-negative rates smear a law that rotates fast or has correlated noise, and the more
        the wider the cells reach."""
        if super().needs_tracking(spans):
            return True
        problem, ends = self.problem, [span.ends for span in spans]
        if len(spans) == 1 or problem.scheme or problem.inside or problem.open_walls:
            return False
        if ends == list(map(list, problem.box.bounds)) or any(any(s.remote) for s in spans):
            return False
        grid = fitted(spans).grid(first_level(len(spans)))
        scheme = self.trial_scheme(grid)
        if scheme.reversible:
            return False
        if not problem.dynamics.diagonal:
            return True
        masses = stationary_masses(self.generator(grid, scheme), 1e-3)[0]
        return bool(self.swift_axes(grid, masses[None] / masses.sum()))


def require_equilibrium(solver: Solver, question: str, instead: str, fed: bool = False) -> None:
    """Refuse a problem that has no stationary state. `fed` allows one kept up by a source."""
    problem = solver.problem
    solver.require_constant(question)
    if problem.source and not problem.loses_mass:
        raise ValueError(
            "there is no stationary law: the source adds mass and nothing removes it, so the "
            "mass grows without end. Add an absorbing wall or killing, or use evolve."
        )
    if problem.loses_mass and not (fed and problem.source):
        raise ValueError(
            f"there is no stationary law, because mass is lost. In place of {question}, use "
            f"{instead} (see decay_rate and quasi_stationary)."
        )


def _require_confinement(problem: Problem) -> None:
    """Refuse at once a drift that, far out, pulls too weakly in every direction of some axes.

    With x·D⁻¹(μ − ∇·D) ≥ −n over n axes, the density falls no faster than |x|⁻ⁿ.
    """
    dynamics, box = problem.dynamics, problem.box
    d, rng = box.dimension, np.random.default_rng(0)
    lower, upper = np.transpose(box.bounds)[:, :, None]
    if not (dynamics.varying or dynamics.diffusivities(np.zeros((d, 1)), 0).any()):
        raise ValueError("there is no stationary density without noise: give the model some")
    endless = np.flatnonzero(np.isinf(upper - lower))
    if not endless.size or problem.killing or problem.inside or (dynamics.varying and d > 1):
        return
    shares = rng.uniform(size=(d, 64 * d * d))
    x = rng.normal(size=shares.shape) * np.resize([1e-9, 1e-6, 1e-3], shares.shape[1]) * FAR
    x = np.where(np.isfinite(lower), np.abs(x), np.where(np.isfinite(upper), -np.abs(x), x))
    steps = 1e-6 * np.abs(x)
    with np.errstate(all="ignore"):
        x = np.where(np.isfinite(upper - lower), lower + (upper - lower) * shares, x)
        steps = np.minimum(steps, 1e-6 * (upper - lower))
        drift = dynamics.drift(x, 0.0, steps, checked=False)
        spurious = dynamics.divergence(x, 0.0, steps, checked=False)
        spread = dynamics.diffusivities(x, 0.0, checked=False)
        pulls = np.array([x[a] * (drift[a] - spurious[a]) / spread[a] for a in endless])
        pulls += 1e-14 * np.abs(pulls) + 1e-7
        weak = pulls >= -1
        if len(endless) > 1 and dynamics.diagonal and (pulls.sum(axis=0) >= -len(endless)).all():
            raise EscapeError("infinity in any direction")
    for a, free in zip(endless, weak & np.isfinite(pulls), strict=True):
        for side, half in enumerate((x[a] < 0, x[a] > 0)):
            if half.any() and free[half].all():
                raise EscapeError(f"{box.names[a]} = {box.bounds[a][side]:g}")


def _require_integrable_ends(problem: Problem) -> None:
    """In 1D, refuse a closed end towards which the density grows like 1/distance, or faster."""
    dynamics, box = problem.dynamics, problem.box
    if box.dimension > 1 or box.periodic or problem.killing or problem.open_walls:
        return
    for sign, bound in zip((1, -1), box.bounds[0], strict=True):
        if math.isinf(bound):
            continue
        distances = (abs(bound) * 1e-8 or 1e3 / FAR) * np.array([1, 10, 100])
        x, steps = [bound + sign * distances], [1e-3 * distances]
        with np.errstate(all="ignore"):
            drift = dynamics.drift(x, 0.0, steps, checked=False)[0]
            drift = drift - dynamics.divergence(x, 0.0, steps, checked=False)[0]
            powers = sign * distances * drift / dynamics.diffusivities(x, 0.0, checked=False)[0]
        if ((powers < -1 + 1e-4) & (powers > -100)).all():
            raise EscapeError(f"{box.names[0]} = {bound:g}")


@contextmanager
def explaining_escape() -> Iterator[None]:
    try:
        yield
    except EscapeError as error:
        raise ValueError(
            f"there is no stationary law: {error}. Add a confining drift, or a wall."
        ) from None


def survey_equilibrium(solver: Solver) -> Survey:
    problem = solver.problem

    def guess() -> list[Span]:
        seed = solver.source_seed() if problem.source else None
        if seed and (lifetime := _lifetime(problem, seed)) < math.inf:
            longest = lifetime * solver.depth
            spans = spans_for_run(problem, [seed], solver.times, lifetime, longest, solver.depth)
        else:
            # Coarse cells misjudge the weights of wells that have no formula for them: keep all.
            unweighed = not problem.dynamics.has_gibbs_law
            spans = spans_for_equilibrium(problem, solver.depth + 2, every=unweighed)
        for span, pair, needs in zip(spans, seed.hull, seed.needs, strict=True) if seed else ():
            span.cover(*pair, keep=True)
            span.fixed = joined(span.fixed, needs)
        return spans

    def attempt(grid: Grid) -> Trial:
        scheme = solver.trial_scheme(grid)
        masses = stationary_masses(solver.generator(grid, scheme), solver.accuracy.cut)[0]
        masses = masses / masses.sum()
        if any(scheme.noiseless):
            opened = solver.generator(grid, scheme, open_cuts=True)
            rates = dict(zip(opened.sinks, opened.chain.outflow(masses), strict=True))
            typical = float(-opened.chain.bands[0] @ np.abs(masses))
            solver.refuse_noiseless_walls(grid, solver.by_side(rates, cuts=True) / typical)
        return Trial(masses.reshape(1, *grid.shape))

    return solver.survey(guess, attempt)


def _lifetime(problem: Problem, seed: Seed) -> float:
    """How long mass lasts under the weakest killing at the source."""
    nodes = lattice([np.linspace(*pair, 9)[1:-1] for pair in seed.hull])
    rate = float(problem.killing(nodes).min()) if problem.killing else 0.0
    return 1 / rate if rate > 0 else math.inf


def gibbs_law(problem: Problem) -> Law | None:
    """The stationary law as a function, if the model gives it."""
    dynamics, box = problem.dynamics, problem.box
    if not dynamics.has_gibbs_law or problem.open_walls or problem.source or problem.inside:
        return None
    first = dynamics.positions if isinstance(dynamics, KramersDynamics) else 0
    if first and np.isfinite(box.bounds[first:]).any():
        return None
    origin = np.zeros((box.dimension, 1))
    if not dynamics.varying and not dynamics.diffusivities(origin, 0)[first:].all():
        return None
    for a in (a for a, name in enumerate(box.names) if name in box.periodic):
        ends = np.nan_to_num(box.bounds, posinf=1, neginf=-1)
        nodes = [np.linspace(low, high, 9)[1:-1] for low, high in ends]
        nodes[a] = np.array(box.bounds[a])
        levels = np.broadcast_to(dynamics.log_gibbs(lattice(nodes), 0.0), tuple(map(len, nodes)))
        if np.abs(np.diff(levels, axis=a)).max() > 1e-11 * (1 + np.abs(levels).max()):
            return None
    potential = snapshot(dynamics.coefficients["potential"].value)
    dynamics = bind(replace(problem.model, potential=potential), box)
    return Law(
        lambda x: dynamics.log_gibbs(x, 0.0, checked=False) + 0 * x[0],
        box,
        box,
        "exp(−V/T)",
        problem.breaks,
        dynamics.coefficients["potential"],
    )


def _on_box(solver: Solver) -> Profile:
    problem, accuracy = solver.problem, solver.accuracy
    if law := gibbs_law(problem):
        profile = law.tabulate(solver.tol, solver.resolution)[0]
        problem.dynamics.diffusion(profile.grid.points, 0.0)
        return profile
    _require_confinement(problem)
    _require_integrable_ends(problem)
    found = survey_equilibrium(solver)
    scheme, origin = scheme_for_long_times(solver, found), StationaryOrigin(solver, found)
    if "fifth" in scheme.fluxes or (scheme.wide and not problem.dynamics.diagonal):
        comfort, limit = _WIDE_STENCIL_CELLS.get(
            problem.box.dimension, (accuracy.comfort, accuracy.limit)
        )
        accuracy = replace(accuracy, comfort=comfort, limit=limit)

    def solve(grid: Grid) -> Rung:
        masses, error = origin.masses(grid, scheme, accuracy.time)
        values = grid.densities(masses.reshape(1, *grid.shape))
        return Rung(grid, values, np.array([masses.sum()]), error)

    def finish(result: Refined) -> Density:
        resolution = Resolution(found.layout, result.levels, found.clear, solver.swift)
        mass = result.value.numbers if problem.source else np.ones(1)
        profile = profiles_of(result, mass, resolution, problem.box, 2 * found.leak * mass[0])[0]
        return Density.of(origin.behind(profile))

    return refine(
        solve,
        finish,
        found.layout,
        accuracy,
        powers=scheme.powers,
        norm=_PerMass(),
        shared=lambda value: 4 * found.leak * value.numbers[0],
        levels=solver.levels,
    ).profile


class _PerMass(Norm):
    def score(self, value: Rung, errors: Array) -> float:
        return float(errors.max() / value.numbers[0])
