"""What a tolerance means, and how much work may go into it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from grids import real_array

SETTLE = 1e-3  # the worst error that is returned when no tolerance is given
# By dimension: the cells after which an unasked-for tolerance is given up, and the most ever.
_COMFORT = {1: 60_000, 2: 150_000, 3: 700_000}
_LIMIT = {1: 1_000_000, 2: 1_500_000, 3: 12_000_000}
COMFORTABLE_WORK = 8e9  # multiplications on one grid, likewise: a few seconds
MAX_DIMENSION = 4


@dataclass(frozen=True)
class Accuracy:
    """Aim at `aim`; past `comfort` cells accept `settle`; never pass `limit` cells."""

    aim: float
    settle: float
    comfort: int
    limit: int

    @classmethod
    def of(cls, tol: Any, dimension: int) -> Accuracy:
        if dimension > MAX_DIMENSION:
            raise ValueError(
                f"a grid in {dimension} dimensions is too large for memory: the limit is "
                f"{MAX_DIMENSION}. Particles have none: use simulate."
            )
        comfort, limit = _COMFORT.get(dimension, 2_700_000), _LIMIT.get(dimension, 12_000_000)
        if tol is None:
            return cls(1e-6 if dimension < 3 else 1e-4, SETTLE, comfort, limit)
        value = real_array(tol, "tol")
        if value.ndim or not 0 < value < np.inf:
            raise ValueError(f"tol must be one positive number, not {tol!r}")
        # Coarser grids than these tolerances call for are too coarse to judge their own error.
        return cls(min(float(value), 1e-2), float(value), comfort, limit)

    @property
    def cut(self) -> float:
        """The share of the mass that may lie beyond the end of the cells."""
        return max(self.aim * 1e-3, 1e-15)

    @property
    def time(self) -> float:
        """The error allowed to the linear algebra on each grid."""
        return max(self.aim / 30, 1e-13)
