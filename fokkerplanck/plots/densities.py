"""Pictures of densities and of runs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
from matplotlib.axes import Axes

from fokkerplanck.plots.canvas import (
    MOST_CURVES,
    QUANTILES,
    bulk,
    canvas,
    literal,
    name_axes,
    some_times,
    time_colours,
    time_key,
    time_label,
)
from grids import Array, Box, Grid, lattice

MOST_CONTOURS = 6
_HELD = (0.9, 0.5)  # the shares of the mass inside the contours of a run


class Law(Protocol):
    """What is needed of a `Density`."""

    @property
    def domain(self) -> Box: ...
    @property
    def grid(self) -> Grid: ...
    @property
    def cell_masses(self) -> Array: ...
    @property
    def profile(self) -> Any: ...
    def pdf(self, *coordinates: Any) -> Any: ...
    def marginal(self, *names: str) -> Law: ...


def plot_density(density: Law, ax: Axes | None) -> Axes:
    """A curve in 1D, a colour map in 2D, and above that the marginal of each axis."""
    ax, names = canvas(ax), density.domain.names
    if len(names) == 1:
        _curves(ax, [density], [None], [None])
        name_axes(ax, names)
    elif len(names) == 2:
        _colour_map(ax, density)
        name_axes(ax, names)
    else:
        _marginals(ax, [density.marginal(name) for name in names], names)
    return ax


def plot_run(densities: Sequence[Law], times: Array, ax: Axes | None) -> Axes:
    """In 1D a curve for each time. Above that, contours in the first two axes at a few times."""
    if not len(densities):
        raise ValueError("this run has no times to plot")
    ax, names = canvas(ax), densities[0].domain.names
    rows = some_times(times, MOST_CURVES if len(names) == 1 else MOST_CONTOURS)
    colours, labels = list(time_colours(times[rows])), list(map(time_label, times[rows]))
    if len(names) == 1:
        _curves(ax, [densities[row] for row in rows], colours, labels)
    else:
        _contours(ax, [densities[row].marginal(*names[:2]) for row in rows], colours, labels)
    time_key(ax, times[rows])
    name_axes(ax, names)
    return ax


def _curves(ax: Axes, laws: list[Law], colours: Sequence[Any], labels: Sequence[Any]) -> None:
    low, high = window(laws, 0)
    peaks = []
    for law, colour, label in zip(laws, colours, labels, strict=True):
        if law.profile.atom:
            ax.axvline(law.profile.atom[0], color=colour, label=label)
            continue
        x = _nodes(law, 0, low, high, 600)
        values = law.pdf(x)
        ax.plot(x, np.where(np.isfinite(values), values, np.nan), color=colour, label=label)
        peaks.append(peak(law, [x], values))
    ax.set(xlim=(low, high), ylim=(0, 1.05 * ceiling(peaks) or 1))


def ceiling(peaks: Sequence[float]) -> float:
    """The height to show. A narrow early peak may run off the top: it would flatten the rest."""
    top, usual = (max(peaks), float(np.median(peaks))) if peaks else (0.0, 0.0)
    return 6 * usual if top > 12 * usual > 1e-2 * top else top


def _marginals(ax: Axes, laws: list[Law], names: Sequence[str]) -> None:
    """On one pair of axes if their scales allow it, and otherwise in a panel each."""
    count, narrowest = len(laws), min(np.ptp(window([law], 0)) for law in laws)
    if np.ptp(window(laws, 0)) < 10 * narrowest:
        _curves(ax, laws, [f"C{a}" for a in range(count)], names)
        ax.legend(ax.lines[-count:], map(literal, names), fontsize="small")
        name_axes(ax, [", ".join(names)], "marginal density")
        return
    ax.set_axis_off()
    for a, (law, name) in enumerate(zip(laws, names, strict=True)):
        panel = ax.inset_axes((0, 1 - (a + 0.6) / count, 1, 0.6 / count))
        _curves(panel, [law], [f"C{a}"], [None])
        name_axes(panel, [name])


def _colour_map(ax: Axes, law: Law) -> None:
    windows = [window([law], a) for a in (0, 1)]
    if law.profile.atom:
        ax.plot(*law.profile.atom, "o")
    else:
        nodes = [_nodes(law, a, *pair, 200) for a, pair in enumerate(windows)]
        values = law.pdf(*lattice(nodes))
        top = peak(law, nodes, values) or 1.0
        mesh = ax.pcolormesh(*nodes, values.clip(0, top).T, vmin=0, vmax=top, rasterized=True)
        extend = "max" if values.max() > top else "neither"
        ax.figure.colorbar(mesh, ax=ax, label="density", extend=extend)
    ax.set(xlim=windows[0], ylim=windows[1])


def _contours(ax: Axes, laws: list[Law], colours: Sequence[Any], labels: Sequence[str]) -> None:
    windows = [window(laws, a) for a in (0, 1)]
    for law, colour, label in zip(laws, colours, labels, strict=True):
        if law.profile.atom:
            ax.plot(*law.profile.atom, "o", color=colour, label=label)
            continue
        nodes = [_nodes(law, a, *pair, 150) for a, pair in enumerate(windows)]
        values = np.nan_to_num(law.pdf(*lattice(nodes)), posinf=0.0)
        order = np.argsort(-values, axis=None)
        masses = np.cumsum((values * np.outer(*map(np.gradient, nodes))).flat[order])
        if np.ptp(values) <= 1e-4 * values.max():
            label += ": uniform" if values.any() else ": none left"
        else:
            levels = values.flat[order[np.searchsorted(masses, np.multiply(_HELD, masses[-1]))]]
            ax.contour(*nodes, values.T, np.unique(levels), colors=[colour], linewidths=[0.7, 1.6])
        ax.plot([], [], color=colour, label=label)
    ax.set(xlim=windows[0], ylim=windows[1])
    ax.set_title("contours round 50% and 90% of the mass", fontsize="medium")


def _bulk(law: Law, a: int) -> tuple[float, float]:
    if law.profile.atom:
        return law.profile.atom[a], law.profile.atom[a]
    edges = law.grid.edges[a]
    masses = np.moveaxis(law.cell_masses, a, 0).reshape(len(edges) - 1, -1).sum(axis=1)
    if not masses.any():
        return np.inf, -np.inf
    quantiles = np.interp(QUANTILES * masses.sum(), np.append(0, np.cumsum(masses)), edges)
    low, high = bulk(quantiles)
    # A light peak far out is no tail: it would show beside the others.
    tall = masses / np.diff(edges) > 0.05 * masses.sum() / (quantiles[2] - quantiles[1])
    return edges[:-1][tall].min(initial=low), edges[1:][tall].max(initial=high)


def window(laws: list[Law], a: int) -> tuple[float, float]:
    """The part of an axis that shows the mass of all the laws, and any wall near it."""
    pairs = np.array([_bulk(law, a) for law in laws])
    low, high = pairs[:, 0].min(), pairs[:, 1].max()
    if low > high:
        return laws[0].grid.box.bounds[a]
    width = (high - low) or abs(low) or 1.0
    bounds = np.array([law.domain.bounds[a] for law in laws])
    lower, upper = bounds[:, 0].min(), bounds[:, 1].max()
    return (
        float(lower if low - lower < width / 3 else low - width / 20),
        float(upper if upper - high < width / 3 else high + width / 20),
    )


def _nodes(law: Law, a: int, low: float, high: float, count: int) -> Array:
    """Points over the whole window, and as many again where this law has its mass."""
    first, last = np.clip(_bulk(law, a), low, high)
    x = np.union1d(np.linspace(low, high, count), np.linspace(first, last, count))
    return np.asarray(x[np.append(True, np.diff(x) > 1e-9 * (high - low))])


def peak(law: Law, nodes: list[Array], values: Array) -> float:
    """The largest value, but for the last 1% of an axis at whose end the density diverges."""
    kept = np.isfinite(values)
    for axis, x in zip(law.grid.axes, lattice(nodes), strict=True):
        for end, power in zip(axis.edges[[0, -1]], axis.powers, strict=True):
            if power is not None and power < 0:
                kept &= np.abs(x - end) > np.ptp(x) / 100
    return float(values[kept].max(initial=0.0))
