"""What all plots share."""

from collections.abc import Sequence

import matplotlib as mpl
import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, Normalize

from grids import Array

LEGEND_TIMES = 8  # more times than this get a colour bar
MOST_CURVES = 40
QUANTILES = np.array([0.0005, 0.1, 0.9, 0.9995])
_TIME_COLOURS = ListedColormap(mpl.colormaps["viridis"](np.linspace(0, 0.85, 256)))


def canvas(ax: Axes | None) -> Axes:
    """The given axes, or those of a new figure."""
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def literal(text: str) -> str:
    """A user's text, escaped so that matplotlib does not read it as a formula."""
    return text.replace("$", r"\$")


def name_axes(ax: Axes, names: Sequence[str], quantity: str = "density") -> None:
    """The first two coordinates or, if there is only one, that and the quantity drawn."""
    ax.set_xlabel(literal(names[0]))
    ax.set_ylabel(literal(names[1] if len(names) > 1 else quantity))


def bulk(quantiles: Array) -> tuple[float, float]:
    """The interval to show, from a law's `QUANTILES`. Heavy tails must not squeeze the rest."""
    least, low, high, most = quantiles
    reach = 2 * (high - low) if most - least > 25 * (high - low) else np.inf
    return float(max(least, low - reach)), float(min(most, high + reach))


def some_times(times: Array, most: int) -> Array:
    """The indices of at most `most` distinct times, rising, with the first and the last."""
    rows = np.unique(times, return_index=True)[1]
    picked = np.linspace(0, len(rows) - 1, most).round().astype(int)
    return np.asarray(rows[np.unique(picked)])


def time_colours(times: Array) -> Array:
    """A colour for each of the rising `times`, which `time_key` explains."""
    if len(times) <= LEGEND_TIMES:
        return np.asarray(_TIME_COLOURS(np.linspace(0, 1, len(times))))
    return np.asarray(_TIME_COLOURS(_time_scale(times)(times)))


def time_label(time: float) -> str:
    return f"t = {time:.4g}"


def time_key(ax: Axes, times: Array) -> None:
    """A legend of what was drawn with a `time_label`, or a colour bar for many times."""
    if len(times) <= LEGEND_TIMES:
        ax.legend(fontsize="small")
    else:
        ax.figure.colorbar(ScalarMappable(_time_scale(times), _TIME_COLOURS), ax=ax, label="t")


def _time_scale(times: Array) -> Normalize:
    crowded = times[0] > 0 and np.median(times) < times[-1] / 8
    return (LogNorm if crowded else Normalize)(times[0], times[-1])
