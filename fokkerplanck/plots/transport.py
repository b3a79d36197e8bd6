"""The picture of a transport map."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes

from fokkerplanck.plots.canvas import QUANTILES, bulk, canvas, literal, name_axes
from grids import Array, Grid


def plot_map(
    moves: Callable[[Sequence[Array]], Array],
    grid: Grid,
    marginals: Sequence[Array],
    ax: Axes | None,
) -> Axes:
    """`moves` gives T(x) − x, and `marginals` the masses of the source along each axis."""
    ax = canvas(ax)

    def quantiles(a: int, shares: Array) -> Array:
        return np.asarray(np.interp(shares, np.append(0, np.cumsum(marginals[a])), grid.edges[a]))

    name_axes(ax, grid.names)
    if grid.dimension == 1:
        x = np.linspace(*bulk(quantiles(0, QUANTILES)), 600)
        ax.plot(x, x + moves([x])[0])
        ax.set_ylabel(f"T({literal(grid.names[0])})")
        return ax
    shares = [np.linspace(0.04, 0.96, 9)] * 2 + [np.array([0.5])] * (grid.dimension - 2)
    points = [x.ravel() for x in np.meshgrid(*map(quantiles, range(grid.dimension), shares))]
    starts, arrows = np.array(points[:2]), moves(points)[:2]
    ax.quiver(*starts, *arrows, angles="xy", scale_units="xy", scale=1, color="0.6", width=0.003)
    ax.plot(*starts, ".", label="x")
    ax.plot(*(starts + arrows), ".", label="T(x)")
    ax.legend(fontsize="small")
    return ax
