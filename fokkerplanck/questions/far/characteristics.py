"""Carrying the tails of a start along the cheapest paths: Hamilton's equations.

With H = μ·θ + θ·Dθ − killing, a path moves by ∂H/∂θ and costs θ·Dθ + killing in unit time.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from fokkerplanck.problem import Problem
from fokkerplanck.questions.far.coefficients import coefficients
from fokkerplanck.results.lines import Chart, Lines
from grids import Array

_STRIDE = 0.5  # the length of a step, in the time that a path takes to turn
_FEWEST, _USUAL, _MOST = 3, 6, 160  # steps
_IN_TIME = 32  # the fewest, if the coefficients change


def carried(lines: Lines, problem: Problem, chart: Chart, t0: float, duration: float) -> Lines:
    """Where each path is after `duration`, with its cost taken from `logs`.

    Paths too swift to follow are lost. They are those of a drift that brings all in from infinity.
    """
    d = len(lines.places)
    state = np.concatenate([lines.places, lines.momenta, lines.logs[None]])
    pace = duration * _pace(problem, chart, state, t0 + duration / 2) / _STRIDE
    pace = np.where(np.isfinite(state).all(axis=0), pace, np.nan)
    outermost = pace[:, -10:][pace[:, -10:] <= _MOST]
    count = math.ceil(max(1.01 * outermost.max(initial=0), _FEWEST))
    count = max(count, math.ceil(pace[pace <= _USUAL].max(initial=0)))
    followed = pace <= 2 * count
    result, doubts = np.full(state.shape, np.nan), lines.doubts.copy()
    if followed.any():
        knots = np.linspace(t0, t0 + duration, count + 1)
        if problem.time_dependent:
            # Uneven, so that no period is in step with them.
            shares = np.linspace(0, 1, max(count, _IN_TIME) + 1)
            knots = t0 + duration * (shares + 0.2 * shares * (1 - shares))
        breaks = [t for t in problem.breaks.get("t", ()) if t0 < t < t0 + duration]
        knots = np.union1d(knots, breaks)
        result[:, followed], errors = _integrated(problem, chart, state[:, followed], knots)
        doubts[followed] += errors
    logs = np.where(np.isfinite(result).all(axis=0), result[-1], np.nan)
    return replace(lines, places=result[:d], momenta=result[d:-1], logs=logs, doubts=doubts)


def _integrated(problem: Problem, chart: Chart, state: Array, knots: Array) -> tuple[Array, Array]:
    """Runge–Kutta steps, and the error of the cost, from a third-order step beside each."""
    d, errors = len(chart.centre), np.zeros(state.shape[1:])
    first = _rates(problem, chart, state, float(knots[0]))
    for t, h in zip(knots.tolist(), np.diff(knots).tolist(), strict=False):
        if problem.time_dependent:  # a coefficient may jump at a knot
            first = _rates(problem, chart, state, t + 1e-9 * h)
        second = _rates(problem, chart, state + h / 2 * first, t + h / 2)
        third = _rates(problem, chart, state + h / 2 * second, t + h / 2)
        fourth = _rates(problem, chart, state + h * third, t + (1 - 1e-9) * h)
        state = state + h / 6 * (first + 2 * (second + third) + fourth)
        bend = np.abs(first + fourth - second - third) * problem.time_dependent
        first = _rates(problem, chart, state, t + (1 - 1e-9) * h)
        slip = h / 6 * (np.abs(fourth - first) + bend)
        errors += slip[-1] + (slip[:d] * np.abs(state[d:-1])).sum(axis=0)
        scales = np.multiply.outer(chart.sizes, np.maximum(chart.radius(state[:d]), 1))
        state[:, ~(slip[:d] < 0.01 * scales).all(axis=0)] = np.nan
        if np.isnan(state[-1]).all():
            break
    return state, errors


def _flow(problem: Problem, chart: Chart, state: Array, t: float) -> tuple[Array, ...]:
    """The velocity, H and the cost, at each place and a step along each axis; and those steps."""
    d = len(chart.centre)
    places, momenta = state[:d], state[d:-1]
    steps = 1e-4 * chart.lengths(places)
    stencil = places[:, None] + np.einsum("ab,a...->ab...", np.eye(d, d + 1, 1), steps)
    drift, tensor, killing = coefficients(problem, chart, stencil, t)
    push, momenta = np.einsum("abk...,b...->ak...", tensor, momenta), momenta[:, None]
    spent = (push * momenta).sum(axis=0)
    return drift + 2 * push, (drift * momenta).sum(axis=0) + spent - killing, spent + killing, steps


def _rates(problem: Problem, chart: Chart, state: Array, t: float) -> Array:
    velocity, energy, cost, steps = _flow(problem, chart, state, t)
    return np.concatenate([velocity[:, 0], (energy[0] - energy[1:]) / steps, -cost[:1]])


def _pace(problem: Problem, chart: Chart, state: Array, t: float) -> Array:
    """How fast the velocity changes from place to place."""
    velocity, *_, steps = _flow(problem, chart, state, t)
    slopes = np.abs(velocity[:, 1:] - velocity[:, :1]) / steps
    # Entries across the diagonal count by their product, which has no units of length.
    return np.asarray(np.sqrt(slopes * slopes.swapaxes(0, 1)).sum(axis=1).max(axis=0))
