"""The picture of a first passage."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes

from fokkerplanck.plots.canvas import canvas, literal
from grids import Array


def plot_passage(
    times: Array, densities: Mapping[str, Array], survival: Array, ax: Axes | None
) -> Axes:
    ax, right = (ax := canvas(ax)), ax.twinx()
    times, rows = np.unique(times, return_index=True)
    marker = "o" if len(times) < 12 else ""
    lines = [
        ax.plot(times, density[rows], marker=marker, label=literal(f"exit by {wall}"))[0]
        for wall, density in densities.items()
    ]
    lines += right.plot(times, survival[rows], "--", marker=marker, color="0.5", label="survival")
    if times[0] > 0 and np.median(times) < times[-1] / 30:
        ax.set_xscale("log")
    ax.set(xlabel="t", ylabel="density of the passage time", ylim=(0, None))
    right.set(ylabel="survival", ylim=(0, None))
    right.legend(handles=lines, fontsize="small")
    return ax
