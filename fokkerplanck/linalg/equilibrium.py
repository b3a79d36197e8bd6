"""The stationary state of a chain."""

from __future__ import annotations

import math

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.linalg.chain import Chain
from fokkerplanck.linalg.flow import Flow
from fokkerplanck.linalg.propagation import Habit, propagate
from fokkerplanck.linalg.resolvent import factorable, resolvent
from grids import Array

_QUICK = 3e4  # in units of the fastest jump: the time for which relaxing beats factorising in 3D
_SLOWEST = 1e9  # likewise, the longest that is tried


def invariant_masses(chain: Chain, tol: float, relative: bool = False) -> tuple[Array, float]:
    """The masses, summing to 1, that a conservative chain leaves alone, and their L¹ error.

    Two different starts must relax to the same state; a small residual would say nothing about
    the weights of deep wells. With `relative`, even the smallest masses keep their digits.
    """
    if chain.size == 1:
        return np.ones(1), 0.0
    ramp = np.linspace(0, 2, chain.size) ** 3 * np.random.default_rng(0).uniform(size=chain.size)
    # Cells beyond a curved wall have no rates, and must be given no mass.
    active = (chain.bands[0] != 0) | (not chain.radius)
    starts = [start / start.sum() for start in (1.0 * active, ramp * active)]
    direct, found = factorable(chain), None
    if chain.radius and not (direct and (relative or chain.dimension < 3)):
        found = _relaxed(chain, starts, tol, _QUICK if direct else _SLOWEST)
    if chain.radius and direct and not found:
        found = _by_inverse_iteration(chain, starts, tol, relative)
    if not found:
        raise AccuracyError(
            "different starts do not relax to one stationary law: parts of the domain are cut off "
            "from each other, or exchange mass too slowly to be weighed. Keep the domain to one."
        )
    return found


def _by_inverse_iteration(
    chain: Chain, starts: list[Array], tol: float, relative: bool
) -> tuple[Array, float] | None:
    """Ordinary elimination first; then, if it blurs the slowest rate, one free of subtraction."""
    for shift, accuracy in [(1e-12, 1.0)] * (not relative) + [(1e-150, 0.0)]:
        solve, rounding = resolvent(chain, shift * chain.radius, accuracy)
        states, gaps = starts, []
        for _ in range(3):
            images = [solve(state * (shift * chain.radius)) for state in states]
            before, states = states[0], [image / image.sum() for image in images]
            gaps.append(float(np.abs(states[0] - states[1]).sum()))
        # Each round shrinks the gap by the shift over the slowest rate.
        slowness = max(gaps[0], (gaps[1] - 1e-13) / max(gaps[0], 1e-300))
        error = gaps[-1] + float(np.abs(states[0] - before).sum()) + 4 * rounding * slowness
        if error < min(tol, 1e-7):
            return states[0], error
    return None


def _relaxed(
    chain: Chain, states: list[Array], tol: float, longest: float
) -> tuple[Array, float] | None:
    """Run both starts on, each time for as long as their approach so far says is needed."""
    span, habit, gap = 300 / chain.radius, Habit(), 2.0
    while span * chain.radius <= longest:
        legs = [propagate(Flow(chain), x, np.array([span]), tol / 8, None, habit) for x in states]
        states = [leg.states[0] / leg.states[0].sum() for leg in legs]
        before, gap = gap, float(np.abs(states[0] - states[1]).sum())
        if gap < tol / 4:
            return states[0], 3 * gap + float(legs[0].errors[0])
        span *= min(max(math.log(tol / 16 / gap) / min(math.log(gap / before), -1e-9), 0.3), 8)
        span = max(span, 300 / chain.radius)
    return None


def steady_masses(chain: Chain, source: Array, tol: float) -> tuple[Array, float]:
    """The masses at which the sinks take just what `source` puts in, and their L¹ error."""
    if factorable(chain) and chain.dimension < 3:
        masses = resolvent(chain, 1e-150 * chain.radius, 0.0)[0](source)
        if np.abs(masses).sum() * chain.radius < 1e140 * source.sum():
            return masses, 1e-15 * float(np.abs(masses).sum())
    else:
        masses, span = 0 * source, 1000 / chain.radius
        while span * chain.radius <= _SLOWEST:
            times = np.array([span / 2, span])
            run = propagate(Flow(chain), masses, times, tol / 8, source)
            early, late = (float(np.abs(x).sum()) for x in np.diff([masses, *run.states], axis=0))
            masses, error = run.states[1], float(run.errors[1])
            if late < min(early / 2, tol * masses.sum()):
                return masses, late + error
            span *= 3
    raise ValueError(
        "there is no stationary law: some of what the source adds never reaches a sink, so the "
        "mass grows without end."
    )
