"""Two-point fluxes along one axis, and the flux through its walls."""

from __future__ import annotations

import numpy as np

from fokkerplanck.discretisation.jumps import Jumps, cells_along
from fokkerplanck.discretisation.landscape import Landscape, natural, pick
from grids import Array, GradedAxis


def bernoulli(rise: Array) -> tuple[Array, Array]:
    """B(−δ) and B(δ), with B(δ) = δ/(eᵟ − 1): the weights of the jump ahead and back."""
    size = np.maximum(np.abs(rise), 1e-300)
    with np.errstate(over="ignore"):
        uphill = size / np.expm1(size)
    return uphill + np.maximum(rise, 0), uphill - np.minimum(rise, 0)


def fitted_flux(jumps: Jumps, landscape: Landscape, a: int) -> None:
    """Scharfetter–Gummel: exact for a constant flux where W is linear between the centres."""
    axis = landscape.grid.axes[a]
    here, there, gaps = _neighbours(landscape, a)
    spread = landscape.diffusivities[a]
    if landscape.reversible:
        logs = landscape.log_density + np.log(spread) if spread.size > 1 else landscape.log_density
        rises = logs[cells_along(a, there)] - logs[cells_along(a, here)]
    else:
        rises = landscape.rises(a, 2)
    plain = rises
    if axis.powers != (None, None):
        y, stretch = natural(axis, axis.centres)
        gaps, spread = np.diff(y), spread / landscape.line(a, stretch)
        rises = rises - landscape.line(a, np.diff(np.log(stretch)))
    ahead, back = (weight / landscape.line(a, gaps) for weight in bernoulli(rises))
    ahead, back = ahead * pick(spread, a, here), back * pick(spread, a, there)
    if axis.seams:
        # Either half cell is smooth on its own; their resistances add.
        faces = np.array(axis.seams)
        left, right = faces - 1, faces % axis.size
        first, second = _half_cell(landscape, a, left, 1)[0], _half_cell(landscape, a, right, -1)[0]
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            ratio = np.exp(pick(plain, a, left).clip(-700, 700))
            onward = pick(landscape.diffusivities[a], a, left) / (first + second / ratio)
            home = pick(landscape.diffusivities[a], a, right) / (second + first * ratio)
        ahead[cells_along(a, left)], back[cells_along(a, left)] = onward, home
    _add_face_fluxes(jumps, a, ahead, back)


def plain_flux(jumps: Jumps, landscape: Landscape, a: int, drift: str) -> None:
    """J = μp − ∂(Dp), with the drift "central", "upwind", or left out ("none")."""
    axis = landscape.grid.axes[a]
    here, there, gaps = _neighbours(landscape, a)
    spread = landscape.diffusivities[a]
    ahead, back = (pick(spread, a, cells) / landscape.line(a, gaps) for cells in (here, there))
    if drift != "none":
        faces = axis.edges[1 : len(gaps) + 1].copy()
        # The mean of both sides, where the drift may jump.
        nudge = gaps * 1e-9 * np.isin(np.arange(1, len(gaps) + 1), axis.seams)
        speed = landscape.velocity(a, faces - nudge, gaps)
        if axis.seams:
            faces[faces == axis.edges[-1]] = axis.edges[0]
            speed = (speed + landscape.velocity(a, faces + nudge, gaps)) / 2
        if drift == "central":
            share = landscape.line(a, (axis.edges[1 : len(gaps) + 1] - axis.centres[here]) / gaps)
            ahead, back = ahead + speed * (1 - share), back - speed * share
        else:
            ahead, back = ahead + np.maximum(speed, 0), back - np.minimum(speed, 0)
    _add_face_fluxes(jumps, a, ahead, back)


