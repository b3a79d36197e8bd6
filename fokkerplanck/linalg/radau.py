"""The Radau IIA collocation method of five stages: order 9 at the end of a step, 6 within it."""

from __future__ import annotations

import numpy as np
from numpy.polynomial import legendre

from grids import Array

STAGES = 5
NODES = np.append((legendre.legroots([0] * (STAGES - 1) + [-1, 1]).real[:-1] + 1) / 2, 1.0)
_DEGREES = np.arange(1, STAGES + 1)
# The stage increments Z, as rows, satisfy SLOPES @ Z = step × F. POWERS takes them to the
# polynomial's coefficients of τ, τ², ...
POWERS = np.linalg.inv(NODES[:, None] ** _DEGREES)
SLOPES = _DEGREES * NODES[:, None] ** (_DEGREES - 1) @ POWERS
KINK = 0.04  # the polynomial's error within a step, over the step × the jump in its slope
MAX_STEPS = 200_000


def weights_at(fractions: Array) -> Array:
    """The weights of Z in the polynomial, one row for each fraction of the step."""
    return np.asarray(fractions[:, None] ** _DEGREES @ POWERS)
