"""Extrapolating the eigenvalues of a reversible problem.

Eigenvalues that lie close together are not smooth in the cell size, because the error of the
scheme mixes their modes. The operator on their joint span, written in a basis that follows
fixed functions, is smooth. So that small matrix is extrapolated, and diagonalised afterwards.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fokkerplanck.refinement.ladder import Norm, Refined, Resolution, Rung, refine
from fokkerplanck.refinement.survey import Survey
from fokkerplanck.spectral.search import CUT_ERROR, Level, Pair, Search, wall_error
from grids import Array, Grid

CLOSE = 1.06  # the ratio of neighbouring eigenvalues that are extrapolated together


@dataclass(frozen=True, eq=False)
class Rates:
    """Eigenvalues of −L, without the 0 of a conservative problem.

    Attributes
    ----------
    discrete
        How many are known to lie below the continuous spectrum. The rest are at its edge.
    pair_on
        The modes on any grid of `cells`, in step from one grid to the next.
    """

    values: Array
    errors: Array | None
    search: Search
    discrete: int
    cells: Survey | None = None
    resolution: Resolution | None = None
    pair_on: Callable[[Grid], Pair] | None = None


class Clusters(Norm):
    """Groups of close eigenvalues, each held as a symmetric matrix."""

    def __init__(self, reference: Level, count: int) -> None:
        values = reference.modes.values
        starts = np.flatnonzero(values[1:] > CLOSE * values[:-1]) + 1
        self.reference, self.count = reference, count
        self.groups = np.split(np.arange(len(values)), starts)

    def rotations(self, level: Level) -> list[Array]:
        """For each group, the orthogonal matrix that takes its modes nearest to the reference."""
        fixed, vectors = self.reference.vectors_on(level.grid), level.modes.vectors
        factors = [np.linalg.svd(fixed[group] @ vectors[group].T) for group in self.groups]
        return [left @ right for left, _, right in factors]

    def entries(self, level: Level) -> tuple[Array, Array]:
        """The matrices' entries, and the errors that the algebra leaves in them."""
        values, errors = level.modes.values, level.modes.errors
        if len(self.groups) == len(values):
            return values, errors
        pairs = list(zip(self.groups, self.rotations(level), strict=True))
        entries = [((turn * values[group]) @ turn.T).ravel() for group, turn in pairs]
        noise = [((abs(turn) * errors[group]) @ abs(turn).T).ravel() for group, turn in pairs]
        return np.concatenate(entries), np.concatenate(noise)

    def matrices(self, entries: Array) -> list[Array]:
        sizes = np.array([len(group) for group in self.groups])
        parts = np.split(entries, np.cumsum(sizes**2)[:-1])
        return [part.reshape(size, size) for part, size in zip(parts, sizes, strict=True)]

    def eigenvalues(self, entries: Array, errors: Array) -> tuple[Array, Array]:
        """The wanted eigenvalues in order, and their errors."""
        values, bounds = [], []
        for matrix, doubt in zip(self.matrices(entries), self.matrices(errors), strict=True):
            found, basis = np.linalg.eigh(matrix)
            doubt = abs(basis).T @ np.minimum(doubt, 1e100) @ abs(basis)
            # An entry off the diagonal acts at second order, unless it spans the distance.
            shares = doubt / np.maximum(abs(found - found[:, None]) / 2, doubt + 1e-300)
            values.append(found)
            bounds.append((doubt * shares).sum(axis=1))
        return in_order(np.concatenate(values), np.concatenate(bounds), self.count)

    def score(self, value: Rung, errors: Array) -> float:
        values, bounds = self.eigenvalues(value.numbers, errors)
        return float((bounds / np.maximum(np.abs(values), 1e-300)).max())


def in_order(values: Array, errors: Array, count: int) -> tuple[Array, Array]:
    """The `count` least values, with errors that allow for a wrong order."""
    middle = np.sort(values)
    spread = np.maximum(middle - np.sort(values - errors), np.sort(values + errors) - middle)
    return middle[:count], spread[:count]


def reversible_rates(search: Search) -> Rates:
    solver, cells = search.solver, search.survey()
    scheme, reference = search.scheme_for(cells), search.reference
    assert reference
    clusters, count = Clusters(reference, search.count), len(reference.modes.values)
    last = [reference]
    finest: list[Array] = []

    def level_on(grid: Grid, tol: float) -> Level:
        if grid == reference.grid and tol > solver.accuracy.cut:
            last[0] = reference
        else:
            last[0] = search.modes(search.generator(grid, scheme), count, tol, last[0])
        return last[0]

    def solve(grid: Grid) -> Rung:
        entries, noise = clusters.entries(level_on(grid, solver.accuracy.time))
        finest[:] = [entries]
        return Rung(grid, None, entries, noise)

    def finish(result: Refined) -> Rates:
        values, errors = clusters.eigenvalues(result.value.numbers, result.errors)
        solved = [np.linalg.eigh(matrix) for matrix in clusters.matrices(result.value.numbers)]
        order = np.argsort(np.concatenate([found for found, _ in solved]))[: search.count]

        def pair_on(grid: Grid) -> Pair:
            level = level_on(grid, 1e-18)
            parts = zip(clusters.groups, clusters.rotations(level), solved, strict=True)
            rows = [
                basis.T @ turn @ level.modes.vectors[group] for group, turn, (_, basis) in parts
            ]
            return search.pair(level.holding(np.concatenate(rows)[order]))

        resolution = Resolution(cells.layout, result.levels, cells.clear)
        return Rates(values, errors, search, search.count, cells, resolution, pair_on)

    def shared(value: Rung) -> Array:
        erratic = wall_error(cells, value.numbers, finest[0])
        return np.asarray((CUT_ERROR * cells.leak + 1e-14) * np.abs(value.numbers) + erratic)

    return refine(
        solve,
        finish,
        cells.layout,
        solver.accuracy,
        powers=scheme.powers,
        norm=clusters,
        shared=shared,
        levels=solver.levels,
        # A number needs no interpolation, so one more coarse grid is of use, and saves a fine one.
        first=6 if len(cells.layout.gradings) == 2 else None,
        close=search.costly,
    )
