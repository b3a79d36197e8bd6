"""The result of `convergence`."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.reports import Table, Tabular
from grids import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Decay:
    """One measure of the distance from the stationary law, against its theorem.

    Attributes
    ----------
    initial, measured
        Its value at the start, and at each time. NaN marks one that is out of reach.
    bound
        What `theorem` promises at each time; None if it does not apply, and `reason` says why.
    mixing_time, implied_time, warm_time
        How long it takes to fall to ε: in truth, by the theorem, and by the theorem from the
        warm-start bound on the initial value. None where there is no such time.
    """

    name: str
    theorem: str
    initial: Estimate
    measured: tuple[Estimate, ...]
    bound: Array | None
    reason: str
    mixing_time: Estimate | None
    implied_time: float | None
    warm_time: float | None

    @property
    def values(self) -> Array:
        return np.array(self.measured)

    @property
    def errors(self) -> Array:
        """Zero on a `Grid`, whose values have no error bars."""
        return np.array([value.error or 0.0 for value in self.measured])

    @property
    def holds(self) -> bool | None:
        """Whether no value is above the bound by more than its error; None without a bound."""
        if self.bound is None:
            return None
        # On a Grid, the time integration and the rounding of the constant are still errors.
        slack = 1e-6 * self.bound + 1e-8 * self.initial
        return not (self.values - self.errors > self.bound + slack).any()

    def __repr__(self) -> str:
        return f"Decay({self.name}: {self.reason or self.theorem})"


@dataclass(frozen=True, eq=False, repr=False)
class Convergence(Tabular):
    """Measured decay against the theorems. Print it for the tables.

    Attributes
    ----------
    chi2, kl, wasserstein_squared, total_variation
        A `Decay` each.
    fisher_information, kl_slope
        At each time ∫ p ∇log(p/π)·D∇log(p/π), and dKL/dt from differences in time.
    poincare, log_sobolev, curvature, warmth
        C_PI, C_LSI, α and β = sup p₀/π; None if out of reach.
    """

    times: Array
    epsilon: float | None
    chi2: Decay
    kl: Decay
    wasserstein_squared: Decay
    total_variation: Decay
    fisher_information: tuple[Estimate, ...]
    kl_slope: tuple[Estimate, ...]
    poincare: Estimate | None
    log_sobolev: Estimate | None
    curvature: Estimate | None
    warmth: Estimate | None
    notes: tuple[str, ...]

    @property
    def decays(self) -> tuple[Decay, ...]:
        return self.chi2, self.kl, self.wasserstein_squared, self.total_variation

    def tables(self) -> Sequence[Table]:
        names = "C_PI", "C_LSI", "α", "β = sup p₀/π"
        constants = self.poincare, self.log_sobolev, self.curvature, self.warmth
        headings: list[str] = ["t"]
        columns: list[Sequence[float]] = [self.times.tolist()]
        verdicts = []
        for decay in self.decays:
            headings += [decay.name] + ["bound"] * (decay.bound is not None)
            columns += [decay.measured, *([] if decay.bound is None else [decay.bound.tolist()])]
            verdict = "holds" if decay.holds else "FAILS"
            verdicts.append(
                f"{decay.theorem}: {'left out, as ' + decay.reason if decay.reason else verdict}"
            )
        slopes = zip(self.times.tolist(), self.kl_slope, self.fisher_information, strict=True)
        tables = [
            Table(["constant", "value"], list(zip(names, constants, strict=True)), "", self.notes),
            Table(headings, _known(zip(*columns, strict=True)), "Distance from π", verdicts),
            Table(["t", "dKL/dt", "I"], _known(slopes), "dKL/dt = −I, the Fisher information"),
        ]
        if self.epsilon is None:
            return tables
        rows = [
            (d.name, d.initial, d.mixing_time, d.implied_time, d.warm_time) for d in self.decays
        ]
        headings = ["measure", "at the start", "true", "by the bound", "by the warm start"]
        return [*tables, Table(headings, _known(rows), f"Time to fall to ε = {self.epsilon:g}")]

    def plot(self, ax: Axes | None = None) -> Axes:
        """Each measure against time, with its bound dashed."""
        from fokkerplanck.plots.theorems import plot_decays

        return plot_decays(
            self.times, [(d.name, d.values, d.errors, d.bound) for d in self.decays], ax
        )

    def __repr__(self) -> str:
        bounded = ", ".join(decay.name for decay in self.decays if decay.bound is not None)
        return f"Convergence({len(self.times)} times, bounds on {bounded or 'nothing'})"


def _known(rows: Iterable[Sequence[object]]) -> list[list[object]]:
    return [[None if isinstance(x, float) and math.isnan(x) else x for x in row] for row in rows]
