"""The compiled loop of transport. Importing this module loads numba."""

import numba
import numpy as np

from grids import Array

_NEGLIGIBLE = 24.0  # terms this far below the largest, in the exponent, are left out


@numba.njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})  # type: ignore[untyped-decorator]
def _sum(row: Array, y: Array, x: float, top: float) -> float:
    """Σ exp(row − (x − y)²/2 − top), by a Padé approximant, which vectorises where exp does not."""
    total = 0.0
    for j in range(len(row)):
        z = min(max(row[j] - (x - y[j]) ** 2 / 2 - top, -32.0), 0.0) / 16
        s = z * z
        even, odd = 1680 + s * (180 + s), z * (840 + 20 * s)
        term = (even + odd) / (even - odd)
        term *= term
        term *= term
        term *= term
        total += term * term
    return total


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def soft_maxima(rows: Array, y: Array, x: Array) -> Array:
    """out[i, k] = log Σⱼ exp(rows[k, j] − (x[i] − y[j])²/2), for rising x and y.

    The largest term moves to the right with x, along a convex hull, and so do both ends of the
    window of terms that count. The cost is therefore linear in the length of a row.
    """
    out = np.full((len(x), len(rows)), -np.inf)
    hull, lasts = np.empty(len(y), np.intp), np.empty(len(x), np.intp)
    tops, takeovers = np.empty(len(x)), np.empty(len(y))
    for k in range(len(rows)):
        row, size = rows[k], 0
        for j in range(len(y)):
            if row[j] == -np.inf:
                continue
            place = -np.inf
            while size:
                m = hull[size - 1]
                place = (y[j] + y[m]) / 2 + (row[m] - row[j]) / (y[j] - y[m])
                if place > takeovers[size - 1]:
                    break
                size -= 1
            hull[size], takeovers[size] = j, place
            size += 1
        if not size:
            continue
        last = len(y) - 1
        for i in range(len(x) - 1, -1, -1):
            while size > 1 and takeovers[size - 1] > x[i]:
                size -= 1
            m = hull[size - 1]
            tops[i] = row[m] - (x[i] - y[m]) ** 2 / 2
            while last > m and row[last] - (x[i] - y[last]) ** 2 / 2 < tops[i] - _NEGLIGIBLE:
                last -= 1
            lasts[i] = last
        first = 0
        for i in range(len(x)):
            least = tops[i] - _NEGLIGIBLE
            while first < lasts[i] and row[first] - (x[i] - y[first]) ** 2 / 2 < least:
                first += 1
            total = _sum(row[first : lasts[i] + 1], y[first : lasts[i] + 1], x[i], tops[i])
            out[i, k] = tops[i] + np.log(max(total, 1.0))
    return out
