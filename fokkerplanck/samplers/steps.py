"""Following dy = a(y, t) dt + dW, or its probability flow, from the drift a alone."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np

from fokkerplanck.progress import progress
from grids import Array

Mean = Callable[[Array, float], Array]  # a(y, t), with a row for each path
MAX_STEPS = 1_000_000


def schedule(stops: Array, knee: float, paths: int, steps: Any) -> Array:
    """Times through all the `stops`, evenly spaced in log(t + `knee`).

    The law changes on that scale. The bias falls like the square of the spacing, which is chosen
    to keep it below the statistical error.
    """
    stops = np.unique(stops)
    lengths = np.diff(marks := np.log(stops + knee))
    if steps is None:
        spacing = 1.2 * max(paths, 1000) ** -0.25
    elif isinstance(steps, int | np.integer) and 1 <= steps <= MAX_STEPS:
        spacing = (1 + 1e-12) * lengths.sum() / steps
    else:
        raise ValueError(f"steps must be a whole number from 1 to {MAX_STEPS:,}; got {steps!r}")
    ends = np.append(0, np.maximum(np.ceil(lengths / spacing), 1).cumsum()).astype(int)
    times = np.exp(np.interp(np.arange(ends[-1] + 1), ends, marks)) - knee
    times[ends] = stops
    return np.asarray(times)


def follow(
    mean: Mean, y: Array, times: Array, rng: np.random.Generator | None
) -> Iterator[tuple[float, Array, Array]]:
    """(t, y, about a) at each time, by the trapezoidal rule with one new `mean` a step.

    Without `rng` it is the flow dz = a d√t of z = y/√t, which gives y the same laws.
    """
    drift = mean(y, times[0])
    yield times[0], y, drift
    with progress("stepping") as report:
        for k, (now, then) in enumerate(pairwise(times.tolist())):
            if rng:
                length = then - now
                y = y + math.sqrt(length) * rng.standard_normal(y.shape)
            else:
                length = then - math.sqrt(now * then)
                y = y * math.sqrt(then / now)
            ahead = mean(y + length * drift, then)
            y, drift = y + length / 2 * (drift + ahead), ahead
            report(k / len(times))
            yield then, y, drift
