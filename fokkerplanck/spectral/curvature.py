"""Bakry and Émery's curvature, over the whole domain and its walls."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from fokkerplanck.problem import Problem
from fokkerplanck.questions.solver import Solver
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.spectral.infimum import BOTTOMLESS, Infimum, bulk_of, clear_of_walls, samples_of
from fokkerplanck.spectral.iterated import columns, least_curvature, wall_bend
from fokkerplanck.spectral.measures import read_measure
from fokkerplanck.spectral.symmetric_part import noiseless_coordinate
from grids import Array, Layout


def curvature(p: Any, *, support: Any = None) -> Estimate:
    """The largest α with Γ₂(f) ≥ α Γ(f) everywhere, where Γ(f) = ∇f·D∇f.

    For a constant mobility it is the least eigenvalue of M∇²V, and for a bare law that of
    −∇²log π. If α > 0, then C_PI ≤ C_LSI ≤ 1/α. It is `-inf` at a concave kink or wall, and if
    some direction has no noise. A value that cannot be told from 0 is returned as 0.

    The infimum comes from a search, so a dip much narrower than its samples can be missed.
    The arguments are as for `poincare_constant`.

    Examples
    --------
    >>> import fokkerplanck as fp
    >>> well = fp.Problem(fp.Langevin(lambda x: (x**2 - 1) ** 2, mobility=3), fp.Box.space(1))
    >>> round(fp.curvature(well), 6)
    -12.0
    """
    solver = Solver(read_measure(p, support, smooth=True).problem, None)
    solver.require_constant("curvature")
    if noiseless_coordinate(solver):
        return BOTTOMLESS
    return curvature_round(solver.problem, bulk_of(solver))


def curvature_round(problem: Problem, layout: Layout, floor: float = -math.inf) -> Estimate:
    """The search, from cells that hold the mass. It gives up once it is below `floor`."""
    grid, dynamics = samples_of(layout), problem.dynamics
    x, cell = columns(grid.points), columns(grid.widths)
    within = problem.contains(x)
    for coefficient in dynamics.coefficients.values():
        if np.isnan(coefficient(x[:, within], checked=False)).any():
            coefficient(x[:, within])  # raises, and says where
    if not _convex(problem, x, cell):
        return BOTTOMLESS
    rates = dynamics.diffusivities(x[:, within], 0.0) / (np.diff(grid.box.bounds) / 10) ** 2
    infimum = Infimum(problem, partial(least_curvature, dynamics), rates.mean(axis=1).min())
    found = infimum.search(grid, floor)
    return found if abs(found) > (error := found.error or 0.0) else Estimate(0, error + abs(found))


def _convex(problem: Problem, x: Array, cell: Array) -> bool:
    """Whether the walls are convex in the metric of the noise."""
    box, dynamics = problem.box, problem.dynamics
    if problem.inside:
        if dynamics.varying:
            raise ValueError("with a curved wall, curvature needs a constant diffusion")
        within = x[:, problem.contains(x)]
        pairs = np.random.default_rng(0).integers(within.shape[1], size=(2, 200_000))
        return bool(problem.contains(within[:, pairs].mean(axis=1)).all())
    for a, side in zip(*np.nonzero(np.isfinite(box.bounds)), strict=True):
        if dynamics.varying and len(x) > 1 and box.names[a] not in box.periodic:
            wall, steps = x[:, x[a] == x[a, 0]], cell.max(axis=1, keepdims=True) * 1e-4
            wall[a] = box.bounds[a][side]
            with np.errstate(all="ignore"):
                bend = wall_bend(
                    dynamics, clear_of_walls(problem, wall, steps), steps, a, 2 * side - 1
                )
            if (bend < -1e-10).any():
                return False
    return True
