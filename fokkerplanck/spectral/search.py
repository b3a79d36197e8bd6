"""The slowest modes of a problem on any cells, and cells that serve them."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fokkerplanck.discretisation.generator import Generator
from fokkerplanck.discretisation.scheme import Scheme
from fokkerplanck.errors import AccuracyError
from fokkerplanck.linalg.eigen import Modes, reversible_modes, unit_root
from fokkerplanck.questions.covering import mark_ends, spans_for_equilibrium
from fokkerplanck.questions.metastable import natural_rate, scheme_for_long_times
from fokkerplanck.questions.solver import Solver
from fokkerplanck.refinement.spans import Needs, Span, joined, spans_of
from fokkerplanck.refinement.survey import EscapeError, Survey, Trial
from fokkerplanck.spectral.outer_cells import mode_of_functions
from fokkerplanck.spectral.outskirts import Outskirts, falls_away, outskirts_of
from fokkerplanck.spectral.rays import slope_of, steep_lengths, widen_to_mass
from fokkerplanck.spectral.ridges import PinchedError, require_whole_ridges
from grids import Array, Grid, Layout
from grids.interpolation import resample

Pair = tuple[Array, Array]  # modes of functions and of masses, one in each row
CUT_ERROR = 20.0  # the relative error of a rate for each unit of a mode's weight beyond the cut
_NEAR_EDGE = 0.77  # of the edge of the continuous spectrum: beyond it modes barely decay
_NEAR_CORRIDOR = 0.5  # the same on coarser cells, which lower the edge and such a mode with it


class NearEdgeError(Exception):
    """A wanted mode is close to the continuous spectrum, or inside it."""


@dataclass(frozen=True, eq=False, repr=False)
class Balanced(Generator):
    """A reversible chain whose balancing masses are given."""

    logs: Array

    @property
    def reversible(self) -> bool:
        return True

    @property
    def log_masses(self) -> Array:
        return self.logs


@dataclass(frozen=True, eq=False)
class Level:
    """The modes on one grid and, where it had to be solved for, the stationary state."""

    generator: Generator
    modes: Modes
    masses: Array | None = None

    @property
    def grid(self) -> Grid:
        return self.generator.grid

    def holding(self, vectors: Array) -> Level:
        """With `vectors` in place of the first modes, and without the rest."""
        return replace(self, modes=replace(self.modes.first(len(vectors)), vectors=vectors))

    def vectors_on(self, grid: Grid) -> Array:
        return resampled(self.modes.vectors, self.grid, grid)


def resampled(vectors: Array, grid: Grid, onto: Grid) -> Array:
    """Rows of cell values on other cells of the same layout, with length 1."""
    if grid != onto:
        values = vectors.reshape(-1, *grid.shape)
        vectors = resample(values, grid, onto.centres).reshape(len(values), -1)
    return np.asarray(vectors / (np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-300))


def wall_error(cells: Survey, extrapolated: Array, finest: Array) -> Array:
    """A curved wall cuts each grid differently, which extrapolation cannot quite remove."""
    return np.asarray(0.03 * np.abs(extrapolated - finest) * bool(cells.layout.region))


def coarse_grid(layout: Layout) -> Grid:
    """Cells for a quick look, however fine the structure is."""
    layout = replace(
        layout, gradings=tuple(replace(g, count=min(g.count, 64)) for g in layout.gradings)
    )
    return layout.grid(next((n for n in (6, 4, 3, 2) if layout.size(n) < 200_000), 1))


def peaks_of(values: Array, least: float = 1e-10) -> Array:
    """The flat indices of the local maxima, highest first. A rise below `least` is flat."""
    top = np.ones(values.shape, dtype=bool)
    for a in range(values.ndim):
        with np.errstate(invalid="ignore"):
            rises = np.diff(values, axis=a, prepend=-np.inf, append=-np.inf)
        top &= np.delete(rises > least, -1, a) & np.delete(rises <= least, 0, a)
    cells = np.flatnonzero(top)
    return cells[np.argsort(-values.ravel()[cells])]


class Search:
    """The hunt for the `count` slowest modes of a reversible problem, beside any zero mode."""

    costly = False  # whether to refine in small steps

    def __init__(self, solver: Solver, count: int) -> None:
        self.solver, self.problem, self.count = solver, solver.problem, count
        self.margin = 1.03 if self.problem.box.dimension == 1 else 1.12
        self.reference: Level | None = None
        self.extra_cover: list[Array] = []
        self.extra_needs: list[list[Needs]] = []

    @cached_property
    def first_spans(self) -> list[Span]:
        problem = self.problem
        try:
            with np.errstate(invalid="raise"):
                spans = spans_for_equilibrium(problem, self.solver.depth + 5, every=True)
            if len(spans) > 1 and self._lured(spans):
                spans = spans_for_equilibrium(problem, self.solver.depth + 5, every=False)
            if len(spans) == 1 and not problem.loses_mass:
                widen_to_mass(problem, spans[0], self.solver.depth)
            return spans
        except (EscapeError, FloatingPointError) as error:
            if not problem.loses_mass:
                raise error if isinstance(error, EscapeError) else EscapeError("infinity") from None
        # The drift does not hold the mass in, but killing may: the survey will see.
        spans, anchor = spans_of(problem.box), np.clip(0.0, *np.transpose(problem.box.bounds))
        for span, x in zip(spans, anchor, strict=True):
            span.cover(*(span.bounds if math.isfinite(np.ptp(span.bounds)) else (x - 1, x + 1)))
        return mark_ends(problem, spans, anchor, 0.0)

    def _lured(self, spans: list[Span]) -> bool:
        """Whether points all along a curved ridge have been taken for wells of their own."""
        finest = [span.measured[1].min(initial=math.inf) for span in spans]
        return any(np.ptp(span.ends) > 1e5 * size for span, size in zip(spans, finest, strict=True))

    @cached_property
    def reversible(self) -> bool:
        solver = self.solver
        return not solver.returns and solver.trial_scheme(solver.grid or self.first_grid).reversible

    @cached_property
    def first_grid(self) -> Grid:
        return coarse_grid(Layout(tuple(span.grading(24) for span in self.spans())))

    def scheme_for(self, cells: Survey) -> Scheme:
        return scheme_for_long_times(self.solver, cells)

    def generator(self, grid: Grid, scheme: Scheme) -> Generator:
        return self.solver.generator(grid, scheme)

    @cached_property
    def outskirts(self) -> Outskirts:
        if not self.problem.loses_mass and falls_away(self.problem, self.first_spans):
            raise EscapeError("infinity")
        found = outskirts_of(self.problem, self.first_spans)
        # Mass that thins no faster than 1/y cannot be a tail: the probes have not left a pole.
        swelling = any(ray.endless and ray.slope[-1] * ray.y[-1] < 1 for ray in found.rays)
        if swelling and not self.problem.loses_mass:
            raise AccuracyError(
                "the law has a pole inside the domain, or its mass does not thin out. Restrict "
                "the domain to one side of any pole."
            )
        return found

    def modes(
        self,
        generator: Generator,
        count: int,
        tol: float,
        near: Level | None = None,
        scout: bool = False,
    ) -> Level:
        """`count` modes; those of `near`, on other cells, give a head start."""
        if not generator.reversible:
            raise AccuracyError(
                "the problem looked reversible on coarse cells, but is not on finer ones. Name "
                "its narrow features with breaks=."
            )
        chain, logs = generator.chain, generator.log_masses
        scout &= count <= chain.size - chain.conservative
        count = min(count, chain.size - chain.conservative)
        guess = None
        if near and chain.dimension > 1:
            guess = Modes(near.modes.values, near.vectors_on(generator.grid), near.modes.errors)
        scale = natural_rate(generator, unit_root(logs) ** 2)
        found = reversible_modes(
            chain, logs, count, scale, tol, guess and guess.first(count), scout
        )
        # The last large lobe is made positive, so that a mode's sign does not depend on the cells.
        sizes = np.abs(found.vectors[:, ::-1])
        last = -1 - (sizes > 0.3 * sizes.max(axis=1, keepdims=True)).argmax(axis=1)
        signs = np.sign(found.vectors[np.arange(count), last])
        return Level(generator, replace(found, vectors=found.vectors * signs[:, None]))

    def pair(self, level: Level) -> Pair:
        """φ and the masses of πφ, with the zero mode first if there is one."""
        generator, root = level.generator, unit_root(level.generator.log_masses)
        rows = [np.ones(len(root))] * generator.chain.conservative
        for vector, rate in zip(level.modes.vectors, level.modes.values, strict=True):
            rows.append(mode_of_functions(generator, root, vector, rate))
        return np.array(rows), np.array(rows) * root * root

    def with_spares(self, generator: Generator) -> Level:
        """The wanted modes, and those so close above that finer cells could put them first."""
        count, level = self.count + 1, None
        while True:
            # So fine a tolerance keeps the noise in the tails below what may be cut off.
            level = self.modes(generator, count, self.solver.accuracy.cut / 10, level, scout=True)
            values = level.modes.values.real
            close = int((values <= values[: self.count][-1] * self.margin).sum())
            if close < count or count > 2 * self.count + 12:
                return Level(generator, level.modes.first(min(close, count - 1)))
            count += max(count - self.count, self.count // 4)

    def trial(self, level: Level) -> Trial:
        """Each mode's weight π φ², and π itself as far out as a slow mode's saddle may lie."""
        generator, modes = level.generator, level.modes
        weights, logs = modes.vectors**2, generator.log_masses
        stationary = unit_root(logs) ** 2
        masses = [*weights, stationary] if generator.chain.conservative else [*weights]
        reach = list(masses)
        for rate, weight in zip(modes.values, weights, strict=True):
            slowness = natural_rate(generator, masses[-1]) / rate
            if slowness > 10:
                # On the scale of the mode's own well, however light that is.
                well = min(np.logaddexp.reduce(logs), logs[weight.argmax()] - np.log(weight.max()))
                reach.append(np.exp(np.minimum(logs - well + np.log(slowness), 0)))
        shape = (-1, *generator.grid.shape)
        return Trial(np.reshape(masses, shape), reach=np.reshape(reach, shape))

    def attempt(self, grid: Grid) -> Trial:
        generator = self.generator(grid, self.solver.trial_scheme(grid))
        if np.count_nonzero(generator.chain.bands[0]) < grid.size / 100:
            # The region is a speck among these cells, which must first close in on it.
            return Trial(grid.volumes[None] / grid.volumes.sum())
        if not self.solver.resolution:
            require_whole_ridges(generator)
        self.reference = self.with_spares(generator)
        corridors = grid.dimension > 1 and self.outskirts.edge[1] < math.inf
        near = _NEAR_EDGE if self.problem.loses_mass or not corridors else _NEAR_CORRIDOR
        if self.top_rate > near * self.outskirts.edge[0]:
            raise NearEdgeError
        return self.trial(self.reference)

    @property
    def top_rate(self) -> float:
        assert self.reference
        return float(self.reference.modes.values[: self.count][-1].real)

    def spans(self) -> list[Span]:
        """A fresh copy of the first guess, with the places that must be covered."""
        spans = copy.deepcopy(self.first_spans)
        for places in self.extra_cover:
            for span, line in zip(spans, places, strict=True):
                span.cover(float(line.min()), float(line.max()), keep=True)
        for span, *needs in zip(spans, *self.extra_needs, strict=True):
            span.fixed = joined(span.fixed, *needs)
        if self.problem.loses_mass and len(spans) == 1 and self.outskirts.edge[0] < math.inf:
            # No π shows the cells how steep the slope is, and coarse ones would lower the edge.
            x = np.linspace(spans[0].ends[0], spans[0].ends[1], 259)[1:-1]
            slope, spread = slope_of(self.problem, x, np.diff(x[:2]) / 100)
            spans[0].fixed = joined(spans[0].fixed, (x, steep_lengths(slope, spread)))
        return spans

    def fitted(self, attempt: Callable[[Grid], Trial]) -> Survey:
        for _ in range(12):
            try:
                return self.connected(self.solver.survey(self.spans, attempt))
            except PinchedError as pinched:
                self.extra_needs.append(pinched.needs)
            except EscapeError as error:
                raise AccuracyError(
                    f"the slowest modes are not confined: {error}, so the spectrum may be "
                    "continuous. Ask on a finite Box."
                ) from None
        raise AccuracyError(
            "the law lies along a ridge too narrow for the cells. Use coordinates that follow it."
        )

    def connected(self, cells: Survey) -> Survey:
        """Refuse a break at which π is a power of the distance: no face can stand for that."""
        grading, *others = cells.layout.gradings
        for place in () if others else grading.breaks:
            offsets = np.outer([-1, 1], [1e-6, 1e-5]) / grading.density(np.array([place]))
            slope, spread = slope_of(self.problem, place + offsets, np.abs(offsets) / 10)
            if (np.abs(slope * offsets / np.sqrt(spread)).min(axis=1) > 0.02).any():
                raise AccuracyError(
                    f"the law has a zero or a pole inside the domain, at {grading.name} = "
                    f"{place:.6g}. A zero of first order or more cuts it in two, so that the gap "
                    "is 0 and the constants are infinite. Restrict the domain to one side."
                )
        return cells

    def survey(self, attempt: Callable[[Grid], Trial] | None = None) -> Survey:
        """Cells for the modes, which also cover each far place calm enough to hold one."""
        for _ in range(6):
            found = self.fitted(attempt or self.attempt)
            places, missed = self.outskirts.places, self.outskirts.beyond(found.layout)
            if missed.any():
                missed &= self.outskirts.steepness < 1.02 * self.top_rate
            if not missed.any():
                return found
            if self.solver.resolution:
                break
            self.extra_cover.append(places[:, missed])
        raise AccuracyError(
            "slow modes may live far beyond the cells, where the drift is weak. Ask on a finite "
            "Box, and without resolution=."
        )
