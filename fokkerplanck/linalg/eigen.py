"""The slowest modes of a chain, with relative accuracy in their rates."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.sparse
from scipy.linalg import eigh_tridiagonal
from scipy.sparse.linalg import ArpackNoConvergence, LinearOperator, eigs, eigsh

from fokkerplanck.errors import AccuracyError
from fokkerplanck.linalg.chain import EPSILON, Chain
from fokkerplanck.linalg.chebyshev import chebyshev_filter
from fokkerplanck.linalg.flow import Flow
from fokkerplanck.linalg.propagation import Habit, propagate
from fokkerplanck.linalg.resolvent import factorable, is_tridiagonal, resolvent
from grids import Array

Apply = Callable[[Array], Array]
_RANGE = 1200.0  # the range of log π over which √π neither underflows nor overflows


@dataclass(frozen=True, eq=False)
class Modes:
    """Eigenvalues of −A by rising real part, without the 0 of a conservative chain.

    Row k of `vectors` times `scaling` is a mode of masses; for a reversible chain, the same row
    over `scaling` is the mode of functions. `errors` are those of the algebra alone.
    """

    values: Array
    vectors: Array
    scaling: Array
    errors: Array


def reversible_modes(
    chain: Chain, log_masses: Array, count: int, scale: float, tol: float, repeats: bool
) -> Modes:
    """`scale` is a rate near or above the gap; `repeats` asks for full multiplicities."""
    relative = log_masses - log_masses.max()
    root = np.exp(np.maximum(relative, -_RANGE) / 2)
    known = (root / np.linalg.norm(root))[None, :][: int(chain.conservative)]
    if chain.dimension > 2 and chain.size > 1500:
        modes = _filtered(chain, root, known, count, scale, tol, repeats)
        if not factorable(chain) or (modes.errors <= tol * modes.values).all():
            return modes
    if is_tridiagonal(chain) and chain.size > count + len(known):
        modes = _bisected(chain, root, len(known), count)
        if (modes.errors <= tol * modes.values / 100).all():
            return modes
    symmetric = bool(relative.min() > -_RANGE)

    def search(shift: float, number: int) -> tuple[Array, Array, Array]:
        solve, rounding = resolvent(chain, shift, tol * 1e-3)

        def apply(vector: Array) -> Array:
            return np.asarray(solve(vector * root) * shift / root)

        if symmetric:
            theta, vectors = _dominant(apply, known, number, math.sqrt(tol) / 100, repeats)
        else:
            theta, vectors = _dominant_general(apply, (known, known), number, tol / 100)
        values = shift * (1 / theta.real - 1)
        return values, vectors.real, (rounding + 8 * EPSILON) * shift / theta.real**2

    values, vectors, errors = _sharpened(search, scale, *search(scale, count))
    return Modes(values, vectors, root, errors)


def general_modes(
    chain: Chain, masses: Array | None, count: int, scale: float, tol: float, backward: bool = False
) -> Modes:
    """For any chain; `masses` is its stationary state if it has one.

    With `backward` the vectors are modes of functions.
    """
    ones = np.ones((1, chain.size))
    known = (ones[:0], ones[:0]) if masses is None else (masses[None, :], ones)
    known = known[::-1] if backward else known
    flow = Flow(chain, backward)

    def search(shift: float, number: int, spare: int = 0) -> tuple[Array, Array, Array]:
        solve, rounding = resolvent(chain, shift, tol * 1e-3, backward)
        theta, vectors = _dominant_general(solve, known, number + spare, tol / 100)
        values = 1 / theta - shift
        order = _by_real_part(values)[:number]
        errors = (rounding + 8 * EPSILON) / (shift * np.abs(theta) ** 2)
        return values[order], vectors[order], errors[order]

    if factorable(chain) and (chain.dimension == 1 or chain.radius > 1e5 * scale):
        # The slowest mode need not be the nearest to 0, so many more are looked at.
        values, vectors, errors = search(scale, count, spare=20 + count)
    else:
        # exp(τA) ranks modes by their real parts, however fast they rotate.
        habit, stride = Habit(), np.array([min(0.3 / scale, 3000 / chain.radius)])

        def apply(vector: Array) -> Array:
            return np.asarray(propagate(flow, vector, stride, 1e-11, habit=habit).states[0])

        _, vectors = _dominant_general(apply, known, count, max(tol / 100, 1e-10))
        images = np.array([flow.operator @ v.real + 1j * (flow.operator @ v.imag) for v in vectors])
        values = -(vectors.conj() * images).sum(axis=1)
        errors = np.linalg.norm(images + values[:, None] * vectors, axis=1) / 10
        order = _by_real_part(values)
        values, vectors, errors = values[order], vectors[order], errors[order]
    if factorable(chain):
        values, vectors, errors = _sharpened(search, scale, values, vectors, errors)
    return Modes(values, vectors, ones[0], errors)


def _by_real_part(values: Array) -> Array:
    return np.lexsort((-values.imag, values.real))


def _sharpened(
    search: Callable[[float, int], tuple[Array, Array, Array]],
    shift: float,
    values: Array,
    vectors: Array,
    errors: Array,
) -> tuple[Array, Array, Array]:
    """Find again, with a smaller shift, the eigenvalues that are small beside the last one."""
    floor = shift * 1e-200
    while small := int((np.abs(values) < shift * 1e-3).sum()):
        shift = max(float(np.abs(values[:small]).max()), shift * 1e-12)
        if shift < floor:
            raise AccuracyError(
                "the gap is zero to 200 digits: parts of the domain are cut off from each "
                "other. Restrict the domain to one of them."
            )
        values[:small], vectors[:small], errors[:small] = search(shift, small)
    return values, vectors, errors


def _bisected(chain: Chain, root: Array, skip: int, count: int) -> Modes:
    """Sturm bisection, which no cluster can slow, but whose accuracy is only absolute."""
    beside = -np.sqrt(chain.bands[1, :-1] * chain.bands[2, 1:])
    wanted = (skip, skip + count - 1)
    values, vectors = eigh_tridiagonal(-chain.bands[0], beside, select="i", select_range=wanted)
    return Modes(values, vectors.T, root, np.full(count, 2 * EPSILON * chain.radius))


def _filtered(
    chain: Chain, root: Array, known: Array, count: int, scale: float, tol: float, repeats: bool
) -> Modes:
    """Lanczos on a polynomial of the symmetric form, for grids too costly to factorise."""
    matrix, high = chain.symmetric(), chain.radius
    low = min(scale * (4 + count), high / 4)
    while True:
        degree = 2 * math.ceil(0.6 * math.sqrt(high / low)) + 1

        def apply(vector: Array, low: float = low, degree: int = degree) -> Array:
            return chebyshev_filter(matrix, vector, low, high, degree)

        gains, vectors = _dominant(apply, known, count, math.sqrt(tol) / 100, repeats)
        if gains.min() > 1.2 or low >= high / 4:
            break
        low = min(4 * low, high / 4)
    values, vectors, errors = _rayleigh_ritz(chain, vectors, low)
    if (errors > tol * values).any():
        # Slow exchange between wells: take every slow mode, so that they can be told apart.
        slow = count
        while True:
            vectors = _dominant(apply, known, slow, 1e-14, True)[1]
            values, vectors, errors = _rayleigh_ritz(chain, vectors, low)
            if values[-1] > 1e-4 * low or slow > 32:
                break
            slow *= 2
        errors = np.minimum(errors, (errors * low) / values[-1]) if slow <= 32 else values
    return Modes(values[:count], vectors[:count], root, errors[:count])


def _rayleigh_ritz(chain: Chain, vectors: Array, separation: float) -> tuple[Array, Array, Array]:
    # Differences across edges, not the matrix product: with a tiny gap that cancels to noise.
    matrix = chain.symmetric()
    edges = scipy.sparse.triu(matrix.sparse(), 1, format="coo")
    rates = chain.rates()
    (i, j), signs = edges.coords, np.sign(edges.data)
    steps = vectors[:, i] * np.sqrt(abs(rates[i, j])) - vectors[:, j] * np.sqrt(abs(rates[j, i]))
    energy = (steps * signs) @ steps.T + (vectors * chain.leaks) @ vectors.T
    rotation = np.linalg.eigh(energy)[1].T
    vectors, steps = rotation @ vectors, rotation @ steps
    values = steps**2 @ signs + (vectors**2 * chain.leaks).sum(axis=1)
    residuals = np.array([matrix @ v for v in vectors]) + values[:, None] * vectors
    return values, vectors, (residuals**2).sum(axis=1) * (4 / separation)


def _dominant(
    apply: Apply, known: Array, count: int, tol: float, repeats: bool
) -> tuple[Array, Array]:
    """The largest eigenvalues of a symmetric operator, orthogonally to the rows of `known`."""
    values, vectors = _arpack(apply, (known, known), count, tol, symmetric=True)
    # One Krylov sequence holds one vector of each eigenspace: look again beside those found.
    while repeats and len(known) + len(values) < known.shape[1]:
        rest = np.concatenate([known, vectors])
        value, vector = _arpack(apply, (rest, rest), 1, tol, symmetric=True)
        if value[0] <= np.sort(values)[-count] * (1 + 1e-9):
            break
        values, vectors = np.concatenate([values, value]), np.concatenate([vectors, vector])
    order = np.argsort(-values)[:count]
    return values[order], vectors[order]


def _dominant_general(
    apply: Apply, known: tuple[Array, Array], count: int, tol: float
) -> tuple[Array, Array]:
    values, vectors = _arpack(apply, known, count, tol, symmetric=False)
    order = np.argsort(-np.abs(values), kind="stable")[:count]
    return values[order], vectors[order]


def _arpack(
    apply: Apply, known: tuple[Array, Array], count: int, tol: float, symmetric: bool
) -> tuple[Array, Array]:
    """Dominant eigenpairs once the right vectors in `known` are projected out by the left."""
    right, left = known
    size = right.shape[1]

    def deflated(vector: Array) -> Array:
        image = apply(vector - left.dot(vector).dot(right))
        return np.asarray(image - left.dot(image).dot(right))

    if size <= max(24, 3 * count):
        dense = np.array([deflated(column) for column in np.eye(size)]).T
        values, vectors = np.linalg.eigh(dense) if symmetric else np.linalg.eig(dense)
        keep = np.argsort(-np.abs(values))[: min(count, size - len(right))]
        return values[keep], vectors.T[keep]
    operator = LinearOperator((size, size), deflated, dtype=float)
    start = deflated(np.random.default_rng(len(right)).standard_normal(size))
    settings = {"k": count, "v0": start, "tol": tol, "maxiter": 400}
    try:
        if symmetric:
            values, vectors = eigsh(operator, which="LA", ncv=min(size, 2 * count + 9), **settings)
        else:
            values, vectors = eigs(operator, ncv=min(size, 2 * count + 24), **settings)
    except ArpackNoConvergence as error:
        raise AccuracyError(
            "the eigenvalues lie too close together to be told apart. Ask for more of them."
        ) from error
    return values, vectors.T
