"""exp(tA) by its Chebyshev series: matrix–vector products only, about √(t‖A‖) of them."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy.linalg.blas import dgemm
from scipy.linalg.lapack import dgtsv

from fokkerplanck.linalg.chain import EPSILON
from fokkerplanck.linalg.flow import Flow, Leg
from fokkerplanck.linalg.stencil import Fill, Stencil
from grids import Array

_BUFFER = 1 << 19  # values of recent terms that are kept, to add them up in one product


def term_count(radius: float, duration: float, tol: float) -> float:
    """About how many terms a real spectrum needs."""
    digits = max(-math.log(tol), 5.0)
    return math.sqrt(radius * duration * digits) + digits / 2


def chebyshev(
    flow: Flow,
    vector: Array,
    times: Array,
    tol: float,
    fed: bool,
    report: Callable[[float], None],
    penalty: Array | None = None,
) -> Leg | None:
    """exp(tA) `vector` at rising times or, if `fed`, its integral over time.

    Eigenvalues off the real axis make the terms grow. The series still converges, but if it
    would take too long or cancel too much, the result is None and a shorter leg is needed.
    `penalty` is an error for each unit of mass and time in each state.
    """
    radius, size = flow.chain.radius, len(vector)
    scale = float(flow.norm(vector)) * (times[-1] if fed else 1.0)
    limit = int(2 * term_count(radius, times[-1], tol / scale)) + 24
    # Short legs repeat; the coefficients of many times are too large to keep.
    build = _coefficients if len(times) < 4 else _coefficients.__wrapped__
    series, gathered, tails = build(tuple(times.tolist()), radius, limit + 1, fed)
    if penalty is not None:
        series = np.concatenate([series, gathered[-1:]])

    rows = max(3, min(32 if limit > 200 else 8, max(_BUFFER // size, len(times) // 2)))
    terms = np.zeros((rows, size))
    states, taken = np.zeros((len(series), size)), np.zeros((len(times), flow.sinks))
    cancellation = 0.0
    with flow.operator.recurrence(4 / radius, 2.0) as fill, np.errstate(all="ignore"):
        _begin(fill, terms, vector)
        for k in range(rows - 1, limit, rows):
            fill(terms, range(2 if k < rows else 0, rows))
            block = slice(k + 1 - rows, k + 1)
            # The series of the early times end first.
            live = int((series[:, block.start] > 1e-19 * tails[0]).argmax()) if k > rows else 0
            dgemm(1.0, terms.T, series[live:, block].T, 1.0, states[live:].T, overwrite_c=True)
            if flow.sinks and len(times) < rows / 2:
                taken += flow.outflow(gathered[:, block] @ terms)
            elif flow.sinks:
                taken += gathered[:, block] @ flow.outflow(terms)
            if rows < 8 and limit > 200 and (k + 1) // rows % 4:
                continue
            largest = max(float(flow.norm(terms[-1])), float(flow.norm(vector)) if k < 32 else 0)
            cancellation = max(cancellation, largest * tails[k + 1 - rows])
            rounding = EPSILON * (8 * cancellation + scale * radius * times[-1] / 8)
            if not 8 * EPSILON * cancellation < max(tol / 2, 1e3 * EPSILON * scale):
                return None
            truncation = 4 * largest * tails[k + 1]
            if truncation < tol / 2 and tails[k + 1] < 1e-3 * tails[0]:
                error = truncation + rounding
                error += 0 if penalty is None else float(np.abs(states[-1]) @ penalty)
                return Leg(states[: len(times)], taken, np.full(len(times), error), k)
            report(min(2 * k / limit, 1.0))
    return None


def chebyshev_filter(matrix: Stencil, vector: Array, low: float, high: float, degree: int) -> Array:
    """Damp the part of `vector` whose eigenvalues of −matrix lie between `low` and `high`."""
    terms = np.zeros((3, len(vector)))
    with matrix.recurrence(4 / (high - low), 2 * (high + low) / (high - low)) as fill:
        _begin(fill, terms, vector)
        for k in range(2, degree + 1):
            fill(terms, range(k % 3, k % 3 + 1))
    return np.asarray(terms[degree % 3])


@lru_cache(16)
def _coefficients(
    times: tuple[float, ...], radius: float, count: int, fed: bool
) -> tuple[Array, Array, Array]:
    """Those of the series, those of its time integral, and the largest sum from each term on."""
    series = _bessel_series(np.array(times) * (radius / 2), count)
    if fed:
        series = _integrated(series, radius)
    gathered = _integrated(series, radius)
    series[:, 0] /= 2
    gathered[:, 0] /= 2
    return series, gathered, np.cumsum(series[:, ::-1], axis=1)[:, ::-1].max(axis=0)


def _begin(fill: Fill, terms: Array, vector: Array) -> None:
    """Put the first two terms into a ring of zeros."""
    terms[0] = vector
    fill(terms, range(1, 2))
    terms[1] /= 2


def _bessel_series(arguments: Array, count: int) -> Array:
    """2 exp(−z) Iₖ(z) for k < count, one row for each z, accurate even where it is tiny.

    The recurrence Iₖ₋₁ − Iₖ₊₁ = (2k/z) Iₖ is solved as one boundary-value problem.
    """
    diagonal = 2 * np.arange(count) / np.maximum(arguments, 1e-30)[:, None]
    below, above, right = -np.ones_like(diagonal), np.ones_like(diagonal), np.zeros_like(diagonal)
    diagonal[:, 0] = right[:, 0] = 1
    below[:, 0] = above[:, 0] = above[:, -1] = 0
    values = dgtsv(below.ravel()[1:], diagonal.ravel(), above.ravel()[:-1], right.ravel())[3]
    values = values.reshape(diagonal.shape)
    values[values < 1e-150] = 0
    return np.asarray(values / (values.sum(axis=1, keepdims=True) - 0.5))


def _integrated(series: Array, radius: float) -> Array:
    """The series of the time integral. Dividing by A undoes a second difference."""
    twice = np.cumsum(np.cumsum(series[:, ::-1], axis=1), axis=1)[:, ::-1]
    return np.asarray(np.append(twice[:, 1:], 0 * twice[:, :1], axis=1) * (4 / radius))
