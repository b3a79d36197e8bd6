"""Bounds on the modified log-Sobolev constant of Glauber dynamics, from a density's formula.

The constant of a density is seldom attained: it is approached by spikes, or far out in the tails,
where no search on cells can go. It is at most the constant A of Ent f ≤ A Σᵢ E Entᵢ f.
"""

from __future__ import annotations

import numpy as np

from fokkerplanck.results.density import Density
from fokkerplanck.samplers.lattices import log_masses, widened
from grids import Array

_FAR = 20.0  # standard deviations
_ROUNDING = 1e-6  # in a second difference, relative to its size


def by_dependence(law: Density) -> float:
    """An upper bound. A = 1 for a product, and a factor costs its range (Holley and Stroock).

    On an infinite axis that counts only if it has stopped growing.
    """
    if not law.profile.exact:
        return np.inf
    near, far = (_range(log_masses(law, widened(law, reach).grid(8))) for reach in (0, 0.25))
    return float(np.exp(far)) if far < min(near + _ROUNDING, 700) else np.inf


def _range(logs: Array) -> float:
    """Of what is left of the log-masses, once a function of each axis alone is taken out."""
    if not np.isfinite(logs).all():
        return np.inf
    axes = range(logs.ndim)
    means = (logs.mean(tuple(b for b in axes if b != a), keepdims=True) for a in axes)
    return float(np.ptp(logs - sum(means)))


def by_curvature(law: Density) -> tuple[float, float]:
    """A lower and an upper bound, from the Hessian H of −log p at scattered points.

    If H ⪰ λ diag(sup Hᵢᵢ) everywhere, then A ≤ 1/λ (Ascolani, Lavenant and Zanella). If H is
    constant far out, a law placed there loses its entropy no faster than at that H's own λ.
    """
    profile, d = law.profile, law.domain.dimension
    if not profile.exact or np.isfinite((profile.support or law.domain).bounds).any():
        return 0.0, np.inf
    rng, bulk = np.random.default_rng(0), law.sample(4000, seed=0)
    centre, root = bulk.mean(axis=0), np.linalg.cholesky(np.cov(bulk.T))
    rays = rng.standard_normal((4000, d))
    rays = rays / np.linalg.norm(rays, axis=1, keepdims=True) @ root.T
    shares = rng.random((4000, 1))
    near, far = (centre + _FAR * radii * rays for radii in (shares, 1 + shares / 5))
    points, steps = np.concatenate([bulk, near, far]), 0.02 * np.diag(root.diagonal())
    corners = [(s * t, s * steps[:, None] + t * steps) for s in (1, -1) for t in (1, -1)]
    with np.errstate(invalid="ignore"):
        values = [s * profile.exact(list((points[:, None, None] + u).T)).T for s, u in corners]
        hessians = -np.sum(values, axis=0)
    if not np.isfinite(hessians).all() or np.diagonal(hessians[-1]).min() <= 0:
        return 0.0, np.inf
    outer = hessians[-len(far) :]
    settled = (np.ptp(outer, axis=0) < _ROUNDING * np.abs(outer).max()).all()
    lower = _condition(outer.mean(axis=0, keepdims=True)) if settled else 0.0
    # A curvature that still changes out there may be heading anywhere.
    return lower, _condition(hessians) if settled else np.inf


def _condition(hessians: Array) -> float:
    scale = np.sqrt(np.diagonal(hessians, axis1=1, axis2=2).max(axis=0))
    least = float(np.linalg.eigvalsh(hessians / np.outer(scale, scale)).min())
    return 1 / least if least > 0 else np.inf
