"""The walls and sets of a field, drawn over its picture."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes

from fokkerplanck.plots.fields import _section
from grids import Array, Box

Mask = Callable[[Sequence[Array]], Array]


def draw_boundaries(ax: Axes, region: Box, domain: Mask, sets: Sequence[Mask]) -> Axes:
    """Blank what is beyond a curved wall, and shade or outline each set."""
    nodes, points = _section(region, 601, ax)
    limits = ax.get_xlim(), ax.get_ylim()
    for k, holds in enumerate([lambda x: ~domain(x), *sets]):
        mask = np.broadcast_to(holds(points), tuple(map(len, nodes))).T
        if region.dimension == 1:
            style = {"color": "0.9" if k else "white", "zorder": 0 if k else 2.2, "linewidth": 0}
            ax.fill_between(nodes[0], *limits[1], where=mask, **style)  # type: ignore[arg-type]
        elif mask.any() and k:
            ax.contour(*nodes, mask, [0.5], colors="crimson", linewidths=1)
        elif mask.any():
            ax.contourf(*nodes, mask, [0.5, 2], colors="white", zorder=2.2)
    ax.set(xlim=limits[0], ylim=limits[1])
    return ax
