"""Where and when a run begins."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from grids import Array, real_array


@dataclass(frozen=True, init=False, repr=False)
class Point:
    """A start with all its mass at one point, given in axis order.

    Examples
    --------
    >>> Point(1, 2) == Point([1.0, 2.0])
    True
    """

    coordinates: tuple[float, ...]

    def __init__(self, *coordinates: Any) -> None:
        values = real_array(coordinates[0] if len(coordinates) == 1 else coordinates, "Point")
        if values.ndim > 1 or not values.size or not np.isfinite(values).all():
            raise ValueError(f"Point takes one finite number for each axis; got {coordinates!r}")
        vars(self).update(coordinates=tuple(np.atleast_1d(values).tolist()))

    def __repr__(self) -> str:
        return f"Point({', '.join(f'{x:g}' for x in self.coordinates)})"


def read_times(times: Any, t0: float | None, start: Any = None) -> tuple[Array, float]:
    """The output times in the order given, and the time at which the run begins."""
    if t0 is None:
        t0 = getattr(start, "time", None) or 0.0
    origin = real_array(t0, "t0")
    if origin.ndim or not np.isfinite(origin):
        raise ValueError(f"t0 must be one finite number, not {t0!r}")
    values = np.array(real_array(times, "times"), ndmin=1)
    if values.ndim > 1 or not values.size:
        raise ValueError(f"times must be a number or a flat, non-empty list; got {times!r:.80}")
    if not np.isfinite(values).all():
        raise ValueError(f"times must be finite; got {values[~np.isfinite(values)][0]}")
    if values.min() < origin:
        raise ValueError(
            f"times are absolute and may not come before the start at t0={origin:g}; "
            f"got {values.min():g}, a negative duration"
        )
    return values, float(origin)
