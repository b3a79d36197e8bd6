"""Pictures of particles."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from fokkerplanck.plots.canvas import (
    QUANTILES,
    bulk,
    canvas,
    name_axes,
    some_times,
    time_colours,
    time_label,
)
from grids import Array

MOST_TIMES = 6
MOST_POINTS = 2000


def plot_ensemble(times: Array, positions: Array, names: Sequence[str], ax: Axes | None) -> Axes:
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
            # Over all particles, so that the area is the fraction that is left.
            heights = counts / np.diff(edges) / positions.shape[1]
            ax.stairs(heights, edges, color=colour, linewidth=1.3, label=label)
        elif len(alive):
            ax.axvline(lower, color=colour, label=label)
        else:
            ax.plot([], [], color=colour, label=f"{label}: none left")
    name_axes(ax, names)
    ax.legend(markerscale=4, fontsize="small")
    return ax
