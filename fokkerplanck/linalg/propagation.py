"""Integrating a constant generator in time to a tolerance, by whichever method is cheapest."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.linalg.chain import EPSILON, Chain
from fokkerplanck.linalg.chebyshev import chebyshev, term_count
from fokkerplanck.linalg.flow import Flow, Leg
from fokkerplanck.linalg.krylov import Transform, arnoldi, shift_and_invert
from fokkerplanck.linalg.resolvent import factorable
from fokkerplanck.progress import progress
from grids import Array

_WINDOW = 32  # the ratio of last to first time that one shift serves
_LONG_SERIES = 2500  # terms beyond which repeating a shorter series inside Arnoldi is cheaper
_MAX_LEGS = 5_000


@dataclass
class Habit:
    """What one integration has learnt that the next, on a finer grid, can begin with."""

    reach: float = math.inf  # the longest leg of a series that has worked
    basis: int = 0  # the size of Arnoldi basis that was needed


def propagate(
    flow: Flow,
    vector: Array,
    times: Array,
    tol: float,
    source: Array | None = None,
    habit: Habit | None = None,
) -> Leg:
    """Solve v' = Av + source from time 0 to each of the rising, positive `times`.

    `tol` is relative to the size of what is put in; the errors that come back are absolute.
    """
    habit = habit or Habit()
    free = _homogeneous(flow, vector, times, tol, habit)
    if source is None:
        return free
    # Once mass leaves, far less is present than was put in: the bound follows what is present.
    fed = _homogeneous(flow, source, times, tol, habit, fed=True)
    return Leg(free.states + fed.states, free.taken + fed.taken, free.errors + fed.errors)


def _homogeneous(
    flow: Flow, vector: Array, times: Array, tol: float, habit: Habit, fed: bool = False
) -> Leg:
    chain, scale = flow.chain, float(flow.norm(vector))
    if not scale or not chain.radius:
        states = vector * (times if fed else np.ones(len(times)))[:, None]
        return Leg(states, np.zeros((len(times), flow.sinks)), np.zeros(len(times)))
    stepper = _Stepper(flow, habit, tol)
    pieces: list[Leg] = []
    state = np.zeros(len(vector)) if fed else vector
    now, done, taken, error = 0.0, 0, np.zeros(flow.sinks), 0.0
    with progress("integrating in time") as report:
        for count in range(_MAX_LEGS):
            stepper.report = lambda span, now=now: report((now + span) / times[-1])  # type: ignore[misc]
            ahead = times[done:] - now
            allowed = tol * scale * (min(now + ahead[0], times[-1]) if fed else 1)
            if fed:
                allowed = min(allowed, tol * max(float(flow.norm(state)), allowed * 1e-3 / tol))
            allowed = max(allowed - error, allowed / 8) / (2 + count)
            pushed = vector + flow.operator @ state if fed and now else vector
            spans, leg = stepper.advance(pushed if fed else state, ahead, allowed, fed)
            if fed:
                drained = spans[:, None] * flow.outflow(state)
                leg = Leg(leg.states + state, leg.taken + drained, leg.errors)
            reached = int(np.searchsorted(ahead, spans[-1], side="right"))
            pieces.append(
                Leg(leg.states[:reached], taken + leg.taken[:reached], error + leg.errors[:reached])
            )
            done += reached
            if done == len(times):
                break
            state, taken, error = leg.states[-1], taken + leg.taken[-1], error + leg.errors[-1]
            now = times[done - 1] if reached == len(spans) else now + spans[-1]
            report(now / times[-1])
        else:
            raise AccuracyError(
                f"time integration stalled at {now:g} of {times[-1]:g}: the drift carries the "
                "density round far faster than noise spreads it. Ask for a shorter time."
            )
    if len(pieces) == 1:
        return pieces[0]
    parts = [[piece.states, piece.taken, piece.errors] for piece in pieces]
    states, taken, errors = map(np.concatenate, zip(*parts, strict=True))
    return Leg(states, taken, errors)


class _Stepper:
    """Takes one leg at a time, and shortens legs until they succeed."""

    def __init__(self, flow: Flow, habit: Habit, tol: float) -> None:
        self.flow, self.habit, self.tol = flow, habit, tol
        self.reach = math.inf  # for Arnoldi; the series keeps its own in `habit`
        self.stride = 1000 / flow.chain.radius
        self.report = lambda span: None

    def advance(self, vector: Array, ahead: Array, tol: float, fed: bool) -> tuple[Array, Leg]:
        """Some leading times of `ahead`, or an earlier one, and the solution at them."""
        chain = self.flow.chain
        if not self.flow.norm(vector) > 1e-200:
            zeros = np.zeros((len(ahead), len(vector) + self.flow.sinks))
            return ahead, Leg(zeros[:, : len(vector)], zeros[:, len(vector) :], zeros[:, 0])
        for _ in range(40):
            series = self._series_terms(ahead[-1])
            accurate = EPSILON * chain.radius * ahead[-1] / 8 < self.tol / 2
            if factorable(chain) and (not accurate or self._implicit_terms(ahead) < series):
                spans = _within(ahead, min(self.reach, _WINDOW * ahead[0]))
                step = math.sqrt(spans[0] * spans[-1]) / (8 if self.reach == math.inf else 24)
                transform = shift_and_invert(self.flow, step, self.tol * step / spans[-1] / 4)
                found = self._krylov(transform, vector, spans, tol, fed)
                if found is None:
                    self.reach = spans[0] / 4
                elif found[1].work < 50:
                    self.reach *= 2
            elif self._series_terms(ahead[0]) > _LONG_SERIES and ahead[0] > 300 * self.stride:
                found = self._krylov(self._stride_transform(), vector, ahead, tol, fed)
                if found is None:
                    self.stride *= 6
            else:
                longest = max(_LONG_SERIES**2 / (20 * chain.radius), ahead[0])
                found = self._series(vector, ahead[ahead <= longest], tol, fed)
            if found is not None:
                return found
        raise AccuracyError(
            "time integration did not converge: the tolerance is too close to rounding error "
            "for a time this long. Loosen tol or ask for a shorter time."
        )

    def _series_terms(self, duration: float) -> float:
        legs = max(1.0, duration / self.habit.reach)
        return legs * term_count(self.flow.chain.radius, duration / legs, self.tol)

    def _implicit_terms(self, ahead: Array) -> float:
        """What shift-and-invert costs, counted in terms of the series."""
        chain = self.flow.chain
        if chain.dimension == 1:
            return 0.0
        windows = 1 + math.log(ahead[-1] / ahead[0]) // math.log(_WINDOW)
        legs = max(windows, ahead[-1] / self.reach)
        legs *= 1 if self.habit.reach == math.inf else 3  # rotation needs a large basis too
        return legs * _cost_ratio(chain)

    def _series(
        self, vector: Array, ahead: Array, tol: float, fed: bool
    ) -> tuple[Array, Leg] | None:
        spans = _within(ahead, self.habit.reach)
        leg = chebyshev(self.flow, vector, spans, tol, fed, lambda f: self.report(f * spans[-1]))
        if leg is None:
            self.habit.reach = spans[-1] / 2.5
            return None
        return spans, leg

    def _krylov(
        self, transform: Transform, vector: Array, spans: Array, tol: float, fed: bool
    ) -> tuple[Array, Leg] | None:
        least = min(max(8, round(spans[-1] / transform.step / 2)), 24)
        guess = self.habit.basis if self.reach == math.inf else 0
        leg = arnoldi(self.flow, transform, vector, spans, tol, fed, max(least, guess))
        self.habit.basis = min(leg.work, 48)
        size = float(self.flow.norm(vector)) * (spans[0] if fed else 1)
        good = int(np.cumprod(leg.errors <= max(tol, 2e3 * EPSILON * size)).sum())
        if not good:
            return None
        return spans[:good], Leg(leg.states[:good], leg.taken[:good], leg.errors[:good], leg.work)

    def _stride_transform(self) -> Transform:
        """B = exp(stride × A), for grids too large to factorise."""
        stride, flow = self.stride, self.flow

        def apply(vector: Array) -> tuple[Array, Array]:
            state, taken, left = vector, np.zeros(flow.sinks), stride
            while left > 0:
                tol = 1e-14 * float(flow.norm(vector))
                if found := self._series(state, np.array([left]), tol, False):
                    spans, leg = found
                    state, taken, left = leg.states[0], taken + leg.taken[0], left - spans[0]
            return state, taken

        rounding = EPSILON * (50 + flow.chain.radius * stride / 8)
        return Transform(apply, lambda theta: np.log(theta) / stride, stride, rounding)


def _cost_ratio(chain: Chain) -> float:
    """The cost of one factorisation and its solves over that of one matrix–vector product."""
    width = len(chain.offsets) / (2 * chain.dimension + 1)
    if chain.dimension == 2:
        return width**2 * (250 + 7 * math.sqrt(chain.size))
    return width**2 * (300 + chain.size / 1.5)


def _within(times: Array, reach: float) -> Array:
    """The times up to `reach` or, if there are none, a step that divides the way evenly."""
    if times[0] <= reach * (1 + 1e-9):
        return np.asarray(times[times <= reach * (1 + 1e-9)])
    return times[:1] / math.ceil(times[0] / reach)
