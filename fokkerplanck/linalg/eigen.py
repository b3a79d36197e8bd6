"""The slowest modes of a reversible chain, with relative accuracy in their rates."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse
from scipy.linalg import eigh_tridiagonal
from scipy.linalg.lapack import dpbtrf, dpbtrs
from scipy.sparse.linalg import splu

from fokkerplanck.errors import AccuracyError
from fokkerplanck.linalg.chain import EPSILON, Chain
from fokkerplanck.linalg.chebyshev import chebyshev_filter
from fokkerplanck.linalg.resolvent import factorable, is_tridiagonal, resolvent
from grids import Array

Apply = Callable[[Array], Array]
_RANGE = 1200.0  # the range of log π over which √π does not underflow
_BAND = 128  # the bandwidth up to which a banded factorisation beats a sparse one
_SWEEPS = 400  # of block Lanczos
_SMALLEST = 1e-200  # the least ratio of a gap to the other rates


@dataclass(frozen=True, eq=False)
class Modes:
    """Eigenvalues of −A by rising real part, without the 0 of a conservative chain.

    For a reversible chain, row k of `vectors` is √π × the mode of functions, with length 1;
    otherwise it is the mode of masses. `errors` are those of the algebra alone.
    """

    values: Array
    vectors: Array
    errors: Array

    def first(self, count: int) -> Modes:
        return Modes(self.values[:count], self.vectors[:count], self.errors[:count])


def unit_root(log_masses: Array) -> Array:
    """√π, with length 1."""
    root = np.exp(np.maximum(log_masses - log_masses.max(), -_RANGE) / 2)
    return np.asarray(root / np.linalg.norm(root))


def edges_of(chain: Chain) -> tuple[Array, Array, Array, Array]:
    """Each pair of states i < j that a chain joins, and the rates i → j and j → i."""
    rows = {int(offset): row for row, offset in enumerate(chain.offsets)}
    parts = [(np.zeros(0, np.intp), np.zeros(0, np.intp), np.zeros(0), np.zeros(0))]
    for offset in (offset for offset in rows if offset > 0):
        ahead, back = chain.bands[rows[offset], :-offset], chain.bands[rows[-offset], offset:]
        i = np.flatnonzero((ahead != 0) | (back != 0))
        parts.append((i, i + offset, ahead[i], back[i]))
    if chain.links is not None and chain.links.nnz:
        i, j = scipy.sparse.triu(abs(chain.links) + abs(chain.links.T), 1, format="coo").coords
        parts.append((i, j, chain.links[i, j], chain.links[j, i]))
    i, j, ahead, back = map(np.concatenate, zip(*parts, strict=True))
    return i, j, ahead, back


def chain_of(like: Chain, i: Array, j: Array, ahead: Array, back: Array) -> Chain:
    """The closed chain with the edges of `like` and other rates: the inverse of `edges_of`."""
    origins, targets, rates = np.append(i, j), np.append(j, i), np.append(ahead, back)
    bands, stray = np.zeros(like.bands.shape), np.ones(len(rates), dtype=bool)
    for row, offset in enumerate(like.offsets.tolist()[1:], start=1):
        along = targets - origins == offset
        bands[row] = np.bincount(origins[along], rates[along], like.size)
        stray &= ~along
    entries = rates[stray], (origins[stray], targets[stray])
    links = scipy.sparse.csr_array(entries, (like.size, like.size)) if stray.any() else None
    return Chain(like.offsets, bands, links, dimension=like.dimension)


def reversible_modes(
    chain: Chain,
    log_masses: Array,
    count: int,
    scale: float,
    tol: float,
    guess: Modes | None = None,
    scout: bool = False,
) -> Modes:
    """`count` modes, with multiplicity. `scale` is a rate near or above the gap.

    With `scout`, the last one only shows roughly where the rest of the spectrum begins.
    """
    root = unit_root(log_masses)
    known = root[None, :][: int(chain.conservative)]
    if is_tridiagonal(chain) and chain.bands[0].all():
        return _bisected(chain, len(known), count)
    start = np.random.default_rng(0).standard_normal((count, chain.size))
    if guess is not None:
        # A little noise, so that no symmetry of the guess hides a mode.
        start[: len(guess.values)] *= 1e-4 / math.sqrt(chain.size)
        start[: len(guess.values)] += guess.vectors[:count]
    # Cells beyond a curved wall have no rates, and no mode may enter them.
    active = chain.bands[0] != 0
    start, known = start * active, known * active
    tols = np.append(np.full(count - 1, tol), 1e-2 if scout else tol)
    if chain.dimension > 2 and chain.size > 1500:
        modes = _filtered(chain, known, start, scale, tols)
        if not factorable(chain) or (modes.errors <= np.maximum(tols, 1e-9) * modes.values).all():
            return modes
    shift = scale if guess is None else math.sqrt(guess.values[0] * guess.values[-1])
    shift = shift if guess is None else max(shift, float(guess.values[-1]) / 30)
    values, vectors, errors = np.zeros(count), start, np.zeros(count)
    small, floor = count, scale * _SMALLEST
    # What is small beside the shift is found again with a smaller one.
    while small:
        if shift < floor:
            raise AccuracyError(
                "the gap is zero to 200 digits: parts of the domain are cut off from each "
                "other. Restrict the domain to one of them."
            )
        apply, rounding = symmetric_resolvent(chain, root, shift, tol)

        def wanted(theta: Array) -> Array:
            return np.asarray(
                theta * np.sqrt(tols[: len(theta)] * np.maximum(1 - theta, 1e-3)) / 10
            )

        theta, vectors[:small], misfit = _dominant(apply, known, vectors[:small], wanted)
        values[:small] = shift * (1 / theta - 1)
        errors[:small] = (rounding + 8 * EPSILON + 30 * misfit**2 / theta) * shift / theta**2
        small = int((values[:small] < shift * 1e-3).sum())
        shift = max(float(values[:small].max(initial=0)), shift * 1e-12)
    return Modes(values, vectors, errors)


def tridiagonal_rates(up: Array, down: Array, leaks: Array, first: int, count: int) -> Array:
    """Eigenvalues `first` onwards of a birth-and-death chain, each to full relative accuracy.

    They are the squared singular values of its bidiagonal factor, which is formed without
    subtraction, and which bisection resolves however small they are.
    """
    pivots = _escapes(up, down, leaks) + up
    beside = np.empty(2 * len(up) - 1)
    beside[::2] = pivots
    beside[1::2] = down[1:] * np.divide(up, pivots, np.ones(len(up)), where=pivots > 0)[:-1]
    wanted = (len(up) + first, len(up) + first + count - 1)
    diagonal = np.zeros(len(beside) + 1)
    roots = eigh_tridiagonal(diagonal, np.sqrt(beside), True, "i", wanted, tol=1e-300)
    return np.asarray(roots**2)


def _escapes(up: Array, down: Array, leaks: Array) -> Array:
    """Each state's pivot less its rate up, when the states below it are eliminated."""
    if not leaks.any():
        return np.zeros(len(up))
    share, found = 0.0, []
    for leak, ahead, behind in zip(leaks.tolist(), up.tolist(), down.tolist(), strict=True):
        leak += behind * share
        found.append(leak)
        share = leak / (leak + ahead or EPSILON * ahead or 1.0)
    return np.array(found)


