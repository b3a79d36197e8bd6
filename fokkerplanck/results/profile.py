"""The data behind a `Density`: values on cells, their error, and a way into the tails."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.refinement.accuracy import SETTLE
from fokkerplanck.refinement.ladder import Refined, Resolution
from fokkerplanck.refinement.peaks import LogFunction
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.fields import clipped
from fokkerplanck.results.jumps import cell_means
from fokkerplanck.results.snapshots import Witness
from grids import Array, Box, CutGrid, GradedAxis, Grid, Layout, Mesh, Region
from grids.interpolation import (
    cell_integrals,
    cell_rule,
    interpolate,
)
from grids.overlaps import remap, subdivided, total, variation, volumes_inside, whole_volumes

PointFunction = Callable[[Sequence[Array]], Array]


class Tails(Protocol):
    """How to learn a density with relative accuracy, where its stored values have none."""

    @property
    def depth(self) -> int:
        """How many runs, one after another, it would solve again."""

    def shortened(self, depth: int) -> Tails | None:
        """The same with only the last `depth` runs, so that a long chain forgets its past."""

    def intact(self) -> bool:
        """Whether the user's functions behind it still give what they gave."""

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
    known_doubt
        `shape_doubt`, where it is not to be worked out from `change` and `origin`.
    support
        The part of `domain` outside which it is known to be zero, if that is not all of it.
    blur
        What the L¹ error grows by without `exact`, where that jumps between the cell centres.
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
    known_doubt: Array | None = None
    support: Box | None = None
    blur: float = 0.0

    def __post_init__(self) -> None:
        self.values.flags.writeable = False

    def labelled(self, **labels: Any) -> Profile:
        """`replace` for `time`, `tails` and `origin`, quick enough for every time of a run."""
        copy = object.__new__(type(self))
        vars(copy).update({name: vars(self)[name] for name in self.__dataclass_fields__}, **labels)
        return copy

    @cached_property
    def layout(self) -> Layout | None:
        """The family of grids that the library chose; None if the cells are the user's."""
        if not self.resolution:
            return None
        return Layout(tuple(a.grading for a in self.grid.axes if isinstance(a, GradedAxis)))

    def pdf(self, points: Sequence[Array]) -> Array:
        if self.atom:
            here = np.logical_and.reduce([x == at for x, at in zip(points, self.atom, strict=True)])
            return np.where(here, np.inf, 0.0)
        if self.exact:
            with np.errstate(over="ignore"):
                return np.asarray(np.exp(self.exact(points)))
        values = np.maximum(self.on_cells(self.values, points), 0)
        return np.asarray(values * self.within_wall(points)) if self.region else values

    @property
    def region(self) -> Region | None:
        """The inside of a curved wall, beyond which `values` are merely continued."""
        return self.grid.region if isinstance(self.grid, CutGrid) else None

    def within_wall(self, points: Sequence[Array]) -> Array:
        return self.region.depth(points) >= 0 if self.region else np.ones((), dtype=bool)

    def on_cells(self, values: Array, points: Sequence[Array]) -> Array:
        """Interpolate a density-like field, which is zero beyond the cells."""
        box = self.grid.box
        found = interpolate(values, self.grid, clipped(points, box), weighted=True)
        within = box.encloses(points)
        if isinstance(self.grid, Mesh) and box.inside:
            within = within & (self.grid.depth(*points) >= 0)
        return np.where(within, found, 0.0)

    @cached_property
    def cell_masses(self) -> Array:
        if not self.layout or self.atom:
            return np.asarray(self.values * self.grid.volumes)
        if self.region:
            masses = self.values * volumes_inside(self.grid)
        elif self.exact and self.grid.dimension == 1:
            nodes, weights = cell_rule(self.grid.axes[0], 8)
            masses = (self.pdf([nodes]) * weights).reshape(-1, 8).sum(axis=1)
        else:
            masses = np.maximum(cell_integrals(self.values, self.grid), 0)
        return np.asarray(masses * (self.mass / max(masses.sum(), 1e-300)))

    @cached_property
    def peak(self) -> list[float]:
        """The centre of the heaviest cell."""
        cell = np.unravel_index((self.values * self.grid.volumes).argmax(), self.grid.shape)
        return [float(np.broadcast_to(x, self.grid.shape)[cell]) for x in self.grid.points]

    def is_cut(self, a: int, side: int) -> bool:
        """Whether the density goes on beyond that end of the cells."""
        return self.grid.box.bounds[a][side] != (self.support or self.domain).bounds[a][side]

    @cached_property
    def shape_doubt(self) -> Array:
        """A bound, cell by cell, on the distance of `values` from some multiple of the truth.

        Normalising cancels the multiple. Were it counted, errors would double at every update.
        """
        if self.known_doubt is not None:
            return self.known_doubt
        grid, volumes = self.grid, self.grid.volumes
        doubt = self.noise / grid.size / whole_volumes(grid)
        if not self.layout:
            return doubt
        own = (self.error or 0.0) - self.noise - self.leak
        if self.origin and self.origin.inherited:
            own -= self.origin.inherited
            doubt = doubt + self.origin.carried_doubt(grid) / whole_volumes(grid)
        shape = self.values / max(self.mass, 1e-300)
        if self.change is not None and not self.exact:
            # The change passes through zero where the error need not.
            change = np.abs(self.change)
            for a in range(change.ndim):
                beside = (np.roll(change, 1, a) + np.roll(change, -1, a)) / 2
                change = np.maximum(change, beside * (change > 0))
            shape = (shape + 3 * change / max((change * volumes).sum(), 1e-300)) / 4
        return np.asarray(doubt + max(own, 0) * shape)

    @cached_property
    def scale_doubt(self) -> float:
        """The rest of `error`, as a relative error that all values share."""
        rest = (self.error or 0.0) - (self.shape_doubt * self.grid.volumes).sum() - self.leak
        return float(max(rest, 0) / max(self.mass, 1e-300))

    @cached_property
    def doubt(self) -> Array:
        """A bound on the error of `values`, cell by cell."""
        return self.shape_doubt + self.scale_doubt * self.values

    def doubtful_masses(self, grid: Grid) -> Array:
        """`shape_doubt` as masses on other cells, with the leak put at the cuts."""
        masses, own = self.shape_doubt * self.grid.volumes, self.grid
        for a, side in np.ndindex(own.dimension, 2):
            if self.is_cut(a, side):
                edge = (slice(None),) * a + (-side,)
                masses[edge] += self.leak / own.dimension * own.shape[a] / own.size
        return remap(masses, own, grid)

    def scaled(self, factor: float) -> Profile:
        exact, log = self.exact, float(np.log(factor))
        return replace(
            self,
            values=self.values * factor,
            mass=self.mass * factor,
            error=self.error and self.error * factor,
            change=None,
            known_doubt=self.shape_doubt * factor,
            noise=self.noise * factor,
            leak=self.leak * factor,
            blur=self.blur * factor,
            exact=exact and (lambda x: exact(x) + log),
            tails=self.tails and Reweighted.of(self.tails, (), -log),
            origin=None,
        )

    def tabulated(self) -> Profile:
        """The stored values alone, without the function."""
        return replace(self, exact=None, error=self.error and self.error + self.blur, blur=0.0)

    def on_lattice(self) -> Profile:
        """The same or, if it is on an unstructured mesh, its means on a lattice of finer cells."""
        if not isinstance(mesh := self.grid, Mesh):
            return self
        box, count = mesh.box, max(2 * math.isqrt(mesh.size), 64)
        grid = Grid({x: (*ends, count) for x, ends in zip(box.names, box.bounds, strict=True)})
        # It jumps at the wall alone: there, each cell counts by its share that is inside.
        values = interpolate(self.values, mesh, grid.points, weighted=True).clip(0)
        if box.inside:
            values *= cell_means(lambda x: 1.0 * (mesh.depth(*x) >= 0), grid)
        values *= self.mass / (values * grid.volumes).sum()
        error = self.error and self.error + variation(values, grid)
        return Profile(grid, values, self.domain, self.mass, error, self.time)

    def shortened(self, depth: int) -> Profile:
        if not self.tails or self.tails.depth <= depth:
            return self
        tails = self.tails.shortened(depth)
        return replace(self, tails=tails, origin=None, known_doubt=self.shape_doubt)

    def survivors(self) -> Profile:
        """The law given survival."""
        return self if self.mass == 1 else self._survivors

    @cached_property
    def _survivors(self) -> Profile:
        error = 2 * max(self.error or 0.0, self.noise) if self.layout else 2 * self.noise
        best = None
        if self.mass > max(error, 1e-300):
            best = self.scaled(1 / self.mass)
            best = replace(best, mass=1.0, error=best.error and 2 * best.error)
        if best and error <= SETTLE / 10 * self.mass:
            return best
        try:
            law = self.into_tails("it").tilted(lambda x: np.zeros(()), None)[0]
        except AccuracyError:
            if best and error <= SETTLE * self.mass:
                return best
            raise AccuracyError(
                f"the mass left, {self.mass:.2g}, is too close to its error to say where it is. "
                "Use a smaller tol, or quasi_stationary for the law of late survivors."
            ) from None
        return replace(law, time=self.time)

    def into_tails(self, question: str) -> Tails:
        if self.tails is None:
            raise AccuracyError(
                f"{question} depends on tails that this density does not resolve, and it cannot "
                "be solved for again. Compute it with a smaller tol, or on cells that reach there."
            )
        if not self.tails.intact():
            raise AccuracyError(
                f"{question} needs a function behind this density, which now returns other values "
                "than it did. Bind its parameters as defaults, as in lambda x, k=k: ..."
            )
        return self.tails


