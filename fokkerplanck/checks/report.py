"""The outcome of a cross-check."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from fokkerplanck.results.reports import Table, Tabular

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Row:
    """One quantity, by both methods. The numbers are NaN if it was not checked.

    Attributes
    ----------
    name, time
        What was compared, and when. The time is None for the gap and the constants.
    status, reason
        The verdict; and why it was not checked, or else a remark on what is shown.
    grid, grid_error
        The grid's value and its own error.
    particles, statistical_error
        The particles' value, extrapolated to dt = 0, and its standard error.
    bias
        The time-step bias that the extrapolation removed.
    excess
        The difference over the most that is allowed. The row fails above 1.
    """

    name: str
    time: float | None
    status: Literal["passed", "failed", "not checked"]
    reason: str = ""
    grid: float = math.nan
    grid_error: float = math.nan
    particles: float = math.nan
    statistical_error: float = math.nan
    bias: float = math.nan
    excess: float = math.nan

    @property
    def label(self) -> str:
        return self.name if self.time is None else f"{self.name} at t={self.time:.6g}"


@dataclass(frozen=True, repr=False)
class CrossCheck(Tabular):
    """Grid against particles. Print it for the table; as a truth value it is `passed`.

    Attributes
    ----------
    rows
        One `Row` for each quantity.
    particles, dt
        Of the finer of the two runs from the start; 0 and NaN if none was made.
    false_alarm_rate
        At most this fraction of seeds fail the report when both methods are right.

    Examples
    --------
    >>> CrossCheck((Row("gap", None, "not checked", "mass is lost"),), 0, math.nan, 1e-3)
    CrossCheck(nothing checked: 0 passed, 0 failed, 1 not checked)
    """

    rows: tuple[Row, ...]
    particles: int
    dt: float
    false_alarm_rate: float

    @property
    def passed(self) -> bool:
        """Whether some row passed and none failed."""
        return {row.status for row in self.rows} - {"not checked"} == {"passed"}

    def plot(self, ax: Axes | None = None) -> Axes:
        """Each row's difference, as a fraction of what is allowed."""
        from fokkerplanck.plots.checks import plot_check

        excesses = [math.copysign(row.excess, row.particles - row.grid) for row in self.rows]
        return plot_check([row.label for row in self.rows], excesses, self._summary(), ax)

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"CrossCheck({self._summary()})"

    def tables(self) -> list[Table]:
        headings = ["", "grid", "± error", "particles", "± error", "dt bias", "verdict"]
        run = f"{self.particles:,} particles, dt={self.dt:.3g}; " if self.particles else ""
        note = f"{run}false-alarm rate at most {self.false_alarm_rate:g}"
        cells = list(map(_cells, self.rows))
        return [Table(headings, cells, f"Cross-check {self._summary()}", [note])]

    def _summary(self) -> str:
        counts = Counter(row.status for row in self.rows)
        verdict = "FAILED" if counts["failed"] else "passed" if self.passed else "nothing checked"
        return (
            f"{verdict}: {counts['passed']} passed, {counts['failed']} failed, "
            f"{counts['not checked']} not checked"
        )


def _cells(row: Row) -> list[str | None]:
    if row.status == "not checked":
        return [row.label, *[None] * 5, f"not checked: {row.reason}"]
    numbers = row.grid, row.grid_error, row.particles, row.statistical_error, row.bias
    verdict = "FAILED" if row.status == "failed" else row.status
    return [
        row.label,
        *map(format, numbers, [" .5g", ".1e", " .5g", ".1e", " .1e"]),
        f"{verdict} ({row.reason})" if row.reason else verdict,
    ]
