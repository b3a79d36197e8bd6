"""The two sides of the functional inequalities: energy, and variance or entropy."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.problem import Coefficient, Problem
from fokkerplanck.questions.solver import Solver
from fokkerplanck.questions.stationary import stationary
from fokkerplanck.refinement.accuracy import SETTLE
from fokkerplanck.results.density import Density
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.fields import Field, plain, read_points
from fokkerplanck.spectral.infimum import bulk_of
from fokkerplanck.spectral.iterated import columns, diffusion_matrix, jacobian
from fokkerplanck.spectral.measures import read_measure
from fokkerplanck.spectral.rotation import without_rotation
from grids import Array, Box, Grid

Function = Callable[[Array], Array]  # of (d, n) points
_STEP = 2e-6  # of a first difference, relative to the law's width


def law_of(p: Any, tol: float | None = None) -> Density:
    """The stationary law of a problem, or a bare law, with mass 1."""
    if isinstance(p, Density):
        return p.normalized()
    # An expectation weighs the law's error unevenly, so the law gets the smaller share.
    problem = read_measure(p, None).problem
    return stationary(without_rotation(problem) or problem, tol=tol and tol / 4).normalized()


def read_function(f: Any, name: str, box: Box) -> Function:
    function = Coefficient(f.held if isinstance(f, Field) else f, name, box).scalar()
    if function.temporal:
        raise ValueError(f"{name} may not depend on t")
    return lambda x: np.broadcast_to(function(x, checked=False), x.shape[1:])


@dataclass(frozen=True)
class Steps:
    """Steps for differences, in proportion to a law's width, that never cross a wall."""

    box: Box
    centre: Array
    width: Array

    @classmethod
    def of(cls, box: Box, grid: Grid, masses: Array | float = 1.0) -> Steps:
        weights = np.broadcast_to(np.maximum(masses, 0), grid.shape).ravel()
        low, centre, high = np.quantile(
            columns(grid.points), [0.1, 0.5, 0.9], 1, weights=weights, method="inverted_cdf"
        )[..., None]
        return cls(box, centre, (high - low) / 4 + [[np.min(w)] for w in grid.widths])

    def __call__(self, x: Array, share: float) -> tuple[Array, Array]:
        """The points, moved off the walls if they are on them, and the steps there."""
        lower, upper = np.transpose(self.box.bounds)[..., None]
        lengths, least = self.width + np.abs(x - self.centre), 1e3 * np.spacing(np.abs(x))
        margin = 1e-9 * lengths + 3 * least
        x = np.where(x <= lower + least, lower + margin, x)
        x = np.where(x >= upper - least, upper - margin, x)
        room = np.minimum(x - lower, upper - x)
        return x, np.minimum(np.maximum(share * np.minimum(lengths, 100 * room), least), room / 3)


def mean_of(law: Density, function: Function, tol: float | None) -> Estimate:
    @np.errstate(all="ignore")
    def flat(*x: Array) -> Array:
        return function(columns(x))

    return law.expect(flat, tol=tol)


