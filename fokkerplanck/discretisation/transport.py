"""Wide differences along one axis, for flows that noise barely smooths, or not at all.

With w cells on either side, the drift and the noise get central differences of order 2w. The
damping Δᵂᵀ|μ|Δᵂ, of order 2w − 1, removes the checkerboard mode that those would carry. The
stencil acts on functions, with rates that sum to zero, so its transpose conserves mass.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import cache

import numpy as np

from fokkerplanck.discretisation.jumps import Jumps, cells_along
from fokkerplanck.discretisation.landscape import Landscape
from grids import Array, GradedAxis, Grid


@cache
def second_difference(width: int) -> dict[int, float]:
    """The weight of the cell at each offset in the central second difference of order 2 × width."""
    middle = math.comb(2 * width, width)
    return {
        sign * k: -2 * (-1) ** k * math.comb(2 * width, width + k) / (middle * k**2)
        for k in range(1, width + 1)
        for sign in (1, -1)
    }


def transport(
    jumps: Jumps,
    landscape: Landscape,
    a: int,
    width: int,
    *,
    whole: bool = False,
    sinks: Mapping[int, str] | None = None,
    mirrors: Mapping[int, int] | None = None,
) -> None:
    """Add the drift along axis `a`; a `width` of 1 is first-order upwinding.

    `whole` adds the noise too. For each side (−1, 1), `sinks` may name the sink that takes what
    flows out, or `mirrors` the velocity axis that is flipped on reflection. Otherwise the side is
    closed.
    """
    axis = landscape.grid.axes[a]
    width = width if axis.size >= 2 * width else 1
    lengths = landscape.line(a, axis.volumes)
    spread = np.zeros(())
    if whole:
        assert isinstance(axis, GradedAxis)
        drift = landscape.dynamics.drift(landscape.points, landscape.t, landscape.steps)[a]
        drift = drift + landscape.diffusivities[a] * landscape.line(a, axis.crowding)
        spread = landscape.diffusivities[a] / lengths**2
    else:
        drift = landscape.velocity(a, axis.centres, axis.widths)
    speed = np.array(drift / lengths, ndmin=landscape.grid.dimension)
    damping = _damping(np.abs(speed), a, width, axis.periodic)
    for k, weight in second_difference(width).items():
        carried = weight * (k / 2) * speed
        rates = carried + weight * spread + damping[k]
        jumps.add(jumps.unit(a, k), rates)
        side = 1 if k > 0 else -1
        if axis.periodic:
            continue
        # The jumps that pass the end land on the mirror images of the same cells, reversed.
        cells = np.arange(abs(k)) + (axis.size - k) * (k > 0)
        origin, rate = cells_along(a, cells), rates.take(cells, a)
        if sinks and side in sinks:
            # Functions vanish where the flow leaves, so there their extension is odd.
            lost = 2 * carried.take(cells, a) * (side * speed.take(cells[[-(k > 0)]], a) > 0)
            jumps.drain(sinks[side], origin, lost)
            rate = rate - lost
        if mirrors and side in mirrors:
            target = [*cells_along(a, cells[::-1]), *[slice(None)] * (speed.ndim - a - 1)]
            target[mirrors[side]] = slice(None, None, -1)
            jumps.link(origin, tuple(target), rate)
            continue
        for row, (cell, image) in enumerate(zip(cells.tolist(), cells[::-1].tolist(), strict=True)):
            jumps.add_from(a, cell, image - cell, rate[cells_along(a, slice(row, row + 1))])


def unrippled(masses: Array, grid: Grid) -> Array:
    """Masses without the shortest waves, which wide differences would carry the wrong way.

    Their moments stay the same up to the ninth.
    """
    from scipy.ndimage import convolve1d

    kernel = np.array([-((-1) ** k) * math.comb(10, 5 + k) / 4**5 + (k == 0) for k in range(-5, 6)])
    masses = masses.reshape(grid.shape)
    for a, axis in list(enumerate(grid.axes)) * 4:
        masses = convolve1d(masses, kernel, a, mode="wrap" if axis.periodic else "reflect")
    return masses.ravel()


def _damping(size: Array, a: int, width: int, periodic: bool) -> dict[int, Array]:
    """For each offset, the rates of −Δᵂᵀ size Δᵂ, scaled as in an upwind stencil."""
    if width == 1:
        return dict.fromkeys((1, -1), size / 2)
    count = size.shape[a]
    # Window j holds the cells from j − width to j, and takes its size from the middle one.
    middles = size.take(
        np.arange(count + width) - width // 2, a, mode="wrap" if periodic else "clip"
    )
    windows = np.lib.stride_tricks.sliding_window_view(middles, width + 1, axis=a)
    row = np.array([(-1) ** k * math.comb(width, k) for k in range(width + 1)], dtype=float)
    padded, scale = np.pad(row, width), -1 / (width * math.comb(2 * width, width))
    offsets = list(second_difference(width))
    table = np.array([scale * row * padded[width - k : 2 * width + 1 - k] for k in offsets])
    return dict(zip(offsets, np.tensordot(table, windows, (1, -1)), strict=True))
