"""The picture of a localization process."""

import numpy as np
from matplotlib.axes import Axes

from fokkerplanck.plots.canvas import MOST_CURVES, canvas, literal
from grids import Array


def plot_means(times: Array, means: Array, name: str, ax: Axes | None) -> Axes:
    """The first coordinate of `means` (times, paths, d), on a clock that suits the times."""
    ax, order = canvas(ax), np.argsort(times)
    style = ".-" if len(times) < 20 else "-"
    ax.plot(times[order], means[order, :MOST_CURVES, 0], style, color="C0", linewidth=0.6)
    positive = times[times > 0]
    if positive.size and np.median(positive) < positive.max() / 8:
        ax.set_xscale("symlog", linthresh=positive.min())
    ax.margins(x=0)
    ax.set(xlabel="t", ylabel=literal(f"mean of {name}"))
    return ax
