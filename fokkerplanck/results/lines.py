"""Lines that lead from the bulk of a law out to every distance."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cache, cached_property

import numpy as np

from fokkerplanck.refinement.peaks import FAR, LogFunction
from fokkerplanck.results.profile import Profile
from grids import Array, Box

UNKNOWN = -700.0  # the log of the doubt where a function underflows, or cells do not reach


@dataclass(frozen=True, eq=False)
class Lines:
    """log p at `places` of shape (d, lines, steps), give or take `doubts`; NaN where unknown.

    `momenta` are −∇log p, and `sources` are where the mass at each place set out from. The
    marks in `fading` come just before a function underflows.
    """

    places: Array
    momenta: Array
    sources: Array
    logs: Array
    doubts: Array
    fading: Array

    @classmethod
    def joined(cls, parts: Sequence[Lines]) -> Lines | None:
        """All lines on which anything is known, if there are any."""
        if not parts:
            return None
        whole = [np.concatenate([vars(p)[f.name] for p in parts], axis=-2) for f in fields(cls)]
        known = np.isfinite(cls(*whole).logs).any(axis=1)
        return cls(*(array[..., known, :] for array in whole)) if known.any() else None


@dataclass(frozen=True, eq=False)
class Chart:
    """Coordinates in which a law is round and of unit size. `root` takes them to offsets."""

    box: Box
    centre: Array
    root: Array

    @classmethod
    def of(cls, profile: Profile) -> Chart:
        grid, shares = profile.grid, profile.values * profile.grid.volumes
        shares = shares / shares.sum()
        offsets = [x - peak for x, peak in zip(grid.points, profile.peak, strict=True)]
        # Medians, since a heavy tail has no moments.
        sizes = np.zeros(len(offsets))
        for a, (x, axis) in enumerate(zip(offsets, grid.axes, strict=True)):
            reach = np.maximum(np.abs(x).ravel(), axis.widths)
            order, line = reach.argsort(), np.moveaxis(shares, a, 0).reshape(axis.size, -1).sum(1)
            sizes[a] = reach[order][np.searchsorted(line[order].cumsum(), 0.68)]
        units = [(x / size).clip(-4, 4) for x, size in zip(offsets, sizes, strict=True)]
        moments = np.array([[(x * y * shares).sum() for x in units] for y in units])
        moments += 1e-6 * np.eye(len(sizes))
        spread = np.sqrt(np.diag(moments))
        values, vectors = np.linalg.eigh(moments / np.outer(spread, spread))
        root = sizes[:, None] * (vectors * np.sqrt(values)) @ vectors.T
        return cls(profile.domain, np.array(profile.peak), root)

    @cached_property
    def sizes(self) -> Array:
        return np.asarray(np.linalg.norm(self.root, axis=1))

    def round(self, places: Array) -> Array:
        """Places (d, ...) in these coordinates."""
        return np.tensordot(np.linalg.inv(self.root), (places.T - self.centre).T, 1)

    def radius(self, places: Array) -> Array:
        return np.asarray(np.linalg.norm(self.round(places), axis=0))

    def log_volume(self, places: Array) -> Array:
        """The size of a region that is as wide as it is far from the centre."""
        scale = np.linalg.slogdet(self.root)[1]
        return np.asarray(scale + len(places) * np.log(np.maximum(self.radius(places), 1)))

    def lengths(self, places: Array) -> Array:
        """(d, ...): that region's sides, cut short by the walls and by the size of a circle."""
        sides = np.multiply.outer(self.sizes, np.maximum(self.radius(places), 1))
        for a, (lower, upper) in enumerate(self.box.bounds):
            room = np.minimum(places[a] - lower, upper - places[a])
            wraps = self.box.names[a] in self.box.periodic
            sides[a] = np.minimum(sides[a], (upper - lower) / 4 if wraps else room)
        return np.asarray(sides)

    def log_room(self, places: Array) -> Array:
        """`log_volume`, of the part that is inside the walls."""
        flat = np.linalg.slogdet(self.root)[1] - np.log(self.sizes).sum()
        return np.asarray(flat + np.log(self.lengths(places)).sum(axis=0))

    def star(self) -> Array:
        """Places on lines from the centre, which bend so as to near a wall and never meet it."""
        places = np.tensordot(self.root, spokes(len(self.centre)), 1)
        for a, (x, (lower, upper)) in enumerate(zip(self.centre, self.box.bounds, strict=True)):
            if self.box.names[a] in self.box.periodic:
                lower, upper = x - (upper - lower) / 2, x + (upper - lower) / 2
            offsets = places[a].copy()
            wall = np.where(offsets < 0, lower, upper)
            gap = (wall - x) / (1 + offsets / (wall - x))
            bent = np.where(np.abs(gap) > 1e-6 * np.abs(wall), wall - gap, np.nan)
            places[a] = np.where(np.isinf(wall) | (offsets == 0), x + offsets, bent)
        return np.where(np.isnan(places).any(axis=0), np.nan, places)

    def at(self, function: Callable[[Sequence[Array]], Array], places: Array) -> Array:
        """A function at places, and NaN at those outside the box, which it is never shown."""
        inside = self.box.encloses(list(places))
        safe = [np.where(inside, x, centre) for x, centre in zip(places, self.centre, strict=True)]
        return np.where(inside, function(self.box.wrap(safe)), np.nan)

    def gradient(self, function: LogFunction, places: Array) -> Array:
        steps = 1e-4 * self.lengths(places)
        moves = np.einsum("ab,a...->ab...", np.eye(len(places)), steps)
        ahead, behind = (self.at(function, places[:, None] + sign * moves) for sign in (1, -1))
        return np.asarray((ahead - behind) / (2 * steps))


@cache
def spokes(dimension: int) -> Array:
    """(d, lines, steps): offsets in many directions, from 0 to `FAR`."""
    reach = range(-2, 3) if dimension == 2 else range(-1, 2)
    ways = np.array(
        [w for w in itertools.product(reach, repeat=dimension) if np.gcd.reduce(w) == 1]
    )
    near = np.geomspace(0.5, 200, 120 if dimension == 1 else 45)
    radii = np.concatenate([[0], near, np.geomspace(200, FAR, 46)[1:]])
    return np.asarray(np.multiply.outer(ways.T / np.linalg.norm(ways, axis=1), radii))


def underflowed(logs: Array) -> tuple[Array, Array]:
    """Along the last axis: where a function has lost its digits, and the last place before that.

    A logarithm that is computed as such goes on far below the least float, and never underflows.
    """
    finite = logs > -np.inf
    fades = ~(finite & (logs < UNKNOWN - 60)).any(axis=-1, keepdims=True)
    lost = (logs < UNKNOWN) & fades & (logs == -np.inf).any(axis=-1, keepdims=True)
    last = ~lost & (logs < UNKNOWN / 2) & np.roll(lost, -1, axis=-1)
    last[..., -1] = False
    return lost, last
