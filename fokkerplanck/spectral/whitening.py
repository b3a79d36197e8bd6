"""A linear change of coordinates that makes a constant, correlated noise independent.

It leaves variance, entropy and the Dirichlet form alone, and so both constants. It gives the
chain non-negative rates, and a law that a preconditioner was fitted to becomes round.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.linalg.eigen import unit_root
from fokkerplanck.linalg.equilibrium import invariant_masses
from fokkerplanck.problem import SDE, Langevin, Problem
from fokkerplanck.problem.dynamics import LangevinDynamics
from fokkerplanck.questions.covering import probes_of
from fokkerplanck.questions.solver import Solver
from fokkerplanck.refinement.features import add_features
from fokkerplanck.refinement.survey import EscapeError, fitted
from fokkerplanck.results.fields import clipped, read_points
from fokkerplanck.spectral.iterated import columns, constant_noise
from fokkerplanck.spectral.rotation import without_rotation
from fokkerplanck.spectral.search import Search
from grids import Array, Box, lattice

_ALIGNED = 1e-9  # the angle below which the axes are not turned again


@dataclass(frozen=True, eq=False)
class Frame:
    """The coordinates u = `forward` x, in which the `noise` of `original` is independent."""

    original: Problem
    noise: Array
    forward: Array

    def problem(self) -> Problem:
        original, dynamics, forward = self.original, self.original.dynamics, self.forward
        back, spread = np.linalg.inv(forward), np.diag(forward @ self.noise @ forward.T)

        def moved(name: str, mixing: Array | None = None) -> Callable[..., Array]:
            def function(*u: Array) -> Array:
                x = _mixed(back, u)
                # The cells round a curved wall reach beyond the user's box.
                x = np.array(clipped(list(x), original.box)) if original.inside else x
                values = dynamics.coefficients[name](x, checked=False)
                return values if mixing is None else _mixed(mixing, values) + 0 * u[0]

            return function

        rest = {"domain": self._region(back), "breaks": None} if original.inside else {}
        if not isinstance(dynamics, LangevinDynamics):
            return original.replace(model=SDE(moved("drift", forward), diffusion=spread), **rest)
        model = Langevin(
            moved("potential"),
            temperature=dynamics.temperature(0.0),
            diffusion=spread,
            force=None if dynamics.has_gibbs_law else moved("force", back.T),
        )
        return original.replace(model=model, **rest)

    def _region(self, back: Array) -> Box:
        """The image of a curved domain, in which oblique walls of its box count as curved too."""
        box, inside = self.original.box, self.original.inside
        assert inside
        bounds = np.array(box.bounds)
        corners = _mixed(self.forward, columns(lattice(list(bounds))))
        wall = partial(inside, checked=False)
        count = round(1e5 ** (1 / len(back)))
        table = np.nan_to_num(wall(lattice([np.linspace(a, b, count) for a, b in bounds])), nan=0)
        rims = np.array([[table.take(i, a).max() for i in (0, -1)] for a in range(len(back))])
        oblique = (np.abs(back) > 1e-14 * np.abs(back).max(axis=1, keepdims=True)).sum(axis=1) > 1
        reached = (rims > 1e-9 * table.max()) & oblique[:, None]

        def depth(*u: Array) -> Array:
            x = _mixed(back, u)
            held = np.array(clipped(list(x), box))
            # An odd continuation leaves no kink where the wall only touches the box. The
            # square keeps it well below 0 further out.
            level = wall(held)
            level = np.fmin(level, 2 * level - wall(clipped(list(2 * held - x), box)))
            level -= 8 * table.max() * (((x - held).T / np.ptp(bounds, axis=1)) ** 2).T.sum(axis=0)
            for a, side in zip(*np.nonzero(reached), strict=True):
                share = (x[a] - bounds[a, side]) / (bounds[a, 1 - side] - bounds[a, side])
                level = np.minimum(level, 10 * table.max() * share)
            return np.asarray(level)

        ends = zip(corners.min(axis=1), corners.max(axis=1), strict=True)
        return Box(dict(zip(box.names, ends, strict=True)), inside=depth)

    def of(self, *x: Any) -> Array:
        return _mixed(self.forward, read_points(x, self.original.box))


def _mixed(matrix: Array, parts: Any) -> Array:
    return np.tensordot(matrix, np.asarray(parts), 1)


def frame_for(problem: Problem) -> Frame | None:
    """None unless the noise is constant, correlated and regular, and walls and kinks allow it."""
    box, noise = problem.box, constant_noise(problem)
    if problem.dynamics.diagonal or noise is None:
        return None
    problem = without_rotation(problem) or problem
    # An axis with a wall or a kink across it stays as it is, and the free ones are sheared.
    if not problem.inside:
        held = np.isfinite(box.bounds).any(axis=1) | _kinked(problem)
    elif np.isfinite(box.bounds).all() and not box.periodic:
        held = np.zeros(box.dimension, dtype=bool)
    else:
        return None
    tied = held[:, None] & held | np.isin(box.names, box.periodic)
    if (noise - np.diag(np.diag(noise)))[tied].any():
        return None
    free, forward = np.ix_(~held, ~held), np.eye(box.dimension)
    forward[np.ix_(~held, held)] = -noise[np.ix_(~held, held)] / np.diag(noise)[held]
    root = np.linalg.cholesky((forward @ noise @ forward.T)[free])
    # Volumes are kept, and with them the user's order of magnitude.
    forward[~held] = np.linalg.solve(root, forward[~held]) * np.exp(np.log(np.diag(root)).mean())
    for _ in range(3 * (len(root) > 1 and not problem.inside)):
        try:
            covariance = _covariance(Frame(problem, noise, forward).problem())[free]
        except (AccuracyError, ValueError):
            break
        variances, axes = np.linalg.eigh(covariance)
        if np.abs(np.triu(covariance, 1)).max() <= _ALIGNED * variances.max():
            break
        forward[~held] = axes.T @ forward[~held]
    return Frame(problem, noise, forward)


def _kinked(problem: Problem) -> Array:
    """For each axis, whether it has breaks, named or found."""
    named = np.array([bool(problem.breaks.get(name)) for name in problem.box.names])
    try:
        spans = Search(Solver(problem, None), 1).spans()
        add_features(spans, fitted(spans), probes_of(problem, (0.0,)))
    except (AccuracyError, EscapeError):
        return named
    return np.asarray(named | [bool(grading.breaks) for grading in fitted(spans).gradings])


def _covariance(problem: Problem) -> Array:
    """Of the law on coarse cells. Its axes are those along which cells are best laid."""
    search = Search(Solver(problem, None), 1)
    grid = search.first_grid
    generator = search.generator(grid, search.solver.trial_scheme(grid))
    if generator.reversible:
        masses = unit_root(generator.log_masses) ** 2
    else:
        masses = np.abs(invariant_masses(generator.chain, 1e-3)[0])
    return np.cov(columns(grid.points), aweights=masses, bias=True)
