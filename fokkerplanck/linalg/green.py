"""Green's operator (−L)⁻¹ of a chain that ends, with relative accuracy in every entry."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import bicgstab

from fokkerplanck.errors import AccuracyError
from fokkerplanck.linalg.chain import EPSILON, Chain
from fokkerplanck.linalg.resolvent import Solve, resolvent
from grids import Array

_SHIFT = 1e-300
_DIRECT = 4000  # states up to which factors are cheaper than iteration, from 3D up
_PATIENCE = 30  # jumps for each state: a walk that lasts longer is in a trap
_MOST_TRAPS = 24
_RANGE = 1e-50  # iteration keeps the digits of entries down to this share of the largest


def green(
    rates: Any, leaks: Array, dimension: int, tol: float, backward: bool = True
) -> tuple[Solve, float]:
    """A function that solves −Lu = b (or −Lᵀu = b), and the relative error that it leaves.

    `rates` is the sparse matrix of jumps between states, and `leaks` the rates out of them all.
    """
    if dimension > 2 and len(leaks) > _DIRECT:
        return _without_traps(rates, leaks, tol, backward)
    exits, bands = scipy.sparse.csr_array(leaks[None]), np.zeros((3, len(leaks)))
    bands[1, :-1], bands[2, 1:] = rates.diagonal(1), rates.diagonal(-1)
    if np.count_nonzero(bands) == rates.count_nonzero() and len(leaks) > 2:
        chain = Chain(np.array([0, 1, -1]), bands, None, exits)
        return resolvent(chain, _SHIFT, 0.0, backward)[0], EPSILON * len(leaks)
    chain = Chain(np.zeros(1, dtype=int), bands[:1], rates, exits, dimension=dimension)
    with suppress(RuntimeError):  # a pivot may cancel to zero
        if tol:
            solve, paces = resolvent(chain, _SHIFT, np.inf, backward)[0], chain.paces
            # Ordinary elimination loses a rounding error at each jump of a walk.
            jumps = solve(paces) if backward else solve(np.ones(len(leaks))) * paces
            if (rounding := EPSILON * float(np.abs(jumps).max())) < tol:
                return solve, rounding
    return resolvent(chain, _SHIFT, -1.0, backward)[0], 10 * EPSILON * len(leaks) ** 0.5


def _without_traps(rates: Any, leaks: Array, tol: float, backward: bool) -> tuple[Solve, float]:
    """Iteration cannot weigh a deep well, so one state in each is set apart.

    Walks among the others are short. What is left is a small chain between the wells.
    """
    size, paces = len(leaks), rates.sum(axis=1) + leaks
    moves = (scipy.sparse.diags_array(1 / paces) @ rates).tocsr()
    others, shift = np.ones(size, dtype=bool), 1 / (_PATIENCE * size)
    for _ in range(_MOST_TRAPS):
        among = moves[others][:, others]
        system = (1 + shift) * scipy.sparse.eye_array(among.shape[0], format="csr") - among
        lasting = _iterated(system, np.full(among.shape[0], shift), 1e-7)
        if lasting.max() < 0.8:
            break
        start = 1.0 * (np.arange(len(lasting)) == lasting.argmax())
        others[np.flatnonzero(others)[_iterated(system.T, start, 1e-3).argmax()]] = False
    else:
        raise AccuracyError(
            f"there are more than {_MOST_TRAPS} deep wells, too many to weigh in three dimensions "
            "or more. Keep the domain to fewer."
        )
    jumps = 5 * max(float(lasting.max()) / shift, 1.0)
    residual = min(max(tol / jumps, 1e-14), 1e-9)
    system = scipy.sparse.eye_array(among.shape[0], format="csr") - among

    def short(vector: Array, backward: bool = True) -> Array:
        if backward:
            return _iterated(system, vector / paces[others], residual, relative=True)
        return np.asarray(_iterated(system.T, vector, residual, relative=True) / paces[others])

    if others.all():
        return lambda vector: short(vector, backward), residual * jumps
    out, into = rates[~others][:, others], rates[others][:, ~others]
    caught = np.transpose([short(column) for column in into.T.toarray()])
    between = rates[~others][:, ~others].toarray() + out @ caught
    np.fill_diagonal(between, 0)
    lost = leaks[~others] + out @ short(leaks[others])
    slow = green(scipy.sparse.csr_array(between), lost, 1, 0.0, backward)[0]

    def solve(vector: Array) -> Array:
        found = np.empty(size)
        if backward:
            first = short(vector[others])
            found[~others] = slow(vector[~others] + out @ first)
            found[others] = first + caught @ found[~others]
        else:
            found[~others] = slow(vector[~others] + vector[others] @ caught)
            found[others] = short(vector[others] + out.T @ found[~others], backward=False)
        return found

    return solve, residual * jumps


def _iterated(system: Any, vector: Array, residual: float, relative: bool = False) -> Array:
    """Solve until each residual is small beside the terms of its own row, or of the largest.

    Rows that are done count as exact, so that each round reaches entries that are smaller still.
    """
    found, sizes = np.zeros(len(vector)), abs(system)
    for _ in range(40):
        left, terms = vector - system @ found, sizes @ np.abs(found) + np.abs(vector)
        allowed = residual * np.maximum(terms, terms.max() * (_RANGE if relative else 1))
        if not (unmet := np.abs(left) > allowed).any():
            return found
        left *= np.abs(left) > allowed / 20
        size = float(np.abs(left).max())
        needed = max(float(allowed[unmet].min()) / size / 10, 1e-12)
        with np.errstate(all="ignore"):
            step = bicgstab(system, left / size, rtol=0, atol=needed, maxiter=1500)[0]
        if not np.isfinite(step).all():
            break
        found += size * step
    raise AccuracyError(
        "the iteration did not converge: in three dimensions or more, noise this weak or this "
        "degenerate is out of reach. Use simulate."
    )
