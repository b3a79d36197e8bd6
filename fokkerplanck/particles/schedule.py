"""The steps of a run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from grids import Array, real_array

MAX_STEPS = 10**12


@dataclass(frozen=True, eq=False)
class Schedule:
    """Legs from one knot to the next, each of equal steps.

    Attributes
    ----------
    knots, steps
        The times that bound the legs, and the number of steps in each.
    stops
        For each output time, the number of its knot.
    given
        The step, if the user chose it.
    """

    knots: Array
    steps: Array
    stops: Array
    given: float | None = None

    @classmethod
    def exact(cls, times: Array, t0: float, dt: Any) -> Schedule:
        """Steps of exactly `dt`."""
        step = real_array(dt, "dt")
        if step.ndim or not 0 < step < np.inf:
            raise ValueError(
                f"dt must be one positive number, or None to have it chosen; got {dt!r}"
            )
        if times.max() - t0 > MAX_STEPS * float(step):
            raise ValueError(f"dt={step:g} needs more than {MAX_STEPS:.0e} steps; use a larger one")
        counts = (times - t0) / step
        whole = np.rint(counts)
        slack = 1e-7 * counts.clip(max=10) + 4e-16 * (np.abs(times) + abs(t0)) / step
        missed = np.abs(counts - whole) > slack
        if missed.any():
            raise ValueError(
                f"times must be whole multiples of dt={step:g} after t0={t0:g}, but "
                f"{times[missed][0]:.12g} is {counts[missed][0]:.8g} steps. Change one of them, "
                "or leave dt out."
            )
        marks = np.union1d(whole, [0])
        steps = np.diff(marks).astype(np.int64)
        return cls(t0 + marks * step, steps, marks.searchsorted(whole), float(step))

    @classmethod
    def covering(cls, times: Array, t0: float, dt: float, breaks: Array, least: float) -> Schedule:
        """Steps of at most `dt` that land on `times`, and `least` or more between `breaks`."""
        breaks = breaks[(breaks > t0) & (breaks < times.max())]
        pieces = np.union1d(breaks, [t0, times.max()])
        knots = np.union1d(times, pieces)
        room = np.diff(pieces)[pieces.searchsorted(knots[:-1], side="right") - 1]
        steps = np.ceil(np.diff(knots) / np.minimum(dt, room / least) * (1 - 1e-12))
        return cls(knots, steps.clip(1, MAX_STEPS).astype(np.int64), knots.searchsorted(times))

    def refined(self, factor: int) -> Schedule:
        """With every step cut into `factor`."""
        return Schedule(self.knots, self.steps * factor, self.stops)

    def finer(self, other: Schedule) -> Schedule:
        """With the knots of both, and everywhere the shorter of their steps."""
        if self.given:
            return self
        knots, lengths = np.union1d(self.knots, other.knots), []
        for part in (self, other):
            legs = part.knots.searchsorted(knots[:-1], side="right") - 1
            lengths.append((np.diff(part.knots) / part.steps)[legs])
        steps = np.ceil(np.diff(knots) / np.minimum(*lengths) * (1 - 1e-12)).astype(np.int64)
        return Schedule(knots, steps, knots.searchsorted(self.knots[self.stops]))

    @property
    def total(self) -> int:
        return int(self.steps.sum())

    @property
    def dt(self) -> float:
        """The longest step, or 0 if there is none."""
        return self.given or float((np.diff(self.knots) / self.steps).max(initial=0.0))