def _bisected(chain: Chain, skip: int, count: int) -> Modes:
    up, down, leaks = chain.bands[1], chain.bands[2], np.broadcast_to(chain.leaks, chain.size)
    values = tridiagonal_rates(up, down, leaks, skip, count)
    beside = np.sqrt(up[:-1]) * np.sqrt(down[1:])
    wanted = (skip, skip + count - 1)
    vectors = eigh_tridiagonal(-chain.bands[0], -beside, select="i", select_range=wanted)[1].T
    # Inverse iteration cannot tell apart modes far slower than the fastest rate. A twisted
    # factorisation can, unless their rates agree to many digits.
    apart = np.diff(values) > 1e-9 * values[1:]
    for k in np.flatnonzero((values < 1e-7 * chain.radius) & np.r_[apart, 1] & np.r_[1, apart]):
        own = leaks - values[k]
        below, above = _escapes(up, down, own), _escapes(down[::-1], up[::-1], own[::-1])[::-1]
        twist = int(np.abs(below + above - own).argmin())
        tiny = EPSILON * values[k]
        rising, falling = (np.where(p == 0, tiny, p) for p in (below + up, above + down))
        with np.errstate(all="ignore"):
            before = np.cumprod((beside / rising[:-1])[:twist][::-1])[::-1]
            vector = np.concatenate([before, [1], np.cumprod((beside / falling[1:])[twist:])])
            if np.isfinite(length := np.linalg.norm(vector)):
                vectors[k] = vector / length
    if not values[0] > 1e-290:
        raise AccuracyError(
            "the gap is too small for floating point: parts of the domain are cut off from each "
            "other. Restrict the domain to one of them."
        )
    return Modes(values, vectors, values * (4 * EPSILON * math.sqrt(chain.size)))


