"""Pictures of functions and of vector fields."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fokkerplanck.plots.canvas import (
    MOST_CURVES,
    canvas,
    literal,
    name_axes,
    some_times,
    time_colours,
    time_key,
    time_label,
)
from grids import Array, Box, lattice

Function = Callable[..., Any]


def plot_field(function: Function, region: Box, label: str, ax: Axes | None) -> Axes:
    """A curve in 1D, and otherwise a colour map of the first two axes."""
    ax = canvas(ax)
    nodes, points = _section(region, 2001 if region.dimension == 1 else 301, ax)
    values = np.asarray(function(*points))
    turning = np.iscomplexobj(values) and bool(values.imag.any())
    if region.dimension == 1:
        ax.plot(nodes[0], values.real, label="real part" if turning else None)
        if turning:
            ax.plot(nodes[0], values.imag, "--", label="imaginary part")
            ax.legend(fontsize="small")
        _frame_curves(ax, np.array([values.real, values.imag][: 1 + turning]))
    else:
        low, high = _extent(values.real)
        reach = max(-low, high)
        signed = min(-low, high) > 1e-3 * reach
        style = ("RdBu_r", -reach, reach) if signed else ("viridis", low, high)
        options: dict[str, Any] = dict(zip(("cmap", "vmin", "vmax"), style, strict=True))
        mesh = ax.pcolormesh(*nodes, values.real.T, rasterized=True, **options)
        ax.figure.colorbar(mesh, ax=ax, label=literal("real part of " * turning + label))
    name_axes(ax, region.names, label)
    return ax


def plot_curves(
    functions: Sequence[Function], times: Array, region: Box, label: str, ax: Axes | None
) -> Axes:
    """One function of one coordinate for each time."""
    ax = canvas(ax)
    rows, x = some_times(times, MOST_CURVES), np.linspace(*region.bounds[0], 2001)
    curves = np.array([functions[row](x) for row in rows])
    for time, values, colour in zip(times[rows], curves, time_colours(times[rows]), strict=True):
        ax.plot(x, values, color=colour, label=time_label(time))
    _frame_curves(ax, curves)
    time_key(ax, times[rows])
    name_axes(ax, region.names, label)
    return ax


def plot_streams(
    components: Sequence[Function], region: Box, ax: Axes | None, noise: float = 0.0
) -> Axes:
    """Stream lines over a map of the size of the flow. Flow up to `noise` is not drawn."""
    ax = canvas(ax)
    nodes, points = _section(region, 201, ax)
    flows = np.array([component(*points) for component in components])
    shown = _strong(flows, region, noise, 1e-2)
    if shown.any():
        # Close in on where the flow is.
        ends = [x[shown.any(axis=1 - a)][[0, -1]] for a, x in enumerate(nodes)]
        margins = [(x[1] - x[0]) * np.array([-6, 6]) for x in nodes]
        bounds = dict(zip(region.names, region.bounds, strict=True))
        for name, pair, margin in zip(region.names, ends, margins, strict=False):
            bounds[name] = tuple(np.clip(pair + margin, *bounds[name]))
        region = Box(bounds)
        nodes, points = _section(region, 201, ax)
        flows = np.array([component(*points) for component in components])
        shown = _strong(flows, region, noise, 1e-2)
    size = np.hypot(*flows) * (np.hypot(*flows) > noise)
    top = _extent(size)[1] or 1.0
    mesh = ax.pcolormesh(*nodes, size.T, cmap="Blues", vmin=0, vmax=top, rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label="size of the current")
    if shown.any():
        u, v = (np.ma.masked_array(flow, ~shown).T for flow in flows)
        ax.streamplot(nodes[0], nodes[1], u, v, color="0.15", linewidth=0.7, arrowsize=0.9)
    else:
        ax.text(0.5, 0.5, "no current", transform=ax.transAxes, ha="center", color="0.4")
    ax.set(xlim=region.bounds[0], ylim=region.bounds[1])
    name_axes(ax, region.names)
    return ax


def _strong(flows: Array, region: Box, noise: float, share: float) -> Array:
    """Where the flow, in widths of the picture, is at least `share` of its usual peak."""
    pace = np.hypot(*(flows.T / np.ptp(region.bounds[:2], axis=1)).T)
    return np.asarray((pace > share * _extent(pace)[1]) & (np.hypot(*flows) > noise))


def _section(region: Box, count: int, ax: Axes) -> tuple[list[Array], list[Any]]:
    """Points on the first two axes, at the middle of the others, which the title names."""
    nodes = [np.linspace(*pair, count) for pair in region.bounds[:2]]
    # Rounded, so that the middle of a nearly symmetric region is 0.
    middles = [
        np.round((low + high) / 2, 1 - int(np.floor(np.log10(high - low)))) + 0.0
        for low, high in region.bounds[2:]
    ]
    middles = [np.clip(x, *pair) for x, pair in zip(middles, region.bounds[2:], strict=True)]
    if middles:
        fixed = (f"{name} = {x:g}" for name, x in zip(region.names[2:], middles, strict=True))
        ax.set_title(literal("at " + ", ".join(fixed)), fontsize="medium")
    return nodes, [*lattice(nodes), *middles]


def _extent(values: Array) -> tuple[float, float]:
    """The least and the largest value, but for those that diverge at a singular end."""
    inner = values[..., 2:-2] if values.ndim == 1 else values[1:-1, 1:-1]
    if np.abs(values).max() > 1e3 * np.abs(inner).max():
        values = inner
    return float(values.min()), float(values.max())


def _frame_curves(ax: Axes, curves: Array) -> None:
    """Keep a divergence from flattening a curve, and rounding from making a constant wiggle."""
    extents = np.array([_extent(curve) for curve in curves])
    low, high = extents.min(), extents.max()
    if high - low < 1e-5 * abs(high):
        ax.set_ylim(min(1.2 * high, 0), max(1.2 * high, 0))
    elif (low, high) != (curves.min(), curves.max()):
        ax.set_ylim(low - (high - low) / 20, high + (high - low) / 20)
    ax.margins(x=0)
