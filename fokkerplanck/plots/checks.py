"""The picture of a cross-check."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from fokkerplanck.plots.canvas import canvas, literal

MOST_ROWS = 24


def plot_check(
    labels: Sequence[str], excesses: Sequence[float], title: str, ax: Axes | None
) -> Axes:
    """Signed differences over their allowances; NaN marks a row that was not checked."""
    ax = canvas(ax)
    values = np.array(excesses)
    shown = np.sort(np.argsort(-np.nan_to_num(np.abs(values), nan=-1), kind="stable")[:MOST_ROWS])
    if len(shown) < len(values):
        title += f"\nthe {len(shown)} worst rows"
    values, places = values[shown].clip(-1e3, 1e3), np.arange(len(shown))
    ax.axvspan(-1, 1, color="tab:green", alpha=0.12, linewidth=0)
    ax.axvline(0, color="0.6", linewidth=0.8)
    passed, failed = np.abs(values) <= 1, np.abs(values) > 1
    ax.plot(values[passed], places[passed], "o", color="tab:green")
    ax.plot(values[failed], places[failed], "X", color="tab:red", markersize=8)
    for place in places[np.isnan(values)]:
        ax.text(0, place, "not checked", color="0.4", ha="center", va="center", fontsize="small")
    reach = 1.3 * np.abs(values[failed]).max(initial=1.0)
    ax.set_yticks(places, [literal(labels[k]) for k in shown], fontsize="small")
    ax.set(xlim=(-reach, reach), ylim=(len(shown) - 0.5, -0.5))
    ax.set_xlabel("(particles − grid) / allowed difference")
    ax.set_title(title, fontsize="medium")
    return ax
