"""Functions whose ratio is near a constant's supremum. They may be called anywhere."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fokkerplanck.results.fields import Field, plain, read_points
from fokkerplanck.spectral.modes import mode_fields
from fokkerplanck.spectral.rates import Rates
from fokkerplanck.spectral.search import Search

_LEVEL = 150.0  # the rise of U at which a tail's witness sits


def slowest_mode(rates: Rates) -> Field:
    mode = mode_fields(rates)[0][1]
    return replace(mode, region=mode.domain)


def near_constant(rates: Rates) -> Field:
    """1 + εφ, for which Ent f²/2 tends to Var f."""
    mode = slowest_mode(rates)
    return replace(mode, values=1 + 1e-3 * mode.values, label="f")


def tail_tilt(search: Search) -> Callable[..., Any]:
    """The f for which f²π is π moved far into its heaviest tail."""
    outskirts, problem = search.outskirts, search.problem
    if outskirts.rays:
        ray = min(outskirts.rays, key=lambda ray: (ray.edge[1], ray.stiffness[1]))
        far = int((ray.level < _LEVEL).sum()) - 1
        order = slice(None, None, 2 * ray.side - 1)

        def exponent(points: list[Any]) -> Any:
            y = np.interp(points[0], ray.x[order], ray.y[order])
            return ray.slope[far] * np.minimum(y - ray.y[far], ray.y[far])

    else:
        place = outskirts.places[:, 2:3]
        offset = place[:, 0] - [np.mean(span.ends) for span in search.first_spans]
        steps = [np.array(1e-5 * np.ptp(span.ends)) for span in search.first_spans]
        drift = np.ravel(problem.dynamics.drift(place, 0.0, steps))
        slope = -drift / problem.dynamics.diffusivities(place, 0.0).ravel()

        def exponent(points: list[Any]) -> Any:
            rise = sum(s * (x - at) for s, x, at in zip(slope, points, place[:, 0], strict=True))
            return np.minimum(rise, slope @ offset)

    return lambda *x: plain(np.exp(exponent(read_points(x, problem.box)) / 2))
