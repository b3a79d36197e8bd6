"""Recovering f from √π f where π is tiny."""

from __future__ import annotations

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import spsolve

from fokkerplanck.discretisation.generator import Generator
from grids import Array


def outer_cells(root: Array, vector: Array) -> Array:
    """Where both √π and √π f are so small that their ratio may be noise."""
    return np.asarray((root < 1e-5 * root.max()) & (np.abs(vector) < 1e-5 * np.abs(vector).max()))


def mode_of_functions(generator: Generator, root: Array, vector: Array, rate: float) -> Array:
    """`vector` / √π, except where that divides noise by noise: there Lφ = −λφ is solved."""
    outer = outer_cells(root, vector)
    function = np.where(outer, 0.0, vector / root)
    if not outer.any():
        return function
    chain = generator.chain
    rows = scipy.sparse.csr_array(chain.backward.sparse())[outer]
    matrix = rows[:, outer] + rate * scipy.sparse.eye_array(rows.shape[0])
    source = -(rows @ function)
    if chain.dimension < 3:
        function[outer] = spsolve(matrix.tocsc(), source)
        return function
    # The drift points inwards there, so Jacobi sweeps converge as fast as they cross the cells.
    values, diagonal = np.zeros(len(source)), matrix.diagonal()
    for _ in range(4 * max(generator.grid.shape)):
        values += (source - matrix @ values) / diagonal
    function[outer] = values
    return function
