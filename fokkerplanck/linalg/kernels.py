"""The compiled loops. Importing this module loads numba, so it is imported on first use."""

import numba
import numpy as np

from grids import Array

_BLOCK = 1024  # rows that stay in the first-level cache while every diagonal visits them


@numba.njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def stencil_terms(
    data: Array,
    offsets: Array,
    scale: float,
    shift: float,
    terms: Array,
    first_term: int,
    last_term: int,
    first: int,
    last: int,
) -> None:
    """Entries first:last of terms[k] = (scale × matrix + shift) @ terms[k − 1] − terms[k − 2].

    The matrix is in DIA format.
    """
    total, size = np.empty(_BLOCK), terms.shape[1]
    for term in range(first_term, last_term):
        current = terms[term - 1]
        for start in range(first, last, _BLOCK):
            stop = min(start + _BLOCK, last)
            now, count = current[start:stop], stop - start
            diagonal = data[0, start:stop]
            for i in range(count):
                total[i] = diagonal[i] * now[i]
            for k in range(1, len(offsets), 4):
                group = offsets[k : k + 4]
                # Four diagonals at once, over the rows in which none of them leaves the matrix.
                low = min(max(start, -group.min()), stop)
                high = max(min(stop, size - group.max()), low) if len(group) == 4 else low
                if low < high:
                    p, q, r, s = low + group[0], low + group[1], low + group[2], low + group[3]
                    a, b, c, d = data[k, p:], data[k + 1, q:], data[k + 2, r:], data[k + 3, s:]
                    w, x, y, z = current[p:], current[q:], current[r:], current[s:]
                    part = total[low - start :]
                    for i in range(high - low):
                        part[i] += a[i] * w[i] + b[i] * x[i] + c[i] * y[i] + d[i] * z[i]
                for j in range(len(group)):
                    for begin, end in ((start, low), (high, stop)):
                        begin, end = max(begin + group[j], 0), min(end + group[j], size)
                        if begin < end:
                            entries, values = data[k + j, begin:end], current[begin:end]
                            part = total[begin - group[j] - start :]
                            for i in range(end - begin):
                                part[i] += entries[i] * values[i]
            before, out = terms[term - 2, start:stop], terms[term, start:stop]
            for i in range(count):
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
