"""The compiled loops. Importing this module loads numba, so it is imported on first use."""

import numba
import numpy as np

from grids import Array

_BLOCK = 1024  # rows that stay in the first-level cache while every diagonal visits them


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def stencil_step(
    data: Array,
    offsets: Array,
    scale: float,
    shift: float,
    current: Array,
    previous: Array,
    following: Array,
    first: int,
    last: int,
) -> None:
    """Rows first:last of (scale × matrix + shift) @ current − previous, for a DIA matrix."""
    total = np.empty(_BLOCK)
    for start in range(first, last, _BLOCK):
        stop = min(start + _BLOCK, last)
        total[:] = 0.0
        for k in range(len(offsets)):
            low, high = max(start + offsets[k], 0), min(stop + offsets[k], len(current))
            if low < high:
                entries, values = data[k, low:high], current[low:high]
                part = total[low - offsets[k] - start :]
                for i in range(high - low):
                    part[i] += entries[i] * values[i]
        now, before, out = current[start:stop], previous[start:stop], following[start:stop]
        for i in range(stop - start):
            out[i] = scale * total[i] + shift * now[i] - before[i]


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def eliminate(
    rates: tuple[Array, Array, Array],
    leaks: Array,
    below: tuple[Array, Array],
    above: tuple[Array, Array],
) -> tuple[Array, Array, Array]:
    """Grassmann–Taksar–Heyman elimination, left-looking, on a known pattern of fill.

    Row k of the CSR triple `rates` holds the rates out of state k. A pivot is the sum of all
    that leaves its state, so nothing is ever subtracted. `leaks` is overwritten.
    """
    starts, targets, values = rates
    (low_starts, low_states), (up_starts, up_states) = below, above
    lower, upper = np.zeros(len(low_states)), np.zeros(len(up_states))
    pivots, row = np.zeros(len(leaks)), np.zeros(len(leaks))
    for k in range(len(leaks)):
        for p in range(starts[k], starts[k + 1]):
            row[targets[p]] = values[p]
        for p in range(up_starts[k], up_starts[k + 1]):
            j = up_states[p]
            upper[p], row[j] = row[j] / pivots[j], 0.0
            leaks[k] += upper[p] * leaks[j]
            for q in range(low_starts[j], low_starts[j + 1]):
                row[low_states[q]] += upper[p] * lower[q]
        row[k], pivots[k] = 0.0, leaks[k]
        for q in range(low_starts[k], low_starts[k + 1]):
            lower[q], row[low_states[q]] = row[low_states[q]], 0.0
            pivots[k] += lower[q]
    return lower, upper, pivots


@numba.njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def substitute(
    factors: tuple[Array, Array, Array],
    below: tuple[Array, Array],
    above: tuple[Array, Array],
    x: Array,
    backward: bool,
) -> None:
    """Solve in place with the factors of `eliminate`, for masses or (`backward`) functions."""
    lower, upper, pivots = factors
    (low_starts, low_states), (up_starts, up_states) = below, above
    for k in range(len(x)):
        if backward:
            for p in range(up_starts[k], up_starts[k + 1]):
                x[k] += upper[p] * x[up_states[p]]
        else:
            x[k] /= pivots[k]
            for q in range(low_starts[k], low_starts[k + 1]):
                x[low_states[q]] += lower[q] * x[k]
    for k in range(len(x) - 1, -1, -1):
        if backward:
            for q in range(low_starts[k], low_starts[k + 1]):
                x[k] += lower[q] * x[low_states[q]]
            x[k] /= pivots[k]
        else:
            for p in range(up_starts[k], up_starts[k + 1]):
                x[up_states[p]] += upper[p] * x[k]
