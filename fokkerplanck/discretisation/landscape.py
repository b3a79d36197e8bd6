"""The local equilibrium along each axis, which exponentially fitted fluxes follow.

Along an axis the flux is J = −e^W ∂(e^−W Dp). The density π that carries no flux has
W = log(Dπ), and W is the sum of an explicit level and the integral of a slope.
"""

from __future__ import annotations

import itertools
from functools import cached_property

import numpy as np

from fokkerplanck.discretisation.jumps import cells_along
from fokkerplanck.problem import Points
from fokkerplanck.problem.dynamics import Dynamics, LangevinDynamics, derivative
from grids import Array, Axis, Grid, along, gauss

_STEP = 2e-3  # of a cell: the step of differences, whose error then shrinks with the scheme's


class Landscape:
    """A model at one time on the cells of a grid."""

    def __init__(self, dynamics: Dynamics, grid: Grid, t: float, reversible: bool) -> None:
        self.dynamics, self.grid, self.t, self.reversible = dynamics, grid, t, reversible
        self.points = grid.points
        self.diffusivities = dynamics.diffusivities(self.points, t)
        explicit = isinstance(dynamics, LangevinDynamics) and (dynamics.diagonal or reversible)
        self.langevin = dynamics if explicit and isinstance(dynamics, LangevinDynamics) else None
        self.sloped = not (self.langevin and dynamics.has_gibbs_law)

    @cached_property
    def steps(self) -> list[Array]:
        return [self.line(a, axis.widths * _STEP) for a, axis in enumerate(self.grid.axes)]

    @cached_property
    def gibbs(self) -> Array:
        return self.dynamics.log_gibbs(self.points, self.t)

    def line(self, a: int, values: Array) -> Array:
        return along(values, a, self.grid.dimension)

    def at(self, a: int, x: Array) -> list[Array]:
        """The cell centres, with `x` in place of those of axis `a`."""
        return [*self.points[:a], self.line(a, x), *self.points[a + 1 :]]

    def velocity(self, a: int, x: Array, lengths: Array) -> Array:
        """The drift along axis `a`, less what the cross terms of D carry in divergence form."""
        points, steps = self.at(a, x), list(self.steps)
        steps[a] = self.line(a, np.abs(lengths) * _STEP)
        drift = self.dynamics.drift(points, self.t, steps)[a]
        if self.dynamics.varying and not self.dynamics.diagonal:
            for b in set(range(len(points))) - {a}:
                tensor = derivative(
                    lambda y: self.dynamics.diffusion(y, self.t), points, b, steps[b]
                )
                drift = drift - tensor[a, b]
        return drift

    def level(self, a: int, x: Array | None = None) -> Array:
        """The explicit part of W at `x` or, by default, at the centres."""
        points = self.points if x is None else self.at(a, x)
        level = np.zeros((1,) * len(points))
        if self.langevin:
            level = self.gibbs if x is None else self.dynamics.log_gibbs(points, self.t)
        if self.dynamics.varying and (self.langevin or self._whole_tensor):
            level = level + np.log(self.dynamics.diffusivities(points, self.t)[a])
        return level

    @property
    def _whole_tensor(self) -> bool:
        return self.reversible and not self.dynamics.diagonal

    def _slope(self, a: int, x: Array, lengths: Array) -> Array:
        points = self.at(a, x)
        if self.langevin:
            return np.asarray(self.langevin.tilt(points, self.t)[a])
        if self._whole_tensor:
            steps = list(self.steps)
            steps[a] = self.line(a, np.abs(lengths) * _STEP)
            return np.asarray(gradient_of_log_density(self.dynamics, points, self.t, steps)[..., a])
        return np.asarray(
            self.velocity(a, x, lengths) / self.dynamics.diffusivities(points, self.t)[a]
        )

    def climb(self, a: int, start: Array, stop: Array, order: int) -> Array:
        """The integral of the slope from each `start` to its `stop`."""
        total = np.zeros((1,) * self.grid.dimension)
        if not self.sloped:
            return total
        axis = self.grid.axes[a]
        first, last = natural(axis, start)[0], natural(axis, stop)[0]
        for node, weight in zip(*gauss(order), strict=True):
            x = _from_natural(axis, first + node * (last - first))
            lengths = (last - first) * natural(axis, x)[1]
            total = total + self._slope(a, x, lengths) * self.line(a, weight * lengths)
        return total

    def to_face(self, a: int, cells: Array, side: int, order: int) -> tuple[Array, Array]:
        """The rise of W from each centre to just inside its lower (−1) or upper face.

        The second value is the explicit level there.
        """
        axis = self.grid.axes[a]
        face = axis.edges[cells + (side > 0)]
        near = face - side * np.maximum(1e-9 * axis.widths[cells], 8 * np.spacing(np.abs(face)))
        level = self.level(a, near)
        rise = level - pick(self.level(a), a, cells)
        return rise + self.climb(a, axis.centres[cells], face, order), level

    def rises(self, a: int, order: int) -> Array:
        """The rise of W from each centre to the next; on a periodic axis, round to the first."""
        axis = self.grid.axes[a]
        level = self.level(a)
        rises = pick(level, a, slice(1, None)) - pick(level, a, slice(-1))
        rises = rises + self.climb(a, axis.centres[:-1], axis.centres[1:], order)
        split = np.array(sorted({*axis.seams, *[axis.size] * axis.periodic}), dtype=np.intp)
        if not split.size:
            return np.asarray(rises)
        (before, left), (after, right) = (
            self.to_face(a, cells, side, order)
            for cells, side in ((split - 1, 1), (split % axis.size, -1))
        )
        # Round the circle a potential counts by its gradient: a tilt is not a cliff at the seam.
        across = before - after + (right - left) * self.line(a, split < axis.size)
        shape = [max(pair) for pair in zip(rises.shape, across.shape, strict=True)]
        shape[a] = axis.size - 1 + axis.periodic
        whole = np.empty(shape)
        whole[cells_along(a, slice(axis.size - 1))] = rises
        whole[cells_along(a, split - 1)] = across
        return whole

    def log_steps(self, a: int, order: int) -> Array:
        """The rise of log π from each centre to the next."""
        axis = self.grid.axes[a]
        logs = np.log(self.diffusivities[a])
        faces = np.arange(axis.size - 1 + axis.periodic)
        return np.asarray(
            self.rises(a, order) - pick(logs, a, (faces + 1) % axis.size) + pick(logs, a, faces)
        )

    @cached_property
    def log_density(self) -> Array:
        """log π at the centres of a reversible model, up to a constant."""
        shape = self.grid.shape
        if not self.sloped:
            return np.broadcast_to(self.gibbs, shape)
        total = np.zeros(shape)
        for a, size in enumerate(shape):
            # Outwards from the middle of the grid, one axis after another.
            steps = self.log_steps(a, 3)
            steps = np.broadcast_to(steps, (*shape[:a], steps.shape[a], *shape[a + 1 :]))
            steps = steps[
                (slice(None),) * (a + 1) + tuple(slice(n // 2, n // 2 + 1) for n in shape[a + 1 :])
            ]
            middle = size // 2
            total[cells_along(a, slice(middle + 1, size))] += np.cumsum(
                steps[cells_along(a, slice(middle, size - 1))], axis=a
            )
            below = np.flip(steps[cells_along(a, slice(middle))], a)
            total[cells_along(a, slice(middle))] -= np.flip(np.cumsum(below, axis=a), a)
        return total


def is_reversible(dynamics: Dynamics, grid: Grid, t: float, jumps: bool = False) -> bool:
    """Whether log π has no circulation, round any cell corner or any periodic axis.

    With `jumps`, the drift may jump inside cells, so that log π cannot be had by quadrature.
    """
    landscape = Landscape(dynamics, grid, t, reversible=True)
    if not (landscape.diffusivities > 0).all():
        return False
    if not grid.periodic and (grid.dimension == 1 or not landscape.sloped):
        return True
    if landscape.sloped and not dynamics.diagonal:
        tensor = np.moveaxis(dynamics.diffusion(grid.points, t), (0, 1), (-2, -1))
        if (np.linalg.det(tensor) < 1e-9 * landscape.diffusivities.prod(axis=0)).any():
            return False
    floor = 1e-10 if dynamics.diagonal or not dynamics.varying else 1e-6
    if getattr(dynamics, "stratonovich", False):
        floor = 1e-6
    with np.errstate(all="ignore"):
        rough, worst = _circulations(landscape, 3)[0], np.zeros(1)
        for order in (5, 12, 32):
            fine, sizes = _circulations(landscape, order)
            # What quadrature cannot tell from zero is zero.
            doubts, noise = np.abs(fine - rough), floor * (sizes + sizes.mean())
            if (np.abs(fine) <= noise + doubts / 2).all():
                return True
            # Where cells are wide beside the drift's features, two rules can be wrong alike.
            if not np.abs(fine).sum() < 10 * doubts.sum():
                return False
            rough, worst = fine, np.maximum(worst, doubts)
    # A jump escapes every rule only in the few cells whose corners it grazes.
    return jumps and bool(10 * (np.abs(fine) > noise + 3 * worst).sum() <= (worst > noise).sum())


def _circulations(landscape: Landscape, order: int) -> tuple[Array, Array]:
    grid = landscape.grid
    loops, sizes, steps = [np.zeros(1)], [np.zeros(1)], []
    for a, axis in enumerate(grid.axes):
        shape = list(grid.shape)
        shape[a] += axis.periodic - 1
        step = np.broadcast_to(landscape.log_steps(a, order), shape)
        steps.append(step[cells_along(a, slice(axis.size - 1))])
        if axis.periodic:
            loops.append(step.sum(axis=a).ravel())
            sizes.append(10 * np.abs(step).sum(axis=a).ravel())
    for a, b in itertools.combinations(range(grid.dimension), 2):
        loops.append((np.diff(steps[a], axis=b) - np.diff(steps[b], axis=a)).ravel())
        first, second = steps[a][cells_along(b, slice(-1))], steps[b][cells_along(a, slice(-1))]
        sizes.append((np.abs(first) + np.abs(second)).ravel())
    return np.concatenate(loops), np.concatenate(sizes)


def gradient_of_log_density(
    dynamics: Dynamics, x: Points, t: float, steps: Points, *, checked: bool = True
) -> Array:
    """D⁻¹(μ − ∇·D), with the components last."""
    parts = (term(x, t, steps, checked=checked) for term in (dynamics.drift, dynamics.divergence))
    pairs, tensor = zip(*parts, strict=True), dynamics.diffusion(x, t, checked=checked)
    velocity = np.stack(np.broadcast_arrays(*(drift - part for drift, part in pairs)), axis=-1)
    if dynamics.diagonal:
        return np.asarray(velocity / np.moveaxis(tensor, 0, -1))
    inverse = np.linalg.inv(np.moveaxis(tensor, (0, 1), (-2, -1)))
    return np.asarray((inverse * velocity[..., None, :]).sum(axis=-1))


def pick(values: Array, a: int, part: slice | Array) -> Array:
    """Part of axis `a` of an array that may merely broadcast along it."""
    return values if values.shape[a] == 1 else values[cells_along(a, part)]


def natural(axis: Axis, x: Array) -> tuple[Array, Array]:
    """A coordinate y in which the power laws of singular ends are exponentials, and dx/dy."""
    low, high = (power is not None for power in axis.powers)
    if not (low or high):
        return x, np.ones(1)
    above, below = x - axis.edges[0], axis.edges[-1] - x
    if low and high:
        return np.log(above / below), above * below / (above + below)
    return (np.log(above), above) if low else (-np.log(below), below)


def _from_natural(axis: Axis, y: Array) -> Array:
    low, high = (power is not None for power in axis.powers)
    lower, upper = axis.edges[[0, -1]]
    if low and high:
        return np.asarray(lower + (upper - lower) / (1 + np.exp(-y)))
    return np.asarray(lower + np.exp(y) if low else upper - np.exp(-y) if high else y)
