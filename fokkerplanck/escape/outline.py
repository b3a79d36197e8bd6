"""The boundaries of sets as a fine scan shows them, and the cells that they need."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fokkerplanck.problem import Problem
from fokkerplanck.questions.sets import Set, hull_of
from fokkerplanck.refinement.features import SCAN
from fokkerplanck.refinement.spans import Needs, joined, no_needs
from grids import Array, Layout, lattice


@dataclass(frozen=True, eq=False)
class Outline:
    """What the scan found. The lists have one entry for each axis.

    Attributes
    ----------
    faces
        The places at which a boundary lies flat across the axis.
    corners
        Those of them that end short of the box.
    needs
        The cells that the parts of the sets, and the layers at their boundaries, ask for.
    flat
        Whether all boundaries lie on `faces`.
    free
        (d, 2): the bounds of what is in no set.
    """

    faces: list[list[float]]
    corners: list[list[float]]
    needs: list[Needs]
    flat: bool
    free: Array

    @classmethod
    def of(cls, problem: Problem, sets: Sequence[Set], layout: Layout) -> Outline:
        d, nodes = len(layout.gradings), []
        for grading in layout.gradings:
            smooth = replace(grading, breaks=(), powers=(None, None))
            # Off centre, so that mirror images do not pass for a flat face.
            inner = smooth.position((np.arange(SCAN[d]) + 0.4631) * (smooth.shares[-1] / SCAN[d]))
            ends = smooth.knots + np.array([1e-9, -1e-9]) * np.abs(inner[[0, -1]] - smooth.knots)
            nodes.append(np.concatenate([ends[:1], inner, ends[1:]]))
        points = lattice(nodes)
        domain = np.broadcast_to(problem.contains(points), tuple(map(len, nodes)))
        masks = [part.holds(points) & np.ones_like(domain) for part in sets]
        check_masks(
            sets, [mask[domain] for mask in masks], f"{problem.box}, as far as it was searched"
        )
        free = domain & ~np.any(masks, axis=0)
        bounds = list(zip(sets, masks, strict=True))
        if (inside := Set.inside(problem)) and "edge" in problem.open_walls:
            bounds.append((inside.complement("edge"), ~domain))
        faces, corners, needs, flat = [], [], [], True
        for a, x in enumerate(nodes):
            met = [_crossed(part, mask, free, nodes, a) for part, mask in bounds]
            roots = np.sort(np.concatenate([[], *(places[a] for places, _ in met)]))
            groups = np.split(roots, 1 + np.flatnonzero(np.diff(roots) > 1e-11 * np.ptp(x)))
            least = 1 if d == 1 else 2 + 1.5 * len(x) ** (d - 2)
            faces.append([float(g[0]) for g in groups if len(g) >= least])
            corners.append([float(g[0]) for g in groups if least <= len(g) < len(x) ** (d - 1)])
            flat &= all(len(g) >= least for g in groups if len(g))
            for side in (0, 1):
                wall = problem.box.names[a] + "-+"[side]
                if (
                    wall in problem.open_walls
                    and not layout.gradings[a].powers[side]
                    and layout.gradings[a].knots[-side] == problem.box.bounds[a][side]
                ):
                    sheet = np.meshgrid(*nodes[:a], x[[-side]], *nodes[a + 1 :], indexing="ij")
                    met.append((np.reshape(sheet, (d, -1)), np.array(2 * side - 1)))
            needs.append(joined(no_needs(), *(_layers(problem, a, *pair, nodes) for pair in met)))
        if not flat:
            parts = np.reshape([p for m in (*masks, free) for p in _parts(m, nodes)], (-1, d, 2))
            needs = [joined(need, across(parts[:, a])) for a, need in enumerate(needs)]
        return cls(faces, corners, needs, flat, hull_of(free, nodes))


def across(pairs: Array) -> Needs:
    """Eight cells across each of the intervals (k, 2)."""
    places = np.linspace(pairs[:, 0], pairs[:, 1], 3, axis=1)
    return places.ravel(), np.repeat(np.diff(pairs) / 8, 3)


def check_masks(sets: Sequence[Set], masks: Sequence[Array], where: str) -> None:
    """Refuse sets that are empty, overlap, or leave nothing between them."""
    for part, mask in zip(sets, masks, strict=True):
        if not mask.any():
            raise ValueError(
                f"{part.name} is positive nowhere in {where}. A set needs some volume; to stop at "
                "a wall, make that wall Absorbing()."
            )
    for (one, first), (other, second) in itertools.combinations(zip(sets, masks, strict=True), 2):
        if (first & second).any():
            raise ValueError(f"{one.name} and {other.name} overlap: both are positive somewhere")
    if sets and np.any(masks, axis=0).all():
        names = " or ".join(part.name for part in sets)
        raise ValueError(f"{names} is positive everywhere in {where}, so no path has far to go")


def _crossed(
    part: Set, mask: Array, free: Array, nodes: list[Array], a: int
) -> tuple[Array, Array]:
    """Where (d, k) lines along axis `a` pass between `free` and a set, and which way the set is."""
    index = np.nonzero(np.diff(mask, axis=a) & np.diff(free, axis=a))
    starts = np.array([x[i] for x, i in zip(nodes, index, strict=True)])
    steps = np.zeros_like(starts)
    steps[a] = np.diff(nodes[a])[index[a]]
    shares = part.way_to_boundary(starts, steps) if starts.size else 0.0
    return starts + steps * shares, np.where(mask[index], -1, 1)


def _layers(problem: Problem, a: int, points: Array, inwards: Array, nodes: list[Array]) -> Needs:
    """Where the drift leads away from a boundary, the solution changes within D/μ of it."""
    if not points.size:
        return no_needs()
    steps, dynamics = [1e-7 * np.ptp(x) + 0 * points[0] for x in nodes], problem.dynamics
    near = list(points)
    near[a] = points[a] - 3 * inwards * steps[a]
    with np.errstate(all="ignore"):
        speeds = -inwards * dynamics.drift(near, 0.0, steps, checked=False)[a] + 0 * points[0]
        lengths = 2 * dynamics.diffusivities(near, 0.0, checked=False)[a] / speeds
    thin = (lengths > 1e-5 * np.ptp(nodes[a])) & (lengths < np.inf)
    if len(nodes) == 1:
        return points[a][lengths > 0], lengths[lengths > 0]
    # Along a curve, cells this small would be needed everywhere; the ladder sees such a layer.
    return points[a][thin], np.maximum(lengths[thin], np.ptp(points[a]) / 10)


def _parts(mask: Array, nodes: list[Array]) -> list[list[Array]]:
    """The bounds of each connected part that is more than a speck."""
    from scipy.ndimage import find_objects, label

    return [
        [x[[part.start, part.stop - 1]] for part, x in zip(parts, nodes, strict=True)]
        for parts in find_objects(label(mask, np.ones((3,) * mask.ndim))[0])
        if min(part.stop - part.start for part in parts) > 2
    ]
