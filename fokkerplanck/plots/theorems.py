"""Measured curves against their bounds."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes

from fokkerplanck.plots.canvas import canvas
from grids import Array


def plot_decays(
    times: Array, curves: Sequence[tuple[str, Array, Array, Array | None]], ax: Axes | None
) -> Axes:
    """Each curve is a name, values, errors and a bound. Values below their error are left out."""
    ax, order = canvas(ax), np.argsort(times)
    for name, values, errors, bound in curves:
        shown = np.where(np.isfinite(values) & (values > errors), values, np.nan)
        (line,) = ax.plot(times[order], shown[order], "o-", markersize=3, label=name)
        if bound is not None:
            ax.plot(times[order], bound[order], "--", color=line.get_color())
    if any(bound is not None for *_, bound in curves):
        ax.plot([], [], "--", color="0.4", label="bounds")
    ax.set(xlabel="t", ylabel="distance from the stationary law", yscale="log")
    ax.legend(fontsize="small")
    return ax


def plot_tail(sizes: Array, tail: Array, bounds: Mapping[str, Array], ax: Axes | None) -> Axes:
    ax, order = canvas(ax), np.argsort(sizes)
    ax.plot(sizes[order], np.where(tail > 0, tail, np.nan)[order], "o-", label="true")
    for name, bound in bounds.items():
        ax.plot(sizes[order], bound[order], "--", label=name)
    ax.set(xlabel="ε", ylabel="π(f ≥ E f + ε)", yscale="log")
    ax.legend(fontsize="small")
    return ax
