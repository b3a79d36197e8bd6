"""Putting a start on cells."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fokkerplanck.problem import Absorbing, Point, Problem
from fokkerplanck.refinement.accuracy import Accuracy
from fokkerplanck.refinement.spans import Needs
from fokkerplanck.refinement.survey import EscapeError, Survey, needed_lengths
from fokkerplanck.results.density import Density
from fokkerplanck.results.integrals import MAX_DEPTH
from fokkerplanck.results.jumps import cell_means
from fokkerplanck.results.laws import Law
from fokkerplanck.results.profile import Profile
from fokkerplanck.results.snapshots import Witness
from fokkerplanck.results.starts import check_start
from grids import Array, Axis, GradedAxis, Grid, Mesh, lattice, outer
from grids.interpolation import apply_along_axes, interpolation_matrix


class Seed:
    """A start as the solver needs it: where it is, and its mass in each cell of any grid."""

    def __init__(
        self, start: Any, problem: Problem, accuracy: Accuracy, name: str = "the start"
    ) -> None:
        checked = check_start(start, problem, name)
        self.box, self.accuracy = problem.box, accuracy
        self._witness: Witness | None = None
        self.law = checked if isinstance(checked, Law) else None
        self.profile = (
            checked.profile.shortened(MAX_DEPTH - 1) if isinstance(checked, Density) else None
        )
        if self.profile and not isinstance(problem.domain, Mesh):
            self.profile = self.profile.on_lattice()
        self.point = checked.coordinates if isinstance(checked, Point) else None
        self.mass = 1.0
        if self.profile:
            self.point, self.mass = self.profile.atom, self.profile.mass

    @cached_property
    def _survey(self) -> Survey:
        assert self.law
        try:
            found = self.law.survey(self.accuracy)
        except EscapeError as error:
            raise ValueError(str(error)) from None
        self._witness = Witness.of(self.law.log_density, found.layout.grid(2))
        return found

    def shortened(self, depth: int) -> Seed:
        """The same start, remembering only the last `depth` runs behind it."""
        seed = copy.copy(self)
        seed.profile = self.profile and self.profile.shortened(depth)
        return seed

    def intact(self) -> bool:
        """Whether the user's functions behind it still give what they gave."""
        if self.profile:
            return self.profile.tails is None or self.profile.tails.intact()
        return self._witness is None or self._witness.holds()

    @property
    def error(self) -> float:
        """The L¹ error that it brings to a run on cells that cover its `hull`."""
        if self.profile:
            return self.profile.error or 0.0
        return 0.0 if self.point else 2 * self._survey.leak

    @property
    def hull(self) -> list[tuple[float, float]]:
        if self.point:
            return [(x, x) for x in self.point]
        if self.profile:
            return list(self.profile.grid.box.bounds)
        return [(grading.lower, grading.upper) for grading in self._survey.layout.gradings]

    @cached_property
    def needs(self) -> list[Needs]:
        """The cell lengths that would resolve it."""
        if self.point:
            return [(np.array([x]), np.zeros(1)) for x in self.point]
        if not self.profile:
            return self._survey.needs
        grid = self.profile.grid
        masses = (self.profile.values * grid.volumes)[None] / max(self.mass, 1e-300)
        return [needed_lengths(masses, grid, a, self.accuracy.cut) for a in range(grid.dimension)]

    def masses(self, grid: Grid, tails: bool = False) -> Array:
        """On cells that the library chose, to high order; some may be negative.

        Where the cells do not resolve it, each piece of mass is shared among them with the
        weights of interpolation, so that any smooth function keeps its expectation.
        With `tails`, the masses beyond its own `hull` are right too.
        """
        return grid.gather(self._masses(Grid.from_axes(grid.axes), tails))

    def _masses(self, grid: Grid, tails: bool) -> Array:
        if self.point:
            rows = [
                interpolation_matrix(a, np.array([x]))
                for a, x in zip(grid.axes, self.point, strict=True)
            ]
            return self.mass * outer([np.ones(1) @ row for row in rows]).ravel()
        if self._jagged:
            return self._averaged(grid)
        resolved = [self._resolved(a, axis) for a, axis in enumerate(grid.axes)]
        return self._shared_out(grid, resolved, tails)

    def with_tails(self, grid: Grid) -> Array:
        """Masses with relative accuracy or, failing that, the masses and a bound on their error."""
        chosen = not isinstance(grid, Mesh) and isinstance(grid.axes[0], GradedAxis)
        if chosen and self.point:
            return self.mass * outer(list(map(_spline_shares, grid.axes, self.point)))[None]
        known = not self.profile or bool(self.point or self.profile.exact)
        rows = [self.masses(grid, tails=known) if chosen else self.plain_masses(grid)]
        if self.profile and not known:
            rows.append(self.profile.doubtful_masses(grid))
        return np.array([row.reshape(grid.shape) for row in rows])

    def plain_masses(self, grid: Grid) -> Array:
        """On any cells, never negative: values at the centres, or shares by straight lines."""
        if isinstance(grid, Mesh) or grid.radial:
            return self._sampled(grid)
        return grid.gather(self._plain_masses(Grid.from_axes(grid.axes)))

    def _sampled(self, grid: Grid) -> Array:
        """On the cells of a mesh, which cannot be shared out axis by axis."""
        if self.point and isinstance(grid, Mesh):
            return self.mass * grid.shares(self.point)
        if self.point:
            return self._plain_masses(grid)
        if self.profile:
            same = self.profile.grid == grid
            values = self.profile.values if same else self.profile.pdf(grid.points)
        else:
            assert self.law
            values = self.law.on_grid(grid)
        masses = np.asarray(values * grid.volumes).ravel()
        if not masses.any():
            raise ValueError("the start is zero at every cell centre of the mesh. Use a Point.")
        return np.asarray(masses * (self.mass / masses.sum()))

    def _plain_masses(self, grid: Grid) -> Array:
        plain = Grid.from_axes(Axis(a.name, a.edges, a.centres, a.periodic) for a in grid.axes)
        if self.point:
            return self.masses(plain)
        if self.profile and self.profile.grid == grid:
            return np.asarray(self.profile.values * grid.volumes).ravel()
        if self.law and (values := self.law.on_grid(grid)).any():
            return np.asarray(values * grid.volumes).ravel()
        if self.profile and self.profile.layout:
            masses = self.profile.pdf(grid.points) * grid.volumes
            if abs(masses.sum() - self.mass) < 1e-2 * self.mass:
                return np.asarray(masses * (self.mass / masses.sum())).ravel()
        return self._shared_out(plain, [False] * grid.dimension)

    def as_profile(self, grid: Grid, tol: float | None, chosen: bool) -> Profile:
        """The start itself, as the density at the first instant."""
        if chosen and not self.point:
            return self.profile or self.law.tabulate(tol)[0]  # type: ignore[union-attr]
        grid = Grid.from_axes(grid.axes) if chosen else grid
        values = grid.means(self.plain_masses(grid).reshape(grid.shape))
        plain = Profile(grid, values, self.box, self.mass, None)
        return replace(plain, error=0.0, atom=self.point) if chosen else plain

    @cached_property
    def _jagged(self) -> bool:
        if self.profile:
            return bool(self.profile.blur or self.profile.region)
        return self.law is not None and self.law.is_jagged(self._survey.layout)

    def _averaged(self, grid: Grid) -> Array:
        """Averages over its own cells, which are refined in step with `grid`, shared out."""
        layout = self.profile.layout if self.profile else self._survey.layout
        assert layout
        axes = []
        for own, axis in zip(layout.gradings, grid.axes, strict=True):
            assert isinstance(axis, GradedAxis)
            inside = (axis.centres > own.lower) & (axis.centres < own.upper)
            ratio = (axis.grading.density(axis.centres) / own.density(axis.centres))[inside]
            axes.append(own.axis(axis.level * math.ceil(2 * ratio.max(initial=0.1))))
        cells = Grid.from_axes(axes)
        if self.law:
            values = self.law.values_on(cells, self.law.top(layout), jagged=True)
        else:
            assert self.profile
            values = cell_means(self.profile.pdf, cells)
        pairs = zip(grid.axes, cells.centres, strict=True)
        masses = apply_along_axes(
            [interpolation_matrix(*pair).T for pair in pairs], values * cells.volumes
        )
        return np.asarray(masses * (self.mass / masses.sum())).ravel()

    def _own_axis(self, a: int, level: int) -> Axis:
        if self.profile:
            return self.profile.grid.axes[a]
        return self._survey.layout.gradings[a].axis(level)

    def _resolved(self, a: int, axis: Axis) -> bool:
        """Whether samples at the centres will do. The answer is the same at every level."""
        assert isinstance(axis, GradedAxis)
        if self.profile and not self.profile.layout:
            return False
        layout = self.profile.layout if self.profile else self._survey.layout
        assert layout
        own, grading, (places, lengths) = layout.gradings[a], axis.grading, self.needs[a]
        for side, (mine, theirs) in enumerate(
            zip(own.knots[[0, -1]], axis.edges[[0, -1]], strict=True)
        ):
            known = self.profile or self.law
            support = known and (known.support or known.domain)
            # Where it ends for good, it ends with a jump or a kink.
            if support and mine == support.bounds[a][side] != theirs:
                return False
        if own.breaks or own.powers != grading.powers:
            return False
        return bool((grading.density(places) * lengths).min() > 0.55)

    def _shared_out(self, grid: Grid, resolved: Sequence[bool], tails: bool = False) -> Array:
        nodes, weights = [], []
        matrices: list[Any] = []
        for a, axis in enumerate(grid.axes):
            if resolved[a]:
                nodes.append(axis.centres)
                weights.append(axis.volumes)
                matrices.append(None)
                continue
            own = self._own_axis(a, axis.level if isinstance(axis, GradedAxis) else 16)
            kinks = [] if isinstance(own, GradedAxis) else [own.centres]
            # Gaussian tails underflow within six times the width of the hull.
            beyond = np.linspace(-3, 4, 7 * own.size * tails) * np.ptp(own.edges) + own.edges[0]
            knots = np.unique(np.concatenate([own.edges, axis.edges, beyond, *kinks]))
            low, high = axis.edges[[0, -1]]
            if not tails or own.powers != (None, None):
                low, high = max(own.edges[0], low), min(own.edges[-1], high)
            knots = knots[(knots >= low) & (knots <= high)]
            x, w = own.rule(knots[:-1], knots[1:], {1: 5, 2: 3}.get(grid.dimension, 2))
            nodes.append(x.ravel())
            weights.append(w.ravel())
            matrices.append(interpolation_matrix(axis, x.ravel()).T)
        if self.profile:
            masses = self.profile.pdf(lattice(nodes))
        else:
            logs = self.law.log_density(lattice(nodes))  # type: ignore[union-attr]
            masses = np.exp(logs - logs.max())
        masses = apply_along_axes(matrices, masses * outer(weights))
        return np.asarray(masses * (self.mass / max(masses.sum(), 1e-300))).ravel()


def _spline_shares(axis: Axis, x: float) -> Array:
    """A point shared among cells by a B-spline of degree 7.

    The shares are not negative, and their first seven moments do not depend on where in its cell
    the point lies, so the error is a series in h².
    """
    assert isinstance(axis, GradedAxis)
    index = float(axis.grading.share(np.array(x))) * axis.level - 0.5
    first, shares = math.floor(index), np.ones(1)
    for degree in range(1, 8):
        reach = index - first + degree - np.arange(degree + 1)
        shares = (
            reach * np.append(0, shares) + (degree + 1 - reach) * np.append(shares, 0)
        ) / degree
    cells = (first - 3 + np.arange(8)) % (axis.size * (2 - axis.periodic))
    return np.bincount(np.minimum(cells, 2 * axis.size - 1 - cells), shares, axis.size)


def returning_seeds(problem: Problem, accuracy: Accuracy) -> dict[str, Seed]:
    """For each wall that re-injects, where it puts the mass."""
    return {
        name: Seed(wall.reinject, problem, accuracy)
        for name, wall in problem.walls.items()
        if isinstance(wall, Absorbing) and wall.reinject is not None
    }
