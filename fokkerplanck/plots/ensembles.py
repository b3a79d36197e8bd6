"""Pictures of particles."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from fokkerplanck.plots.canvas import (
    QUANTILES,
    bulk,
    canvas,
    literal,
    name_axes,
    some_times,
    time_colours,
    time_label,
)
from grids import Array, Grid

MOST_TIMES = 6
MOST_POINTS = 2000


def plot_ensemble(
    times: Array, positions: Array, names: Sequence[str], weight: float, ax: Axes | None
) -> Axes:
    """`positions` (times, particles, d) at a few of the times; NaN marks a lost particle."""
    ax = canvas(ax)
    rows = some_times(times, MOST_TIMES)
    for row, colour in zip(rows, time_colours(times[rows]), strict=True):
        alive = positions[row][~np.isnan(positions[row, :, 0])]
        label = time_label(times[row])
        if len(names) > 1:
            x, y = alive[:MOST_POINTS, :2].T
            ax.plot(x, y, ".", color=colour, markersize=2.5, markeredgewidth=0, label=label)
            if len(x) and np.ptp(x) == np.ptp(y) == 0:  # all at one point, which would be lost
                ax.plot(x[0], y[0], "o", color=colour, markeredgecolor="white", zorder=3)
            continue
        lower, upper = bulk(np.quantile(alive, QUANTILES)) if len(alive) else (0, 0)
        if upper - lower > 1e-12 * abs(upper):
            bins = int(np.clip(2 * len(alive) ** (1 / 3), 5, 100))
            counts, edges = np.histogram(alive, bins, (lower, upper))
            heights = counts * weight / np.diff(edges)
            ax.stairs(heights, edges, color=colour, linewidth=1.3, label=label)
        elif len(alive):
            ax.axvline(lower, color=colour, label=label)
        else:
            ax.plot([], [], color=colour, label=f"{label}: none left")
    name_axes(ax, names)
    ax.legend(markerscale=4, fontsize="small")
    return ax


def plot_histograms(times: Array, densities: Array, bins: Grid, ax: Axes | None) -> Axes:
    """`densities` (times, *cells) on the first axis of `bins`, at a few of the times."""
    ax = canvas(ax)
    rows, edges = some_times(times, MOST_TIMES), bins.edges[0]
    for row, colour in zip(rows, time_colours(times[rows]), strict=True):
        masses = (densities[row] * bins.volumes).reshape(len(edges) - 1, -1).sum(axis=1)
        ax.stairs(masses / np.diff(edges), edges, color=colour, label=time_label(times[row]))
    name_axes(ax, bins.names[:1])
    ax.legend(fontsize="small")
    return ax


def plot_means(
    times: Array, means: Mapping[str, Array], errors: Mapping[str, Array], ax: Axes | None
) -> Axes:
    """Curves against time, in bands of two standard errors."""
    ax, order = canvas(ax), np.argsort(times)
    lines = []
    for name, mean in means.items():
        lines += ax.plot(times[order], mean[order], marker="." if len(times) < 50 else "")
        if name in errors:
            low, high = (mean[order] + k * errors[name][order] for k in (-2, 2))
            ax.fill_between(times[order], low, high, color=lines[-1].get_color(), alpha=0.2, lw=0)
    ax.set_xlabel("t")
    ax.legend(lines, [literal(str(name)) for name in means], fontsize="small")
    return ax


def plot_distances(times: Array, distances: Array, ax: Axes | None) -> Axes:
    """Of the pairs (times, particles) that are left."""
    left = np.ma.masked_invalid(distances)
    curves = {"largest": left.max(axis=1), "root mean square": np.sqrt((left**2).mean(axis=1))}
    ax = plot_means(times, curves, {}, ax)
    ax.set(ylabel="distance within a pair", yscale="log" if (left > 0).any() else "linear")
    return ax