def wall_rates(landscape: Landscape, a: int, side: int, speed: float, fitted: bool) -> Array:
    """The rate out of the outermost cells when the outward flux is `speed` × p at the wall."""
    axis = landscape.grid.axes[a]
    cell = np.array([0 if side < 0 else axis.size - 1])
    spread = pick(landscape.diffusivities[a], a, cell)
    if axis.powers[side > 0] is not None:
        # The resistance of a power law out to the wall; if it is infinite, nothing gets there.
        y, stretch = natural(axis, axis.centres[np.array([cell[0], cell[0] - side])])
        rise = side * pick(landscape.rises(a, 2), a, cell - (side > 0))
        exponent = (rise - np.log(stretch[0] / stretch[1])) / abs(y[1] - y[0])
        return np.asarray(spread / stretch[0] * np.maximum(exponent, 0) / axis.volumes[cell])
    face = axis.edges[cell + (side > 0)]
    if fitted:
        resistance, rise = _half_cell(landscape, a, cell, side)
    else:
        spread, gap = np.maximum(spread, 1e-200), np.abs(face - axis.centres[cell])
        rise = landscape.velocity(a, axis.centres[cell], gap) * (side * gap / spread)
        with np.errstate(divide="ignore"):
            resistance = gap / bernoulli(rise)[0]
    if speed < np.inf:
        at_wall = landscape.dynamics.diffusivities(landscape.at(a, face), landscape.t)[a]
        resistance = resistance + np.exp(np.minimum(-rise, 700)) * at_wall / speed
    return np.asarray(spread / resistance * (face**axis.curvature / axis.volumes[cell]))


def _half_cell(landscape: Landscape, a: int, cells: Array, side: int) -> tuple[Array, Array]:
    """The resistance to Dp between centres and their faces on one side, and the rise of W."""
    axis = landscape.grid.axes[a]
    rise = fitted = landscape.to_face(a, cells, side, 2)[0]
    gap = np.abs(axis.edges[cells + (side > 0)] - axis.centres[cells])
    if isinstance(axis, GradedAxis):
        # Half the way to a mirror cell, found by extrapolation, keeps the error even in h.
        level, inner = landscape.level(a), cells - side
        inward = pick(level, a, inner) - pick(level, a, cells)
        inward = inward + landscape.climb(a, axis.centres[cells], axis.centres[inner], 2)
        fitted = rise + (rise / 3 + inward / 6).clip(-0.2, 0.2)
        gap = gap * 4 / 3 - np.abs(axis.centres[inner] - axis.centres[cells]) / 6
    with np.errstate(divide="ignore", over="ignore"):
        return landscape.line(a, gap) / bernoulli(fitted)[0], rise


def _neighbours(landscape: Landscape, a: int) -> tuple[slice, slice | Array, Array]:
    """The cells before and after each face that has two, and the distance between them."""
    axis = landscape.grid.axes[a]
    gaps = axis.centres[1:] - axis.centres[:-1]
    if not axis.periodic:
        return slice(-1), slice(1, None), gaps
    across = axis.edges[-1] - axis.centres[-1] + axis.centres[0] - axis.edges[0]
    return slice(None), np.arange(1, axis.size + 1) % axis.size, np.append(gaps, across)


def _add_face_fluxes(jumps: Jumps, a: int, ahead: Array, back: Array) -> None:
    """Add the flux ahead × p(before) − back × p(after) through each face."""
    axis = jumps.grid.axes[a]
    volumes = axis.volumes.reshape((-1,) + (1,) * (ahead.ndim - a - 1))
    for step, flux in ((1, ahead), (-1, back)):
        rates = np.zeros((*flux.shape[:a], axis.size, *flux.shape[a + 1 :]))
        if axis.periodic:
            rates += flux if step > 0 else np.roll(flux, 1, a)
        else:
            rates[cells_along(a, slice(-1) if step > 0 else slice(1, None))] = flux
        rates /= volumes
        if axis.curvature:
            rates *= (axis.edges[1:] if step > 0 else axis.edges[:-1]).reshape(
                volumes.shape
            ) ** axis.curvature
        jumps.add(jumps.unit(a, step), rates)
