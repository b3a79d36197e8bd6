"""The stationary state of a chain."""

from __future__ import annotations

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.linalg.chain import Chain
from fokkerplanck.linalg.flow import Flow
from fokkerplanck.linalg.propagation import propagate
from fokkerplanck.linalg.resolvent import factorable, resolvent
from grids import Array


def invariant_masses(chain: Chain, tol: float, relative: bool = False) -> tuple[Array, float]:
    """The masses, summing to 1, that a conservative chain leaves alone, and their L¹ error.

    Two different starts must relax to the same state; a small residual would say nothing about
    the weights of deep wells. With `relative`, even the smallest masses keep their digits.
    """
    if chain.size == 1:
        return np.ones(1), 0.0
    ramp = np.linspace(0, 2, chain.size) ** 3 * np.random.default_rng(0).uniform(size=chain.size)
    starts = [np.full(chain.size, 1 / chain.size), ramp / ramp.sum()]
    if chain.radius and factorable(chain):
        # The first shift trusts that nothing is a million times slower than the fastest rate.
        attempts = [(1e-9, 1.0, 4)] * (not relative) + [(1e-150, 0.0, 3)]
        for shift, accuracy, rounds in attempts:
            solve, _ = resolvent(chain, shift * chain.radius, accuracy)
            states = starts
            for _ in range(rounds):
                images = [solve(state * (shift * chain.radius)) for state in states]
                before, states = states[0], [image / image.sum() for image in images]
            error = float(np.abs(states[0] - states[1]).sum() + np.abs(states[0] - before).sum())
            if error < min(tol, 1e-9):
                return states[0], error
    elif chain.radius:
        times = np.array([1e6, 1e7]) / chain.radius
        for _ in range(2):
            first, second = (propagate(Flow(chain), start, times, tol / 8) for start in starts)
            error = float(np.abs(second.states - first.states[-1]).sum(axis=1).max())
            if error < tol:
                return first.states[-1] / first.states[-1].sum(), error + float(first.errors[-1])
            times *= 100
    raise AccuracyError(
        "different starts do not relax to one stationary law: parts of the domain are cut off "
        "from each other, or exchange mass too slowly to weigh them. Restrict the domain to one."
    )


def steady_masses(chain: Chain, source: Array, tol: float) -> tuple[Array, float]:
    """The masses at which the sinks take just what `source` puts in, and their L¹ error."""
    if factorable(chain):
        solve, _ = resolvent(chain, 1e-150 * chain.radius, 0.0)
        return solve(source), 0.0
    times = np.array([1e7, 1e8]) / chain.radius
    run = propagate(Flow(chain), np.zeros(chain.size), times, tol * 1e-3, source)
    return run.states[1], float(np.abs(run.states[1] - run.states[0]).sum() + run.errors[1])
