"""Densities that are known as functions: a user's own, or a `scipy.stats` law."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fokkerplanck.problem import Coefficient
from fokkerplanck.problem.problem import region_of
from fokkerplanck.refinement.accuracy import Accuracy
from fokkerplanck.refinement.ladder import Refined, Resolution, Rung, first_level, refine
from fokkerplanck.refinement.locating import Breaks, NoMassError, Rough, locate
from fokkerplanck.refinement.peaks import LogFunction, bounded
from fokkerplanck.refinement.survey import EscapeError, Survey
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.jumps import cell_means, jumps_off_faces
from fokkerplanck.results.profile import Profile
from fokkerplanck.results.snapshots import Witness, snapshot
from grids import BASE_LEVEL, Array, Box, Grid, Layout, Mesh, lattice
from grids.overlaps import remap, variation

_MOSTLY_OUTSIDE = 0.1  # a law with less than this inside the domain is taken for a slip


@dataclass(frozen=True, eq=False)
class Law:
    """A log-density up to a constant. As `Tails`, it stands for exactly exp(`log_function`).

    Attributes
    ----------
    support
        The part of `domain` outside which it is zero.
    hints
        For each axis, coordinates near which there may be mass.
    coefficient
        The user's function behind it, which must not be NaN near the mass.
    normalised
        Whether it integrates to 1 over all space, so that mass outside the domain shows.
    rough
        If only one factor of it can have kinks that are not yet known: that, and the known ones.
    factors
        How many functions a call evaluates.
    error
        The relative error of its constant.
    """

    log_function: LogFunction
    domain: Box
    support: Box
    name: str
    hints: Breaks = field(default_factory=dict)
    coefficient: Coefficient | None = None
    normalised: bool = False
    rough: Rough | None = None
    factors: int = 1
    error: float = 0.0
    witness: Witness | None = None

    @property
    def depth(self) -> int:
        return 0

    def shortened(self, depth: int) -> Law:
        return self

    def intact(self) -> bool:
        return self.witness is None or self.witness.holds()

    def log_density(self, points: Sequence[Array]) -> Array:
        return bounded(self.log_function, self.support)(points)

    def survey(self, accuracy: Accuracy) -> Survey:
        try:
            found = locate(self.log_function, self.support, accuracy, self.hints, self.rough)
        except NoMassError as error:
            if self.coefficient:
                check_near(self.coefficient, self.support, self.support.bounds)
            raise NoMassError(
                f"{self.name} has no mass in {self.domain}: {error}. If it lies outside the "
                "domain, move it; if it is very narrow, pass a scipy.stats law or a smaller Box."
            ) from None
        except EscapeError as error:
            if self.coefficient:
                check_near(self.coefficient, self.support, self.support.bounds)
            error.args = (f"{self.name} cannot be normalised: {error}",)
            raise
        if self.coefficient:
            ends = [(grading.lower, grading.upper) for grading in found.layout.gradings]
            check_near(self.coefficient, self.support, ends)
        if self.normalised:
            grid = found.layout.grid(8)
            inside = float((np.exp(self.log_density(grid.points)) * grid.volumes).sum())
            if inside < _MOSTLY_OUTSIDE:
                raise ValueError(
                    f"{self.name} is outside the domain {self.domain}, but for {inside:.2g} of it"
                )
        return found

    def tilted(self, log_weight: LogFunction, tol: float | None) -> tuple[Profile, Estimate]:
        product = replace(
            self,
            log_function=lambda x: self.log_function(x) + log_weight(x),
            name="the weighted density",
            coefficient=None,
            normalised=False,
            factors=self.factors + 1,
        )
        law, evidence = product.tabulate(tol)
        return law, Estimate(evidence, (evidence.error or 0.0) + self.error)

    def tabulate(
        self, tol: float | None, given: Resolution | None = None
    ) -> tuple[Profile, Estimate]:
        """The normalised density on fitted or `given` cells, and the log of its normaliser."""
        accuracy = Accuracy.of(tol, self.domain.dimension)
        if self.domain.dimension > 1:
            # Values of a function cost so little that it can have more cells than a solution.
            accuracy = replace(accuracy, comfort=4 * accuracy.comfort)
        found = self.survey(accuracy)
        if given:
            found = replace(
                found, layout=given.layout, leak=found.leak + self._outside(found, given)
            )
        shift, jagged = self.top(found.layout), self.is_jagged(found.layout)
        latest: list[Array] = []

        def solve(grid: Grid) -> Rung:
            values = self.values_on(grid, shift, jagged)
            mass = float((values * grid.volumes).sum())
            latest[:] = [values]
            return Rung(grid, None if jagged else values[None] / mass, np.array([mass]))

        def finish(result: Refined) -> tuple[Profile, Estimate]:
            grid, mass = result.value.grid, float(result.value.numbers[0])
            log_mass = shift + float(np.log(mass))
            relative = float(result.errors[-1] / mass) + 1e-15 * abs(log_mass)
            # Coordinates are rounded too, which shows in a narrow law far from 0.
            relative += sum(1e-14 * np.abs(x).max() / np.ptp(x) for x in grid.edges)
            law = replace(
                self,
                log_function=lambda x: self.log_function(x) - log_mass,
                coefficient=None,
                normalised=False,
                hints={axis.name: axis.centres[:: axis.size // 16] for axis in grid.axes},
                error=relative,
                witness=Witness.of(self.log_density, grid),
            )
            resolution = Resolution(found.layout, result.levels, found.clear)
            values, change = latest[0] / mass, result.change.fields
            profile = Profile(
                grid,
                values,
                self.domain,
                1.0,
                relative if jagged else max(float(result.errors[0]), relative),
                resolution=resolution,
                change=None if change is None else change[0],
                blur=variation(values, grid) if jagged else 0.0,
                leak=found.leak,
                exact=law.log_density,
                tails=law,
                support=self.support,
            )
            return profile, Estimate(log_mass, relative, resolution)

        def cut(value: Rung) -> Array:
            return (2 * found.leak + 1e-14) * (
                value.numbers if jagged else np.append(1, value.numbers)
            )

        return refine(
            solve,
            finish,
            found.layout,
            accuracy,
            shared=cut,
            levels=given.levels if given else None,
            powers=(2,) if jagged else (2, 4, 6, 8),
        )

    def top(self, layout: Layout) -> float:
        """About the log of the largest cell mass: taking it out keeps the values in range."""
        grid = layout.grid(first_level(self.domain.dimension))
        return float((self.log_density(grid.points) + np.log(grid.volumes)).max())

    def is_jagged(self, layout: Layout) -> bool:
        """Whether it jumps along a curve that faces cannot follow, as at the edge of a disc."""
        if self.domain.dimension == 1:
            return False
        shift = self.top(layout)
        return jumps_off_faces(
            lambda x: np.exp(self.log_density(x) - shift), layout.grid(BASE_LEVEL)
        )

    def values_on(self, grid: Grid, shift: float, jagged: bool) -> Array:
        """The density over exp(`shift`) in each cell."""

        def density(points: Sequence[Array]) -> Array:
            return np.asarray(np.exp(self.log_density(points) - shift))

        return cell_means(density, grid) if jagged else density(grid.points)

    def _outside(self, found: Survey, given: Resolution) -> float:
        """A bound on the share of the mass that lies beyond the cells of `given`."""
        grid = found.layout.grid(2 * first_level(self.domain.dimension))
        logs = self.log_density(grid.points)
        masses = np.exp(logs - logs.max()) * grid.volumes
        within = remap(masses, grid, given.layout.grid(1), overflow=False)
        return max(1 - float(within.sum() / masses.sum()), 0.0)

    def on_grid(self, grid: Grid) -> Array:
        """The values at a user's cell centres, normalised; all zero if no centre sees mass."""
        if self.coefficient and not isinstance(grid, Mesh):
            check_near(self.coefficient, grid.box, grid.box.bounds, grid.centres)
        logs = np.broadcast_to(self.log_density(grid.points), grid.shape)
        if logs.max() == np.inf:
            raise ValueError(f"{self.name} is infinite at a cell centre")
        if logs.max() == -np.inf:
            return np.zeros(grid.shape)
        values = np.exp(logs - logs.max())
        mass = float((values * grid.volumes).sum())
        if self.normalised and logs.max() + np.log(mass) < np.log(_MOSTLY_OUTSIDE):
            return np.zeros(grid.shape)
        return np.asarray(values / mass)


