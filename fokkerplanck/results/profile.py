"""The data behind a `Density`: values on cells, their error, and a way into the tails."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.refinement.ladder import Refined, Resolution
from fokkerplanck.refinement.peaks import LogFunction
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.fields import clipped
from grids import Array, Box, GradedAxis, Grid, Layout, lattice
from grids.interpolation import cell_integrals, interpolate, quadrature_weights


class Tails(Protocol):
    """How to learn a density with relative accuracy, where its stored values have none."""

    @property
    def depth(self) -> int:
        """How many earlier densities this one keeps alive."""

    def log_density(self, points: Sequence[Array]) -> Array:
        """log p at flat arrays of points inside the domain."""

    def tilted(self, log_weight: LogFunction, tol: float | None) -> tuple[Profile, Estimate]:
        """The law proportional to p × weight, and the log of the integral of that product."""


@dataclass(frozen=True, eq=False)
class Profile:
    """A density on a domain.

    Attributes
    ----------
    change
        How `values` moved in the last refinement: it says where the error is.
    noise, leak
        The L¹ errors of the linear algebra, which may sit anywhere, and of the cut.
    exact
        The log-density, if it is known as a function.
    atom
        If all mass is at one point, that point.
    origin
        What solved for it, if that can solve again on other cells.
    """

    grid: Grid
    values: Array
    domain: Box
    mass: float
    error: float | None
    time: float | None = None
    resolution: Resolution | None = None
    change: Array | None = None
    noise: float = 0.0
    leak: float = 0.0
    exact: LogFunction | None = None
    tails: Tails | None = None
    atom: tuple[float, ...] | None = None
    origin: Any = None

    def __post_init__(self) -> None:
        self.values.flags.writeable = False

    @cached_property
    def layout(self) -> Layout | None:
        """The family of grids that the library chose; None if the cells are the user's."""
        gradings = [axis.grading for axis in self.grid.axes if isinstance(axis, GradedAxis)]
        return Layout(tuple(gradings)) if self.resolution else None

    def pdf(self, points: Sequence[Array]) -> Array:
        if self.atom:
            here = np.logical_and.reduce([x == at for x, at in zip(points, self.atom, strict=True)])
            return np.where(here, np.inf, 0.0)
        if self.exact:
            with np.errstate(over="ignore"):
                return np.asarray(np.exp(self.exact(points)))
        return np.maximum(self.on_cells(self.values, points), 0)

    def on_cells(self, values: Array, points: Sequence[Array]) -> Array:
        """Interpolate a density-like field, which is zero beyond the cells."""
        box = self.grid.box
        found = interpolate(values, self.grid, clipped(points, box), weighted=True)
        return np.where(box.encloses(points), found, 0.0)

    @cached_property
    def cell_masses(self) -> Array:
        if not self.layout or self.atom:
            return np.asarray(self.values * self.grid.volumes)
        masses = np.maximum(cell_integrals(self.values, self.grid), 0)
        return np.asarray(masses * (self.mass / max(masses.sum(), 1e-300)))

    @cached_property
    def doubt(self) -> Array:
        """A bound on the error of `values`, cell by cell."""
        volumes = self.grid.volumes
        doubt = np.zeros(self.grid.shape) if self.change is None else 2 * np.abs(self.change)
        for a in range(doubt.ndim):
            doubt = np.maximum(
                doubt, (np.roll(doubt, 1, a) + np.roll(doubt, -1, a)) / 2 * (doubt > 0)
            )
        doubt = doubt + self.noise / self.grid.size / volumes
        rest = (self.error or 0.0) - (doubt * volumes).sum() - self.leak
        return np.asarray(doubt + max(rest, 0) * self.values / max(self.mass, 1e-300))

    def scaled(self, factor: float) -> Profile:
        exact, log = self.exact, np.log(factor)
        return replace(
            self,
            values=self.values * factor,
            mass=self.mass * factor,
            error=self.error and self.error * factor,
            change=None if self.change is None else self.change * factor,
            noise=self.noise * factor,
            leak=self.leak * factor,
            exact=exact and (lambda x: exact(x) + log),
            tails=self.tails and Reweighted(self.tails, lambda x: np.zeros(()), -log),
            origin=None,
        )

    def survivors(self) -> Profile:
        """The law given survival."""
        if self.mass == 1:
            return self
        if not self.mass > 1e3 * max(self.noise, self.leak, 1e-300):
            raise AccuracyError(
                f"the mass left, {self.mass:.2g}, is too close to its error to say where it is. "
                "Use a smaller tol, or quasi_stationary for the law of late survivors."
            )
        scaled = self.scaled(1 / self.mass)
        return replace(scaled, mass=1.0, error=scaled.error and 2 * scaled.error)

    def into_tails(self, question: str) -> Tails:
        if self.tails is None:
            raise AccuracyError(
                f"{question} depends on tails that this density does not resolve, and it cannot "
                "be solved for again. Compute it with a smaller tol, or on cells that reach there."
            )
        return self.tails


