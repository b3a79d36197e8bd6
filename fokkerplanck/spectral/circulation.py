"""The spectrum of a problem that is not reversible: complex, and ordered by real part."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.sparse.csgraph import connected_components

from fokkerplanck.discretisation.generator import Generator
from fokkerplanck.errors import AccuracyError
from fokkerplanck.linalg.arnoldi import MOST_NEAR, lasting_modes, nearest_modes
from fokkerplanck.linalg.eigen import Modes
from fokkerplanck.linalg.equilibrium import invariant_masses
from fokkerplanck.linalg.resolvent import factorable
from fokkerplanck.questions.metastable import SLOW, natural_rate
from fokkerplanck.questions.solver import Solver
from fokkerplanck.questions.stationary import gibbs_law, survey_equilibrium
from fokkerplanck.refinement.ladder import (
    LEVELS,
    Norm,
    Refined,
    Resolution,
    Rung,
    first_level,
    refine,
)
from fokkerplanck.refinement.survey import Survey, Trial
from fokkerplanck.spectral.outskirts import Outskirts, circulating_outskirts
from fokkerplanck.spectral.rates import CLOSE, Rates, in_order
from fokkerplanck.spectral.search import CUT_ERROR, Level, Pair, Search, resampled
from grids import Array, Grid

_COMFORT = 15_000  # cells after which an unasked-for tolerance is given up: each takes many solves
_WIDE_LIMIT = 40_000  # cells, for a stencil of ninth order
_MARGIN = 1.25  # of the last wanted real part: finer cells could put a mode below it first


class Circulation(Search):
    """The search without detailed balance. Its vectors are modes of masses."""

    @cached_property
    def outskirts(self) -> Outskirts:
        return circulating_outskirts(self.problem, self.first_spans)

    def near(self, generator: Generator, count: int, backward: bool = False) -> Level:
        """The `count` modes nearest to 0."""
        chain = generator.chain
        if not factorable(chain):
            raise AccuracyError(
                f"without reversibility the generator must be factorised, and {chain.size:,} "
                "cells are too many for that. Use a coarser Grid."
            )
        masses = invariant_masses(chain, 1e-9)[0] if chain.conservative else None
        weights = np.ones(chain.size) if masses is None else np.abs(masses)
        shift, asked = natural_rate(generator, weights), count
        while True:
            modes = nearest_modes(chain, masses, asked, shift, backward)
            kept = _genuine(generator, modes.vectors, weights if backward else None)
            if kept.sum() >= min(count, self.count) or asked > MOST_NEAR:
                found = Modes(modes.values[kept], modes.vectors[kept], modes.errors[kept])
                return Level(generator, found, masses)
            asked += 4

    def around(self, generator: Generator) -> Level:
        """All modes out to the fastest turning one that may be among the wanted."""
        count = self.count + 6
        level = self.near(generator, count)
        rate = float(level.modes.values[: self.count][-1].real)
        masses = np.abs(level.modes.vectors[0]) if level.masses is None else level.masses
        if not (level.modes.values.real > 10 * level.modes.errors).all():
            raise _TooCoarse(
                "the slowest rate is lost in the ripples of the scheme, which has negative rates "
                "here. Lower the barrier or, at high friction, use Langevin."
            )
        if rate < SLOW * natural_rate(generator, np.abs(masses)):
            return level  # Nothing that turns can last so long.
        lasting, vectors = lasting_modes(generator.chain, masses, self.count + 3, rate)
        lasting = lasting[_genuine(generator, vectors, None)]
        both = np.append(lasting, level.modes.values)
        top = min(rate, float(np.sort(lasting.real)[: self.count].max(initial=0)) or rate)
        radius = 1.15 * np.abs(both[both.real <= _MARGIN * top]).max(initial=0)
        while np.abs(level.modes.values).max() < radius and count < generator.chain.size:
            if count > MOST_NEAR:
                raise AccuracyError(
                    "the slowest modes turn so fast that too many others lie nearer to 0. Ask "
                    "for fewer, or work in a rotating frame."
                )
            count = count * 3 // 2
            level = self.near(generator, count)
        return level

    def modes(
        self,
        generator: Generator,
        count: int,
        tol: float,
        near: Level | None = None,
        scout: bool = False,
    ) -> Level:
        level = self.around(generator)
        return level.holding(level.modes.vectors[:count])

    def with_spares(self, generator: Generator) -> Level:
        level = self.near(generator, self.count + 1)
        return level.holding(level.modes.vectors[: self.count])

    def attempt(self, grid: Grid) -> Trial:
        """With a Gibbs law nothing need be solved: modes are π times slowly growing functions."""
        if grid.dimension != 2 or not (law := gibbs_law(self.problem)):
            return super().attempt(grid)
        logs = np.broadcast_to(law.log_density(grid.points), grid.shape)
        energy = np.minimum(logs.max() - logs, 1e3)
        masses = np.exp(-energy) * grid.volumes * (1 + energy) ** np.array([0, 1, 3])[:, None, None]
        masses /= masses.sum(axis=(1, 2), keepdims=True)
        return Trial(masses[:2], reach=masses)

    def survey(self, attempt: Callable[[Grid], Trial] | None = None) -> Survey:
        """Without noise on an axis, coarse modes ring: the cells of a finer π serve instead."""
        solver, problem = self.solver, self.problem
        noiseless = any(solver.trial_scheme(self.first_grid).noiseless)
        if attempt or problem.loses_mass or gibbs_law(problem) or not noiseless:
            return super().survey(attempt)
        cells = survey_equilibrium(Solver(problem, solver.accuracy.aim / 30, solver.resolution))
        return replace(cells, leak=30 * cells.leak)

    def trial(self, level: Level) -> Trial:
        """The size of each mode of masses and, as far as |ψ|/π tells it, its product with φ."""
        sizes = np.abs(level.modes.vectors)
        sizes /= sizes.sum(axis=1, keepdims=True)
        law = sizes[0] if level.masses is None else np.abs(level.masses)
        slowness = natural_rate(level.generator, law) / abs(level.modes.values[0])
        reach = [*sizes * np.clip(sizes / (law + 1e-300), 1, 30), law * np.clip(slowness, 1, 1e5)]
        if level.generator.chain.bands[1:].min() < 0:
            # Negative rates make the tails ring, and that must not be magnified.
            reach = [law, *sizes]
        shape = (-1, *level.grid.shape)
        return Trial(np.reshape([law, *sizes], shape), reach=np.reshape(reach, shape))

    def pair(self, level: Level) -> Pair:
        """The modes of functions that are dual to those of masses in `level`."""
        values, masses = level.modes.values, level.modes.vectors
        count = self.count + 6
        while True:
            dual = self.near(level.generator, count, backward=True).modes
            if np.abs(dual.values).max() > 1.1 * np.abs(values).max() or count > MOST_NEAR:
                break
            count = count * 3 // 2
        volumes = level.grid.volumes.ravel()
        masses = (
            masses
            / np.sqrt(np.abs(masses) ** 2 @ (volumes.sum() / np.where(volumes, volumes, np.inf)))[
                :, None
            ]
        )
        functions = dual.vectors[_matched(values, dual.values)]
        functions = np.linalg.solve(functions @ masses.T, functions)
        if level.masses is None:
            return functions, masses
        return np.vstack([np.ones(len(volumes)), functions]), np.vstack([level.masses, masses])


def _genuine(generator: Generator, vectors: Array, weights: Array | None) -> Array:
    """Which modes are no checkerboards: without noise along an axis, the scheme has those too."""
    if generator.landscape.diffusivities.all():
        return np.ones(len(vectors), dtype=bool)
    rows = (vectors if weights is None else vectors * weights).reshape(-1, *generator.grid.shape)
    axes = tuple(range(1, rows.ndim))
    kept = np.ones(len(rows), dtype=bool)
    for a, spread in zip(axes, generator.landscape.diffusivities, strict=True):
        if not spread.any() and generator.chain.bands[1:].min() < 0:
            rough = (np.abs(np.diff(rows, 2, axis=a)) ** 2).sum(axis=axes)
            kept &= rough < 3.5 * (np.abs(rows) ** 2).sum(axis=axes)
    return kept


def _matched(wanted: Array, found: Array) -> Array:
    """For each wanted eigenvalue, the index of its counterpart."""
    from scipy.optimize import linear_sum_assignment

    distances = np.abs(wanted[:, None] - found) / (np.abs(wanted[:, None]) + np.abs(found))
    return np.asarray(linear_sum_assignment(distances**2)[1])


class _TooCoarse(AccuracyError):
    """The grid on which the modes were first told apart misjudged them."""


class _Clusters(Norm):
    """As for a reversible problem, but the matrices are complex and need not be normal."""

    def __init__(self, reference: Level, count: int) -> None:
        values = reference.modes.values
        close = np.abs(values[:, None] - values) < (CLOSE - 1) * np.abs(values)
        labels = connected_components(close, directed=False)[1]
        kept = labels[values.real <= _MARGIN * values[:count][-1].real]
        vectors, self.groups = reference.modes.vectors, []
        for group in (np.flatnonzero(labels == label) for label in np.unique(kept)):
            # Near a Jordan block the matrix is far from diagonal, and its entries say little.
            jordan = np.linalg.cond(vectors[group]) > 10
            self.groups += list(group[:, None]) if jordan else [group]
        self.followed = np.concatenate(self.groups)
        vectors = vectors * np.exp(-1j * np.angle(vectors[0].sum())) ** (reference.masses is None)
        self.tests = np.vstack([np.linalg.qr(vectors[group].T)[0].T for group in self.groups])
        self.grid, self.count, self.latest = reference.grid, count, values[self.followed]
        self.sizes = np.array([len(group) for group in self.groups])

    def follow(self, level: Level) -> list[tuple[Modes, Array]]:
        """Each group's modes, and their overlaps with fixed test functions."""
        modes = level.modes
        index = _matched(self.latest, modes.values)
        turning, self.latest = np.abs(np.angle(self.latest)) > 0.1, modes.values[index]
        top = np.sort(self.latest.real)[: self.count][-1]
        # A pair that turns on coarse cells alone was made by them.
        spurious = (turning & (self.latest.imag == 0)).any()
        if spurious or (np.delete(modes.values, index).real < 1.03 * top).any():
            raise _TooCoarse(
                "the order of the slowest modes keeps changing as the cells shrink. Ask for more "
                "of them."
            )
        tests, ends = (
            resampled(self.tests, self.grid, level.grid).conj(),
            np.cumsum(self.sizes)[:-1],
        )
        return [
            (
                Modes(modes.values[own], modes.vectors[own], modes.errors[own]),
                rows @ modes.vectors[own].T,
            )
            for own, rows in zip(np.split(index, ends), np.split(tests, ends), strict=True)
        ]

    def entries(self, level: Level) -> tuple[Array, Array]:
        """The real and then the imaginary parts, and the errors of the algebra."""
        parts = self.follow(level)
        entries = np.concatenate([((t * m.values) @ np.linalg.inv(t)).ravel() for m, t in parts])
        noise = np.repeat([modes.errors.max() for modes, _ in parts], self.sizes**2)
        return np.append(entries.real, entries.imag), np.tile(noise, 2)

    def matrices(self, numbers: Array) -> list[Array]:
        real, imaginary = np.split(numbers, 2)
        parts = np.split(real + 1j * imaginary, np.cumsum(self.sizes**2)[:-1])
        return [part.reshape(size, size) for part, size in zip(parts, self.sizes, strict=True)]

    def eigenvalues(self, numbers: Array, errors: Array) -> tuple[Array, Array, Array]:
        """All that are followed, their errors by Gershgorin's theorem, and their order."""
        parts = []
        doubts = self.matrices(np.minimum(errors, 1e100))
        for matrix, doubt in zip(self.matrices(numbers), doubts, strict=True):
            found, basis = np.linalg.eig(matrix)
            discs = (abs(np.linalg.inv(basis)) @ abs(doubt) @ abs(basis)).sum(axis=1)
            parts.append((found, discs))
        values, bounds = map(np.concatenate, zip(*parts, strict=True))
        values = np.where(np.abs(values.imag) <= bounds / 2, values.real, values)
        # Real parts that cannot be told apart count as equal, and the slower turning comes first.
        order = np.argsort(values.real)
        apart = np.diff(values.real[order]) > bounds[order][1:] + bounds[order][:-1]
        ranks, turning = np.append(0, np.cumsum(apart)), values.imag[order]
        order = order[np.lexsort((np.abs(turning) * (1 - 1e-6 * np.sign(turning)), ranks))]
        middle, spread = in_order(values.real, bounds, len(values))
        bounds[order] = np.maximum(bounds[order], spread + np.abs(values.real[order] - middle))
        return values, bounds, order

    def cut_errors(self, numbers: Array, share: float) -> Array:
        """A perturbation of relative size `share` moves m merging eigenvalues by its m-th root."""
        matrices = self.matrices(numbers)
        means = np.array([np.trace(matrix) / len(matrix) for matrix in matrices])
        errors = []
        for k, matrix in enumerate(matrices):
            distances = np.delete(np.abs(means / means[k] - 1), k)
            close = distances[distances < CLOSE - 1]
            apart = max(float(close.prod()), share ** (len(close) / (len(close) + 1)))
            errors.append(np.abs(matrix).ravel() * (share / apart))
        return np.tile(np.concatenate(errors), 2)

    def score(self, value: Rung, errors: Array) -> float:
        values, bounds, order = self.eigenvalues(value.numbers, errors)
        return float((bounds / np.maximum(values.real, 1e-300))[order[: self.count]].max())