def check_near(
    coefficient: Coefficient,
    box: Box,
    ends: Sequence[Sequence[float]],
    nodes: Sequence[Array] | None = None,
    t: float = 0.0,
) -> None:
    """Refuse a function that is NaN within a region's own width of it.

    Searches step over NaN, because far-off overflow is harmless. Next to the mass it is not.
    """
    if nodes is None:
        nodes = []
        for (lower, upper), pair in zip(box.bounds, ends, strict=True):
            low, high = np.nan_to_num(pair, posinf=1.0, neginf=-1.0)
            low, high = max(lower, 2 * low - high), min(upper, 2 * high - low)
            count = 64 if box.dimension < 3 else 12
            nodes.append(low + (high - low) * (np.arange(count) + 0.4631) / count)
    points = lattice(nodes)
    bad = np.isnan(coefficient(points, t, checked=False))
    if bad.any():
        where = coefficient.describe(
            np.asarray(bad.any(axis=tuple(range(len(coefficient.shape))))), points, t
        )
        raise ValueError(f"{coefficient.name} is nan{where}; it must be finite")


def is_scipy_law(value: object) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(map(is_scipy_law, value))
    return hasattr(value, "logpdf") and (hasattr(value, "rvs") or hasattr(value, "icdf"))


def read_law(value: Any, box: Box, name: str, hints: Breaks | None = None) -> Law:
    """A function of the coordinates, a frozen law, or one frozen law for each axis."""
    law = _in_box(value, box, name, hints or {})
    if (region := region_of(box)) is None:
        return law

    def restricted(points: Sequence[Array]) -> Array:
        return np.where(region.depth(points) >= 0, law.log_function(points), -np.inf)

    return replace(law, log_function=restricted, coefficient=None)


