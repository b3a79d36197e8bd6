"""Upper bounds on the log-Sobolev constant."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from fokkerplanck.discretisation.generator import Generator
from fokkerplanck.spectral.curvature import curvature_round
from fokkerplanck.spectral.iterated import columns, drift_vector, jacobian
from fokkerplanck.spectral.search import Search
from grids import Array, Layout

Weight = Callable[[Array], Array]


def bakry_emery(search: Search, layout: Layout) -> float:
    """1/α for the curvature α; `inf` unless that is positive."""
    problem, softest = search.problem, search.outskirts.stiffness[0]
    if problem.box.periodic or (problem.inside and problem.dynamics.varying):
        return math.inf
    if not search.reversible and 0 < softest < math.inf and _linear(search, layout):
        # The law is Gaussian, and as curved everywhere as in its tails.
        return 1 / softest
    alpha = curvature_round(problem, layout, floor=0.0)
    least = alpha - (alpha.error or 0.0)
    return 1 / least if least > 0 else math.inf


def _linear(search: Search, layout: Layout) -> bool:
    grid, dynamics = layout.grid(8), search.problem.dynamics
    x, steps = columns(grid.points), columns(grid.widths)
    slopes = jacobian(lambda y: drift_vector(dynamics, y, steps), x, steps)
    return bool(np.ptp(slopes, axis=-1).max() < 1e-8 * np.abs(slopes).max())


def lower_weight(log_tails: Array) -> Array:
    """Barthe and Roberto's log(1 + 1/2T)."""
    return np.asarray(np.logaddexp(0, -math.log(2) - log_tails))


def upper_weight(log_tails: Array) -> Array:
    """Their log(1 + e²/T). Cutting a circle open only lowers the energy, so it serves there too."""
    return np.asarray(np.logaddexp(0, 2 - log_tails))


def hardy(generator: Generator, weight: Weight) -> tuple[float, float]:
    """In 1D, sup T weight(log T) ∫dx/(Dπ) from the median out, with T the mass beyond x.

    The second value is the error of reading the median and the supremum off the cells.
    """
    active = generator.chain.bands[0] != 0
    rates, logs = generator.chain.rates()[active][:, active], generator.log_masses[active]
    logs = logs - np.logaddexp.reduce(logs)
    ahead, back = (rates.diagonal(k).clip(1e-300) for k in (1, -1))
    resistances = -np.where(ahead > back, logs[:-1] + np.log(ahead), logs[1:] + np.log(back))
    best = 0.0, 0.0
    for masses, steps in ((logs, resistances), (logs[::-1], resistances[::-1])):
        # From each centre on, so with half of its own cell.
        tails = np.logaddexp.accumulate(masses[::-1])[::-1]
        tails += np.log1p(-np.exp(masses - tails) / 2)
        median = np.interp(math.log(2), -tails, np.arange(len(tails)))
        k = min(int(median), len(steps) - 1)
        lengths = np.append(steps[k] + math.log(max(k + 1 - median, 1e-300)), steps[k + 1 :])
        factors = weight(tails[k + 1 :])
        products = np.exp(tails[k + 1 :] + np.logaddexp.accumulate(lengths)) * factors
        top = int(products.argmax())
        bend = np.abs(np.diff(products[max(top - 1, 0) : top + 2], 2)).sum() / 8
        slip = np.ptp(steps[max(k - 1, 0) : k + 2]) / 4 + 1e-13 * math.exp(min(-masses[k], 600))
        slip *= math.exp(tails[k + 1 + top] + steps[k]) * factors[top]
        best = max(best, (float(products[top]), float(bend + min(slip, products[top]))))
    return best