def circulating_rates(search: Circulation) -> Rates:
    dimension = search.problem.box.dimension
    if dimension > 2:
        raise AccuracyError(
            "the spectrum of a problem that is not reversible is refined in 1D and 2D only. "
            "Use a Grid of at most 50,000 cells."
        )
    # Merging eigenvalues feel the root of what is cut off, so a loose tolerance cuts no closer.
    deeper = Solver(search.problem, 1e-4, search.solver.resolution)
    cells = (
        Circulation(deeper, search.count) if search.solver.accuracy.aim > 1e-4 else search
    ).survey()
    levels = search.solver.levels or [n for n in LEVELS if n >= first_level(dimension)]
    *earlier, last = levels[:4]
    for first in earlier:
        with suppress(_TooCoarse):
            return _refined(search, cells, first)
    return _refined(search, cells, last)


def _refined(search: Circulation, cells: Survey, first: int) -> Rates:
    solver, scheme = search.solver, search.scheme_for(cells)
    reference = search.around(search.generator(cells.layout.grid(first), scheme))
    clusters, count = _Clusters(reference, search.count), len(reference.modes.values)

    def level_on(grid: Grid) -> Level:
        if grid == reference.grid:
            clusters.latest = reference.modes.values[clusters.followed]
            return reference
        generator, wanted = search.generator(grid, scheme), count
        while True:
            level = search.near(generator, wanted)
            reached = np.abs(level.modes.values).max() > 1.1 * np.abs(clusters.latest).max()
            if reached or wanted > MOST_NEAR:
                return level
            wanted = wanted * 3 // 2

    def solve(grid: Grid) -> Rung:
        return Rung(grid, None, *clusters.entries(level_on(grid)))

    def finish(result: Refined) -> Rates:
        values, errors, order = clusters.eigenvalues(result.value.numbers, result.errors)
        bases = [np.linalg.eig(matrix)[1] for matrix in clusters.matrices(result.value.numbers)]

        def pair_on(grid: Grid) -> Pair:
            level = level_on(grid)
            parts = zip(clusters.follow(level), bases, strict=True)
            rows = [np.linalg.solve(t, basis).T @ modes.vectors for (modes, t), basis in parts]
            modes = Modes(clusters.latest, np.vstack(rows), errors)
            pair = search.pair(Level(level.generator, modes, level.masses))
            kept = order if level.masses is None else np.append(0, order + 1)
            return pair[0][kept], pair[1][kept]

        wanted = order[: search.count]
        resolution = Resolution(cells.layout, result.levels, cells.clear)
        return Rates(
            values[wanted], errors[wanted], search, len(wanted), cells, resolution, pair_on
        )

    def shared(value: Rung) -> Array:
        return clusters.cut_errors(value.numbers, CUT_ERROR * cells.leak + 1e-13)

    levels = solver.levels and [level for level in solver.levels if level >= first]
    return refine(
        solve,
        finish,
        cells.layout,
        replace(
            solver.accuracy,
            comfort=_COMFORT,
            limit=_WIDE_LIMIT if scheme.wide else solver.accuracy.limit,
        ),
        powers=scheme.powers,
        norm=clusters,
        shared=shared,
        levels=levels,
        first=first,
    )
