"""Solving with (shift − A), by a factorisation that is made once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse
from scipy.linalg.lapack import dgttrf, dgttrs, zgttrf, zgttrs
from scipy.sparse.linalg import bicgstab, splu

from fokkerplanck.linalg.chain import EPSILON, Chain
from grids import Array

Solve = Callable[[Array], Array]
# The most states for which a factorisation fits in a few gigabytes and seconds, by dimension.
_FACTORABLE = {1: 20_000_000, 2: 2_500_000, 3: 50_000}


def factorable(chain: Chain) -> bool:
    # A wide stencil makes separators as wide, and the fill grows with their square.
    fill = max(chain.width, 1) ** 2 if chain.dimension == 2 else 1
    return chain.size * fill <= _FACTORABLE.get(chain.dimension, 7_000)


def is_tridiagonal(chain: Chain) -> bool:
    return chain.links is None and chain.offsets.tolist() == [0, 1, -1] and chain.size > 2


def resolvent(
    chain: Chain, shift: float, accuracy: float, backward: bool = False
) -> tuple[Solve, float]:
    """A function that applies (shift − A)⁻¹, and the relative error that rounding leaves in it.

    Ordinary elimination forms pivots by subtraction, which blurs every slow rate by rounding of
    the fastest. Where that would pass `accuracy`, the elimination is free of subtraction.
    """
    key = shift, accuracy, backward
    found: tuple[Solve, float] | None = chain.latest.get(key)
    if found is None:
        chain.latest.clear()
        found = chain.latest[key] = _factorised(chain, *key)
    return found


def _factorised(chain: Chain, shift: float, accuracy: float, backward: bool) -> tuple[Solve, float]:
    rounding = EPSILON * chain.radius / (4 * shift)
    if is_tridiagonal(chain) and rounding < min(accuracy, 1e-13) and chain.bands[1:].min() >= 0:
        stay, up, down = chain.bands
        solve = _substitution(dgttrf(-up[:-1], shift - stay, -down[1:])[:5], backward)
    elif is_tridiagonal(chain):
        solve, rounding = _tridiagonal(chain, shift, backward), EPSILON
    elif rounding > accuracy:
        solve, rounding = _subtraction_free(chain, shift, backward), EPSILON
    else:
        solve = _sparse_lu(chain, shift, backward)
    return (_with_returns(chain, solve, shift, backward) if chain.returns else solve), rounding


def rough_resolvent(chain: Chain, shift: complex, backward: bool) -> Solve:
    """(shift − A)⁻¹ on complex vectors, well enough to drive an iteration, and quick to set up."""
    solve: Solve
    if is_tridiagonal(chain):
        stay, up, down = chain.bands
        factors, transpose = zgttrf(-up[:-1], shift - stay, -down[1:])[:5], "NT"[backward]

        def solve(vector: Array) -> Array:
            return np.asarray(zgttrs(*factors, vector, transpose)[0])

    elif chain.dimension == 1 or (chain.dimension == 2 and chain.radius > 20 * abs(shift)):
        solve = _sparse_lu(chain, complex(shift), backward)
    else:
        matrix = _shifted(chain, complex(shift))
        matrix = matrix.T if backward else matrix
        jacobi = scipy.sparse.diags_array(1 / (shift - chain.bands[0]))

        def solve(vector: Array) -> Array:
            # Scaled, because the method's tests for breakdown are absolute.
            size = float(np.abs(vector).max()) or 1.0
            return np.asarray(size * bicgstab(matrix, vector / size, rtol=3e-3, M=jacobi)[0])

    return _with_returns(chain, solve, shift, backward) if chain.returns else solve


def _shifted(chain: Chain, shift: complex) -> Any:
    return shift * scipy.sparse.eye_array(chain.size, format="csc") - chain.forward.sparse().tocsc()


def _sparse_lu(chain: Chain, shift: complex, backward: bool) -> Solve:
    factors = _superlu(_shifted(chain, shift))
    return lambda vector: factors.solve(vector, "NT"[backward])


def _superlu(matrix: Any) -> Any:
    options = {"SymmetricMode": True}
    return splu(matrix.tocsc(), "MMD_AT_PLUS_A", 0.0, relax=1, panel_size=2, options=options)


def _tridiagonal(chain: Chain, shift: float, backward: bool) -> Solve:
    up, down = chain.bands[1], chain.bands[2]
    leaks = np.broadcast_to(shift + chain.leaks, chain.size)
    escape, sums = 0.0, []
    for leak, ahead, behind in zip(leaks.tolist(), up.tolist(), down.tolist(), strict=True):
        leak += behind * escape
        sums.append(leak + ahead)
        escape = leak / (leak + ahead)
    pivots, order = np.array(sums), np.arange(1, chain.size + 1, dtype=np.int32)
    factors = (-up[:-1] / pivots[:-1], pivots, -down[1:], np.zeros(chain.size - 2), order)
    return _substitution(factors, backward)


def _substitution(factors: tuple[Array, ...], backward: bool) -> Solve:
    transpose = "NT"[backward]
    return lambda vector: dgttrs(*factors, vector, transpose)[0]


def _subtraction_free(chain: Chain, shift: float, backward: bool) -> Solve:
    from fokkerplanck.linalg.kernels import eliminate, substitute

    # SuperLU supplies the ordering and the pattern of fill, from a Laplacian on the same graph.
    rates = chain.rates()
    graph = (abs(rates) + abs(rates.T)).sign()
    pattern = _superlu(scipy.sparse.diags_array(graph.sum(axis=1) + 1e-6) - graph)
    order = np.argsort(pattern.perm_c)
    fill = scipy.sparse.tril(pattern.L, -1, format="csc")
    below, above = ((m.indptr, m.indices.astype(np.uint32)) for m in (fill, fill.tocsr()))
    rates = rates[order][:, order]
    leaks = np.broadcast_to(shift + chain.leaks, chain.size)[order]
    triple = (rates.indptr.astype(np.intp), rates.indices.astype(np.intp), rates.data)
    factors = eliminate(triple, leaks, below, above)

    def solve(vector: Array) -> Array:
        permuted = vector[order]
        substitute(factors, below, above, permuted, backward)
        return np.asarray(permuted[pattern.perm_c])

    return solve


def _with_returns(chain: Chain, solve: Solve, shift: complex, backward: bool) -> Solve:
    """Woodbury's formula for the rank-one terms that put mass back."""
    laws, exits = (np.array(part) for part in zip(*chain.forward.couplings, strict=True))
    inner, probe = (exits, laws) if backward else (laws, exits)
    images = np.array([solve(vector) for vector in inner])
    loops = probe @ images.T
    # The chance of not coming round again, as a sum of positive terms rather than 1 − loops.
    ending = shift + (chain.lossy @ chain.exits)
    escape = laws @ solve(ending) if backward else images @ ending
    np.fill_diagonal(loops, 0)
    capacitance = np.diag(escape + loops.sum(axis=1 if backward else 0)) - loops
    correction = np.linalg.solve(capacitance, probe)

    def corrected(vector: Array) -> Array:
        plain = solve(vector)
        return np.asarray(plain + (correction @ plain) @ images)

    return corrected
