"""Bounds that compare a law with its curvature, with another law, or with its covariance."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from fokkerplanck.bounds.functionals import law_of, mean_by_differences, read_function, variance
from fokkerplanck.errors import AccuracyError
from fokkerplanck.linalg.chain import EPSILON
from fokkerplanck.problem import Problem
from fokkerplanck.questions.solver import Solver
from fokkerplanck.results.estimate import Constant, Estimate
from fokkerplanck.spectral import log_sobolev_constant, poincare_constant
from fokkerplanck.spectral.curvature import curvature
from fokkerplanck.spectral.infimum import Infimum, bulk_of, samples_of
from fokkerplanck.spectral.iterated import drift_vector, inverse_root, jacobian
from fokkerplanck.spectral.measures import read_measure
from grids import Array

_VAGUE = 0.05  # the error in the range of a perturbation beyond which it may well be infinite


def brascamp_lieb(p: Any, f: Any, *, tol: float | None = None) -> Estimate:
    """∫ ∇f·(∇²U)⁻¹∇f dπ, which is at least Var f if π ∝ exp(−U) with U strictly convex.

    It belongs to the law alone: D plays no part. The arguments are as for `dirichlet_form`.

    Examples
    --------
    >>> from scipy import stats
    >>> round(brascamp_lieb(stats.norm(0, 3), lambda x: x), 5)
    9.0
    """
    law = law_of(p, tol)
    if (alpha := curvature(law)) < 0:
        raise ValueError(
            "Brascamp and Lieb's bound needs a log-concave law on a convex domain, but the "
            f"curvature of −log π falls to {alpha.value:.3g}. See holley_stroock."
        )
    dynamics = read_measure(law, None, smooth=True).problem.dynamics
    function = read_function(f, "f", law.domain)

    def hessian(x: Array, steps: Array) -> Array:
        return -jacobian(lambda y: drift_vector(dynamics, y, steps), x, steps)

    def integrand(x: Array, steps: Array) -> Array:
        # Not quite Richardson's third: where ∇²U vanishes, as for x⁴ at 0, that leaves only noise.
        fine = hessian(x, steps / 2)
        root = inverse_root(fine + 0.33 * (fine - hessian(x, steps)))
        slopes = np.einsum("nij,jn->ni", root, jacobian(function, x, steps / 100))
        return np.asarray((slopes**2).sum(axis=1))

    try:
        return mean_by_differences(law, integrand, 2e-3, tol)
    except ValueError as error:
        raise ValueError(
            f"the bound needs a strictly log-concave law, and a smooth f: {error}"
        ) from None


def holley_stroock(
    p: Any, perturbation: Any, *, constant: Callable[[Any], Constant] = log_sobolev_constant
) -> Estimate:
    """C(π) exp(sup U − inf U): a bound on the same constant of the law ∝ π exp(−U).

    Parameters
    ----------
    p
        The unperturbed `Problem` or law, as for `poincare_constant`.
    perturbation
        U, in units of the temperature. If it is unbounded, the result is `inf`.
    constant
        `log_sobolev_constant` or `poincare_constant`.

    Examples
    --------
    >>> from scipy import stats
    >>> round(holley_stroock(stats.norm(), lambda x: np.exp(-(x**2))), 5)
    2.71828
    """
    if constant not in (log_sobolev_constant, poincare_constant):
        raise TypeError("constant must be fp.log_sobolev_constant or fp.poincare_constant")
    solver = Solver(read_measure(p, None).problem, None)
    function = read_function(perturbation, "perturbation", solver.problem.box)
    base, grid = constant(p), samples_of(bulk_of(solver))
    level = float(np.median(function(np.array(grid.scattered(99)))))
    if math.isnan(level):
        raise ValueError("perturbation is NaN on part of the domain")

    def lowest(sign: int) -> Estimate:
        def values(x: Array, steps: Array) -> tuple[Array, Array]:
            heights = np.nan_to_num(function(x), nan=level, posinf=1e100, neginf=-1e100)
            return sign * (heights - level), 1e3 * EPSILON * (np.abs(heights) + 1)

        return Infimum(solver.problem, values, 1.0).search(grid, floor=-700)

    low, high = lowest(1), lowest(-1)
    if -(low + high) > 700 or math.isinf(base):
        return Estimate(math.inf, 0.0)
    value, doubt = base * math.exp(-(low + high)), (low.error or 0.0) + (high.error or 0.0)
    error = None if base.error is None else value * math.expm1(min(doubt + base.error / base, 700))
    if doubt > _VAGUE:
        raise AccuracyError(
            f"the range of the perturbation is known only to within {doubt:.2g}, and may be "
            "unbounded: it goes on changing as far out as the search reaches.",
            Estimate(value, error),
        )
    return Estimate(value, error)


def kls_ratio(p: Any, *, tol: float | None = None) -> Estimate:
    """C_PI over the largest eigenvalue of the covariance, for the bare law (D = I).

    It is at least 1. Kannan, Lovász and Simonovits conjecture a universal bound on it among
    log-concave laws. The arguments are as for `dirichlet_form`.

    Examples
    --------
    >>> from scipy import stats
    >>> round(kls_ratio(stats.expon()), 5)
    4.0
    """
    law, half = law_of(p, tol), tol and tol / 2
    direction = np.linalg.eigh(law.covariance())[1][:, -1]
    spread = variance(law, lambda *x: np.tensordot(direction, x, 1), tol=half)
    constant = poincare_constant(law if isinstance(p, Problem) else p, tol=half)
    ratio = constant / spread
    if not constant.error or spread.error is None:
        return Estimate(ratio, 0.0 if math.isinf(ratio) else None)
    return Estimate(ratio, (constant.error + ratio * spread.error) / (spread - spread.error))
