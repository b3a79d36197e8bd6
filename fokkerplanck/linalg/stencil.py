"""A matrix held as diagonals plus a few stray entries, built for repeated products."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from grids import Array

# step(current, previous, following) sets following = matrix @ current − previous.
Step = Callable[[Array, Array, Array], None]
_COMPILED = 400_000  # entries from which the compiled kernel repays loading numba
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
    def recurrence(self, scale: float, shift: float) -> Iterator[Step]:
        """The three-term step for the matrix scale × self + shift."""
        with ThreadPoolExecutor() as pool:
            bulk = self._bulk_step(scale, shift, pool)
            if self.strays is None and not self.couplings:
                yield bulk
                return
            strays = scipy.sparse.csr_array((1, self.size)) if self.strays is None else self.strays
            rows = np.flatnonzero(np.diff(strays.indptr))
            compact = strays[rows] * scale

            def step(current: Array, previous: Array, following: Array) -> None:
                bulk(current, previous, following)
                following[rows] += compact @ current
                for column, row in self.couplings:
                    following += column * (scale * (row @ current))

            yield step

    def _bulk_step(self, scale: float, shift: float, pool: ThreadPoolExecutor) -> Step:
        if self.data.size < _COMPILED:
            data = self.data * scale
            data[0] += shift
            matrix = scipy.sparse.dia_array((data, self.offsets), (self.size, self.size))

            def plain(current: Array, previous: Array, following: Array) -> None:
                np.subtract(matrix @ current, previous, out=following)

            return plain

        from fokkerplanck.linalg.kernels import stencil_step

        workers = max(1, min(os.cpu_count() or 1, self.data.size // _THREAD))
        cuts = np.linspace(0, self.size, workers + 1).astype(int).tolist()

        def compiled(current: Array, previous: Array, following: Array) -> None:
            shared = (self.data, self.offsets, scale, shift, current, previous, following)
            jobs = [pool.submit(stencil_step, *shared, *cuts[i : i + 2]) for i in range(1, workers)]
            stencil_step(*shared, *cuts[:2])
            for job in jobs:
                job.result()

        return compiled
