"""The test behind every row.

Two independent runs, one with `COARSENING` times the time-step bias, give that bias,
which is removed. What is left may differ from the grid by z standard errors, plus the grid's
error, plus the bias once more in case its order is less than was thought.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from fokkerplanck.checks.report import Row
from grids import Array

COARSENING = 4
FEWEST = 100  # samples for a mean
MOST_UNEVEN = 0.15  # Lyapunov's ratio, beyond which a mean is too far from normal


class Reading(NamedTuple):
    """Estimates from one run, their standard errors, and the skewness of their laws."""

    value: Any
    error: Any
    skewness: Any = 0.0


@dataclass(frozen=True)
class Evidence:
    """One or more quantities that make one row, which shows the worst of them.

    With `upper_bound`, the grid's value is only a bound that the particles must not exceed.
    """

    name: str
    time: float | None
    grid: Any
    grid_error: Any
    fine: Reading
    coarse: Reading
    remarks: Sequence[str] = ("",)
    upper_bound: bool = False

    def judge(self, false_alarm_rate: float) -> Row:
        fine, coarse = self.fine, self.coarse
        z = -NormalDist().inv_cdf(false_alarm_rate / (2 * len(self.remarks)))
        # Cornish and Fisher's term, for a mean divided by its own estimated error.
        z = z + np.abs(fine.skewness) * (2 * z * z + 1) / 6
        bias = (coarse.value - fine.value) / (COARSENING - 1)
        error = np.hypot(COARSENING * fine.error, coarse.error) / (COARSENING - 1)
        value = fine.value - bias
        difference = value - self.grid
        allowed = z * error + np.abs(bias) + self.grid_error + 1e-12 * np.abs(self.grid) + 1e-300
        excess = (difference if self.upper_bound else np.abs(difference)) / allowed
        worst = int(np.argmax(excess))
        columns = self.grid, self.grid_error, value, error, bias, np.maximum(excess, 0)
        numbers = [float(np.ravel(column)[worst]) for column in np.broadcast_arrays(*columns)]
        passed = numbers[-1] <= 1
        return Row(
            self.name, self.time, "passed" if passed else "failed", self.remarks[worst], *numbers
        )


def sample_mean(values: Array) -> Reading | None:
    """The mean, or None if a few of the values decide it and its error cannot be trusted."""
    if len(values) < FEWEST:
        return None
    mean = values.mean()
    unit = np.abs(values - mean).max()
    if unit == 0:
        return Reading(mean, 0.0)
    deviations = (values - mean) / unit
    squares = deviations * deviations
    norm = np.sqrt(squares.sum())
    if not squares @ np.abs(deviations) <= MOST_UNEVEN * norm**3:
        return None
    return Reading(mean, unit * norm / len(values), squares @ deviations / norm**3)


def unchecked(name: str, time: float | None, reason: object) -> Row:
    return Row(name, time, "not checked", " ".join(str(reason).split()))