def mean_by_differences(
    law: Density, integrand: Callable[[Array, Array], Array], share: float, tol: float | None
) -> Estimate:
    """The mean of a function of points and steps; its error counts that of the differences."""
    steps = Steps.of(law.domain, law.grid, law.cell_masses)

    def half(share: float, sign: int) -> Estimate:
        # Tilted: along an axis on which it is constant, rounding would pass for costly jumps.
        def function(x: Array) -> Array:
            tilt = np.tanh((x - steps.centre) / (4 * steps.width)).mean(axis=0) / 8
            return np.asarray(integrand(*steps(x, share)) * (0.5 + sign * tilt))

        try:
            return mean_of(law, function, tol)
        except AccuracyError as error:
            error.best = None  # it is that of one half
            raise

    first, second = half(share, 1), half(share, -1)
    if first.error is None or second.error is None:
        return Estimate(first + second)
    # A third integral, since the cells do not see what a step does beside a kink.
    found, doubled = first + second, half(2 * share, 1)
    slip = 4 * (change := abs(first - doubled))
    if change > 1e-6 * abs(found) + first.error:
        # Beside a cusp that error falls slower than the step, so its order must be measured.
        ratio = min(change / max(abs(doubled - half(4 * share, 1)), 1e-300), 0.99)
        slip *= max(1.0, ratio / (1 - ratio))
    masses = np.abs(law.cell_masses).ravel()
    x, widths = (columns(parts)[:, masses > 0] for parts in (law.grid.points, law.grid.widths))
    with np.errstate(all="ignore"):
        size, whole = (
            np.abs(np.nan_to_num(integrand(x, lengths))) @ masses[masses > 0]
            for lengths in (steps(x, share)[1], np.minimum(widths / 2, steps(x, 1)[1]))
        )
    size = max(size, abs(found))
    # Steps that tile the domain see a jump, which small ones pass by.
    if whole > 3 * size:
        raise ValueError("a function jumps, or is too rough for the cells: its energy is infinite")
    result = Estimate(found, first.error + second.error + slip, first.resolution)
    if slip > (tol or SETTLE) * size:
        raise AccuracyError(
            "the derivatives cannot be taken that closely: a function is too rough, or too large "
            "beside its changes. Subtract its mean, or loosen tol; .best holds the answer.",
            result,
        )
    return result


def require_periodic(function: Function, name: str, law: Density) -> None:
    """No step crosses the seam of a periodic axis, so a jump there must be sought."""
    x = columns(law.grid.points)[:, law.cell_masses.ravel() > 0]
    for a in (a for a, axis in enumerate(law.domain.names) if axis in law.domain.periodic):
        lower, upper = law.domain.bounds[a]
        near = np.array([1, 1000, -1000, -1]) * 1e-9 * (upper - lower) + np.repeat(
            [lower, upper], 2
        )
        sheet = x[:, x[a] == x[a, 0]]
        values = [function(np.where(np.arange(len(x))[:, None] == a, u, sheet)) for u in near]
        jump, across = np.abs(values[0] - values[3]).max(), np.abs(values[1] - values[2]).max()
        if jump > max(0.9 * across, 1e-4 * np.ptp(function(x)), 1e-12 * np.abs(values).max()):
            raise ValueError(
                f"{name} jumps where the periodic axis {law.domain.names[a]} closes: its energy "
                "is infinite"
            )


def _gamma(p: Any, box: Box, f: Any, g: Any) -> Callable[[Array, Array], Array]:
    functions = [read_function(f, "f", box)] + ([] if g is None else [read_function(g, "g", box)])

    def gamma(x: Array, steps: Array) -> Array:
        slopes = [jacobian(function, x, steps) for function in functions]
        if isinstance(p, Problem):
            spread = diffusion_matrix(p.dynamics, x)
            return np.asarray(np.einsum("in,ijn,jn->n", slopes[0], spread, slopes[-1]))
        return np.asarray((slopes[0] * slopes[-1]).sum(axis=0))

    return gamma


def carre_du_champ(p: Any, f: Any, g: Any = None) -> Callable[..., Any]:
    """Γ(f, g) = ∇f·D∇g, as a function of the coordinates; `g` is `f` unless given.

    `p` is a `Problem`, or a law, for which D = I. Gradients are central differences.

    Examples
    --------
    >>> import fokkerplanck as fp
    >>> problem = fp.Problem(fp.SDE(lambda x: -x, diffusion=3), fp.Box.space(1))
    >>> round(fp.carre_du_champ(problem, np.square)(2), 6)
    48.0
    """
    if isinstance(p, Density):
        steps = Steps.of(p.domain, p.grid, p.cell_masses)
    else:
        solver = Solver(read_measure(p, None).problem, None)
        solver.require_constant("carre_du_champ")
        steps = Steps.of(solver.problem.box, solver.grid or bulk_of(solver).grid(4))
    gamma = _gamma(p, steps.box, f, g)

    def field(*coordinates: Any) -> Any:
        points = read_points(coordinates, steps.box)
        if not steps.box.encloses(points).all():
            raise ValueError(f"a point is outside {steps.box}")
        return plain(gamma(*steps(columns(points), _STEP)).reshape(points[0].shape))

    return field


