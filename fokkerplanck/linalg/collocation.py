"""v' = A(t)v + s(t) by Radau collocation, with steps that adapt.

The method is L-stable and ends each step on a stage, so a slow change costs few steps however
fast the chain relaxes. Between steps the collocation polynomial is the solution.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.linalg.flow import Flow, Leg
from fokkerplanck.linalg.radau import KINK, MAX_STEPS, NODES, POWERS, SLOPES, STAGES, weights_at
from fokkerplanck.linalg.resolvent import Solve, rough_resolvent
from fokkerplanck.progress import progress
from grids import Array

Instant = tuple[Flow, Array | None]  # the chain and the source at one time
_CARRIED = 0.05  # the share of the error within a step that reaches its end, where the order is 9


@dataclass(frozen=True, eq=False)
class Timetable:
    """Where the coefficients change quickly, in time since the start.

    Steps end on each of `stops`, and one that passes `places[k]` is at most `lengths[k]` long.
    A stop may be misplaced by up to `grain`.
    """

    stops: Array
    places: Array
    lengths: Array
    grain: float

    def within(self, duration: float, backward: bool) -> Timetable:
        """The part before `duration`, with its end as a stop; `backward` reverses it."""
        stops, inside = self.stops[self.stops < duration], self.places < duration
        places, lengths = self.places[inside], self.lengths[inside]
        if backward:
            stops, places, lengths = duration - stops[::-1], duration - places[::-1], lengths[::-1]
        return Timetable(np.append(stops, duration), places, lengths, self.grain)

    def longest(self, now: float, wanted: float) -> float:
        """The longest step from `now`, up to `wanted`, that skips nothing."""
        near = slice(*np.searchsorted(self.places, [now, now + wanted]))
        return float(np.maximum(self.places[near] - now, self.lengths[near]).min(initial=wanted))

    def edges(self, duration: float) -> Array:
        """Intervals that cover `duration` and skip nothing, with three steps to each.

        Between stops they widen gradually, or the flank of a pulse could hide at the end of one.
        """
        found = [0.0]
        for stop in self.within(duration, backward=False).stops.tolist():
            piece = found[-1:]
            while (now := piece[-1]) < stop:
                for _ in range(3):
                    now = min(now + self.longest(now, stop), stop)
                piece.append(now)
            edges = np.array(piece)
            while True:
                widths = np.diff(edges)
                beside = np.minimum(np.append(widths[1:], np.inf), np.append(np.inf, widths[:-1]))
                if not (wide := widths > 8 * beside).any():
                    break
                edges = np.union1d(edges, (edges[:-1] + widths / 2)[wide])
            found += edges[1:].tolist()
        return np.array(found)


def stalled(now: float, end: float) -> AccuracyError:
    return AccuracyError(
        f"time integration stalled {now:g} after the start, short of {end:g}: the "
        "coefficients change too fast or too often. Ask for a shorter time."
    )


@cache
def _modes() -> tuple[Array, Array, Array]:
    """The eigenvalues of `SLOPES`, the real one first and one of each pair, and maps to and fro."""
    shifts, vectors = np.linalg.eig(SLOPES)
    kept = np.argsort(shifts.imag)[STAGES // 2 :]
    return shifts[kept], np.linalg.inv(vectors)[kept], vectors[:, kept] * (1, 2, 2)


def collocate(
    instant: Callable[[float], Instant],
    vector: Array,
    t0: float,
    durations: Array,
    tol: float,
    table: Timetable,
) -> Leg:
    """Solve from `t0` over each of the rising, positive `durations` or, backward, down to `t0`.

    `tol` is relative to the largest size that the solution has had. The last column of `taken`
    is what the source has put in.
    """
    if not instant(t0)[0].backward:
        forward = table.within(durations[-1], backward=False)
        return _march(lambda s: instant(t0 + s), vector, durations, tol, forward)

    def back_from(last: float) -> Leg:
        backward = table.within(last, backward=True)
        return _march(lambda s: instant(t0 + last - s), vector, np.array([last]), tol, backward)

    return Leg.joined([back_from(last) for last in durations.tolist()])


def _march(
    instant: Callable[[float], Instant], vector: Array, times: Array, tol: float, table: Timetable
) -> Leg:
    end = float(times[-1])
    stepper = _Stepper(instant, vector)
    states, errors = np.empty((len(times), len(vector))), np.empty(len(times))
    taken = np.empty((len(times), stepper.flow.sinks + 1))
    totals, carried, done, now, count = np.zeros(taken.shape[1]), 0.0, 0, 0.0, 0
    wanted = end / 8
    with progress("integrating in time") as report:
        for stop in table.stops.tolist():
            # Both ends are looked at from inside, clear of any switch there.
            inset = min(table.grain, (stop - now) / 2)
            inside = now + inset, stop - inset
            stepper.restart(inside[0])
            wanted = min(wanted, stepper.first_step())
            while now < stop:
                count += 1
                if count > MAX_STEPS or wanted < 1e-15 * now or wanted < 1e-200:
                    raise stalled(now, end)
                step = table.longest(now, min(wanted, end / 8))
                pieces = math.ceil((stop - now) / step - 1e-9)
                step = (stop - now) / max(pieces, 1) if pieces < 4 else step
                later = stop if pieces <= 1 else now + step
                nodes = np.clip(now + step * NODES, *inside)
                allowed = tol * min(0.5, 8 * max(step / end, 1 / (40 + count)))
                found = stepper.attempt(nodes, step, allowed)
                if found is None:
                    wanted = step / 3
                    continue
                increments, flows, error = found
                margin = 0.85 * (allowed * stepper.size / max(error, 1e-300)) ** (1 / (STAGES + 1))
                if margin < 0.85:
                    wanted = step * max(margin, 0.1)
                    continue
                reached = int(np.searchsorted(times, later, side="right"))
                weights = weights_at((times[done:reached] - now) / step)
                states[done:reached] = stepper.state + weights @ increments
                taken[done:reached] = totals + weights @ flows
                errors[done:reached] = carried + error
                stepper.accept(increments, step)
                totals, carried = totals + flows[-1], carried + _CARRIED * error
                done, now = reached, later
                # A step of the same length can use the same factors.
                wanted = step if 0.95 < margin < stepper.patience else step * min(margin, 4)
                report(now / end)
    return Leg(states, taken, errors, count * 400 * stepper.flow.chain.bands.size)


class _Stepper:
    """Solves the stage equations by iteration, with factors of the chain at one recent time."""

    def __init__(self, instant: Callable[[float], Instant], vector: Array) -> None:
        self.instant, self.state = instant, vector
        self.flow = instant(0.0)[0]
        self.size = float(self.flow.norm(vector))
        self.patience = 1.0 if self.flow.chain.dimension == 1 else 1.4
        self.solvers: list[Solve] = []
        self.factored = 0.0  # the step that they are for
        self.last: tuple[Array, float] | None = None

    def restart(self, t: float) -> None:
        """Begin afresh, since the slope may have jumped."""
        self.flow, source = self.instant(t)
        self.slope = _slope(self.flow, source)(self.state)
        self.last, self.factored = None, 0.0

    def first_step(self) -> float:
        bend = float(self.flow.norm(self.flow.operator @ self.slope))
        return 0.2 * float(self.flow.norm(self.slope)) / bend if bend else math.inf

    def attempt(self, nodes: Array, step: float, tol: float) -> tuple[Array, Array, float] | None:
        """The stage increments of the state and of the accounts, and the step's error."""
        (shifts, into, back), norm = _modes(), self.flow.norm
        instants = [self.instant(t) for t in nodes.tolist()]
        slopes = [_slope(*pair) for pair in instants]
        if abs(step - self.factored) > 1e-6 * step:
            middle = instants[STAGES // 2][0]
            self.factored = step
            self.solvers = [
                rough_resolvent(middle.chain, shift / step, middle.backward) for shift in shifts
            ]
        increments = np.zeros((STAGES, len(self.state)))
        if self.last:
            before, length = self.last
            increments = weights_at(1 + NODES * (step / length)) @ before - before[-1]
        change = math.inf
        for turn in range(12):
            stages = self.state + increments
            residual = np.array([slope(v) for slope, v in zip(slopes, stages, strict=True)])
            modes = into @ (residual - SLOPES @ increments / step)
            solved = [solve(mode) for solve, mode in zip(self.solvers, modes, strict=True)]
            correction = (back @ np.array(solved)).real
            increments = increments + correction
            previous, change = change, float(norm(correction).max())
            size = max(self.size, float(norm(self.state + increments[-1])))
            left = change * min(2 * change / previous, 1) if turn else change
            if left <= size * max(tol / 50, 1e-15):
                break
            if not change < previous or turn == 11:
                self.factored = 0.0
                return None
        self.size, self.factored = size, self.factored * (turn < 5 and self.patience > 1)
        rates = [
            np.append(flow.outflow(v), 0.0 if source is None else source.sum())
            for (flow, source), v in zip(instants, self.state + increments, strict=True)
        ]
        kink = float(norm(POWERS[0] @ increments - step * self.slope))
        return increments, step * np.linalg.solve(SLOPES, rates), KINK * kink + left

    def accept(self, increments: Array, step: float) -> None:
        self.state, self.last = self.state + increments[-1], (increments, step)
        self.slope = SLOPES[-1] @ increments / step


def _slope(flow: Flow, source: Array | None) -> Callable[[Array], Array]:
    def slope(vector: Array) -> Array:
        rate = flow.operator @ vector
        if not flow.backward:
            # Over a long step, rounding in the sum of these rates would add up to mass.
            excess = rate.sum() + (flow.outflow(vector) @ flow.chain.lossy if flow.sinks else 0)
            rate -= vector * (excess / max(np.abs(vector).sum(), 1e-300))
        return rate if source is None else rate + source

    return slope
