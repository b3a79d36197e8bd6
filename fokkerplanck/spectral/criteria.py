"""Upper bounds on the log-Sobolev constant."""

from __future__ import annotations

import math

import numpy as np

from fokkerplanck.discretisation.generator import Generator
from fokkerplanck.spectral.curvature import curvature_round
from fokkerplanck.spectral.iterated import columns, drift_vector, jacobian
from fokkerplanck.spectral.search import Search
from grids import Layout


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


def barthe_roberto(generator: Generator) -> float:
    """2 sup T log(1 + e²/T) ∫dx/(Dπ) in 1D, with T the mass beyond x, from the median out.

    Cutting a circle open only lowers the energy, so the bound holds there too.
    """
    chain, logs = generator.chain, generator.log_masses
    logs = logs - np.logaddexp.reduce(logs)
    ahead, back = (chain.rates().diagonal(k).clip(1e-300) for k in (1, -1))
    resistances = -np.where(ahead > back, logs[:-1] + np.log(ahead), logs[1:] + np.log(back))
    median = int(np.searchsorted(np.cumsum(np.exp(logs)), 0.5))
    largest = 0.0
    for masses, steps in (
        (logs[median + 1 :], resistances[median:]),
        (logs[:median][::-1], resistances[:median][::-1]),
    ):
        tails = np.logaddexp.accumulate(masses[::-1])[::-1]
        products = np.exp(tails + np.logaddexp.accumulate(steps)) * np.logaddexp(0, 2 - tails)
        largest = max(largest, float(products.max(initial=0)))
    return 2 * largest