def dirichlet_form(p: Any, f: Any, g: Any = None, *, tol: float | None = None) -> Estimate:
    """E(f, g) = ∫ ∇f·D∇g dπ.

    Parameters
    ----------
    p
        A `Problem`, with its stationary law. Or a law, with D = I: a `Density`, a frozen
        `scipy.stats` law, or a list with one such law for each axis.
    f, g
        Continuous functions of the coordinates; `g` is `f` unless given.
    tol
        The error allowed, relative to ∫ |∇f·D∇g| dπ.

    Examples
    --------
    >>> from scipy import stats
    >>> round(dirichlet_form(stats.norm(), np.square), 5)
    4.0
    """
    box = p.domain if isinstance(p, Density) else read_measure(p, None).problem.box
    gamma, law = _gamma(p, box, f, g), law_of(p, tol)
    for name, function in (("f", f), ("g", f if g is None else g)):
        require_periodic(read_function(function, name, box), name, law)
    return mean_by_differences(law, gamma, _STEP, tol)


def variance(p: Any, f: Any, *, tol: float | None = None) -> Estimate:
    """Var f = ∫ (f − ∫ f dπ)² dπ. The arguments are as for `dirichlet_form`.

    Examples
    --------
    >>> from scipy import stats
    >>> round(variance(stats.norm(), np.square), 5)
    2.0
    """
    law = law_of(p, tol)
    function = read_function(f, "f", law.domain)
    mean = _centre(law, function)
    found = mean_of(law, lambda x: (function(x) - mean) ** 2, tol)
    return _widened(found, (mean.error or 0.0) ** 2)


def entropy(p: Any, f: Any, *, tol: float | None = None) -> Estimate:
    """Ent f = ∫ f log f dπ − m log m, with m = ∫ f dπ, for f ≥ 0.

    For the log-Sobolev inequality pass the square. The arguments are as for `dirichlet_form`.

    Examples
    --------
    >>> from scipy import stats
    >>> round(entropy(stats.norm(), lambda x: np.exp(x - 0.5)), 5)
    0.5
    """
    law = law_of(p, tol)
    function = read_function(f, "f", law.domain)
    if (function(columns(law.grid.points)) < 0)[law.cell_masses.ravel() > 0].any():
        raise ValueError("f is negative in places; for Ent f², pass the square")
    if (mean := _centre(law, function)) <= 0:
        return Estimate(0.0, mean.error)

    def excess(x: Array) -> Array:
        # m (r log r − r + 1) with r = f/m, which is never negative, and is small where r is near 1.
        rise = np.maximum((function(x) - mean) / mean, -1)
        series = rise**2 * (1 / 2 - rise / 6 + rise**2 / 12)
        direct = (1 + rise) * np.log1p(np.where(rise > -1, rise, 0)) - rise
        return np.asarray(mean * np.where(np.abs(rise) < 1e-4, series, direct))

    return _widened(mean_of(law, excess, tol), (mean.error or 0.0) ** 2 / mean)


def _centre(law: Density, function: Function) -> Estimate:
    """The mean, with an error in proportion to the spread of f rather than to its size."""
    first = mean_of(law, function, None)
    rest = mean_of(law, lambda x: function(x) - first, None)
    return Estimate(first + rest, rest.error and rest.error + 4 * np.spacing(abs(first)))


def _widened(found: Estimate, extra: float) -> Estimate:
    return found if found.error is None else Estimate(found, found.error + extra, found.resolution)
