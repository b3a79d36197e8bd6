"""A tensor-product B-spline of up to three axes and degree five, read from a flat array."""

import math
from typing import Any

import numpy as np

from fokkerplanck.particles.kernels.native import inner
from grids import Array

AXES, TERMS = 3, 6


def flattened(spline: Any) -> Array:
    """SciPy's `NdBSpline`, whose inner knots are simple, as `spline` reads it.

    First come the cells, the terms, the stride and the place of each axis, and then the
    coefficients. An axis has its cells' lower ends, and then each cell's basis polynomials.
    """
    from scipy.interpolate import BSpline

    coefficients = np.ascontiguousarray(spline.c)
    missing = [(np.array([0.0, 1.0]), 0, 0)] * (AXES - coefficients.ndim)
    header, parts = [], [coefficients.ravel()]
    for knots, k, stride in [*zip(spline.t, spline.k, coefficients.strides, strict=True), *missing]:
        ends, terms = knots[k : -k - 1], np.arange(k + 1)
        # Of the functions whose numbers differ by k + 1, only one is not zero in any cell.
        sums = BSpline(knots, np.eye(k + 1)[np.arange(len(ends) + k) % (k + 1)], k)
        order = (np.arange(len(ends))[:, None] + terms) % (k + 1)
        basis = np.zeros((len(ends), TERMS, TERMS))
        for power in range(k + 1):
            slopes = np.take_along_axis(sums(ends, power), order, axis=1)
            basis[:, terms, power] = slopes / math.factorial(power)
        header += [len(ends), k + 1, stride // 8, 4 * AXES + sum(map(len, parts))]
        parts += [ends, basis.ravel()]
    return np.concatenate([header, *parts])


@inner
def spline(data: Array, first: float, x: float, y: float, z: float, along: float) -> float:
    """The value of the spline that begins at `first`, or its slope if `along` is an axis."""
    at = int(first)
    i, stride_x, terms_x, weights_x = _basis(data, at, 0, x, along == 0)
    j, stride_y, terms_y, weights_y = _basis(data, at, 1, y, along == 1)
    k, stride_z, terms_z, weights_z = _basis(data, at, 2, z, along == 2)
    total = 0.0
    for c in range(terms_z):
        for b in range(terms_y):
            line, corner = 0.0, at + 4 * AXES + (j + b) * stride_y + (k + c) * stride_z
            for a in range(terms_x):
                line += weights_x[a] * data[corner + (i + a) * stride_x]
            total += line * weights_y[b] * weights_z[c]
    return total


@inner
def _basis(data: Array, at: int, axis: int, x: float, slope: bool) -> tuple[int, int, int, Any]:
    head = at + 4 * axis
    cells, terms, ends = int(data[head]), int(data[head + 1]), at + int(data[head + 3])
    if terms == 1:
        return 0, 0, 1, (1.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    cell, left = 0, cells
    while left > 1:
        half = left >> 1
        cell += half * (x >= data[ends + cell + half])
        left -= half
    u, row = x - data[ends + cell], ends + cells + cell * TERMS * TERMS
    q = u * u
    p = (
        (0.0, 1.0, 2 * u, 3 * q, 4 * u * q, 5 * q * q)
        if slope
        else (1.0, u, q, u * q, q * q, u * q * q)
    )
    low = _dot(data, row, p), _dot(data, row + 6, p), _dot(data, row + 12, p)
    high = _dot(data, row + 18, p), _dot(data, row + 24, p), _dot(data, row + 30, p)
    return cell, int(data[head + 2]), terms, low + high


@inner
def _dot(data: Array, at: int, powers: Any) -> float:
    total = 0.0
    for k in range(TERMS):
        total += data[at + k] * powers[k]
    return total
