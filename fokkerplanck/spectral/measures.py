"""A bare law as a problem: the diffusion with D = I that leaves it invariant."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fokkerplanck.discretisation.landscape import gradient_of_log_density
from fokkerplanck.errors import AccuracyError
from fokkerplanck.problem import SDE, Langevin, Problem
from fokkerplanck.questions.solver import Solver
from fokkerplanck.questions.tails import StationaryOrigin
from fokkerplanck.refinement.ladder import Resolution
from fokkerplanck.refinement.peaks import LogFunction
from fokkerplanck.results.density import Density
from fokkerplanck.results.estimate import Constant
from fokkerplanck.results.fields import read_points
from fokkerplanck.results.laws import Law, is_scipy_law, law_support, read_law
from fokkerplanck.spectral.ends import clear_of_ends, with_power_tails, within_cliffs
from fokkerplanck.spectral.search import Search
from fokkerplanck.spectral.standard import Standard, standard_form
from fokkerplanck.spectral.turning import ridge_frame
from fokkerplanck.spectral.underflow import past_underflow, without_subnormals
from fokkerplanck.spectral.whitening import frame_for
from grids import Array, Box, Grid, real_array


@dataclass(frozen=True)
class Measure:
    """A problem, its Dirichlet form in words, and the relative error its law hands on.

    If it is `continued` to where its formula underflows, that serves the cells, but not the
    probes of the tails. `probed` is the part of the domain that they need to see. One that is
    `turned` has axes along its ridge already.
    """

    problem: Problem
    form: str
    inherited: float = 0.0
    continued: Problem | None = None
    probed: Box | None = None
    turned: bool = False

    def solver(self, tol: float | None, resolution: Resolution | None = None) -> Solver:
        problem = self.problem.replace(domain=self.probed) if self.probed else self.problem
        solver = Solver(problem, tol, resolution)
        if self.continued:
            vars(solver).update(generator=Solver(self.continued, tol).generator)
        return solver


def read_measure(p: Any, support: Any, smooth: bool = False) -> Measure:
    """With `smooth`, the law will be differentiated, so stored values will not do."""
    if isinstance(p, Measure):
        return p
    if isinstance(p, Problem):
        if support is not None:
            raise TypeError("support= goes with a law; a Problem has its own domain")
        return Measure(p, "∇f·D∇f")
    if isinstance(p, Density):
        return _of_density(p, support, smooth)
    if not is_scipy_law(p):
        raise TypeError(
            f"expected a Problem, a Density or a frozen scipy.stats law, not {p!r:.80}. "
            "For a function, pass Density(function, domain)."
        )
    law = read_law(p, Box.space(len(law_support(p))), "the law")
    peak = [x[0] for x in law.hints.values()]
    return _of_formula(law.log_function, peak, _within(law.support, support))


def by_factors(
    constant: Callable[..., Constant], p: Any, support: Any, tol: Any
) -> Constant | None:
    """The constant by way of simpler problems, if the law or the noise can be factorised."""
    if isinstance(p, Problem) and support is None and (frame := frame_for(p)):
        return _mapped(partial(constant, frame.problem(), tol=tol), frame.of)
    if found := standardised(p, support):
        form, ends = found
        solve = partial(constant, form.law, support=ends, tol=tol)
        return _mapped(solve, lambda x: [form.of(x)], form.scale**2)
    return _of_product(constant, p, support, tol)


def along_ridge(
    constant: Callable[..., Constant], measure: Measure, search: Search
) -> Constant | None:
    """The constant in coordinates that follow the law's ridge, if it needs them."""
    if measure.turned or not (frame := ridge_frame(search)):
        return None
    continued = measure.continued and replace(frame, original=measure.continued).problem()
    turned = replace(measure, problem=frame.problem(), continued=continued, turned=True)
    return _mapped(partial(constant, turned, tol=search.solver.tol), frame.of)


def standardised(p: Any, support: Any) -> tuple[Standard, Any] | None:
    """A law's standard form, if that is the better one to solve, and its support there."""
    if not (form := standard_form(p)):
        return None
    whole = Box(x=law_support(p)[0])
    ends = np.array(_within(whole, support).bounds[0])
    # An end of the law's own must stay exactly that.
    return form, np.where(ends == whole.bounds[0], form.law.support(), form.of(ends))


def _mapped(solve: Callable[[], Constant], to: Callable[..., Any], factor: float = 1.0) -> Constant:
    """`factor` times a constant that is found in the coordinates `to`(*x)."""

    def moved(found: Constant) -> Constant:
        def find_witness() -> Callable[..., Any]:
            function = getattr(found.witness, "held", found.witness)
            return lambda *x: function(*to(*x))

        facts: dict[str, Any] = vars(found) | {"resolution": None, "find_witness": find_witness}
        facts.update(error=factor * (found.error or 0.0), upper=factor * found.upper)
        return Constant(factor * found, **facts)

    try:
        return moved(solve())
    except AccuracyError as error:
        error.best = error.best and moved(error.best)
        raise


