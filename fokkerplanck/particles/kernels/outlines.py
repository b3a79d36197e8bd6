"""The signed distance from the "edge" of a mesh, read from a flat array."""

import math

import numpy as np

from fokkerplanck.particles.kernels.native import inner
from grids import Array, Mesh

TILES = 64  # along each axis


def flattened(mesh: Mesh) -> Array:
    """The corner and the size of a tile, where each tile's faces begin, and those faces.

    A tile lists every face that can be the nearest to a point in it, as a start and a run.
    """
    start, end = mesh.vertices[:, mesh.faces[:, mesh.walls["edge"]]].transpose(1, 2, 0)
    run, corner = end - start, np.array(mesh.box.bounds)[:, 0]
    size = np.ptp(mesh.box.bounds, axis=1) / TILES
    lists: list[Array] = []
    for column in corner + size * (np.moveaxis(np.indices((TILES, TILES)), 0, -1) + 0.5):
        offset = column[:, None] - start
        share = ((offset * run).sum(axis=2) / (run**2).sum(axis=1)).clip(0, 1)
        distance = np.linalg.norm(offset - share[..., None] * run, axis=2)
        lists += map(np.flatnonzero, distance <= distance.min(axis=1)[:, None] + np.hypot(*size))
    firsts = 5 + TILES**2 + 4 * np.cumsum([0, *map(len, lists)])
    return np.concatenate([corner, size, firsts, np.hstack([start, run])[np.hstack(lists)].ravel()])


@inner
def outline(data: Array, first: float, x: float, y: float, z: float, along: float) -> float:
    """Like `splines.spline`. The inside is on the left of every face."""
    at, tile = int(first), 0
    for axis, place in enumerate((x, y)):
        steps = (place - data[at + axis]) / data[at + 2 + axis]
        tile = tile * TILES + (int(min(steps, TILES - 1)) if steps > 0 else 0)
    least, side, slope = math.inf, 0.0, 0.0
    for face in range(at + int(data[at + 4 + tile]), at + int(data[at + 5 + tile]), 4):
        u, w, a, b = x - data[face], y - data[face + 1], data[face + 2], data[face + 3]
        square = a * a + b * b
        share = min(max((u * a + w * b) / square, 0.0), 1.0)
        u, w = u - share * a, w - share * b
        distance = u * u + w * w
        if distance > least * (1 + 1e-9):
            continue
        left = (a * w - b * u) / math.sqrt(square)
        # Two faces are equally near their common vertex. The one that looks at the point decides.
        if distance < least * (1 - 1e-9) or abs(left) > abs(side):
            least, side = distance, left
            slope = (-b if along == 0 else a) / math.sqrt(square)
            if not 0 < share < 1 and distance > 0:
                slope = (u if along == 0 else w) / math.copysign(math.sqrt(distance), left)
    return math.copysign(math.sqrt(least), side) if along < 0 else slope
