"""Drift along one axis to fifth order, for flows that noise barely smooths, or not at all.

The stencil is the sixth-order central difference plus the damping |μ|/(60h) Δ₃ᵀΔ₃, which
removes the checkerboard mode of central differences. It acts on functions, with rates that sum
to zero, so its transpose conserves mass.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from fokkerplanck.discretisation.jumps import Jumps, cells_along
from fokkerplanck.discretisation.landscape import Landscape

# The rate of a jump by k cells downstream, in units of speed over cell width.
_FIFTH = {-2: 3 / 60, -1: -30 / 60, 1: 1.0, 2: -15 / 60, 3: 2 / 60}
_FIRST = {1: 1.0}


def transport(
    jumps: Jumps,
    landscape: Landscape,
    a: int,
    monotone: bool,
    sinks: dict[int, str],
    mirrors: dict[int, int],
) -> None:
    """Add the drift along axis `a`.

    For each side (−1, 1), `sinks` may name the sink that takes what flows out, or `mirrors` the
    velocity axis that is flipped on reflection. Otherwise the side is closed.
    """
    axis = landscape.grid.axes[a]
    n = axis.size
    speed = landscape.velocity(a, axis.centres, axis.widths) / landscape.line(a, axis.widths)
    stencil = _FIRST if monotone or n < 6 else _FIFTH
    size = np.abs(speed)
    if stencil is _FIFTH and speed.shape[a] > 1:
        # Where the drift changes sign along the axis, a kink in the damping would cost its order.
        slope = np.gradient(speed, axis=a) * (n / 12)
        size = np.sqrt(
            speed**2
            + (slope**2).mean(axis=a, keepdims=True)
            * np.exp(-(speed**2) / np.maximum((slope**2).mean(axis=a, keepdims=True), 1e-300))
        )
    moving = {1: (size + speed) / 2, -1: (size - speed) / 2}
    for k in sorted({sign * step for step in stencil for sign in (1, -1)}):
        jumps.add(jumps.unit(a, k), sum(stencil.get(k * s, 0) * moving[s] for s in (1, -1)))
    if axis.periodic:
        return
    for direction, step in ((s, k) for s in (1, -1) for k in stencil):
        side = direction * int(np.sign(step))
        for depth in range(abs(step)):
            # From `depth` cells inside, the jump lands on the mirror image of cell `image`.
            cell, image = (_inward(n, side, k) for k in (depth, abs(step) - depth - 1))
            origin = cells_along(a, [cell])
            rates = stencil[step] * np.take(moving[direction], [cell], a)
            target: list[Any] = [*cells_along(a, [image]), *[slice(None)] * (speed.ndim - a - 1)]
            if side in mirrors:
                target[mirrors[side]] = slice(None, None, -1)
            if side in sinks and step > 0:
                # Functions vanish where the flow leaves: their extension is odd.
                jumps.drain(sinks[side], origin, rates * (1 if stencil is _FIRST else 2))
                rates = rates * (0 if stencil is _FIRST else -1)
            elif side in sinks:
                # Where the flow enters, nothing is imposed: extend by a straight line.
                beyond = abs(step) - depth
                jumps.link(origin, cells_along(a, [_inward(n, side, 1)]), -beyond * rates)
                target[a], rates = [_inward(n, side, 0)], rates * (1 + beyond)
            jumps.link(origin, tuple(target), rates)


def _inward(size: int, side: int, depth: int) -> int:
    return depth if side < 0 else size - 1 - depth
