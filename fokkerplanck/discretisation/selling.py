"""A full diffusion tensor with non-negative rates, by Selling's decomposition.

Counted in cells, D = Σ λₑ e eᵀ with λₑ ≥ 0 and whole offsets e, which grow longer as D nears
singularity. Each term is a fitted flux between cells e apart, which carries its share of the drift.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping

import numpy as np

from fokkerplanck.discretisation.fluxes import bernoulli
from fokkerplanck.discretisation.jumps import Jumps
from fokkerplanck.discretisation.landscape import Landscape, gradient_of_log_density
from grids import Array

_ROUNDS = 200


class SellingError(ValueError):
    """The tensor has no such decomposition."""


def selling_terms(jumps: Jumps, landscape: Landscape, sinks: Mapping[tuple[int, int], str]) -> None:
    """Add drift and noise. A jump through a wall (axis, side) is dropped, or goes to its sink."""
    grid, d = landscape.grid, landscape.grid.dimension
    tensor = landscape.dynamics.diffusion(landscape.points, landscape.t)
    widths = np.array(
        [
            np.broadcast_to(landscape.line(a, axis.widths), grid.shape)
            for a, axis in enumerate(grid.axes)
        ]
    )
    offsets, weights = decompose((tensor / widths / widths[:, None]).reshape(d, d, -1).T)
    slopes = gradient_of_log_density(
        landscape.dynamics, landscape.points, landscape.t, landscape.steps
    )
    slopes = (slopes * np.moveaxis(widths, 0, -1)).reshape(-1, d)
    cells, volumes = np.indices(grid.shape).reshape(d, -1).T, grid.volumes.ravel()
    sizes, wraps = np.array(grid.shape), np.array([axis.periodic for axis in grid.axes])
    for step, weight in zip(offsets, weights, strict=True):
        for offset in (step, -step):
            targets = np.where(wraps, (cells + offset) % sizes, cells + offset)
            here = np.flatnonzero(((targets >= 0) & (targets < sizes)).all(axis=1))
            there = np.ravel_multi_index(targets[here].T, sizes)
            ahead, back = bernoulli(((slopes[here] + slopes[there]) * offset[here]).sum(axis=1) / 2)
            # Each of the two cells brings half of the conductance between them.
            conductance = (weight * volumes)[here] / 2
            jumps.link_cells(here, there, ahead * conductance / volumes[here])
            jumps.link_cells(there, here, back * conductance / volumes[there])
            for (a, side), sink in sinks.items():
                depth = (cells[:, a] if side < 0 else sizes[a] - 1 - cells[:, a]) + 0.5
                out = np.flatnonzero(side * offset[:, a] > depth)
                share = depth[out] / np.abs(offset[out, a])
                rise = (slopes[out] * offset[out]).sum(axis=1) * share
                jumps.drain_cells(sink, out, weight[out] * bernoulli(rise)[0] / share)


def decompose(tensors: Array) -> tuple[Array, Array]:
    """For (n, d, d) tensors, the offsets (k, n, d) and their weights (k, n)."""
    count, d = tensors.shape[:2]
    if d > 3:
        raise SellingError("scheme='monotone' takes correlated noise in at most three dimensions")
    # A superbase: d + 1 vectors that sum to zero. It is flipped until all its angles are obtuse.
    base = np.tile(np.vstack([np.eye(d, dtype=np.intp), -np.ones(d, np.intp)]), (count, 1, 1))
    pairs = [
        (i, j, [k for k in range(d + 1) if k not in (i, j)])
        for i, j in itertools.combinations(range(d + 1), 2)
    ]
    floor = 1e-13 * np.trace(tensors, axis1=1, axis2=2)

    def product(i: int, j: int) -> Array:
        return np.asarray(np.einsum("ni,nij,nj->n", base[:, i], tensors, base[:, j]))

    for _ in range(_ROUNDS):
        flipped = False
        for i, j, others in pairs:
            acute = np.flatnonzero(product(i, j) > floor)
            base[np.ix_(acute, np.array(others))] += (4 - d) * base[acute, i, None]
            base[acute, i] *= -1
            flipped |= bool(acute.size)
        if not flipped:
            break
    if (
        flipped
        or (np.linalg.det(tensors) <= 1e-9 * np.einsum("nii->ni", tensors).prod(axis=1)).any()
    ):
        raise SellingError(
            "scheme='monotone' cannot have non-negative rates for correlated noise whose diffusion "
            "matrix is singular. Leave scheme out."
        )
    offsets = [
        np.cross(*base[:, others].swapaxes(0, 1)) if d == 3 else base[:, others[0], ::-1] * [1, -1]
        for _, _, others in pairs
    ]
    return np.array(offsets), np.maximum([-product(i, j) for i, j, _ in pairs], 0)
