"""Integrating a constant generator in time to a tolerance, by whichever method is cheapest."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial

import numpy as np

from fokkerplanck.blas import one_thread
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
_MAX_LEGS = 50_000
_LONG_RUN = 2e4  # jumps from the fastest state, beyond which it pays to watch for equilibrium
_MARGIN = 4.0  # how much later than a coarse grid a fine one may reach it
_KEPT = 4_000_000  # rates in the slowed chains that are kept for later legs
_NOTCH = 1.2  # the ratio between the radii to which a chain may be slowed


@dataclass
class Habit:
    """What one integration has learnt that the next, on a finer grid, can begin with."""

    leg: float = math.inf  # the longest leg of a series that has worked, times the radius
    reach: float = math.inf  # the same for Arnoldi's method at the start, as a time
    settled: float = math.inf  # a time by which equilibrium was reached
    basis: int = 0  # the size of Arnoldi basis that was needed


@one_thread()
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
    long = flow.chain.dimension > 1 and times[-1] * flow.chain.radius > _LONG_RUN
    settling = long and flow.balance and not flow.chain.sinks
    free = (_settling if settling else _homogeneous)(flow, vector, times, tol, habit)
    if source is None:
        return free
    # Once mass leaves, far less is present than was put in: the bound follows what is present.
    fed = _homogeneous(flow, source, times, tol, habit, fed=True)
    return Leg(free.states + fed.states, free.taken + fed.taken, free.errors + fed.errors)


def _settling(flow: Flow, vector: Array, times: Array, tol: float, habit: Habit) -> Leg:
    """Skip the times at which a coarser grid had long since reached equilibrium."""
    limit, allowed = flow.limit(vector), tol * float(flow.norm(vector))
    moving = times[times < _MARGIN * habit.settled]
    states, errors, work = [limit] * len(times), np.full(len(times), 1e-3 * allowed), 0
    if moving.size:
        watched = np.union1d(moving, moving[moving * flow.chain.radius > _LONG_RUN][:1] / _MARGIN)
        leg = _homogeneous(flow, vector, watched, tol, habit)
        arrived = watched[[flow.norm(state - limit) < allowed for state in leg.states]]
        habit.settled = float(arrived.min(initial=habit.settled))
        rows, work = np.searchsorted(watched, moving), leg.work
        states[: len(rows)], errors[: len(rows)] = [leg.states[k] for k in rows], leg.errors[rows]
    return Leg(np.array(states), np.zeros((len(times), 0)), errors, work)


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
    return replace(Leg.joined(pieces), work=round(stepper.work * chain.bands.size))


class _Stepper:
    """Takes one leg at a time, and shortens legs until they succeed."""

    def __init__(self, flow: Flow, habit: Habit, tol: float) -> None:
        self.flow, self.habit, self.tol = flow, habit, tol
        self.reach = habit.reach
        self.stride = 1000 / flow.chain.radius
        self.report: Callable[[float], None] = lambda span: None
        self.slowed = lru_cache(max(1, _KEPT // flow.chain.bands.size))(partial(_slowed, flow))
        self.slow: tuple[Flow, Array | None] = flow, None  # for the series, with its penalty
        self.slowest = 0.0  # a radius that has proved too small for it
        self.spent = 0  # terms of the series since Arnoldi's method was last tried
        self.work = 0.0

    def advance(self, vector: Array, ahead: Array, tol: float, fed: bool) -> tuple[Array, Leg]:
        """Some leading times of `ahead`, or an earlier one, and the solution at them."""
        chain = self.flow.chain
        if not self.flow.norm(vector) > 1e-200:
            zeros = np.zeros((len(ahead), len(vector) + self.flow.sinks))
            return ahead, Leg(zeros[:, : len(vector)], zeros[:, len(vector) :], zeros[:, 0])
        for _ in range(60):
            accurate = EPSILON * chain.radius * ahead[-1] / 8 < self.tol / 2
            if self.spent > 2 * _cost_ratio(chain):
                # Once a flow has lost its fine structure, one leg may reach any time.
                self.reach, self.spent = 8 * self.reach, 0
            if factorable(chain) and self._implicit_is_cheaper(ahead, accurate):
                found = self._implicit(vector, ahead, tol, fed)
            elif (
                self._series_terms(ahead[0]) > _LONG_SERIES
                and ahead[0] > 300 * self.stride
                and not factorable(chain)
            ):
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
        radius = self.slow[0].chain.radius
        legs = max(1.0, duration * radius / self.habit.leg)
        return legs * term_count(radius, duration / legs, self.tol) * (1 + (legs > 1))

    def _implicit_is_cheaper(self, ahead: Array, accurate: bool) -> bool:
        cost = _cost_ratio(self.flow.chain)
        if self.reach < ahead[0]:
            return cost < self._series_terms(self.reach)
        if not accurate or self.flow.chain.dimension == 1:
            return True
        windows = 1 + math.log(ahead[-1] / ahead[0]) // math.log(_WINDOW)
        legs = max(windows, ahead[-1] / self.reach)
        legs *= 1 if self.habit.leg == math.inf else 3  # rotation needs a large basis too
        return legs * cost < self._series_terms(ahead[-1])

    def _implicit(
        self, vector: Array, ahead: Array, tol: float, fed: bool
    ) -> tuple[Array, Leg] | None:
        spans = _within(ahead, min(self.reach, _WINDOW * ahead[0]))
        step = math.sqrt(spans[0] * spans[-1]) / (8 if self.reach == math.inf else 24)
        transform = shift_and_invert(self.flow, step, self.tol * step / spans[-1] / 4)
        found = self._krylov(transform, vector, spans, tol, fed)
        self.spent, self.work = 0, self.work + _cost_ratio(self.flow.chain)
        if found is None:
            self.reach = spans[0] / (4 if self.flow.chain.radius * spans[0] < 1e6 else 100)
            self.habit.reach = min(self.habit.reach, self.reach)
        elif found[1].work < 50:
            self.reach *= 2 if found[1].work > 30 else 30
        return found

    def _series(
        self, vector: Array, ahead: Array, tol: float, fed: bool, exactly: bool = False
    ) -> tuple[Array, Leg] | None:
        if self.habit.leg < math.inf and not (fed or exactly or self.flow.backward):
            self._slow_down(np.abs(vector), tol)
        flow, penalty = (self.flow, None) if exactly else self.slow
        radius = flow.chain.radius
        spans = _within(ahead, self.habit.leg / radius)
        leg = chebyshev(
            flow, vector, spans, tol, fed, lambda f: self.report(f * spans[-1]), penalty
        )
        if leg is None:
            length = spans[-1] * radius
            self.habit.leg = min(length / (3 if length > 300 else 1.4), 3000)
            return None
        self.spent, self.work = self.spent + leg.work, self.work + leg.work
        if penalty is not None and leg.errors[-1] > 4 * tol:
            self.slowest = radius
            return None
        return spans, leg

    def _slow_down(self, masses: Array, tol: float) -> None:
        """Short legs cost in proportion to the fastest rate, which is often where no mass is."""
        chain = self.flow.chain
        # The mass in all states that each further notch would slow.
        slowed = np.bincount(self._notches, masses).cumsum()
        allowed = int(np.count_nonzero(slowed * self.habit.leg < tol))
        limit = max(chain.radius / _NOTCH**allowed, self.slowest * _NOTCH)
        if not 1 / _NOTCH**1.5 < limit / self.slow[0].chain.radius < 1.01:
            self.slow = self.slowed(limit) if limit < chain.radius else (self.flow, None)

    @cached_property
    def _notches(self) -> Array:
        chain = self.flow.chain
        ratios = chain.radius / np.maximum(chain.paces, chain.radius / 1e4)
        return np.asarray(np.log(ratios) / math.log(_NOTCH), np.intp)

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
                if found := self._series(state, np.array([left]), tol, False, exactly=True):
                    spans, leg = found
                    state, taken, left = leg.states[0], taken + leg.taken[0], left - spans[0]
            return state, taken

        rounding = EPSILON * (50 + flow.chain.radius * stride / 8)
        return Transform(apply, lambda theta: np.log(theta) / stride, stride, rounding)


def _slowed(flow: Flow, limit: float) -> tuple[Flow, Array]:
    """The flow with no pace above `limit`, and its error for each unit of mass and time."""
    chain = flow.chain
    return replace(flow, chain=chain.slowed(limit)), np.maximum(chain.paces - limit, 0) / 2


def _cost_ratio(chain: Chain) -> float:
    """The cost of one factorisation and its solves over that of one matrix–vector product."""
    width = chain.width
    if chain.dimension == 1:
        return 1500.0
    if chain.dimension == 2:
        return width**2 * (250 + 7 * math.sqrt(chain.size))
    return width**2 * (300 + chain.size / 1.5)


def _within(times: Array, reach: float) -> Array:
    """The times up to `reach` or, if there are none, a step that divides the way evenly."""
    if times[0] <= reach * (1 + 1e-9):
        return np.asarray(times[times <= reach * (1 + 1e-9)])
    return np.asarray(times[:1] / math.ceil(times[0] / reach))
