"""Tables that stand for a user's functions in a saved result, since a file holds no code."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any

import numpy as np

from fokkerplanck.problem.problem import region_of
from fokkerplanck.results.fields import Field, clipped
from fokkerplanck.results.profile import PointFunction, Profile
from grids import Array, Box, CutGrid, Grading, Grid, Layout, Mesh, Region, lattice, outer
from grids.interpolation import cell_rule, interpolate
from grids.overlaps import subdivided

_WALL_CELLS = {1: 4_000, 2: 100_000}  # in the table of a curved wall; 300,000 from 3D up
_FINER = {1: 8, 2: 3}  # how much finer than its cells the table of a density's formula is
_MOST_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class Table:
    """A function from its values on cells. Beyond them the edge value holds."""

    grid: Grid
    values: Array

    def __call__(self, points: Sequence[Array]) -> Array:
        return interpolate(self.values, self.grid, clipped(points, self.grid.box))


@dataclass(frozen=True, eq=False)
class Wall:
    """The ``inside`` of a loaded `Box`. It equals any function that draws the same wall."""

    depth: Table

    def __call__(self, *coordinates: Array) -> Array:
        return self.depth(coordinates)

    def __eq__(self, other: object) -> bool:
        if not callable(other) or isinstance(other, type):
            return False
        grid = self.depth.grid
        bounds = dict(zip(grid.names, grid.box.bounds, strict=True))
        region = region_of(Box(bounds, inside=other))
        inside = self.depth.values > 0
        return region is not None and bool(((region.depth(grid.points) > 0) == inside).all())

    def __hash__(self) -> int:
        return hash(self.depth.grid)


@dataclass(frozen=True, eq=False)
class Sampled(Profile):
    """A density that had a formula, with a `finer` table of that for its values between centres."""

    finer: Profile | None = None

    def pdf(self, points: Sequence[Array]) -> Array:
        return self.finer.pdf(points) if self.finer else super().pdf(points)

    def scaled(self, factor: float) -> Profile:
        return self.tabulated().scaled(factor) if self.finer else super().scaled(factor)

    def tabulated(self) -> Profile:
        return Profile.tabulated(replace(self, finer=None))


class Tabulator:
    """Replaces functions by tables, making each table once."""

    def __init__(self) -> None:
        self._table, self._box = cache(_wall_table), cache(_box)

    def without_functions(self, value: Any) -> Any:
        if isinstance(value, Layout) and value.region:
            depth = self._table(value.region.depth, value.gradings)
            return replace(value, region=replace(value.region, depth=depth))
        if isinstance(value, CutGrid):
            return self.without_functions(Layout.of(value)).region.cut(value)
        if isinstance(value, Profile):
            return self._profile(value)
        return self._field(value) if isinstance(value, Field) else value

    def _profile(self, profile: Profile) -> Profile:
        grid, layout = profile.grid, profile.layout
        derived = profile.change is not None or profile.origin or profile.exact
        kept = replace(
            profile,
            grid=self.without_functions(grid),
            domain=self._box(profile.domain, grid),
            support=profile.support and self._box(profile.support, grid),
            known_doubt=profile.shape_doubt if derived else profile.known_doubt,
            change=None,
            exact=None,
            tails=None,
            origin=None,
        )
        if not layout or profile.atom or not (profile.exact or profile.region):
            return kept
        if profile.exact:
            state = {field.name: getattr(kept, field.name) for field in fields(Profile)}
            kept = Sampled(**state, finer=self._finer(profile, kept))
        nodes, weights = zip(*(cell_rule(axis, 2) for axis in grid.axes), strict=True)
        misses = np.abs(kept.pdf(lattice(nodes)) - profile.pdf(lattice(nodes)))
        return replace(kept, error=_grown(profile.error, float((misses * outer(weights)).sum())))

    def _finer(self, profile: Profile, kept: Profile) -> Profile:
        assert profile.layout
        d, size = profile.grid.dimension, profile.grid.size
        factor = max(min(_FINER.get(d, 2), (_MOST_CELLS / size) ** (1 / d)), 1)
        cells = profile.layout.grid(int(factor * (size / profile.layout.size(1)) ** (1 / d) + 0.5))
        values = np.array(np.broadcast_to(profile.pdf(cells.points), cells.shape))
        if region := region_of(profile.domain):
            cells = Region(region.depth, vanish=True).cut(cells)
            values, cells = cells.extend(values), self.without_functions(cells)
        return Profile(cells, values, kept.domain, kept.mass, None)

    def _field(self, field: Field) -> Field:
        field = field.tabulated()
        grid = field.grid
        domain, region = self._box(field.domain, grid), self._box(field.region, grid)
        kept = replace(field, domain=domain, region=region, beyond=None, exact=None)
        if not field.exact or field.error is None:
            return kept
        points = clipped(subdivided(grid, grid, 1e5).points, region)
        miss = np.nanmax(np.abs(kept.held(*points) - field.held(*points)))
        return replace(kept, error=_grown(field.error, 2 * float(miss) / (field.scale or 1.0)))


def _grown(error: float | None, loss: float) -> float | None:
    """The error once a function has become a table. A loss far inside its margin is covered."""
    return error if error is None or loss <= error / 100 else error + 2 * loss


def _box(box: Box, grid: Grid) -> Box:
    """The same box, with its curved wall known where the cells are."""
    if isinstance(grid, Mesh):
        return box
    region, wall = region_of(box), None
    if region:
        even = (Grading(axis.name, *axis.edges[[0, -1]]) for axis in grid.axes)
        wall = Wall(_wall_table(region.depth, Layout.of(grid).gradings or tuple(even)))
    return Box(dict(zip(box.names, box.bounds, strict=True)), periodic=box.periodic, inside=wall)


def _wall_table(depth: PointFunction, gradings: tuple[Grading, ...]) -> Table:
    if isinstance(depth, Table):
        return depth
    layout, d = Layout(tuple(replace(g, quiet=(False, False)) for g in gradings)), len(gradings)
    cells = layout.grid(max(round((_WALL_CELLS.get(d, 300_000) / layout.size(1)) ** (1 / d)), 8))
    return Table(cells, np.array(np.broadcast_to(depth(cells.points), cells.shape)))
