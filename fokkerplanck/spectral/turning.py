"""Turning the axes to follow a thin ridge or an oblique tail, which cells resolve badly."""

from __future__ import annotations

from functools import partial

import numpy as np

from fokkerplanck.questions.stationary import explaining_escape
from fokkerplanck.spectral.iterated import constant_noise, drift_vector, jacobian
from fokkerplanck.spectral.search import NearEdgeError, Search
from fokkerplanck.spectral.whitening import Frame
from grids import Array

_THIN = 0.08  # one less the correlation beyond which a ridge needs axes of its own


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