def symmetric_resolvent(chain: Chain, root: Array, shift: float, tol: float) -> tuple[Apply, float]:
    """shift (shift − A)⁻¹ on √π × a function, and the error that rounding leaves in it."""
    held = root > 2 * root.max() * math.exp(-_RANGE / 2)
    rounding, allowed = EPSILON * chain.radius / shift, max(tol / 10, 1e-11)
    width = int(np.abs(chain.offsets).max())
    if rounding <= allowed and chain.links is None and width <= _BAND:
        band = np.zeros((width + 1, chain.size), order="F")
        symmetric = chain.symmetric()
        for offset, row in zip(symmetric.offsets, symmetric.data, strict=True):
            band[abs(offset)] -= row * (offset <= 0)
        band[0] += shift
        factor, failed = dpbtrf(band, lower=True, overwrite_ab=True)
        if not failed:
            return lambda vector: dpbtrs(factor, vector, lower=True)[0] * shift, rounding
    if held.all() or rounding > allowed:
        solve, rounding = resolvent(chain, shift, allowed)
        inward, outward = root * held, held * shift / root
        return lambda vector: solve(vector * inward) * outward, rounding
    matrix = shift * scipy.sparse.eye_array(chain.size) - chain.symmetric().sparse()
    factors = splu(matrix.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    return lambda vector: factors.solve(vector) * shift, rounding


def _filtered(chain: Chain, known: Array, start: Array, scale: float, tols: Array) -> Modes:
    """Lanczos on a polynomial of the symmetric form, for grids too costly to factorise."""
    matrix, high, count = chain.symmetric(), chain.radius, len(start)
    low, vectors = min(scale * (4 + count), high / 4), start

    def search(block: Array, misfit: Array | float) -> tuple[Array, Array]:
        degree = 2 * math.ceil(0.6 * math.sqrt(high / low)) + 1

        def apply(vector: Array) -> Array:
            return chebyshev_filter(matrix, vector, low, high, degree)

        def wanted(gains: Array) -> Array:
            # A mode that the filter damps is given up at once.
            return np.where(gains > 1.2, misfit, 0.03)

        return _dominant(apply, known, block, wanted)[:2]

    while True:
        gains, vectors = search(vectors, np.sqrt(tols) * low / high / 3)
        if gains.min() > 1.2 or low >= high / 4:
            break
        low = min(4 * low, high / 4)
    modes = _rayleigh_ritz(chain, vectors, low)
    if (modes.errors <= np.maximum(tols, 1e-9) * modes.values).all():
        return modes
    # Slow exchange between wells: take every slow mode, so that they can be told apart.
    while True:
        modes = _rayleigh_ritz(chain, search(modes.vectors, 1e-13)[1], low)
        if modes.values[-1] > 1e-6 * low:
            return modes.first(count)
        if len(modes.values) > count + 32:
            return Modes(modes.values, modes.vectors, modes.values).first(count)
        more = np.random.default_rng(len(modes.values)).standard_normal(modes.vectors.shape)
        modes = Modes(
            modes.values,
            np.concatenate([modes.vectors, more * (chain.bands[0] != 0)]),
            modes.errors,
        )


def _rayleigh_ritz(chain: Chain, vectors: Array, separation: float) -> Modes:
    # Differences across edges, not the matrix product: with a tiny gap that cancels to noise.
    i, j, ahead, back = edges_of(chain)
    signs, matrix = np.sign(ahead + back), chain.symmetric().sparse()
    steps = vectors[:, i] * np.sqrt(np.abs(ahead)) - vectors[:, j] * np.sqrt(np.abs(back))
    energy = (steps * signs) @ steps.T + (vectors * chain.leaks) @ vectors.T
    rotation = np.linalg.eigh(energy)[1].T
    vectors, steps = rotation @ vectors, rotation @ steps
    values = steps**2 @ signs + (vectors**2 * chain.leaks).sum(axis=1)
    residuals = np.array([matrix @ v for v in vectors]) + values[:, None] * vectors
    return Modes(values, vectors, (residuals**2).sum(axis=1) * (4 / separation))


def _dominant(
    apply: Apply, known: Array, start: Array, wanted: Callable[[Array], Array]
) -> tuple[Array, Array, Array]:
    """The largest eigenpairs of a symmetric operator beside the rows of `known`, and residuals.

    Block Lanczos with thick restarts: a block as large as `start` sees every multiplicity.
    `wanted` gives the residual that each eigenvalue may keep.
    """
    count, size = start.shape
    basis = np.empty((min(max(6 * count, 24) + len(known), size), size))
    images, used = np.empty_like(basis), len(known)
    basis[:used], first, fresh = known, used, start
    for _ in range(_SWEEPS):
        before = used
        for vector in fresh[: len(basis) - used]:
            length = np.linalg.norm(vector)
            for _ in range(2):
                vector = vector - (basis[:used] @ vector) @ basis[:used]
            if (left := np.linalg.norm(vector)) > 1e-12 * length:
                basis[used] = vector / left
                images[used] = apply(basis[used])
                images[used] -= (known @ images[used]) @ known
                used += 1
        values, rotation = np.linalg.eigh(basis[first:used] @ images[first:used].T)
        values, rotation = values[::-1], rotation.T[::-1]
        vectors = rotation[:count] @ basis[first:used]
        residuals = rotation[:count] @ images[first:used] - values[:count, None] * vectors
        misfits = np.linalg.norm(residuals, axis=1)
        unmet = misfits > np.maximum(wanted(np.abs(values[:count])), 200 * EPSILON * values[0])
        if used in (before, size) or not unmet.any():
            return values[:count], vectors, misfits
        fresh = residuals[unmet]
        if used + len(fresh) > len(basis) and len(basis) < size:
            kept = rotation[: len(rotation) // 2]
            for rows in (basis, images):
                rows[first : first + len(kept)] = kept @ rows[first:used]
            used = first + len(kept)
    raise AccuracyError(
        "the eigenvalues lie too close together to be told apart. Ask for more of them."
    )
