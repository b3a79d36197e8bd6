"""The floors of valleys, however narrow, bent or kinked they are.

Far out a valley can be so narrow that no sample falls into it, but on either side the drift still
points towards it. So each sphere is searched by the ellipsoid method, which is bisection in
several dimensions and reads only that direction. A reflecting wall counts as a side of a valley.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from fokkerplanck.problem.dynamics import derivative
from fokkerplanck.spectral.spheres import Spheres, killing_of, slopes_of
from grids import Array

_PATCHES = 10.0 ** np.arange(-11.0, -3.5)  # sizes, in codes, of the patches that measure a slope
_FINE = 1e-10  # the step of a difference during the search, likewise
_REACH = 0.01  # how far a patch speaks for, likewise
_PASSES = 60


@dataclass(eq=False)
class Floors:
    """Codes (d, n), the root of the steepness at each, its error, and if the valley is narrow.

    The root is infinite where no floor was found.
    """

    codes: Array
    roots: Array
    doubts: Array
    narrow: Array

    def take(self, index: Array) -> Floors:
        return Floors(*(column[..., index] for column in vars(self).values()))

    def put(self, index: Array, other: Floors) -> None:
        for column, new in zip(vars(self).values(), vars(other).values(), strict=True):
            column[..., index] = new

    @property
    def least(self) -> Array:
        return np.asarray(self.roots - 3 * self.doubts)


def floors_on(spheres: Spheres, radii: Array) -> Floors:
    """The least steep floor that is found on each sphere alone."""
    starts = spheres.surface(3)[:, 0]
    count = starts.shape[1]
    found = _search(spheres, np.tile(starts, len(radii)), radii.repeat(count), 0.7)
    return found.take(np.arange(len(radii)) * count + found.least.reshape(-1, count).argmin(axis=1))


def followed_floors(spheres: Spheres) -> tuple[Floors, Array]:
    """The least steep floor of every sphere, and where a narrow valley ends or was lost."""
    best, count = floors_on(spheres, spheres.radii), len(spheres.radii)
    # Valleys that branch or wind are found near the mass, and handed from sphere to sphere.
    changed, orphans = np.arange(count - 1), np.zeros(count - 1, dtype=bool)
    for _ in range(_PASSES):
        heirs, old = _follow(spheres, best, changed), best.take(changed + 1)
        better = heirs.roots + 3 * heirs.doubts < old.least * (1 - 1e-8)
        better |= heirs.least < old.least * (1 - 1e-2)
        best.put(changed[better] + 1, heirs.take(better))
        orphans[changed] = np.isinf(heirs.roots)
        changed = np.unique(changed[better, None] + [1, 2])
        if not (changed := changed[changed < count - 1]).size:
            break
    return best, np.append(False, orphans & best.narrow[:-1])


def _follow(spheres: Spheres, floors: Floors, index: Array) -> Floors:
    """What becomes of the floors at `index` on the next sphere."""
    here, before = floors.codes[:, index], floors.codes[:, np.maximum(index - 1, 0)]
    earlier = floors.codes[:, np.maximum(index - 2, 0)]
    move, last = here - before, before - earlier
    sizes = np.linalg.norm(move, axis=0)
    ratios = (np.abs(move) / (np.abs(last) + 1e-300)).clip(0, 1)
    share = np.minimum(sizes / (np.linalg.norm(last, axis=0) + 1e-300), 1)
    guesses = [here] * 3 + [here + share * move] * 2 + [here + ratios * move]
    widths = np.outer([2, 0.4, 0.1, 0.7, 0.1, 0.03], sizes.clip(1e-7, 0.3))
    radii = np.tile(spheres.radii[index + 1], len(guesses))
    found = _search(spheres, np.concatenate(guesses, axis=1), radii, widths.ravel())
    choice = found.least.reshape(len(guesses), -1).argmin(axis=0)
    return found.take(choice * len(index) + np.arange(len(index)))


@np.errstate(all="ignore")
def _search(spheres: Spheres, codes: Array, radii: Array, widths: Array | float) -> Floors:
    n = len(codes) - 1
    axes = _tangents(spheres, codes) * widths
    # Each cut halves the ellipsoid, and the least one round that half takes its place.
    across = n / math.sqrt(n * n - 1) if n > 1 else 1.0
    along = n / (n + 1)
    for _ in range(math.ceil(n * math.log(1e-13) / math.log(along * across ** (n - 1)))):
        gradient = spheres.along(_walled(spheres, codes, radii, _FINE)[0], codes, radii)
        uphill = (axes * (gradient / np.abs(gradient).max(axis=0))[:, None]).sum(axis=0)
        uphill /= np.sqrt((uphill**2).sum(axis=0))
        uphill[:, ~np.isfinite(uphill).all(axis=0)] = np.eye(n, 1)
        move = (axes * uphill).sum(axis=1)
        codes = codes - move / (n + 1)
        axes = across * axes + (along - across) * move[:, None] * uphill
    codes[spheres.open_axes] /= np.linalg.norm(codes[spheres.open_axes], axis=0)
    return _measured(spheres, codes, radii)


def _tangents(spheres: Spheres, codes: Array) -> Array:
    """(d, d − 1, n): orthonormal directions along the spheres."""
    normals = np.zeros_like(codes)
    normals[spheres.open_axes] = codes[spheres.open_axes]
    return np.linalg.svd(np.nan_to_num(normals).T[:, :, None])[0][..., 1:].transpose(1, 2, 0)


def _measured(spheres: Spheres, codes: Array, radii: Array) -> Floors:
    """The least slope in a small patch round each code, by linear interpolation.

    That removes the pull of the valley's sides, which at a kink vanishes nowhere. Small patches
    suffer from rounding and large ones from bending, so the sizes that agree best are taken.
    """
    n = len(codes) - 1
    stencil = np.random.default_rng(0).normal(size=(n, 3 * n - 1))
    stencil *= np.linspace(1, 2, 3 * n - 1) / np.linalg.norm(stencil, axis=0)
    stencil = np.concatenate([stencil, -stencil], axis=1)
    offsets = np.einsum("dnw,ns->dws", _tangents(spheres, codes), stencil)
    patches = _PATCHES[:, None, None]
    spots = codes[:, None, :, None] + patches * offsets[:, None]
    gradient, slopes = _walled(spheres, spots, radii[:, None], patches / 10)
    rises = (spheres.along(gradient, spots, radii[:, None]) * offsets[:, None]).sum(axis=0)
    slopes = np.moveaxis(slopes, 0, 2) / 2
    sound = (np.abs(slopes) < 1e150).all(axis=(2, 3))
    slopes[~sound] = 0
    mean = slopes.mean(axis=3, keepdims=True)
    fit = (slopes - mean) @ np.linalg.pinv(stencil)
    directions, changes, _ = np.linalg.svd(fit)
    misfits = np.abs(directions[..., :n].swapaxes(2, 3) @ (slopes - mean - fit @ stencil)).max(3)
    parts = np.abs((directions * mean).sum(axis=2))
    # A valley that crosses the sphere at an angle is least steep a little beyond the patch.
    beyond = np.minimum(_REACH / patches * changes, parts[..., n:]) * (misfits < 0.1 * changes)
    parts[..., :n] = np.maximum(parts[..., :n] - 3 * changes - beyond, 0)
    points = spheres.points(codes, radii)
    roots = np.sqrt((parts**2).sum(axis=2) + killing_of(spheres.problem, list(points)))
    roots[~sound | np.isnan(roots)] = np.inf
    roots, doubts, sizes = _agreed(roots)
    # A floor is surrounded by rising ground, closely enough for the sides not to count.
    close = (_PATCHES[:, None] <= sizes) | (changes[..., 0] < roots / 10)
    known = np.isfinite(doubts) & ((rises > 0).all(axis=2) & close).any(axis=0)
    known &= spheres.problem.contains(list(spheres.points(spots[:, 3], radii[:, None]))).any(axis=1)
    narrow = known & (changes[-1, :, 0] > 100 * _PATCHES[-1] * roots)
    return Floors(codes, np.where(known, roots, np.inf), np.where(known, doubts, 0), narrow)


def _agreed(roots: Array) -> tuple[Array, Array, Array]:
    """The value on which three sizes of patch agree best, its error, and the largest of them.

    Larger patches may not contradict smaller ones.
    """
    steps = np.nan_to_num(np.abs(np.diff(roots, axis=0)), nan=np.inf, posinf=np.inf)
    best = np.full((3, roots.shape[1]), np.inf)
    for k in range(1, len(roots) - 1):
        doubts = np.maximum(steps[k - 1], steps[k])
        better = (doubts < best[1]) & ~(np.abs(roots[k] - best[0]) > 10 * best[1])
        best = np.where(better, np.broadcast_arrays(roots[k], doubts, _PATCHES[k + 1]), best)
    return best[0], best[1], best[2]


def _walled(
    spheres: Spheres, codes: Array, radii: Array, step: Array | float
) -> tuple[Array, Array]:
    """`slopes_of`, with a steep rise beyond each wall. Beyond an open one there is no slope."""
    problem, x = spheres.problem, spheres.points(codes, radii)
    steps = spheres.steps(step, radii)
    if not problem.walls:
        return slopes_of(problem, problem.box.wrap(list(x)), steps)
    walls, gone = np.zeros_like(x), np.zeros(x.shape[1:], dtype=bool)
    for a, span in enumerate(spheres.spans):
        for side, sign in enumerate((-1, 1)):
            if (name := span.name + "-+"[side]) in problem.walls:
                inner = span.bounds[side] - 2 * sign * steps[a]
                beyond = sign * (x[a] - span.bounds[side]) > 0
                x[a] = np.where(sign * (x[a] - inner) > 0, inner, x[a])
                walls[a] += beyond * sign / spheres.units[a]
                gone |= beyond & (name in problem.open_walls)
    points = problem.box.wrap(list(x))
    if problem.inside:
        inside = partial(problem.inside, checked=False)
        beyond = inside(points) < 0
        for a, size in enumerate(steps):
            walls[a] = np.where(beyond, -derivative(inside, points, a, size), walls[a])
        gone |= beyond & ("edge" in problem.open_walls)
    gradient, slopes = slopes_of(problem, points, steps, walls)
    return np.where(np.isnan(gradient), walls, gradient), np.where(gone, np.nan, slopes)
