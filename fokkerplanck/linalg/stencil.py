"""A matrix held as diagonals plus a few stray entries, built for repeated products."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse

from grids import Array

# fill(terms, rows) sets each of those rows to matrix @ (the row before) − (the row before that).
Fill = Callable[[Array, range], None]
_COMPILED = 400_000  # entries from which the compiled kernel repays loading numba
_WIDE = 9  # diagonals from which it does on any grid, since such runs take many terms
_CORES = os.cpu_count() or 1
_THREAD = 700_000  # entries that repay handing work to a thread


@dataclass(frozen=True, eq=False)
class Stencil:
    """Entry (j − offsets[k], j) is data[k, j], as in SciPy's DIA format. offsets[0] is 0.

    `strays` is a sparse matrix or None, and `couplings` holds rank-one terms (column, row).
    """

    offsets: Array
    data: Array
    strays: Any = None
    couplings: tuple[tuple[Array, Array], ...] = ()

    @property
    def size(self) -> int:
        return int(self.data.shape[1])

    def sparse(self) -> Any:
        """The matrix without its couplings."""
        return self._diagonals if self.strays is None else self._diagonals.tocsr() + self.strays

    @cached_property
    def _diagonals(self) -> Any:
        return scipy.sparse.dia_array((self.data, self.offsets), (self.size, self.size))

    def transposed(self) -> Stencil:
        data = np.array([np.roll(row, -k) for row, k in zip(self.data, self.offsets, strict=True)])
        strays = None if self.strays is None else self.strays.T.tocsr()
        return Stencil(-self.offsets, data, strays, tuple(pair[::-1] for pair in self.couplings))

    def __matmul__(self, vector: Array) -> Array:
        product: Array = self._diagonals @ vector
        if self.strays is not None:
            product += self.strays @ vector
        for column, row in self.couplings:
            product += column * (row @ vector)
        return product

    @contextmanager
    def recurrence(self, scale: float, shift: float) -> Iterator[Fill]:
        """The three-term recurrence for the matrix scale × self + shift, in a ring of rows."""
        with ThreadPoolExecutor(_CORES) as pool:
            bulk = self._bulk(scale, shift, pool)
            if self.strays is None and not self.couplings:
                yield bulk
                return
            strays = scipy.sparse.csr_array((1, self.size)) if self.strays is None else self.strays
            places = np.flatnonzero(np.diff(strays.indptr))
            compact = strays[places] * scale

            def fill(terms: Array, rows: range) -> None:
                for k in rows:
                    bulk(terms, range(k, k + 1))
                    terms[k, places] += compact @ terms[k - 1]
                    for column, row in self.couplings:
                        terms[k] += column * (scale * (row @ terms[k - 1]))

            yield fill

    def _bulk(self, scale: float, shift: float, pool: ThreadPoolExecutor) -> Fill:
        if self.data.size < _COMPILED and len(self.offsets) <= _WIDE:
            data = self.data * scale
            data[0] += shift
            matrix = scipy.sparse.dia_array((data, self.offsets), (self.size, self.size))

            def plain(terms: Array, rows: range) -> None:
                for k in rows:
                    np.subtract(matrix @ terms[k - 1], terms[k - 2], out=terms[k])

            return plain

        from fokkerplanck.linalg.kernels import stencil_terms

        workers = max(1, min(_CORES, self.data.size // _THREAD))
        cuts = [self.size * k // workers for k in range(workers + 1)]
        shared = self.data, self.offsets, scale, shift

        def compiled(terms: Array, rows: range) -> None:
            if workers == 1:
                stencil_terms(*shared, terms, rows.start, rows.stop, 0, self.size)
                return
            for k in rows:
                first, *others = ((*shared, terms, k, k + 1, *cut) for cut in pairwise(cuts))
                jobs = [pool.submit(stencil_terms, *arguments) for arguments in others]
                stencil_terms(*first)
                for job in jobs:
                    job.result()

        return compiled
