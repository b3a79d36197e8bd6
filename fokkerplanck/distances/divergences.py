"""Divergences of one density from another."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from fokkerplanck.distances.integrands import ChiSquare, Entropy, Information, Points, Variation
from fokkerplanck.distances.integration import divergence
from fokkerplanck.distances.pairs import read_pair
from fokkerplanck.problem import SDE
from fokkerplanck.problem.dynamics import Dynamics, bind
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.profile import Profile
from grids import Array


def kl(p: Any, q: Any, *, tol: float | None = None) -> Estimate:
    """The Kullback–Leibler divergence ∫ p log(p/q); `inf` if it is infinite.

    Parameters
    ----------
    p, q
        Each a `Density` or a frozen `scipy.stats` law. A density that has lost mass is taken as
        it is: pass ``.normalized()`` for the law of the survivors.
    tol
        The error allowed, relative to the value or to 1e-6 if that is larger.

    Examples
    --------
    >>> from scipy import stats
    >>> round(kl(stats.norm(3, 1), stats.norm()), 6), kl(stats.cauchy(), stats.norm()).value
    (4.5, inf)
    """
    return divergence(Entropy(), *read_pair(p, q), tol)


def chi2(p: Any, q: Any, *, tol: float | None = None) -> Estimate:
    """The χ² divergence ∫ (p − q)²/q; `inf` if it is infinite. The arguments are as for `kl`.

    Examples
    --------
    >>> from scipy import stats
    >>> round(chi2(stats.norm(1, 1), stats.norm()), 5), chi2(stats.norm(0, 2), stats.norm()).value
    (1.71828, inf)
    """
    return divergence(ChiSquare(), *read_pair(p, q), tol)


def total_variation(p: Any, q: Any, *, tol: float | None = None) -> Estimate:
    """Half the L¹ distance, ∫ |p − q|/2. As for `kl`, but the floor of `tol` is 1e-3.

    Examples
    --------
    >>> from scipy import stats
    >>> round(total_variation(stats.uniform(0, 1), stats.uniform(0, 4)), 6)
    0.75
    """
    return divergence(Variation(), *read_pair(p, q), tol)


def fisher_information(p: Any, q: Any, *, diffusion: Any = 1, tol: float | None = None) -> Estimate:
    """The relative Fisher information ∫ p ∇log(p/q)·D∇log(p/q); `inf` if it is infinite.

    Parameters
    ----------
    p, q
        As for `kl`.
    diffusion
        D: a scalar, a diagonal or a matrix, or a function that returns one.
    tol
        The error allowed, relative to the value or, if that is larger, to 1e-6 D/ℓ², where ℓ is
        the mean distance of q from its peak.

    Examples
    --------
    >>> from scipy import stats
    >>> round(fisher_information(stats.norm(3, 1), stats.norm(), diffusion=2), 6)
    18.0
    """
    first, second = read_pair(p, q)
    dynamics = bind(SDE(0, diffusion=diffusion), first.domain)
    if dynamics.coefficients["diffusion"].temporal and first.time is None:
        raise ValueError("diffusion takes t, but p has no time")
    return dissipation(first, second, dynamics, tol)


def dissipation(p: Profile, q: Profile, dynamics: Dynamics, tol: float | None) -> Estimate:
    """The Fisher information in the diffusion of a model."""
    points, t = q.grid.points, p.time or 0.0
    dynamics.diffusion(p.grid.points, t)
    spreads = dynamics.diffusivities(points, t, checked=False)
    shares, unit = q.cell_masses / q.mass, 0.0
    for spread, x, peak, widths in zip(spreads, points, q.peak, q.grid.widths, strict=True):
        length = float((np.maximum(np.abs(x - peak), widths) * shares).sum())
        unit += float(np.nansum(spread * shares)) / length**2
    floor = Information.floor * max(unit, 1e-290)
    return divergence(Information(diffusion_matrix(dynamics, t), floor), p, q, tol)


def diffusion_matrix(dynamics: Dynamics, t: float) -> Callable[[Points], Array]:
    """D at points, with shape (d, d, ...)."""

    def matrix(points: Points) -> Array:
        tensor = dynamics.diffusion(points, t, checked=False)
        if not dynamics.diagonal:
            return tensor
        return np.asarray(np.einsum("ij,i...->ij...", np.eye(len(points)), tensor))

    return matrix
