"""A linear change of coordinates that makes the noise independent, or follows a thin ridge.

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
from fokkerplanck.questions.stationary import explaining_escape
from fokkerplanck.refinement.features import add_features
from fokkerplanck.refinement.survey import EscapeError, fitted
from fokkerplanck.results.fields import clipped, read_points
from fokkerplanck.spectral.iterated import columns, constant_noise, drift_vector, jacobian
from fokkerplanck.spectral.rotation import without_rotation
from fokkerplanck.spectral.search import NearEdgeError, Search
from grids import Array, Box, lattice

_THIN = 0.08  # one less the correlation beyond which a ridge needs axes of its own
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


def ridge_frame(search: Search) -> Frame | None:
    """Coordinates along a thin ridge, or a tail that the modes fill, if it lies across the axes."""
    problem, noise = search.problem, constant_noise(search.problem)
    if noise is None or len(noise) == 1 or search.solver.resolution or not search.reversible:
        return None
    if problem.inside or problem.breaks or np.isfinite(problem.box.bounds).any():
        return None
    root = np.linalg.cholesky(noise)
    axes = _ridge_axes(search, root)
    if axes is None and (axes := _corridor_axes(search, root)) is None:
        return None
    size = np.exp(np.log(np.diag(root)).mean())
    return Frame(problem, noise, size * axes.T @ np.linalg.inv(root))


def _corridor_axes(search: Search, root: Array) -> Array | None:
    """Orthogonal axes, the first along an oblique exponential tail that the modes fill."""
    with explaining_escape():
        outskirts = search.outskirts
    if not 0 < outskirts.edge[0] <= outskirts.edge[1] < np.inf:
        return None
    way = np.linalg.solve(root, outskirts.places[:, -1:] - outskirts.places[:, :1])
    if np.abs(way).max() < 0.999 * np.linalg.norm(way):
        try:
            search.survey()
        except NearEdgeError:
            return np.linalg.svd(way)[0]
    return None


def _ridge_axes(search: Search, root: Array) -> Array | None:
    """The principal axes of ∇²U where the noise is `root` rootᵀ, if they stay put on a ridge."""
    ends = np.array([span.ends for span in search.first_spans])
    halves = np.diff(ends) / 2

    def stiffness(x: Array) -> Array:
        """∇²U in the metric of the noise, for each point."""
        drift = partial(drift_vector, search.problem.dynamics, steps=1e-5 * halves)
        with np.errstate(all="ignore"):
            slopes = np.nan_to_num(jacobian(drift, x, 1e-4 * halves), posinf=0, neginf=0).T
        return np.asarray(-np.linalg.solve(root, slopes) @ root)

    def fullness(matrices: Array) -> float:
        """1 for diagonal matrices, and near 0 if some are thin across the axes."""
        floor = 1e-20 * np.abs(matrices).max() + 1e-300
        sizes = np.sqrt(np.abs(np.diagonal(matrices, 0, 1, 2)) + floor)
        scaled = matrices / sizes[:, :, None] / sizes[:, None, :]
        return float(np.linalg.svd(scaled, compute_uv=False).min())

    middle = ends.mean(axis=1, keepdims=True)
    if not fullness(first := stiffness(middle)) < _THIN:
        return None
    values, axes = np.linalg.eigh(first[0] + first[0].T)
    ridge = root @ axes[:, [np.abs(values).argmin()]]
    further = stiffness(middle + ridge / np.abs(ridge / halves).max() * np.linspace(-0.4, 0.4, 4))
    if not fullness(axes.T @ further @ axes) > 4 * _THIN > 4 * fullness(further):
        return None
    return axes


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