def _of_product(
    constant: Callable[..., Constant], p: Any, support: Any, tol: Any
) -> Constant | None:
    """For independent coordinates: both constants are the largest of those of the factors."""
    if not (isinstance(p, list | tuple) and is_scipy_law(p) and len(law_support(p)) == len(p) > 1):
        return None
    box = read_measure(p, support).problem.box
    parts = [constant(law, support=pair, tol=tol) for law, pair in zip(p, box.bounds, strict=True)]
    a = int(np.argmax(parts))
    best = parts[a]
    above = [part - best + (part.error or 0.0) for part in parts if math.isfinite(best)]

    def find_witness() -> Callable[..., Any]:
        return lambda *x: best.witness(read_points(x, box)[a])

    upper = max(part.upper for part in parts)
    facts: dict[str, Any] = vars(best) | {"upper": upper, "find_witness": find_witness}
    facts.update(error=max(above, default=0), resolution=None)
    return Constant(best, **facts)


def _gibbs(log_density: LogFunction, domain: Box | Grid, inherited: float = 0.0) -> Measure:
    return Measure(Problem(Langevin(lambda *x: -log_density(x)), domain), "|∇f|²", inherited)


def _of_formula(log_density: LogFunction, peak: Sequence[float], box: Box) -> Measure:
    log_density, probed = clear_of_ends(log_density, peak, box), None
    if box.dimension == 1 and box.encloses([np.array(peak[0])]):
        log_density = with_power_tails(log_density, peak[0], box)
        probed = within_cliffs(log_density, peak[0], box)
    sound = without_subnormals(log_density, peak)
    continued = None if sound is log_density else _gibbs(past_underflow(sound, peak), box).problem
    return replace(_gibbs(sound, box), continued=continued, probed=probed)


def _within(box: Box, support: Any) -> Box:
    if support is None:
        return box
    pairs = real_array(support.bounds if isinstance(support, Box) else support, "support")
    if pairs.shape not in ((box.dimension, 2), (2 * box.dimension,)) or np.isnan(pairs).any():
        raise ValueError(f"support must be (lower, upper) for each axis; got {support!r:.80}")
    bounds, whole = {}, []
    for name, own, (low, high) in zip(box.names, box.bounds, pairs.reshape(-1, 2), strict=True):
        bounds[name] = max(own[0], low), min(own[1], high)
        if not bounds[name][0] < bounds[name][1]:
            raise ValueError(f"support={support!r:.80} holds none of a law that lives on {box}")
        whole += [name] * (bounds[name] == own and name in box.periodic)
    return Box(bounds, periodic=whole, inside=box.inside)


def _of_density(density: Density, support: Any, smooth: bool) -> Measure:
    profile = density.profile
    if profile.atom:
        raise ValueError("all the mass is at one point, so there is no density")
    if profile.exact and not profile.region:
        box = profile.tails.support if isinstance(profile.tails, Law) else profile.domain
        return _of_formula(profile.exact, profile.peak, _within(box, support))
    box = _within(profile.domain, support)
    if isinstance(profile.origin, StationaryOrigin) and (found := _of_drift(density, box)):
        return found
    if profile.region:
        raise AccuracyError(
            "cells at a curved wall reach beyond it, where this density is not known. Pass "
            "Problem(Langevin(minus the log of the density), domain)."
        )
    if smooth:
        raise AccuracyError(
            "this needs second derivatives of the log-density, which stored values do not give. "
            "Pass the Problem or the formula behind the density."
        )

    def log_density(points: Any) -> Array:
        return np.asarray(np.log(profile.pdf(points)))

    on_grid = profile.resolution is None
    if on_grid and support is not None:
        raise ValueError("support= cannot cut the cells of a Grid; build the Density on fewer")
    cells = box.encloses(profile.grid.points) & np.ones(profile.grid.shape, dtype=bool)
    values = profile.values[cells]
    if on_grid and values.all():
        return _gibbs(log_density, profile.grid)
    covered = profile.grid.box.encloses(list(np.array(box.bounds))).all()
    if on_grid or not covered or not (values > 2 * profile.doubt[cells]).all():
        raise AccuracyError(
            "the constant depends on places where this density is zero, or below its own error. "
            "Pass the Problem or the formula behind it, or a support= that holds only its bulk."
        )
    # Holley and Stroock: a factor between 1 − ε and 1 + ε moves a constant by at most their ratio.
    doubt = float((profile.doubt[cells] / values).max())
    return _gibbs(log_density, box, math.expm1(2 * math.atanh(doubt)))


def _of_drift(density: Density, box: Box) -> Measure | None:
    """The stationary law of a reversible problem, through ∇log π = D⁻¹(μ − ∇·D)."""
    solver = density.profile.origin.solver
    problem, dynamics = solver.problem, solver.problem.dynamics
    if problem.open_walls or problem.source or not density.resolution:
        return None
    coarse = density.resolution.layout.grid(density.resolution.levels[0])
    if not solver.trial_scheme(coarse).reversible:
        return None

    def score(*x: Array) -> list[Array]:
        steps = [
            1e-5
            * np.minimum(np.minimum(u - low, high - u), axis.widths.max() + abs(u - axis.edges[0]))
            + 4 * np.spacing(abs(u))
            for u, axis, (low, high) in zip(x, coarse.axes, problem.box.bounds, strict=True)
        ]
        slopes = gradient_of_log_density(dynamics, x, 0.0, steps, checked=False)
        return [part + 0 * x[0] for part in np.moveaxis(slopes, -1, 0)]

    return Measure(Problem(SDE(score, diffusion=1), box, breaks=problem.breaks), "|∇f|²", 1e-9)
