"""In two dimensions and up, the least steep way out to infinity."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from fokkerplanck.spectral.floors import Floors, floors_on, followed_floors
from fokkerplanck.spectral.limits import Interval, rough_limit_of
from fokkerplanck.spectral.spheres import STEP, Spheres, steepness_of
from grids import Array

_SCOUTS = slice(2, None, 4)  # the spheres that say whether there are narrow valleys


@dataclass(frozen=True, eq=False)
class Way:
    """The least steep point of each sphere, its steepness, and the relative error of that.

    If a valley ends abruptly, it may only have been lost: `sure` counts the spheres before that.
    The way is `radial` if it ends on the floor of a valley.
    """

    places: Array
    steepness: Array
    doubts: Array
    radii: Array
    sure: int
    radial: bool

    @property
    def edge(self) -> Interval:
        """The limit of the steepness."""
        return self._limit(self.steepness, self.doubts, 0)

    @property
    def stiffness(self) -> Interval:
        """The limit of the change in the slope from sphere to sphere."""
        slopes, radii = 2 * np.sqrt(self.steepness), self.radii
        bends = (slopes[2:] - slopes[:-2]) / (radii[2:] - radii[:-2])
        return self._limit(bends, self.doubts[2:] + self.doubts[:-2], 2)

    def _limit(self, values: Array, doubts: Array, first: int) -> Interval:
        lows, highs = zip(
            *(
                rough_limit_of(values[:size], self.radii[first:], doubts[:size])
                for size in {len(values), self.sure - first}
            ),
            strict=True,
        )
        return min(lows), max(highs)


@np.errstate(all="ignore")
def calmest(spheres: Spheres) -> Way:
    """The way out, as far as its steepness is known to 1%."""
    codes, steepness = _descend(spheres)
    doubts = np.abs(_steepness(spheres, codes, spheres.radii, 2.0) / steepness - 1)
    roots, ends = np.sqrt(steepness), np.zeros(len(steepness), dtype=bool)

    def beats(floors: Floors, where: slice = slice(None)) -> Array:
        surely = floors.roots + 3 * floors.doubts < (roots * (1 + doubts - 1e-9))[where]
        return np.asarray(surely | (floors.least < roots[where] * (1 - 1e-4)))

    # A narrow valley shows in the direction of the drift, but not in its size.
    scouts = floors_on(spheres, spheres.radii[_SCOUTS])
    skew = np.zeros(len(roots), dtype=bool)
    skew[_SCOUTS] = np.isfinite(scouts.roots) & (scouts.least > 1.01 * roots[_SCOUTS])
    if beats(scouts, _SCOUTS).any():
        floors, ends = followed_floors(spheres)
        lower = beats(floors)
        codes = np.where(lower, floors.codes, codes)
        steepness = np.where(lower, floors.roots**2, steepness)
        doubts = np.where(lower, 2 * floors.doubts / floors.roots, doubts)
        ends &= steepness > 9 * np.roll(steepness, 1)
    doubts = np.nan_to_num(doubts, posinf=1)
    # Just before a formula overflows, it has lost its digits.
    onward = _steepness(spheres, codes, 1.7 * spheres.radii, 1 / 1.7, within=False)
    sound = np.isfinite(steepness) & np.isfinite(onward)
    # A valley whose errors were growing has become too narrow for double precision.
    sound[8:] &= ((doubts < 1e-2) & ~(ends & (np.roll(doubts, 1) > 1e-6)))[8:]
    size = int(np.append(sound, False).argmin())
    sure = min(size, 8 + int(np.append(ends[8:], True).argmax()))
    box, points = spheres.problem.box, spheres.points(codes, spheres.radii)[:, :size]
    places = np.clip(box.wrap(list(points)), *np.transpose(box.bounds)[..., None])
    radial = not skew[:size][_SCOUTS][-2:].all()
    return Way(places, steepness[:size], doubts[:size], spheres.radii[:size], sure, radial)


def _descend(spheres: Spheres) -> tuple[Array, Array]:
    """A pattern search on each sphere: the best code, and its steepness."""
    plane, radii = len(spheres.spans) == 2, spheres.radii[:, None]
    shrink, each = 4 if plane else 2, np.arange(len(radii))
    codes, moves = spheres.surface(13 if plane else 7) + 0 * radii, spheres.cube(2 * shrink + 1)
    for turn in range(round(32 / math.log2(shrink))):
        values = _steepness(spheres, codes, radii)
        best = codes[:, each, values.argmin(axis=1)]
        codes = best[..., None] + 0.3 / shrink**turn * moves
    return _off_walls(spheres, best), values.min(axis=1)


def _off_walls(spheres: Spheres, codes: Array) -> Array:
    return np.array(
        [c if a in spheres.open_axes else c.clip(-0.999, 0.999) for a, c in enumerate(codes)]
    )


def _steepness(
    spheres: Spheres, codes: Array, radii: Array, stretch: float = 1.0, within: bool = True
) -> Array:
    """Outside the domain it is `inf` if the point must lie `within`, and 0 if not."""
    points = list(spheres.points(_off_walls(spheres, codes), radii))
    steps = spheres.steps(stretch * STEP / 10, radii)
    values = steepness_of(spheres.problem, points, steps)
    return np.where(spheres.problem.contains(points), values, np.inf if within else 0.0)
