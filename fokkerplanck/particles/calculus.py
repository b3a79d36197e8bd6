"""Values and derivatives of the user's functions, on arrays of numbers or of symbols.

Formulas take arrays whose last axis runs over particles. Handed numbers, they compute.
Handed symbols (see `tracing`), they leave expressions that are then compiled.
"""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from fokkerplanck.problem import Coefficient
from grids import Array

Field = Callable[[Array], Array]


class Calculus(Protocol):
    def evaluate(self, coefficient: Coefficient, x: Array, t: Any) -> Array:
        """The values at `x`, components first."""

    def partials(self, field: Field, x: Array, reach: Callable[[], Array]) -> Iterator[Array]:
        """The derivative along each axis, which must be good over the distances `reach()`."""

    def pin(self, x: Array) -> Array:
        """Computed points as variables in their own right, at which `partials` can be taken."""


class Differences:
    """Calls on arrays, and central differences that stay between `lower` and `upper`."""

    def __init__(self, lower: Array, upper: Array) -> None:
        self.lower, self.upper = lower, upper

    def evaluate(self, coefficient: Coefficient, x: Array, t: Any) -> Array:
        return coefficient(x, t, checked=False)

    def partials(self, field: Field, x: Array, reach: Callable[[], Array]) -> Iterator[Array]:
        # Tied to the length of a step, the spacing is right in any units.
        spacing = np.maximum(1e-3 * reach(), 1e-11 * np.abs(x) + 1e-140)
        moved = x.copy()
        for axis, row in enumerate(x):
            moved[axis] = ahead = np.minimum(row + spacing[axis], self.upper[axis])
            high = np.array(field(moved))
            moved[axis] = behind = np.maximum(row - spacing[axis], self.lower[axis])
            yield (high - field(moved)) / (ahead - behind)
            moved[axis] = row

    def pin(self, x: Array) -> Array:
        return x


def elementwise(function: Callable[..., Any], *arrays: Any) -> Array:
    """A NumPy function of arrays, which reaches each symbol if they hold symbols."""
    if any(np.asarray(array).dtype == object for array in arrays):
        return np.asarray(np.frompyfunc(function, len(arrays), 1)(*arrays))
    return np.asarray(function(*arrays))


def times(matrix: Array, vector: Array) -> Array:
    """A diagonal (d, n) or a matrix (d, m, n) times a vector, particle by particle."""
    if matrix.ndim == 2:
        return np.asarray(matrix * vector)
    if matrix.shape[-1] == 1:
        return np.asarray(matrix[..., 0] @ vector)
    return np.asarray((matrix * vector).sum(axis=1))


def diagonal(matrix: Array) -> Array:
    """The diagonal of a diagonal (d, n) or of a matrix (d, d, n)."""
    return matrix if matrix.ndim == 2 else np.diagonal(matrix).T


def root(matrix: Array) -> Array:
    """A factor R with RRᵀ = `matrix`, which may be singular. Indefinite, it gives NaN."""
    if matrix.ndim == 2:
        return elementwise(np.sqrt, matrix)
    factor = np.zeros_like(matrix)
    for j in range(len(matrix)):
        column = matrix[j:, j] - (factor[j:, :j] * factor[j, :j]).sum(axis=1)
        # The shift lifts a pivot that is zero but for rounding; a truly negative one stays.
        pivot = elementwise(np.sqrt, column[0] + 1e-12 * matrix[j, j])
        factor[j:, j] = column / elementwise(np.where, pivot, pivot, 1.0)
    return factor
