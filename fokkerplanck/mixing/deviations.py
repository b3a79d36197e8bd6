"""Concentration: the upper tail of a 1-Lipschitz function, against the bounds of the constants."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fokkerplanck.distances.divergences import diffusion_matrix
from fokkerplanck.distances.integrands import quadratic_form, slopes
from fokkerplanck.distances.pairs import read_pair
from fokkerplanck.errors import AccuracyError
from fokkerplanck.mixing.hypotheses import finite
from fokkerplanck.problem import Coefficient, Problem
from fokkerplanck.questions import stationary
from fokkerplanck.results.density import Density
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.integrals import expect
from fokkerplanck.results.profile import PointFunction, Profile
from fokkerplanck.results.reports import Table, Tabular
from fokkerplanck.spectral import log_sobolev_constant, poincare_constant
from fokkerplanck.spectral.measures import read_measure
from grids import Array, lattice, real_array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_GAUSSIAN, _EXPONENTIAL = "exp(−ε²/(2 C_LSI))", "3 exp(−ε/√C_PI)"


@dataclass(frozen=True, eq=False, repr=False)
class Concentration(Tabular):
    """The tail π(f ≥ E f + ε) against its bounds. Print it for the table.

    Attributes
    ----------
    mean, tail
        E f, and the true tail at each of `deviations`.
    gaussian, exponential
        exp(−ε²/(2 C_LSI)) and 3 exp(−ε/√C_PI); None where `notes` say why not.
    """

    deviations: Array
    mean: Estimate
    tail: tuple[Estimate, ...]
    gaussian: Array | None
    exponential: Array | None
    poincare: Estimate | None
    log_sobolev: Estimate | None
    notes: tuple[str, ...]

    @property
    def _bounds(self) -> dict[str, Array]:
        pairs = (_GAUSSIAN, self.gaussian), (_EXPONENTIAL, self.exponential)
        return {name: bound for name, bound in pairs if bound is not None}

    def tables(self) -> Sequence[Table]:
        rows = list(zip(self.deviations, self.tail, *self._bounds.values(), strict=True))
        return [
            Table(["ε", "π(f ≥ E f + ε)", *self._bounds], rows, f"E f = {self.mean!r}", self.notes)
        ]

    def plot(self, ax: Axes | None = None) -> Axes:
        """The tail against ε, with its bounds dashed."""
        from fokkerplanck.plots.theorems import plot_tail

        return plot_tail(self.deviations, np.array(self.tail), self._bounds, ax)

    def __repr__(self) -> str:
        return f"Concentration({len(self.deviations)} deviations, {len(self._bounds)} bounds)"


def concentration(p: Any, f: Any, deviations: Any = None) -> Concentration:
    """The true upper tail of f under π, against exp(−ε²/(2 C_LSI)) and 3 exp(−ε/√C_PI).

    Parameters
    ----------
    p
        A `Problem`; or a law, with D = I.
    f
        A function of the coordinates with ∇f·D∇f ≤ 1. That is checked on a lattice.
    deviations
        The ε in π(f ≥ E f + ε). By default, ½ to 4 standard deviations of f.

    Examples
    --------
    >>> from scipy import stats
    >>> found = concentration(stats.norm(), lambda x: x, [2])
    >>> print(round(found.tail[0], 5), found.gaussian.round(5))
    0.02275 [0.13534]
    """
    problem, law = read_measure(p, None).problem, law_of(p)
    coefficient = Coefficient(f, "f", law.domain).scalar()
    if coefficient.temporal:
        raise TypeError("f is a function of the coordinates alone, and may not take t")

    def function(points: Sequence[Array]) -> Array:
        return coefficient(law.domain.wrap(points), checked=False)

    _require_lipschitz(function, problem, law)
    mean = expect(law, function, None)
    if deviations is None:
        variance = expect(law, lambda x: (function(x) - mean) ** 2, None)
        deviations = np.sqrt(variance) * np.arange(1, 9) / 2
    sizes = np.array(real_array(deviations, "deviations"), ndmin=1)
    if sizes.ndim > 1 or not (sizes.size and np.isfinite(sizes).all() and sizes.min() >= 0):
        raise ValueError(f"deviations must be finite and not negative; got {deviations!r:.80}")
    poincare = finite("C_PI", poincare_constant, p)
    log_sobolev = finite("C_LSI", log_sobolev_constant, p)
    needs = (_GAUSSIAN, log_sobolev), (_EXPONENTIAL, poincare)
    return Concentration(
        sizes,
        mean,
        tuple(_tail(law, function, mean, size) for size in sizes),
        None if log_sobolev.reason else np.exp(-(sizes**2) / (2 * log_sobolev.safe)),
        None if poincare.reason else 3 * np.exp(-sizes / np.sqrt(poincare.safe)),
        poincare.constant,
        log_sobolev.constant,
        tuple(f"{name}: left out, as {need.reason}" for name, need in needs if need.reason),
    )


def law_of(p: Any) -> Profile:
    """The stationary law of a problem, or a law itself, with mass 1."""
    if isinstance(p, Problem):
        return stationary(p).profile
    return (p.profile if isinstance(p, Density) else read_pair(p, p)[0]).survivors()


def _tail(law: Profile, function: PointFunction, mean: Estimate, size: float) -> Estimate:
    def beyond(level: float) -> Estimate:
        try:
            return expect(law, lambda x: np.asarray(function(x) >= level, dtype=float), None)
        except AccuracyError as error:
            if not isinstance(error.best, Estimate):
                raise
            return error.best

    found = beyond(mean + size)
    if found.error is None or not mean.error:
        return found
    # The level is known no better than the mean. A wide step shows the slope above the noise.
    step = max(mean.error, 1e-3 * size)
    return Estimate(
        found, found.error + 2 * abs(beyond(mean + size - step) - found) * mean.error / step
    )


def _require_lipschitz(function: PointFunction, problem: Problem, law: Profile) -> None:
    """Slopes over short steps, out to far beyond the mass; and over whole steps, to see jumps."""
    nodes, count = [], {1: 4000, 2: 200}.get(law.grid.dimension, 30)
    limits = np.array(problem.box.bounds)
    for axis, ends in zip(law.grid.axes, limits, strict=True):
        line = np.interp(
            (np.arange(count) + 0.4631) / count * axis.size, range(axis.size + 1), axis.edges
        )
        reach = np.ptp(axis.edges) * np.geomspace(0.01, 30, count // 6)
        line = np.concatenate([axis.edges[0] - reach[::-1], line, axis.edges[-1] + reach])
        nodes.append(line[(line > ends[0]) & (line < ends[1])])
    limits[[axis.periodic for axis in law.grid.axes]] = -np.inf, np.inf
    points = lattice(nodes)
    with np.errstate(all="ignore"):
        tensor = diffusion_matrix(problem.dynamics, 0.0)(points)
        for share, allowed in (1e-3, 1 + 1e-4), (1, 4):
            steps = lattice([share * np.gradient(x) for x in nodes])
            form = quadratic_form(tensor, slopes(function, points, steps, limits))
            if (worst := float(np.nanmax(form * problem.contains(points), initial=0))) > allowed:
                raise ValueError(
                    f"f must have ∇f·D∇f ≤ 1, but that reaches {worst:.6g}. If f has a steepest "
                    "slope, divide f by the root of that; if it jumps or steepens, no bound holds."
                )
