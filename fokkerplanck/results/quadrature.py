"""Adaptive quadrature on a line."""

from collections.abc import Callable

import numpy as np

from grids import Array


def integrals_between(function: Callable[[Array], Array], knots: Array) -> tuple[Array, float]:
    """Adaptive Boole's rule, which sees the ends of each interval, and the sum of its errors."""
    owners, low, high = np.arange(len(knots) - 1), knots[:-1], knots[1:]
    totals, error = np.zeros(len(owners)), 0.0
    while owners.size:
        x = low[:, None] + (high - low)[:, None] * np.linspace(0, 1, 5)
        values = np.broadcast_to(function(x), x.shape) * (high - low)[:, None]
        parts, misses = values @ [7, 32, 12, 32, 7] / 90, np.abs(values @ [1, -4, 6, -4, 1]) / 12
        done = (misses < 1e-12 + 1e-15 * np.abs(parts)) | (x[:, 1] == low) | (len(low) > 1e5)
        totals += np.bincount(owners[done], parts[done], len(totals))
        error += float(misses[done].sum())
        owners, middle = np.tile(owners[~done], 2), x[~done, 2]
        low, high = np.append(low[~done], middle), np.append(middle, high[~done])
    return totals, error