def _in_box(value: Any, box: Box, name: str, hints: Breaks) -> Law:
    if is_scipy_law(value) or (hasattr(value, "logpdf") and hasattr(value, "dataset")):
        return _scipy_law(value, box, name)
    if not callable(value) or hasattr(value, "pmf"):
        raise TypeError(
            f"{name} must be a Point(...), a function, a continuous scipy.stats law or a Density; "
            f"got {value!r:.80}"
        )
    function = Coefficient(snapshot(value), name, box).scalar()
    if function.temporal:
        raise TypeError(f"{name} is a function of the coordinates alone, and may not take t")

    def log_function(points: Sequence[Array]) -> Array:
        values = function(points, checked=False)
        if (values < 0).any():
            # Rounding in a user's formula, as in 1 + cos x, is no fault.
            bad = (values < -1e-12 * np.nanmax(np.abs(values))) & box.encloses(points)
            if (bad := bad & (values < -1e-14)).any():
                raise ValueError(f"{name} is negative{function.describe(bad, points, 0)}")
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(np.maximum(values, 0)))

    return Law(log_function, box, box, name, hints, function)


def law_support(law: Any) -> list[tuple[float, float]]:
    """The bounds, on each of its axes, of a frozen law or a list of them."""
    if isinstance(law, list | tuple):
        return [pair for part in law for pair in law_support(part)]
    unfrozen = TypeError(f"freeze the law by giving its parameters; got {law!r:.80}")
    if hasattr(law, "support"):
        try:
            lower, upper = law.support()
        except TypeError:
            raise unfrozen from None
        if np.ndim(lower) or np.isnan(lower):
            raise ValueError("a scipy.stats law must have one valid value for each parameter")
        return [(float(lower), float(upper))]
    if hasattr(law, "dataset"):
        return [(-np.inf, np.inf)] * int(law.d)
    if callable(law):
        raise unfrozen
    if not hasattr(law, "dim"):
        raise TypeError(f"pass the density as a function of the coordinates, not {law!r:.80}")
    return [(-np.inf, np.inf)] * int(law.dim)


def _landmarks(law: Any) -> Array:
    """(d, k): places where a frozen law has mass, the most central first."""
    if hasattr(law, "dataset"):
        return np.asarray(law.dataset[:, :: max(1, law.n // 16)], dtype=float)
    if hasattr(law, "components"):
        return np.array([[law.median(), *(part.median() for part in law.components)]])
    centre = law.median() if hasattr(law, "median") else getattr(law, "loc", None)
    return np.reshape(law.mean if centre is None else centre, (-1, 1))


def _scipy_law(law: Any, box: Box, name: str) -> Law:
    parts = list(law) if isinstance(law, list | tuple) else [law]
    supports = law_support(law)
    marks = [row for part in parts for row in _landmarks(part)]
    if any(hasattr(part, "pmf") and part.pmf(part.median()) > 0 for part in parts):
        raise TypeError(f"{name} is a discrete law; it must have a density")
    if len(supports) != box.dimension:
        raise ValueError(
            f"{name} is a law in {len(supports)} dimensions, but the axes are {box.names}. "
            "Pass a multivariate law, or a list with one law for each axis."
        )
    bounds, images = {}, []
    for axis, (lower, upper), (low, high), mark in zip(
        box.names, box.bounds, supports, marks, strict=True
    ):
        if axis in box.periodic:
            turn = np.floor((mark[0] - lower) / (upper - lower))
            images.append((turn + np.arange(-4, 5)) * (upper - lower))
            bounds[axis] = lower, upper
        elif max(lower, low) >= min(upper, high):
            raise ValueError(f"{name} is outside the domain: it lives on ({low:g}, {high:g})")
        else:
            images.append(np.zeros(1))
            bounds[axis] = max(lower, low), min(upper, high)

    def unwrapped(points: Sequence[Array]) -> Array:
        if len(parts) == len(points) and hasattr(parts[0], "support"):
            return np.asarray(sum(part.logpdf(x) for part, x in zip(parts, points, strict=True)))
        stacked = np.stack(np.broadcast_arrays(*points), axis=-1)
        rows = np.nan_to_num(stacked.reshape(-1, len(points)))
        values = law.logpdf(rows.T if hasattr(law, "dataset") else rows)
        return np.reshape(values, stacked.shape[:-1])

    def wrapped(points: Sequence[Array]) -> Array:
        shifted = (list(map(np.add, points, shift)) for shift in itertools.product(*images))
        return np.asarray(np.logaddexp.reduce([unwrapped(x) for x in shifted]))

    support, hints = Box(bounds, periodic=box.periodic), box.wrap(marks)
    function = wrapped if box.periodic else unwrapped
    return Law(function, box, support, name, dict(zip(box.names, hints, strict=True)), None, True)
