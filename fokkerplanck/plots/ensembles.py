"""Pictures of particles."""

from collections.abc import Sequence

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes

from fokkerplanck.plots.canvas import canvas, literal
from grids import Array

MOST_TIMES = 6
MOST_POINTS = 2000


def plot_ensemble(times: Array, positions: Array, names: Sequence[str], ax: Axes | None) -> Axes:
    """`positions` (times, particles, d) at a few of the times; NaN marks a lost particle."""
    ax = canvas(ax)
    _, rows = np.unique(times, return_index=True)
    rows = rows[np.unique(np.linspace(0, len(rows) - 1, MOST_TIMES).round().astype(int))]
    colours = mpl.colormaps["viridis"](np.linspace(0, 0.85, len(rows)))
    for row, colour in zip(rows, colours, strict=True):
        alive = positions[row][~np.isnan(positions[row, :, 0])]
        label = f"t = {times[row]:.4g}"
        if len(names) > 1:
            x, y = alive[:MOST_POINTS, :2].T
            ax.plot(x, y, ".", color=colour, markersize=2.5, markeredgewidth=0, label=label)
            if len(x) and np.ptp(x) == np.ptp(y) == 0:  # all at one point, which would be lost
                ax.plot(x[0], y[0], "o", color=colour, markeredgecolor="white", zorder=3)
            continue
        lower, upper = np.quantile(alive, [0.0005, 0.9995]) if len(alive) else (0, 0)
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
    ax.set_xlabel(literal(names[0]))
    ax.set_ylabel(literal(names[1]) if len(names) > 1 else "density")
    ax.legend(markerscale=4, fontsize="small")
    return ax
