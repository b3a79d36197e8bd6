"""Sets given as functions, and the search for their boundaries."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fokkerplanck.problem import Coefficient, Points, Problem
from fokkerplanck.refinement.features import SCAN
from fokkerplanck.refinement.peaks import FAR, bounded, find_peaks
from grids import Array, Box, lattice

_OFFSETS = np.append(0, np.geomspace(1 / FAR, FAR, 1500))
_SECTIONS = 16


@dataclass(frozen=True, eq=False)
class Set:
    """The points at which `depth` is positive."""

    name: str
    box: Box
    depth: Callable[[Points], Array]

    @classmethod
    def read(cls, function: Any, name: str, box: Box) -> Set:
        if not callable(function):
            raise TypeError(
                f"{name} must be a function that is positive inside the set, such as "
                f"lambda x: x - 1; got {function!r:.60}"
            )
        given = Coefficient(function, name, box).scalar()
        if given.temporal:
            raise ValueError(f"the set {name} may not depend on t")
        return cls(name, box, lambda x: given(box.wrap(list(x)), checked=False))

    @classmethod
    def inside(cls, problem: Problem) -> Set | None:
        """What a curved wall leaves of the box."""
        region = problem.region
        return cls("inside", problem.box, lambda x: region.depth(list(x))) if region else None

    def complement(self, name: str) -> Set:
        """All the other points, those of the boundary included."""
        return Set(name, self.box, lambda x: np.finfo(float).tiny - self.depth(x))

    def holds(self, points: Points) -> Array:
        return np.asarray(self.depth(points) > 0)

    def way_to_boundary(self, starts: Array, steps: Array) -> Array:
        """The share of each step (d, k) after which a point has passed into or out of the set."""
        first, low, length = self.holds(starts)[:, None], np.zeros(starts.shape[1]), 1.0
        # Few points are cheaper in few calls, and many in few evaluations.
        parts = _SECTIONS if len(low) < 100 else 2
        while length > 1e-14:
            length /= parts
            shares = low[:, None] + length * np.arange(1, parts)
            same = self.holds(starts[..., None] + steps[..., None] * shares) == first
            low += length * same.cumprod(axis=1).sum(axis=1)
        return low + length

    def crossings(self, origin: Array, directions: Array) -> Array:
        """How far along each direction (d, k) the boundary is first met; inf if it never is."""
        points = origin[:, None, None] + directions[..., None] * _OFFSETS
        for a, (name, bounds) in enumerate(zip(self.box.names, self.box.bounds, strict=True)):
            half = (bounds[1] - bounds[0]) / 2
            ends = (origin[a] - half, origin[a] + half) if name in self.box.periodic else bounds
            points[a] = points[a].clip(*ends)
        held = self.holds(points)
        changed = held != held[:, :1]
        rows = np.flatnonzero(changed.any(axis=1))
        after, found = changed[rows].argmax(axis=1), np.full(len(held), np.inf)
        if rows.size:
            starts = points[:, rows, after - 1]
            shares = self.way_to_boundary(starts, points[:, rows, after] - starts)
            found[rows] = _OFFSETS[after - 1] + shares * np.diff(_OFFSETS)[after - 1]
        return found

    def islands(self, hints: Sequence[Array], sign: int = 1, bands: bool = False) -> list[Array]:
        """The bounds (d, 2) of the set's bounded parts, of any size; with `sign` −1, its holes.

        With `bands`, a part may run the whole length of a finite axis.
        """
        box, d = self.box, self.box.dimension
        peaks = find_peaks(bounded(lambda x: sign * self.depth(x), box), box, hints, False)
        found = []
        for place in peaks.places.T[peaks.heights > 0][:8] if peaks else ():
            ways = self.crossings(place, np.hstack([-np.eye(d), np.eye(d)])).reshape(2, d).T
            if bands:
                ways = np.minimum(ways, np.abs(np.array(box.bounds) - place[:, None]))
            if np.isfinite(ways).all() and (ways.sum(axis=1) > 1e-9 * np.abs(place)).all():
                found.append(place[:, None] + ways * [-1, 1])
        return found

    def hull(self, hints: Sequence[Array]) -> Array | None:
        """Bounds (d, 2) that just hold the set, or None if it goes on without end."""
        bounds, parts = np.array(self.box.bounds), self.islands(hints, bands=True)
        if np.isfinite(bounds).all():
            nodes = [np.linspace(low, high, SCAN[len(bounds)]) for low, high in bounds]
            parts += [hull_of(mask, nodes)] if (mask := self.holds(lattice(nodes))).any() else []
        if not parts:
            return None
        ends = np.array([np.min(parts, axis=(0, 2)), np.max(parts, axis=(0, 2))]).T
        for _ in range(8):
            ends = (ends + np.diff(ends) * [-0.5, 0.5]).clip(bounds[:, :1], bounds[:, 1:])
            nodes = [np.linspace(low, high, SCAN[len(ends)]) for low, high in ends]
            if not (mask := self.holds(lattice(nodes))).any():
                break
            found = hull_of(mask, nodes)
            if ((found != ends) | (ends == bounds)).all():
                return found
        return None


def hints_of(problem: Problem) -> list[Array]:
    return [np.array(problem.breaks.get(name, ()), float) for name in problem.box.names]


def hull_inside(problem: Problem) -> Array | None:
    """The bounds of a domain that a curved wall encloses."""
    inside = Set.inside(problem)
    return inside.hull(hints_of(problem)) if inside else None


def hull_of(mask: Array, nodes: Sequence[Array]) -> Array:
    """(d, 2): the nodes just beyond a mask on their lattice."""
    rows = [np.moveaxis(mask, a, 0).reshape(len(x), -1).any(axis=1) for a, x in enumerate(nodes)]
    pairs = zip(nodes, map(np.flatnonzero, rows), strict=True)
    return np.array([x.take([i[0] - 1, i[-1] + 1], mode="clip") for x, i in pairs])