@dataclass(frozen=True)
class Reweighted:
    """The tails of parent × weights / exp(`log_evidence`)."""

    parent: Tails
    weights: tuple[Witness, ...]
    log_evidence: float

    @classmethod
    def of(cls, parent: Tails, weights: tuple[Witness, ...], log_evidence: float) -> Reweighted:
        """Flat, however many updates follow one another."""
        if not isinstance(parent, Reweighted):
            return cls(parent, weights, log_evidence)
        return cls(parent.parent, parent.weights + weights, parent.log_evidence + log_evidence)

    @property
    def depth(self) -> int:
        return self.parent.depth

    def shortened(self, depth: int) -> Tails | None:
        parent = self.parent.shortened(depth)
        return parent and replace(self, parent=parent)

    def intact(self) -> bool:
        return self.parent.intact() and all(weight.holds() for weight in self.weights)

    def log_factor(self, points: Sequence[Array]) -> Array:
        logs = (weight.function(points) for weight in self.weights)
        return np.asarray(sum(logs, -self.log_evidence))

    def log_density(self, points: Sequence[Array]) -> Array:
        logs = np.array(np.broadcast_to(self.log_factor(points), points[0].shape))
        if (alive := logs > -np.inf).any():
            logs[alive] += self.parent.log_density([x[alive] for x in points])
        return logs

    def tilted(self, log_weight: LogFunction, tol: float | None) -> tuple[Profile, Estimate]:
        return self.parent.tilted(lambda x: self.log_factor(x) + log_weight(x), tol)


def profiles_of(
    found: Refined, masses: Array, resolution: Resolution, domain: Box, leak: float
) -> list[Profile]:
    """The extrapolated densities, rid of dips below zero and given their exact masses."""
    grid = found.value.grid
    assert found.value.fields is not None
    assert found.change.fields is not None
    values = np.maximum(found.value.fields, 0)
    # No rule on cut cells is as accurate as the extrapolated values already are.
    totals = masses if isinstance(grid, CutGrid) else total(values, grid)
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
    """The L¹ distance of a solution on a user's cells from an accurate one, plus its error."""
    cells = subdivided(first.grid, second.grid)
    between = (np.abs(first.pdf(cells.points) - second.pdf(cells.points)) * cells.volumes).sum()
    centres = np.abs(first.values - second.pdf(first.grid.points)) * first.grid.volumes
    return 1.05 * float(max(between, centres.sum())) + (second.error or 0.0)
