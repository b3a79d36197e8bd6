"""exp(tA) by Arnoldi's method on a bounded function of A, at a cost that does not grow with t."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import expm
from scipy.linalg.lapack import dgeev

from fokkerplanck.linalg.chain import EPSILON
from fokkerplanck.linalg.flow import Flow, Leg
from fokkerplanck.linalg.resolvent import resolvent
from grids import Array

_BASIS = 1 << 27  # values that the basis may hold
_LAST = 3  # trailing coefficients that stand for the truncation error


@dataclass(frozen=True)
class Transform:
    """An operator B = b(A) that damps fast modes, and that advances time by about `step`.

    Attributes
    ----------
    apply
        Gives Bv, and what the sinks take meanwhile: exits @ (B − 1)A⁻¹v.
    rates
        The inverse of b: it takes eigenvalues of B to those of A.
    rounding
        The error of B's eigenvalues.
    generator
        The inverse of b on a small matrix, if that is cheap.
    """

    apply: Callable[[Array], tuple[Array, Array]]
    rates: Callable[[Array], Array]
    step: float
    rounding: float
    generator: Callable[[Array], Array] | None = None


def shift_and_invert(flow: Flow, step: float, accuracy: float) -> Transform:
    """B = (1 − step × A)⁻¹."""
    solve, rounding = resolvent(flow.chain, 1 / step, accuracy, flow.backward)
    nothing = np.zeros(0)

    def apply(vector: Array) -> tuple[Array, Array]:
        solution = solve(vector)
        return solution / step, flow.outflow(solution) if flow.sinks else nothing

    def generator(small: Array) -> Array:
        return np.asarray((np.eye(len(small)) - np.linalg.inv(small)) / step)

    return Transform(apply, lambda theta: (1 - 1 / theta) / step, step, rounding, generator)


@np.errstate(over="ignore", invalid="ignore")
def arnoldi(
    flow: Flow,
    transform: Transform,
    vector: Array,
    times: Array,
    tol: float,
    fed: bool,
    first_check: int,
) -> Leg:
    """exp(tA) `vector` or, if `fed`, its integral over time. Errors above `tol` mean failure."""
    size, weights = len(vector), flow.weights
    limit = min(size, max(12, min(96, _BASIS // size - 1)))
    basis, hessenberg = np.empty((limit + 1, size)), np.zeros((limit + 1, limit))
    taken = np.empty((limit, flow.sinks))
    basis[0] = vector if weights is None else vector * weights
    length = math.sqrt(basis[0] @ basis[0])
    basis[0] /= length
    check = min(first_check, limit)
    for j in range(limit):
        image, taken[j] = transform.apply(basis[j] if weights is None else basis[j] / weights)
        if weights is not None:
            image *= weights
        known = basis[: j + 1]
        first = known.dot(image)
        image -= first.dot(known)
        second = known.dot(image)
        image -= second.dot(known)
        np.add(first, second, out=hessenberg[: j + 1, j])
        hessenberg[j + 1, j] = rest = math.sqrt(image.dot(image))
        complete = rest < 4 * EPSILON * hessenberg[0, 0] or j + 1 == size
        if complete or j + 1 == check:
            square, allowed = hessenberg[: j + 1, : j + 1], tol / float(flow.norm(vector))
            small = _small_solution(flow, transform, square, times, fed, allowed)
            coefficients, gathered, rounding = (length * part for part in small)
            vectors = known if weights is None else known / weights
            if not np.isfinite(rounding + gathered.sum(axis=1)).all():
                rounding = np.where(np.isfinite(rounding + gathered.sum(axis=1)), rounding, np.inf)
                coefficients[np.isinf(rounding)] = gathered[np.isinf(rounding)] = 0
            states, sunk = coefficients @ vectors, gathered @ taken[: j + 1]
            sizes = flow.norm(vectors[[0, -1]])
            tail = np.abs(coefficients[:, -_LAST:]).sum(axis=1) * sizes[1]
            tail += np.abs(gathered[:, -_LAST:] @ taken[: j + 1][-_LAST:]).sum(axis=1)
            errors = (0 if complete else 2 * tail) + rounding * sizes[0]
            if not flow.backward:
                # A basis can agree with itself on the zero vector, but not on the mass.
                put_in = vector.sum() * (times if fed else 1)
                defect = np.abs(states.sum(axis=1) + sunk @ flow.chain.lossy - put_in)
                errors = np.maximum(errors, defect)
            errors = np.where(np.isfinite(errors), errors, np.inf)
            if complete or errors.max() <= tol or j + 1 == limit:
                break
            missing = math.log(min(errors.max() / tol, 1e12))
            check = min(limit, check + max(3, round(missing * (j + 1) / 16)))
        np.divide(image, rest, out=basis[j + 1])
    return Leg(states, sunk, errors, j + 1)


def _small_solution(
    flow: Flow, transform: Transform, hessenberg: Array, times: Array, fed: bool, tol: float
) -> tuple[Array, Array, Array]:
    """The basis coefficients of the states and of the sinks, and their rounding errors."""
    real, imaginary, _, packed, _ = dgeev(hessenberg, compute_vl=False)
    theta, vectors = real, packed
    if imaginary.any() or real.min() < -1e-9:
        theta, vectors = real + 1j * imaginary, packed.astype(complex)
    for j in np.flatnonzero(imaginary > 0).tolist():
        vectors[:, j].imag = packed[:, j + 1]
        vectors[:, j + 1] = vectors[:, j].conj()
    with np.errstate(all="ignore"):
        start = np.linalg.solve(vectors, np.eye(1, len(theta))[0])
        # Modes that B all but annihilates are dead, whichever side of zero rounding leaves them.
        theta = np.where(np.abs(theta) < 1e-9, np.maximum(np.abs(theta), 1e-300), theta)
        moving = np.ones(len(theta))
        nearest = np.argmin(np.abs(theta - 1))
        if flow.chain.conservative and abs(theta[nearest] - 1) < 1e-11 + 8 * transform.rounding:
            theta[nearest], moving[nearest] = 1, 0
        exponents = times[:, None] * transform.rates(theta)
        decay = times[:, None] * _phi(exponents, 1) if fed else np.exp(exponents)
        gathered = decay
        if flow.sinks:
            integral = times[:, None] ** (1 + fed) * _phi(exponents, 1 + fed)
            near_one = np.abs(theta - 1) < 1e-8
            per_step = np.where(near_one, 1 / transform.step, transform.rates(theta) / (theta - 1))
            gathered = integral * per_step
        # An error in a function need not decay as its Ritz values do.
        lasting = np.maximum(np.abs(decay), 1) if flow.backward and not fed else decay
        amplitudes = np.abs(lasting * start)
        drift = ((decay * start * moving) @ vectors.T) * (transform.rounding / transform.step)
        cancellation = 4 * EPSILON * amplitudes.sum(axis=1)
        rounding = cancellation + times * np.linalg.norm(drift, axis=1)
        found = ((decay * start) @ vectors.T).real, ((gathered * start) @ vectors.T).real, rounding
        if transform.generator is None or cancellation.max() < tol / 8:
            return found
        other = _by_squaring(transform, hessenberg, times, fed)
    better = ~(found[2] <= other[2])
    for mine, theirs in zip(found, other, strict=True):
        mine[better] = theirs[better]
    return found


def _by_squaring(
    transform: Transform, hessenberg: Array, times: Array, fed: bool
) -> tuple[Array, Array, Array]:
    """The same by Padé approximation: worse for stiff matrices, better when drift dominates.

    Then the eigenvectors are nearly parallel. Two more states integrate the start over time.
    """
    assert transform.generator
    size = len(hessenberg)
    small = transform.generator(hessenberg)
    extended = np.zeros((size + 2, size + 2))
    extended[:size, :size] = small
    extended[0, size] = extended[size, size + 1] = 1 / transform.step
    flows = expm(times[:, None, None] * extended)[:, :size]
    integrals = [
        flows[:, :, 0],
        flows[:, :, -2] * transform.step,
        flows[:, :, -1] * transform.step**2,
    ]
    gathered = integrals[1 + fed] / transform.step - integrals[1 + fed] @ small.T
    stiffness = (
        16 * EPSILON + (EPSILON * np.abs(small).max() + transform.rounding / transform.step) * times
    )
    return integrals[fed], gathered, stiffness * np.abs(integrals[fed]).sum(axis=1)


def _phi(z: Array, order: int) -> Array:
    """(eᶻ − 1)/z or, for order 2, (eᶻ − 1 − z)/z²."""
    series = sum(z**k / math.factorial(k + order) for k in range(7))
    first = (np.exp(z) - 1) / z
    return np.where(np.abs(z) < 0.03, series, first if order == 1 else (first - 1) / z)
