"""Taking a rotation out of a drift (D + J)∇log π, where D is constant and J = −Jᵀ is too.

Without walls it changes neither π nor the Dirichlet form. Every linear drift has this form, and
so has the usual way to speed up a Langevin sampler.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.problem import SDE, Langevin, Problem
from fokkerplanck.questions.solver import Solver
from fokkerplanck.refinement.survey import EscapeError
from fokkerplanck.spectral.iterated import columns, constant_noise, jacobian
from fokkerplanck.spectral.search import Search
from grids import Array

_MISFIT = 1e-9  # relative, at each point
_ZOOMS = (4, 16, 64, 256)  # of the cells round the mass, at which the form must hold too


def without_rotation(problem: Problem) -> Problem | None:
    """The reversible problem with the same law and noise, if the drift has such a rotation."""
    noise = constant_noise(problem)
    if noise is None or len(noise) == 1 or problem.dynamics.has_gibbs_law:
        return None
    if problem.inside or np.isfinite(problem.box.bounds).any():
        return None
    # In these units the noise has ones on its diagonal.
    units = np.sqrt(np.diag(noise))[:, None]
    try:
        with np.errstate(all="ignore"):
            attempt = _of_force if isinstance(problem.model, Langevin) else _of_drift
            return attempt(problem, noise / units / units.T, units)
    except (AccuracyError, EscapeError):
        return None


def _of_force(problem: Problem, spread: Array, units: Array) -> Problem | None:
    assert isinstance(problem.model, Langevin)
    dynamics, twin = problem.dynamics, problem.replace(model=replace(problem.model, force=None))
    x, steps = _samples(Search(Solver(twin, None), 1))
    score = _slopes(lambda y: dynamics.log_gibbs(y, 0.0, checked=False), x, steps) * units
    push = dynamics.coefficients["force"](x, checked=False) / dynamics.temperature(0.0)
    turn = _skew_fit(
        lambda j: j @ score, spread @ (push * units + 0 * x), np.abs(score).max(axis=0)
    )
    return None if turn is None else twin


def _of_drift(problem: Problem, spread: Array, units: Array) -> Problem | None:
    if (search := Search(Solver(problem, None), 1)).reversible:
        return None
    drift = partial(problem.dynamics.coefficients["drift"], checked=False)
    x, steps = _samples(search)
    slopes = (_slopes(lambda y: drift(y) / units, x, steps) * units[..., None]).T
    # With A = (D + J)∇²log π, the matrix A(D − J) is symmetric.
    sizes = np.abs(slopes).max(axis=(1, 2))
    turn = _skew_fit(lambda j: _skew_part(slopes @ j), _skew_part(slopes @ spread), sizes)
    if turn is None:
        return None
    # A drift that repels has the same form, with a π that is no law.
    score = np.linalg.inv(spread + turn) @ (drift(x) / units)
    if ((score * (x - np.median(x, axis=1, keepdims=True)) / units).sum(axis=0) > 0).mean() > 0.25:
        return None
    undo = units * (spread @ np.linalg.inv(spread + turn)) / units.T
    twin = problem.replace(
        model=SDE(lambda *y: undo @ drift(y), diffusion=spread * units * units.T)
    )
    return twin if Search(Solver(twin, None), 1).reversible else None


def _samples(search: Search) -> tuple[Array, Array]:
    """Points among the mass and far beyond it, and steps for differences there."""
    grid = search.first_grid
    x, centre = columns(grid.points), np.mean(grid.box.bounds, axis=1)[:, None]
    x = np.hstack([x, *(centre + zoom * (x[:, ::37] - centre) for zoom in _ZOOMS)])
    finest = np.array([[widths.min()] for widths in grid.widths])
    return x, finest * np.maximum(1 / 8, 1e-4 * np.abs(x / finest).max(axis=0))


def _slopes(function: Callable[[Array], Array], x: Array, steps: Array) -> Array:
    """Central differences of sixth order."""
    wide, middle, narrow = (jacobian(function, x, steps * share) for share in (1, 0.5, 0.25))
    return np.asarray((wide - 20 * middle + 64 * narrow) / 45)


def _skew_part(matrices: Array) -> Array:
    return np.asarray((matrices - matrices.swapaxes(1, 2)).T)


def _skew_fit(image: Callable[[Array], Array], target: Array, sizes: Array) -> Array | None:
    """The J = −Jᵀ with `image`(J) = `target` at every point (the last axis), if there is one."""
    eye = np.eye(len(target))
    basis = np.array([np.outer(a, b) - np.outer(b, a) for a, b in itertools.combinations(eye, 2)])
    sound = np.isfinite(sizes) & np.isfinite(target).reshape(-1, len(sizes)).all(axis=0)
    if sound.mean() < 0.5:
        return None
    scales = sizes[sound] + np.median(sizes[sound]) / 100 + 1e-300
    table = np.array([(part[..., sound] / scales).ravel() for part in (*map(image, basis), target)])
    shares = np.linalg.lstsq(table[:-1].T, table[-1])[0]
    misfit = np.abs(shares @ table[:-1] - table[-1]).max()
    return np.tensordot(shares, basis, 1) if misfit < _MISFIT else None