@dataclass(frozen=True)
class Reweighted:
    """The tails of parent × weight / exp(`log_evidence`)."""

    parent: Tails
    log_weight: LogFunction
    log_evidence: float

    @property
    def depth(self) -> int:
        return self.parent.depth + 1

    def log_density(self, points: Sequence[Array]) -> Array:
        return self.parent.log_density(points) + self.log_weight(points) - self.log_evidence

    def tilted(self, log_weight: LogFunction, tol: float | None) -> tuple[Profile, Estimate]:
        law, evidence = self.parent.tilted(lambda x: self.log_weight(x) + log_weight(x), tol)
        return law, Estimate(evidence - self.log_evidence, evidence.error)


def total(values: Array, grid: Grid) -> Array:
    """The integral, to high order, of each density in `values` on a graded grid."""
    for axis in reversed(grid.axes):
        values = values @ quadrature_weights(axis)
    return values


def profiles_of(
    found: Refined, masses: Array, resolution: Resolution, domain: Box, leak: float
) -> list[Profile]:
    """The extrapolated densities, rid of dips below zero and given their exact masses."""
    grid = found.value.grid
    assert found.value.fields is not None
    assert found.change.fields is not None
    values = np.maximum(found.value.fields, 0)
    totals = total(values, grid)
    values *= (masses / np.maximum(totals, 1e-300)).reshape(-1, *[1] * grid.dimension)
    noise = np.broadcast_to(found.value.unseen, len(found.errors))
    return [
        Profile(
            grid,
            values[k],
            domain,
            float(masses[k]),
            float(found.errors[k]),
            resolution=resolution,
            change=found.change.fields[k],
            noise=float(noise[k]),
            leak=leak,
        )
        for k in range(len(values))
    ]


def distance(first: Profile, second: Profile) -> float:
    """The L¹ distance of a solution on a user's cells from an accurate one, with that one's error."""
    fine = []
    for coarse, accurate in zip(first.grid.axes, second.grid.axes, strict=True):
        knots = np.unique(np.concatenate([coarse.edges, coarse.centres, accurate.edges]))
        parts = max(1, round((2e6 / 2) ** (1 / first.grid.dimension) / len(knots)))
        fine.append(
            np.interp(
                np.arange((len(knots) - 1) * min(parts, 8) + 1) / min(parts, 8),
                np.arange(len(knots)),
                knots,
            )
        )
    cells = Grid(dict(zip(first.grid.names, fine, strict=True)))
    between = (np.abs(first.pdf(cells.points) - second.pdf(cells.points)) * cells.volumes).sum()
    centres = np.abs(first.values - second.pdf(lattice(first.grid.centres))) * first.grid.volumes
    return 1.05 * float(max(between, centres.sum())) + (second.error or 0.0)


PointFunction = Callable[[Sequence[Array]], Array]
