"""Measuring how far a run is from its stationary law, and when it gets close."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from fokkerplanck.distances import chi2, kl, total_variation, wasserstein
from fokkerplanck.errors import AccuracyError
from fokkerplanck.problem import Problem
from fokkerplanck.questions import evolve
from fokkerplanck.results.density import Density
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.evolution import Evolution
from grids import Array

Measure = Callable[[Density, Density], Estimate]
_PARTS = 16  # into which a bracket round a mixing time is split


def _squared(p: Density, q: Density) -> Estimate:
    """W₂². Above 1D, three digits cost a tenth of what six do."""
    found = best_of(partial(wasserstein, tol=1e-3 if p.domain.dimension > 1 else None), p, q)
    return Estimate(found**2, found.error and found.error * (2 * found + found.error))


MEASURES: dict[str, Measure] = {"χ²": chi2, "KL": kl, "W₂²": _squared, "TV": total_variation}


def best_of(measure: Measure, p: Density, q: Density) -> Estimate:
    """The answer, however wide its error bar; NaN if there is none."""
    try:
        return measure(p, q)
    except AccuracyError as error:
        return error.best if isinstance(error.best, Estimate) else Estimate(math.nan)


@dataclass(frozen=True, eq=False)
class Course:
    """A run from `start` at `t0` towards `law`. Its times are durations."""

    problem: Problem
    start: Any
    t0: float
    law: Density
    tol: float | None
    _runs: dict[bytes, Evolution] = field(default_factory=dict)

    def run(self, durations: Array) -> Evolution:
        if (key := durations.tobytes()) not in self._runs:
            times = self.t0 + durations
            self._runs[key] = evolve(self.problem, self.start, times, t0=self.t0, tol=self.tol)
        return self._runs[key]

    def mixing_time(
        self, measure: Measure, epsilon: float, known: dict[float, Estimate], scale: float
    ) -> Estimate:
        """How long `measure` takes to fall to ε; NaN if that is out of reach.

        `known` has its values so far, and `scale` is a time by which it has begun to fall.
        """
        if known[0.0] <= epsilon:
            return Estimate(0.0, 0.0)
        high = min((t for t, value in known.items() if value <= epsilon), default=math.inf)
        low = max(t for t in known if t < high)
        value = cache(lambda p: best_of(measure, p, self.law))
        for _ in range(8):
            if high < math.inf:
                times = np.linspace(low, high, _PARTS + 1)
            else:
                times = np.append(low, max(2 * low, scale) * 2.0 ** np.arange(5))
            try:
                run = self.run(times)
            except AccuracyError:
                break
            if high == math.inf:
                # In order, because a distance far below ε is the dearest to measure.
                k = next((k for k in range(1, len(run)) if value(run[k]) <= epsilon), len(run))
            else:
                k = min(bisect_left(run, True, 1, key=lambda p: value(p) <= epsilon), _PARTS)
                if times[1] - times[0] < times[k] / 10:
                    near = np.arange(4) + np.clip(k - 2, 0, _PARTS - 3)
                    return _crossing(times[near], [value(run[int(j)]) for j in near], epsilon)
            low, high = times[k - 1], times[k] if k < len(times) else math.inf
        return Estimate(math.nan)


def _crossing(times: Array, values: list[Estimate], epsilon: float) -> Estimate:
    """Where the cubic through four values, with time as a function of their log, meets ε."""
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(np.array(values) / epsilon)
        if not (np.isfinite(logs).all() and (np.diff(logs) < 0).all()):
            return (
                Estimate(times.mean(), np.ptp(times) / 2)
                if logs[0] > 0 >= logs[-1]
                else Estimate(math.nan)
            )
    cubic, *squares = (
        float(Polynomial.fit(logs[part], times[part], len(logs[part]) - 1)(0))
        for part in (slice(4), slice(3), slice(1, 4))
    )
    if values[0].error is None:
        return Estimate(cubic)
    doubt = 2 * max((value.error or 0.0) / value for value in values)
    error = max(abs(cubic - other) for other in squares) + doubt * np.max(
        np.diff(times) / -np.diff(logs)
    )
    return Estimate(cubic, error)
