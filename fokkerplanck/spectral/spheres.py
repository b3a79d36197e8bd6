"""Spheres round the mass, and the slope of the landscape on them."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from fokkerplanck.problem import Problem
from fokkerplanck.refinement.spans import Span
from grids import Array

RADII = 2.0 ** np.arange(-1.5, 20, 1 / 2)  # in half widths of the mass
STEP = 1e-5  # of a difference, relative to the distance from the mass


@np.errstate(all="ignore")
def slopes_of(
    problem: Problem, x: Sequence[Array], steps: Sequence[Array], walls: Array | None = None
) -> tuple[Array, Array]:
    """∇U, and the same in the metric of the noise, where its square is ∇U·D∇U.

    Where `walls` holds an outward normal and not zeros, U rises steeply along that.
    """
    dynamics, d = problem.dynamics, len(x)
    pulls = np.empty((d, *np.broadcast_shapes(*(line.shape for line in x))))
    for a, speed in enumerate(dynamics.natural_drift(x, 0.0, steps, checked=False)):
        pulls[a] = -speed
    spread = dynamics.diffusivities(x, 0.0, checked=False)
    units = np.sqrt(spread if spread.all() else np.where(spread > 0, spread, spread.max(axis=0)))
    units = units.reshape(d, *[1] * (pulls.ndim - units.ndim), *units.shape[1:])
    white = colour = np.eye(d)
    if not dynamics.diagonal and not dynamics.varying:
        tensor = dynamics.diffusion(np.zeros((d, 1)), 0.0, checked=False)[..., 0]
        values, vectors = np.linalg.eigh(tensor / np.outer(units, units))
        roots = np.sqrt(np.where(values > 1e-12, values, 1))
        white, colour = (vectors / roots).T, (vectors * roots).T
    slopes = pulls / units if dynamics.diagonal else np.tensordot(white, pulls / units, 1)
    if walls is not None and walls.any():
        normals = np.tensordot(colour, walls * units, 1)
        sizes = np.linalg.norm(slopes, axis=0) / np.linalg.norm(normals, axis=0)
        slopes = np.where(walls.any(axis=0), slopes + 100 * sizes * normals, slopes)
    return (slopes if dynamics.diagonal else np.tensordot(white.T, slopes, 1)) / units, slopes


def killing_of(problem: Problem, x: Sequence[Array]) -> Array | float:
    with np.errstate(all="ignore"):
        return problem.killing(x, checked=False) if problem.killing else 0.0


@np.errstate(all="ignore")
def steepness_of(problem: Problem, x: Sequence[Array], steps: Sequence[Array]) -> Array:
    """∇U·D∇U/4 + killing, the part of W that does not average out across a valley."""
    total = (slopes_of(problem, x, steps)[1] ** 2).sum(axis=0) / 4 + killing_of(problem, x)
    return np.where(np.isnan(total), np.inf, total)


class Spheres:
    """Spheres round the mass; they are round in the metric of the noise if `metric` is true.

    A place on one is a code: a direction in the open axes, and a share along each bounded one.
    Arrays of codes have the axes first, and radii broadcast against the rest.
    """

    def __init__(self, problem: Problem, spans: list[Span], open_axes: list[int]) -> None:
        self.problem, self.spans, self.open_axes = problem, spans, open_axes
        dynamics, d = problem.dynamics, len(spans)
        self.middle = np.array([np.mean(span.ends) for span in spans])
        halves = np.array([np.ptp(span.ends) / 2 for span in spans])
        spread = dynamics.diffusivities(self.middle[:, None], 0.0).ravel()
        self.units = np.sqrt(spread) if spread.all() else halves.copy()
        self.metric, self.form = not dynamics.varying, np.eye(len(open_axes))
        if dynamics.varying and dynamics.diagonal and len(open_axes) == d:
            # Noise that varies only near the mass.
            far = self.middle[:, None] + halves[:, None] * RADII[-1] * self.surface(4)[:, 0]
            with np.errstate(all="ignore"):
                spread = dynamics.diffusivities(np.hstack([far, far / 3]), 0.0, checked=False)
                self.metric = bool((np.ptp(spread, axis=1) < 1e-6 * spread.min(axis=1)).all())
            self.units = np.sqrt(spread.mean(axis=1)) if self.metric else self.units
        self.radii = RADII * float((halves / self.units)[open_axes].min())
        if self.metric and not dynamics.diagonal:
            tensor = dynamics.diffusion(self.middle[:, None], 0.0)[..., 0]
            tensor = tensor / np.outer(self.units, self.units) + 1e-12 * np.eye(d)
            self.form = np.linalg.inv(tensor[np.ix_(open_axes, open_axes)])
            self.metric = len(open_axes) == d
        for a in set(range(d)) - set(open_axes):
            self.middle[a], self.units[a] = np.mean(spans[a].bounds), np.ptp(spans[a].bounds) / 2

    def cube(self, count: int) -> Array:
        """(d, 1, n): a lattice of codes."""
        corners = itertools.product(np.linspace(-1, 1, count), repeat=len(self.spans))
        return np.array(list(corners)).T[:, None]

    def surface(self, count: int) -> Array:
        """The codes of `cube` that are not multiples of others."""
        codes = self.cube(count)
        return np.asarray(codes[..., np.abs(codes[self.open_axes, 0]).max(axis=0) == 1])

    def points(self, codes: Array, radii: Array) -> Array:
        reach = radii / self._normal(codes)[1]
        return np.array(
            np.broadcast_arrays(
                *(
                    self.middle[a] + self.units[a] * (reach * code if a in self.open_axes else code)
                    for a, code in enumerate(codes)
                )
            )
        )

    def steps(self, share: Array | float, radii: Array) -> list[Array]:
        """For differences. On a bounded axis too they grow, as the rounding of U does."""
        bounded = np.minimum(share * np.maximum(radii / self.radii[3], 1), 2e-4)
        return [
            unit * (share * radii if a in self.open_axes else bounded)
            for a, unit in enumerate(self.units)
        ]

    def along(self, gradient: Array, codes: Array, radii: Array) -> Array:
        """A gradient with respect to the place, as one with respect to the code."""
        scaled = np.array([g * unit for g, unit in zip(gradient, self.units, strict=True)])
        (normal, length), part = self._normal(codes), scaled[self.open_axes]
        outward = (part * codes[self.open_axes]).sum(axis=0) / length**2
        scaled[self.open_axes] = (part - normal * outward) * (radii / length)
        return scaled

    def _normal(self, codes: Array) -> tuple[Array, Array]:
        part = codes[self.open_axes]
        normal = (self.form @ part.reshape(len(part), -1)).reshape(part.shape)
        return normal, np.sqrt((normal * part).sum(axis=0)) + 1e-300
