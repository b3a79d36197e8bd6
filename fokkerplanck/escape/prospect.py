"""Where a question of escape is answered, and a first guess at cells for it."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fokkerplanck.escape.outline import Outline, across
from fokkerplanck.problem.dynamics import KramersDynamics
from fokkerplanck.questions.covering import mark_ends, reach, spans_for_equilibrium
from fokkerplanck.questions.regions import Outlook
from fokkerplanck.questions.sets import Set, hints_of
from fokkerplanck.questions.stationary import gibbs_law
from fokkerplanck.refinement.peaks import FAR
from fokkerplanck.refinement.spans import Span, joined, spans_of
from fokkerplanck.refinement.survey import fitted
from grids import Array, Box, lattice


@dataclass(frozen=True)
class Prospect(Outlook):
    """Paths that run for as long as it takes to reach one of `sets`, or an open wall."""

    sets: tuple[Set, ...] = ()

    @cached_property
    def region(self) -> Box:
        """The bulk of the equilibrium law, the open walls and the near side of each set."""
        box = self.problem.box
        bounds = self.hull
        if bounds is None:
            pairs = zip(self._landmarks, self._lengths, strict=True)
            bounds = np.array([self._round(a, *pair) for a, pair in enumerate(pairs)])
        wide = Box(dict(zip(box.names, bounds, strict=True)))
        free = Outline.of(self.problem, self.sets, fitted(self._covering(wide))).free
        free = free + np.diff(free) * [-0.04, 0.04]
        return Box(dict(zip(box.names, free.clip(bounds[:, :1], bounds[:, 1:]), strict=True)))

    def _round(self, a: int, places: Array, length: float) -> tuple[float, float]:
        (lower, upper), well = self.problem.box.bounds[a], self.wells[a]
        low, high = places.min(), places.max()
        margin = (high - low) / 10 if well else max(length, (high - low) / 2)
        if not well and math.isfinite(upper - lower):
            margin = upper - lower if upper - lower < 300 * margin else margin
        for bound in np.compress(self._marked[a].remote, (lower, upper)):
            # Distances from such an end count by their logarithm.
            margin = max(margin, 0 if well else min(abs(low - bound), abs(high - bound)))
        ends = [low - margin, high + margin]
        if well:
            ends = [
                end if x != at else at
                for end, x, at in zip(ends, (low, high), well.ends, strict=True)
            ]
        for side, (bound, x) in enumerate(((lower, low), (upper, high))):
            if self._marked[a].remote[side]:
                ends[side] = (max, min)[side](ends[side], bound + (x - bound) / 30)
        if self.problem.box.names[a] in self.problem.box.periodic:
            return lower, upper
        return self._to_walls(a, max(ends[0], lower), min(ends[1], upper))

    @cached_property
    def _features(self) -> list[list[float]]:
        return [[]] * self.problem.box.dimension

    @cached_property
    def _lengths(self) -> Array:
        """For each axis the width of the bulk or, with none, the way over which the drift tells."""
        lengths = []
        for a, (well, pair) in enumerate(zip(self.wells, self.problem.box.bounds, strict=True)):
            ways = reach(self.problem, self._base, a, 0.0, math.inf, 4.0)
            walls = np.abs(np.subtract(pair, self._base[a]))
            ways = ways[(ways > 0) & (ways < np.minimum(0.8 * walls, FAR / 1e3))]
            lengths.append(np.ptp(well.ends) if well else min(ways, default=pair[1] - pair[0]))
        known = [length for length in lengths if length < math.inf]
        return np.where(np.isfinite(lengths), lengths, max(known, default=0.0))

    @cached_property
    def islands(self) -> Array:
        """(k, d, 2): the bounds of the bounded parts of the sets, and of what they enclose."""
        inside, hints = Set.inside(self.problem), hints_of(self.problem)
        found = inside.islands(hints, -1) if inside and self.hull is None else []
        for part in self.sets:
            found += part.islands(hints) or part.islands(hints, -1)
        return np.reshape(found, (-1, self.problem.box.dimension, 2))

    @cached_property
    def _landmarks(self) -> list[Array]:
        """For each axis, the places that the region must take in."""
        box, d, base = self.problem.box, self.problem.box.dimension, self._base
        directions = np.array([way for way in itertools.product((-1, 0, 1), repeat=d) if any(way)])
        directions = (directions / np.linalg.norm(directions, axis=1)[:, None]).T
        directions *= np.where(self._lengths > 0, self._lengths, 1)[:, None]
        points = [*self.islands[..., 0], *self.islands[..., 1]]
        for part in self.sets:
            ways = part.crossings(base, directions)
            met = np.isfinite(ways) if d == 1 or np.isfinite(ways).all() else ways == ways.min()
            met &= ways < FAR / 1e3
            points += list(base + (directions[:, met] * ways[met]).T)
        found = []
        for a, (name, well) in enumerate(zip(box.names, self.wells, strict=True)):
            sides = [side for side in (0, 1) if name + "-+"[side] in self.problem.open_walls]
            walls = [box.bounds[a][side] for side in sides if not self._marked[a].remote[side]]
            places = [*(point[a] for point in points), *walls, *(well.ends if well else ())]
            found.append(np.clip(places or [base[a]], *box.bounds[a]))
        # With no scale of its own, an axis borrows that of the others.
        fallback = max(map(np.ptp, found)) or max(np.abs(x).max() for x in found) or 1.0
        self._lengths[self._lengths == 0] = fallback
        return found

    def _covering(self, region: Box) -> list[Span]:
        spans = spans_of(self.problem.box)
        for a, (span, well) in enumerate(zip(spans, self.wells, strict=True)):
            span.cover(*region.bounds[a], keep=True)
            span.smooth = span.periodic  # uneven cells would put a seam where it wraps
            span.fixed = across(self.islands[:, a])
            span.measured = well.measured if well else span.measured
        return spans

    def energy_bounds(self, region: Box, depth: float) -> Array | None:
        """For `Kramers` in a well, how far paths get with `depth` more energy than `region` has."""
        closed, dynamics = self.problem.replace(killing=None, walls=None), self.problem.dynamics
        if not (isinstance(dynamics, KramersDynamics) and all(self.wells) and gibbs_law(closed)):
            return None
        pairs = zip(region.bounds, self.region.bounds, strict=True)
        nodes = [np.linspace(min(*a, *b), max(*a, *b), 17) for a, b in pairs]
        depth += float(np.ptp(dynamics.log_gibbs(lattice(nodes), 0.0)))
        return np.array([span.ends for span in spans_for_equilibrium(closed, depth, every=True)])

    def spans(self, region: Box, depth: float, bounds: Array | None = None) -> list[Span]:
        """Out to where the drift turns back all but e^−depth of the paths, or else to `bounds`."""
        spans, middle = self._covering(region), np.clip(self._base, *np.transpose(region.bounds))
        own = self.region.bounds
        across_region = lattice([np.linspace(low, high, 9) for low, high in own])
        for a, span in enumerate(spans):
            low, high = min(region.bounds[a][0], own[a][0]), max(region.bounds[a][1], own[a][1])
            span.cover(low, high, keep=True)
            span.fixed = joined(span.fixed, across(np.array([own[a], region.bounds[a]])))
            for side, end in enumerate((low, high) if self.hull is None else ()):
                start, bound = np.where(np.arange(len(spans)) == a, end, middle), span.bounds[side]
                way = reach(self.problem, start, a, 0.0, math.inf, depth)[side] or math.inf
                way = float(np.clip(way, (high - low) / 10, (high - low) / 2))
                if bounds is not None:
                    way = max((2 * side - 1) * (bounds[a, side] - end), (high - low) / 10)
                face = [np.array(end) if b == a else x for b, x in enumerate(across_region)]
                if any(part.holds(face).all() for part in self.sets):
                    way = (high - low) / 20
                if self._marked[a].remote[side]:
                    way = min(way, 0.97 * abs(end - bound))
                span.cover(*[end + (2 * side - 1) * way] * 2)
        return mark_ends(self.problem, spans, middle, 0.0)
