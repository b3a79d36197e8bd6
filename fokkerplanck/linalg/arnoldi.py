"""The slowest modes of a chain that is not reversible."""

from __future__ import annotations

import math

import numpy as np
from scipy.sparse.linalg import ArpackError, LinearOperator, eigs

from fokkerplanck.errors import AccuracyError
from fokkerplanck.linalg.chain import Chain
from fokkerplanck.linalg.eigen import Apply, Modes, edges_of
from fokkerplanck.linalg.resolvent import resolvent
from grids import Array

MOST_NEAR = 160  # eigenvalues that are found round one shift
_DENSE = 150  # states up to which all eigenvalues are found at once
_GAMMA = 1 - math.sqrt(0.5)  # of the L-stable second-order step


def nearest_modes(
    chain: Chain, masses: Array | None, count: int, shift: float, backward: bool = False
) -> Modes:
    """The `count` eigenvalues of −A nearest to −`shift`, by rising real part, and a few more.

    `masses` is the stationary state, if there is one. With `backward` the vectors are modes of
    functions.
    """
    monotone = chain.rates().data.min(initial=0) >= 0
    values, vectors, errors = np.zeros(0), np.zeros((0, chain.size)), np.zeros(0)
    floor, small = shift * 1e-200, count
    # What is small beside the shift is found again with a smaller one, free of subtraction.
    while small and shift > floor:
        solve, rounding = resolvent(chain, shift, 1e-10 if monotone else math.inf, backward)
        theta, found = _dominant(solve, masses, chain, small, 1e-12, backward)
        noise = (8 * rounding + 1e-13) / (shift * np.abs(theta) ** 2)
        values = np.concatenate([1 / theta - shift, values[len(theta) :]])
        vectors = np.concatenate([found, vectors[len(theta) :]])
        errors = np.concatenate([noise, errors[len(theta) :]])
        small = int((np.abs(values) < shift * 1e-3).sum()) * monotone
        shift = max(float(np.abs(values[:small]).max(initial=0)), shift * 1e-10)
    order = np.lexsort((-values.imag, values.real))
    return Modes(values[order], vectors[order], errors[order])


def lasting_modes(chain: Chain, masses: Array, count: int, rate: float) -> tuple[Array, Array]:
    """Roughly, the `count` eigenpairs with the least real parts, however fast they turn.

    They dominate exp(A/`rate`), which is taken in steps that follow the flow where `masses` are.
    """
    i, j, ahead, back = edges_of(chain)
    turning = float(np.abs(masses[i] * ahead - masses[j] * back).sum() / np.abs(masses).sum())
    turning = max(turning, 4 * rate)
    steps = math.ceil(min(turning / rate, 120))
    shift = turning / _GAMMA
    solve = resolvent(chain, shift, math.inf)[0]

    def apply(vector: Array) -> Array:
        for _ in range(steps):
            stage = shift * solve(vector)
            vector = shift * solve(vector + (stage - vector) * (1 / _GAMMA - 1))
        return vector

    known = masses if chain.conservative else None
    gains, vectors = _dominant(apply, known, chain, count, 1e-4, False)
    vectors = vectors[np.abs(gains) > 1e-6]
    images = np.array([chain.forward @ vector for vector in vectors]).reshape(vectors.shape)
    return -(vectors.conj() * images).sum(axis=1), vectors


def _dominant(
    apply: Apply, masses: Array | None, chain: Chain, count: int, tol: float, backward: bool
) -> tuple[Array, Array]:
    """The largest eigenpairs, with whole conjugate pairs, beside the stationary one."""
    size, active = chain.size, chain.bands[0] != 0

    def without(vector: Array) -> Array:
        if masses is None:
            return vector
        return np.asarray(vector - (masses @ vector if backward else vector.sum() * masses))

    def deflated(vector: Array) -> Array:
        return np.asarray(active * without(apply(without(active * vector))))

    if size <= max(_DENSE, 3 * count):
        values, vectors = np.linalg.eig(np.array([deflated(unit) for unit in np.eye(size)]).T)
    else:
        start = deflated(np.random.default_rng(0).standard_normal(size))
        operator = LinearOperator((size, size), deflated, dtype=float)
        try:
            values, vectors = eigs(
                operator, count, v0=start, ncv=2 * count + 16, tol=tol, maxiter=200
            )
        except ArpackError as error:
            raise AccuracyError(
                "the eigenvalues lie too close together to be told apart. Ask for more of them."
            ) from error
    order = np.argsort(-np.abs(values), kind="stable")[: min(count, size - (masses is not None))]
    values, vectors = values[order].astype(complex), vectors.T[order].astype(complex)
    if (values.imag > 0).sum() != (values.imag < 0).sum():
        return np.append(values, values[-1].conj()), np.vstack([vectors, vectors[-1].conj()])
    return values, vectors
