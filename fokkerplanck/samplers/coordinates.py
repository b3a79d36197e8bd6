"""Glauber dynamics: each coordinate is redrawn from its conditional law at rate 1."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.particles.ensemble import Ensemble
from fokkerplanck.particles.simulation import read_particles, read_seed
from fokkerplanck.problem import Point, read_times
from fokkerplanck.progress import progress
from fokkerplanck.refinement.accuracy import SETTLE, Accuracy
from fokkerplanck.refinement.ladder import Refined, Rung, refine
from fokkerplanck.results.density import Density
from fokkerplanck.results.estimate import Constant, Estimate, with_error
from fokkerplanck.results.jumps import cell_means
from fokkerplanck.results.profile import remap, subdivided
from fokkerplanck.samplers.atoms import MAX_SPINS, Atoms, read_target
from fokkerplanck.samplers.resampling import ModifiedRatio, Resampling
from fokkerplanck.samplers.tensorisation import by_curvature, by_dependence
from grids import Array, Grid, Layout

_SEARCHED = 4000  # cells on which a density's entropy ratio is climbed
_DRAWN = 500_000  # cells from which its conditional laws are drawn
_MOST_JUMPS = 1e10


class ModifiedConstant(Constant):
    """The best C in Ent f ≤ C E(f, log f). The value is a lower bound, to rounding."""

    @property
    def lower(self) -> float:
        return self.value

    def __repr__(self) -> str:
        if (self.error or 0) < SETTLE * self:
            return f"C_MLSI = {with_error(self.value, self.error)}"
        return f"C_MLSI between {self.value:.4g} and {self.upper:.4g}"


@dataclass(frozen=True, eq=False, repr=False)
class Glauber:
    """The chain of `glauber`, with E(f, g) = Σᵢ E Cov(f, g | all coordinates but i)."""

    law: Density | Atoms
    tol: float | None

    @cached_property
    def gap(self) -> Estimate:
        """The spectral gap: 1 for independent coordinates, and 0 if some states never connect."""
        law = self.law
        if law.domain.dimension == 1:
            return Estimate(1.0, 0.0)
        if isinstance(law, Density) and law.resolution:
            return _gap_on_box(law, self.tol)
        rates = self._lattice[1].modes(1)[0]
        gap = float(rates[0]) if rates.size else 1.0
        return Estimate(gap * (gap > 1e-24), _rounding(gap) if isinstance(law, Atoms) else None)

    @cached_property
    def modified_log_sobolev(self) -> ModifiedConstant:
        """The best C in Ent f ≤ C E(f, log f), so that KL divergence falls like exp(−t/C).

        On finitely many states it is the largest ratio that a search finds. For a density on a
        `Box`, `.lower` and `.upper` bound it, and `.error` is the distance between them.
        """
        law, gap, doubt = self.law, self.gap, self.gap.error or 0.0
        if gap <= doubt:
            return _constant({"gap": math.inf}, math.inf, 0.0)
        found = {"gap": 1 / (2 * (gap + doubt))}
        if isinstance(law, Atoms) or not law.resolution:
            error = 0.0
            if len((chain := self._lattice[1]).root) > 1:
                found["extremal"], error = ModifiedRatio(chain).largest()
            error += max(found.values()) * (1e-7 + 2 * doubt / gap)
            return _constant(found, math.inf, error if isinstance(law, Atoms) else None)
        found["spike"], upper = 1.0, 1.0
        if law.domain.dimension > 1:
            found["tail"], upper = by_curvature(law)
            upper = min(upper, _by_dependence(law))
        if upper > max(found.values()) * (1 + 1e-6):
            ratio = ModifiedRatio(Resampling(_log_masses(law, _cells(law, _SEARCHED), -60)))
            found["extremal"] = ratio.largest()[0] / (1 + 3 * abs(ratio.gap / gap - 1))
        upper = max(upper, *found.values()) * (1 + 1e-7)
        return _constant(found, upper, upper - max(found.values()))

    def simulate(self, start: Any, times: Any, *, particles: int, seed: Any = None) -> Ensemble:
        """Independent paths of the chain in continuous time, from a `Point` or a law at time 0."""
        law, d, asked = self.law, self.law.domain.dimension, read_times(times, 0.0)[0]
        count, rng = read_particles(particles, len(asked), d), read_seed(seed)
        if asked.max() * d * max(count, 1000) > _MOST_JUMPS:
            raise ValueError(
                f"the limit is {_MOST_JUMPS:.0e} jumps: use fewer particles or less time"
            )
        origin = Atoms([start.coordinates]) if isinstance(start, Point) else read_target(start)
        if origin.domain.dimension != d:
            raise ValueError(f"the start needs one coordinate for each of {law.domain.names}")
        x = origin.sample(count, seed=rng)
        walk = _Hops(*self._lattice, x) if isinstance(law, Atoms) else _Slides(law, x)
        stops, rows = np.unique(asked, return_inverse=True)
        positions = np.empty((len(stops), count, d))
        with progress("redrawing") as report:
            for k, duration in enumerate(np.diff(stops, prepend=0)):
                jumps = rng.poisson(d * duration, count)
                for jump in range(jumps.max()):
                    axes = np.where(jumps > jump, rng.integers(d, size=count), -1)
                    for a in range(d):
                        walk.redraw(x, np.flatnonzero(axes == a), a, rng)
                    report((k + jump / jumps.max()) / len(stops))
                positions[k] = x
        never, names = np.full(count, np.inf), law.domain.names
        return Ensemble(asked, positions[rows], never, np.full(count, -1), (), 0.0, names, False)

    @cached_property
    def _lattice(self) -> tuple[list[Array], Resampling]:
        """For finitely many states: the values of each coordinate, and the chain on them."""
        law = self.law
        if isinstance(law, Density):
            return list(law.grid.centres), Resampling(_log_masses(law, law.grid))
        nodes, cells = zip(*(np.unique(x, return_inverse=True) for x in law.points.T), strict=True)
        if math.prod(shape := list(map(len, nodes))) > 2**MAX_SPINS:
            raise ValueError(
                f"Glauber dynamics needs points on a lattice of at most {2**MAX_SPINS:,} sites, and "
                f"these have {' × '.join(map(str, shape))} distinct coordinates"
            )
        logs = np.full(shape, -np.inf)
        np.logaddexp.at(logs, cells, law.log_weights)
        return list(nodes), Resampling(logs)

    def __repr__(self) -> str:
        return f"Glauber({self.law!r})"


def glauber(law: Any, *, tol: float | None = None) -> Glauber:
    """The chain in which each coordinate is redrawn, given the others, at rate 1.

    Parameters
    ----------
    law
        A `Density`, a frozen `scipy.stats` law, `Ising`, or `Atoms` on a lattice.
    tol
        The relative error allowed in the gap of a density on a `Box`.

    Examples
    --------
    >>> from scipy import stats
    >>> chain = glauber(stats.multivariate_normal(cov=[[1, 0.6], [0.6, 1]]))
    >>> round(chain.gap, 6), round(chain.modified_log_sobolev, 4)
    (0.4, 2.5)
    """
    Accuracy.of(tol, 1)
    return Glauber(read_target(law), tol)


def _constant(found: dict[str, float], upper: float, error: float | None) -> ModifiedConstant:
    best = max(found, key=found.__getitem__)
    facts = {"upper": upper, "attained": best == "extremal", "candidate": best, "witness": None}
    return ModifiedConstant(found[best], error, name="C_MLSI", **facts)


def _rounding(gap: float) -> float:
    return 1e-12 * gap + 1e-14 * math.sqrt(gap) + 1e-24


def _widened(law: Density, factor: float, cover: Array | None = None) -> Layout:
    """Its cells with each cut moved out by `factor` of their span, and as far again as `cover`."""
    profile, gradings = law.profile, []
    assert profile.layout
    for a, grading in enumerate(profile.layout.gradings):
        reach = max(factor, 0) * grading.span
        if cover is not None:
            middle = (grading.lower + grading.upper) / 2
            reach = min(np.abs(cover[:, a] - middle).max(), 3 * grading.span)
        ends = np.array([grading.lower - reach, grading.upper + reach])
        lower, upper = ends.clip(*(profile.support or law.domain).bounds[a]).tolist()
        count = grading.count * (upper - lower) / grading.span
        gradings.append(replace(grading, lower=lower, upper=upper, count=count))
    return Layout(tuple(gradings)) if profile.exact else profile.layout


def _cells(law: Density, size: int, cover: Array | None = None) -> Grid:
    layout = _widened(law, 0, cover)
    return layout.grid(max(int((size / layout.size(1)) ** (1 / law.domain.dimension)), 1))


def _log_masses(law: Density, grid: Grid, floor: float = -np.inf) -> Array:
    """Of the cells; those lighter than exp(`floor`) times the heaviest are left out."""
    profile = law.profile
    with np.errstate(divide="ignore"):
        if profile.blur or law.domain.inside:
            logs = np.log(cell_means(profile.pdf, grid))
        else:
            logs = profile.exact(grid.points) if profile.exact else np.log(profile.pdf(grid.points))
        logs = logs + np.log(grid.volumes)
    if not profile.exact:
        # Values that are mostly error would form islands, each with a slow mode of its own.
        doubt = profile.shape_doubt if profile.layout else profile.shape_doubt * (law.error is None)
        doubt = remap(doubt * law.grid.volumes, law.grid, grid)
        logs[np.exp(logs) < 3 * doubt] = -np.inf
    return np.where(logs > logs.max() + floor, logs, -np.inf)


def _gap_on_box(law: Density, tol: float | None) -> Estimate:
    profile, accuracy = law.profile, Accuracy.of(tol, law.domain.dimension)
    jagged = bool(profile.blur or law.domain.inside)

    def gap_on(grid: Grid, floor: float = -200.0) -> float:
        return float(Resampling(_log_masses(law, grid, floor)).modes(1)[0][0])

    def solve(grid: Grid) -> Rung:
        gap = gap_on(grid)
        # What the tails add between two depths stands for what they add beyond.
        logs = _log_masses(law, grid, -200)
        rims = [
            logs.take(-side, a).max()
            for a, side in np.ndindex(logs.ndim, 2)
            if profile.is_cut(a, side)
        ]
        depth = max([*rims, logs[logs > -np.inf].min()]) - logs.max()
        cut = 3 * abs(gap_on(grid, 0.75 * depth) - gap) if rims else 0.0
        return Rung(grid, None, np.array([gap]), cut + _rounding(gap))

    def finish(result: Refined) -> Estimate:
        return Estimate(result.value.numbers[0], result.errors[0])

    powers = (2,) if jagged else (2, 4, 6, 8)
    return refine(solve, finish, _widened(law, 0.25), accuracy, powers=powers, first=4)


def _by_dependence(law: Density) -> float:
    """On an infinite axis the bound counts only if it has stopped growing."""
    if not law.profile.exact:
        return math.inf
    near, far = (by_dependence(_log_masses(law, _widened(law, f).grid(8))) for f in (0, 0.5))
    return far if far < near * (1 + 1e-6) else math.inf


class _Hops:
    """Walkers among finitely many states."""

    def __init__(self, nodes: list[Array], chain: Resampling, x: Array) -> None:
        self.nodes, self.chain = nodes, chain
        pairs = list(zip(nodes, x.T, strict=True))
        self.cells = np.transpose([np.searchsorted(values[:-1], u) for values, u in pairs])
        known = all(np.isin(u, values).all() for values, u in pairs)
        if not known or np.isinf(chain.logs[tuple(self.cells.T)]).any():
            raise ValueError("the start must be on points at which the law has mass")

    def redraw(self, x: Array, rows: Array, a: int, rng: np.random.Generator) -> None:
        self.cells[rows, a] = self.chain.redraw(self.cells[rows], a, rng)
        x[rows, a] = self.nodes[a][self.cells[rows, a]]


class _Slides:
    """Walkers under a density. Cells propose, and Metropolis's rule removes their coarseness."""

    def __init__(self, law: Density, x: Array) -> None:
        self.pdf, profile = law.profile.pdf, law.profile
        grid = _cells(law, _DRAWN, x) if profile.layout else subdivided(law.grid, law.grid, _DRAWN)
        self.edges, self.chain = grid.edges, Resampling(_log_masses(law, grid))
        self.heights = np.exp(self.chain.logs) / grid.volumes
        pairs = zip(self.edges, x.T, strict=True)
        self.cells = np.transpose([np.searchsorted(edges[1:-1], u) for edges, u in pairs])
        self.values = self.pdf(list(x.T))
        lost = ~grid.box.encloses(x.T) | (self.values == 0)
        if lost.any():
            raise ValueError(f"the start {x[lost][0]} is where the law has no mass that is known")

    def redraw(self, x: Array, rows: Array, a: int, rng: np.random.Generator) -> None:
        for _ in range(3):
            cells, moved = self.cells[rows], x[rows]
            before = self.heights[tuple(cells.T)]
            cells[:, a] = index = self.chain.redraw(cells, a, rng)
            moved[:, a] = rng.uniform(self.edges[a][index], self.edges[a][index + 1])
            values = self.pdf(list(moved.T))
            with np.errstate(all="ignore"):
                odds = values / self.heights[tuple(cells.T)] * (before / self.values[rows])
            taken = (values > 0) & ~(rng.random(len(rows)) > odds) | (values > 0) & (before == 0)
            chosen = rows[taken]
            x[chosen], self.cells[chosen], self.values[chosen] = (
                moved[taken],
                cells[taken],
                values[taken],
            )
