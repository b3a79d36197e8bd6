"""A rough inverse of the Dirichlet form, which is all that a climb needs of it."""

from __future__ import annotations

import math

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.linalg.chain import Chain
from fokkerplanck.linalg.eigen import Apply, symmetric_resolvent
from fokkerplanck.linalg.resolvent import factorable
from grids import Array

_FEW = 8000  # states in 3D, up to which a factorisation is quicker
_MOST_DEGREE = 1000


def _top(chain: Chain, root: Array) -> float:
    """A rate above those where the mass is. The tails may be far faster."""
    return 3 * float(chain.paces @ root**2)


def _degree(chain: Chain, root: Array, gap: float) -> int:
    """Of the polynomial that is within about a quarter of the inverse."""
    return math.ceil(1.1 * math.sqrt(_top(chain, root) / gap)) + 2


def is_polynomial(chain: Chain, root: Array, gap: float, margin: float = 1.0) -> bool:
    """Whether no factorisation is needed, even on cells that are `margin` times finer."""
    return chain.dimension > 2 and margin * _degree(chain, root, gap) < _MOST_DEGREE


def smoother(chain: Chain, root: Array, gap: float) -> Apply:
    """About gap (gap − A)⁻¹ on √π × a function: symmetric, and positive definite."""
    if not factorable(chain):
        if is_polynomial(chain, root, gap):
            return _polynomial(chain, root, gap)
        raise AccuracyError(
            f"the log-Sobolev search must factorise the generator, and {chain.size:,} "
            "cells are too many for that. Pass a larger tol."
        )
    if chain.size > _FEW and is_polynomial(chain, root, gap, margin=4):
        return _polynomial(chain, root, gap)
    return symmetric_resolvent(chain, root, gap, 1e-3)[0]


def _polynomial(chain: Chain, root: Array, gap: float) -> Apply:
    """Chebyshev's iteration, with a fixed number of steps so that it is linear.

    The states that are faster than `_top` are slowed to it, as by Jacobi's preconditioner.
    """
    matrix, degree, half = chain.symmetric(), _degree(chain, root, gap), _top(chain, root) / 2
    centre, slowing = gap + half, 2 * half / np.maximum(chain.paces, 2 * half)

    def apply(vector: Array) -> Array:
        residual, share = vector * gap * slowing, half / centre
        step = residual / centre
        total = step.copy()
        for _ in range(degree):
            residual += slowing * (matrix @ step - gap * step)
            before, share = share, 1 / (2 * centre / half - share)
            step *= share * before
            step += residual * (2 * share / half)
            total += step
        return np.asarray(total)

    return apply
