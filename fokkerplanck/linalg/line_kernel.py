"""Compiled Radau steps for a chain of neighbours. Importing this module loads numba.

Rates are tables: rows of the rates up, down and into each sink, and then of any source.
"""

from typing import Any

import numba
import numpy as np
from numba.core import cgutils
from numba.extending import intrinsic

from fokkerplanck.linalg.radau import KINK, MAX_STEPS, NODES, POWERS, SLOPES, STAGES
from grids import Array

_FRACTIONS = np.append(0.0, NODES)
_ANALYSIS = np.linalg.inv(np.vander(2 * _FRACTIONS - 1, increasing=True))
_PULLS = SLOPES.sum(axis=1)
_STIFF = 1e4  # jumps in one step, beyond which pivots are formed without subtraction
_compiled = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz", "arcp"}
)


@intrinsic  # type: ignore[untyped-decorator]
def _block(typing: Any) -> Any:
    """Room on the stack for a matrix over the stages, which can then live in registers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once(builder, context.get_data_type(numba.float64), STAGES**2)

    return numba.types.CPointer(numba.float64)(), generate


@_compiled  # type: ignore[untyped-decorator]
def _read_rates(terms: Array, s: float, sinks: int, rates: Array, leaks: Array) -> None:
    """The table at one point of a panel, and the sum of its sinks."""
    flat = rates.reshape(-1)
    flat[:] = 0.0
    for k in range(len(terms) - 1, -1, -1):
        term = terms[k]
        for i in range(len(flat)):
            flat[i] = flat[i] * s + term[i]
    leaks[:] = 0.0
    for row in range(2, 2 + sinks):
        for i in range(len(leaks)):
            leaks[i] += rates[row, i]


@numba.njit(inline="always")  # type: ignore[untyped-decorator]
def _eliminate(matrix: Array, k: int) -> None:
    """Step k of Gauss and Jordan's inversion in place."""
    scale = 1 / matrix[k, k]
    matrix[k, k] = 1.0
    for b in range(STAGES):
        matrix[k, b] *= scale
    for a in range(STAGES):
        if a != k:
            factor = matrix[a, k]
            matrix[a, k] = 0.0
            for b in range(STAGES):
                matrix[a, b] -= factor * matrix[k, b]


@_compiled  # type: ignore[untyped-decorator]
def _solve_stages(
    rates: Array, leaks: Array, fed: bool, step: float, stiff: bool, values: Array, inverses: Array
) -> None:
    """Fill values[1:] from values[0], by block elimination from cell to cell."""
    size, last = values.shape[1], rates.shape[1] - 1
    rest, carry = numba.carray(_block(), (STAGES, STAGES)), numba.carray(_block(), (STAGES, STAGES))
    pivot, spare = (
        numba.carray(_block(), (STAGES, STAGES)),
        numba.carray(_block(), (STAGES, STAGES)),
    )
    load, up, solved = spare[0], spare[1], spare[2]
    for a in range(STAGES):
        load[a] = 0.0
        for b in range(STAGES):
            carry[a, b] = 0.0
    for i in range(size):
        # `rest` is the pivot without the rates up; `carry` is its share that is not passed on.
        for a in range(STAGES):
            up[a] = step * rates[a + 1, 0, i]
            load[a] += _PULLS[a] * values[0, i] + fed * step * rates[a + 1, last, i]
            for b in range(STAGES):
                rest[a, b] = SLOPES[a, b] + carry[a, b] * (step * rates[b + 1, 1, i])
                rest[a, b] += step * leaks[a + 1, i] if a == b else 0.0
                pivot[a, b] = rest[a, b] + (up[a] if a == b else 0.0)
        _eliminate(pivot, 0)
        _eliminate(pivot, 1)
        _eliminate(pivot, 2)
        _eliminate(pivot, 3)
        _eliminate(pivot, 4)
        for a in range(STAGES):
            solved[a] = 0.0
            for b in range(STAGES):
                solved[a] += pivot[a, b] * load[b]
                inverses[i, a, b] = pivot[a, b]
                carry[a, b] = (a == b) - up[a] * pivot[a, b]
        for a in range(STAGES):
            values[a + 1, i], load[a] = solved[a], up[a] * solved[a]
        if stiff:
            for a in range(STAGES):
                for b in range(STAGES):
                    carry[a, b] = 0.0
                    for k in range(STAGES):
                        carry[a, b] += rest[a, k] * pivot[k, b]
    for i in range(size - 2, -1, -1):
        for b in range(STAGES):
            load[b] = step * rates[b + 1, 1, i + 1] * values[b + 1, i + 1]
        for a in range(STAGES):
            total = values[a + 1, i]
            for b in range(STAGES):
                total += inverses[i, a, b] * load[b]
            values[a + 1, i] = total


@_compiled  # type: ignore[untyped-decorator]
def _find_kink(
    rates: Array, leaks: Array, fed: bool, step: float, values: Array, kink: Array
) -> float:
    """The jump in slope at the start of the step. Returns the size of the top coefficient."""
    size, below, top = len(kink), 0.0, 0.0
    for i in range(size):
        state = values[0, i]
        above = rates[0, i] * state - rates[1, i + 1] * values[0, i + 1] if i + 1 < size else 0.0
        jump = -step * (below - above - leaks[i] * state + (rates[-1, i] if fed else 0.0))
        highest = 0.0
        for a in range(STAGES):
            jump += POWERS[0, a] * (values[a + 1, i] - state)
            highest += POWERS[-1, a] * (values[a + 1, i] - state)
        kink[i], below, top = jump, above, top + abs(highest)
    return top


@_compiled  # type: ignore[untyped-decorator]
def _smooth(
    rates: Array, leaks: Array, step: float, rows: Array, doubts: Array, work: Array
) -> None:
    """Each of `rows`, and of `doubts`, from the one before by an implicit step of step/5."""
    size, escape, part = len(leaks), 0.0, step / STAGES
    for i in range(size):
        rest = 1 + part * (leaks[i] + rates[1, i] * escape)
        work[0, i] = 1 / (rest + part * rates[0, i])
        escape = rest * work[0, i]
    for i in range(size):
        work[1, i] = part * rates[0, i] * work[0, i]
        work[2, i] = part * rates[1, i + 1] * work[0, i] if i + 1 < size else 0.0
    for k in range(STAGES):
        first = second = 0.0
        for i in range(size):
            first, second = first + rows[k, i], second + doubts[k, i]
            rows[k + 1, i], doubts[k + 1, i] = first * work[0, i], second * work[0, i]
            first, second = first * work[1, i], second * work[1, i]
        for i in range(size - 1, -1, -1):
            first = rows[k + 1, i] + work[2, i] * first
            second = doubts[k + 1, i] + work[2, i] * second
            rows[k + 1, i], doubts[k + 1, i] = first, second


@_compiled  # type: ignore[untyped-decorator]
def _weigh(kinks: Array, top: float, varying: bool, within: Array, lasting: Array) -> None:
    """Each cell's error within the step and at its end, from the kink smoothed 1 to 5 times.

    Differences of these pick out the modes that are fast for the step, which alone outlast it
    if the rates are constant.
    """
    # For a mode exp(zτ) the kink is z/126 times the polynomial's `top` coefficient, and z⁴/30,000
    # of it lasts. Mixtures of modes leave more.
    kink = _size(kinks[1])
    share = min(3e-4 * (126 * kink / (top + kink + 1e-300)) ** 4, 0.01) if varying else 0.0
    for i in range(len(within)):
        once, twice = kinks[1, i], kinks[2, i]
        within[i] = KINK * (abs(once) + 4 * abs(once - twice))
        fourth = once - 4 * twice + 6 * kinks[3, i] - 4 * kinks[4, i] + kinks[5, i]
        lasting[i] = max(2 * KINK * abs(fourth), share * abs(once))


@_compiled  # type: ignore[untyped-decorator]
def _size(vector: Array) -> float:
    total = 0.0
    for i in range(len(vector)):
        total += abs(vector[i])
    return total


@_compiled  # type: ignore[untyped-decorator]
def _dot(first: Array, second: Array) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@_compiled  # type: ignore[untyped-decorator]
def _record(
    rates: Array,
    sinks: int,
    step: float,
    values: Array,
    doubts: Array,
    within: Array,
    before: Array,
    record: Array,
) -> None:
    """Fill in the terms, and last the error, of each account. `before` is the last record."""
    record[:] = 0.0
    for j in range(STAGES + 1):
        for row in range(1, rates.shape[1]):
            if 2 <= row < 2 + sinks:
                value = _dot(rates[j, row], values[j])
            else:
                value = (values[j] if row == 1 else rates[j, row]).sum()
            for k in range(STAGES + 1):
                record[k, row + sinks if row > 1 else 0] += _ANALYSIS[k, j] * value
    record[-1, 0] = _size(doubts[0])
    for sink in range(sinks):
        early, late = rates[1, 2 + sink], rates[STAGES, 2 + sink]
        own = max(_dot(early, within), _dot(late, within))
        carried = max(_dot(early, doubts[1]), _dot(late, doubts[STAGES]))
        record[-1, 2 + sinks + sink] = own + carried
        record[-1, 0] += step * own
    for total in range(1, sinks + 2):
        flux = total + sinks + 1
        record[0, total] = before[:-1, total].sum()
        for k in range(1, STAGES + 2):
            record[k, total] = record[k - 1, flux] * step / (2 * k)
            record[0, total] += record[k, total] * (1 if k % 2 else -1)
        record[-1, total] = before[-1, total] + step * record[-1, flux] / 2


@_compiled  # type: ignore[untyped-decorator]
def march(
    edges: Array, terms: Array, sinks: int, vector: Array, times: Array, tol: float, passing: float
) -> tuple[Array, Array, Array, Array]:
    """Cross the panels of rates. Returns the states and errors at `times`, and for each step its
    end and record. The steps stop short if they stall.

    A second vector, the doubt, gathers each step's error and flows like the mass.
    """
    size, rows = len(vector), terms.shape[2] // len(vector)
    fed, varying = rows > 2 + sinks, terms.shape[1] > 1
    rates, leaks = np.empty((STAGES + 1, rows, size)), np.empty((STAGES + 1, size))
    values, kinks, doubts = np.zeros((3, STAGES + 1, size))
    inverses, work = np.empty((size, STAGES, STAGES)), np.empty((3, size))
    within, lasting = np.empty(size), np.empty(size)
    states, errors = np.zeros((len(times), size)), np.zeros(len(times))
    ends, records = np.zeros(65), np.zeros((65, STAGES + 3, 2 * sinks + 3))
    for i in range(size):
        values[0, i] = vector[i]
    now, panel, count, done, wanted, carried = 0.0, 0, 0, 0, np.inf, 0.0
    most = present = _size(vector)
    for attempt in range(2 * MAX_STEPS):
        lower, upper = edges[panel], edges[panel + 1]
        if varying or not attempt:
            _read_rates(
                terms[panel], 2 * (now - lower) / (upper - lower) - 1, sinks, rates[0], leaks[0]
            )
        radius = 1e-300
        for i in range(size):
            radius = max(radius, rates[0, 0, i] + rates[0, 1, i] + leaks[0, i])
        step = min(wanted if attempt else 0.7 / radius, (upper - lower) / (1 + varying))
        later = upper if step >= 0.99 * (upper - now) else now + min(step, (upper - now) / 2)
        # Ending on a time that was asked for gives it the higher order.
        reached = int(np.searchsorted(times, later, side="right"))
        if reached > done and times[reached - 1] > now + 0.1 * step:
            later = times[reached - 1]
        step = later - now
        if not step > 0:
            break
        for j in range(1, STAGES + 1 if varying or not attempt else 0):
            s = 2 * (now - lower + step * _FRACTIONS[j]) / (upper - lower) - 1
            _read_rates(terms[panel], s, sinks, rates[j], leaks[j])
        _solve_stages(rates, leaks, fed, step, step * radius > _STIFF, values, inverses)
        top = _find_kink(rates[0], leaks[0], fed, step, values, kinks[0])
        _smooth(rates[3], leaks[3], step, kinks, doubts, work)
        _weigh(kinks, top, varying, within, lasting)
        left, inner, end = _size(values[STAGES]), _size(within), _size(lasting)
        # What survives keeps most of its relative accuracy, until it is of no account.
        scale = tol * max(present, left) ** 0.75 * max(most, left) ** 0.25 + 1e-300
        allowed = scale / (10 + count / 4)
        flux = step * _dot(leaks[3], within) / (allowed * passing + 1e-300)
        between = inner / scale if reached > done and times[done] < later else 0.0
        margin = min(max(end / allowed, 1e-9) ** (-1 / 9), max(flux, between, 1e-9) ** (-1 / 6))
        if not margin >= 1:
            wanted = step * (0.85 * margin if margin > 0.2 else 0.17)
            continue
        wanted = max(step * min(0.88 * margin, 5.0), min(wanted, step * margin) if attempt else 0.0)
        if count + 1 == len(records):
            ends, records = np.concatenate((ends, ends)), np.concatenate((records, records))
        _record(rates, sinks, step, values, doubts, within, records[count], records[count + 1])
        records[count + 1, -1, 0] += end
        carried += end
        for k in range(done, reached):
            s = 2 * (times[k] - now) / step - 1
            for j in range(STAGES + 1):
                weight = 0.0
                for power in range(STAGES, -1, -1):
                    weight = weight * s + _ANALYSIS[power, j]
                for i in range(size):
                    states[k, i] += weight * values[j, i]
            errors[k] = carried + (inner if times[k] < later else 0.0)
        for i in range(size):
            values[0, i] = values[STAGES, i] if left > 1e-250 * most else 0.0
            doubts[0, i] = doubts[STAGES, i] + lasting[i]
        now, count, done, present, most = later, count + 1, reached, left, max(most, left)
        ends[count] = now
        panel += now == upper
        if panel == len(terms):
            break
    return states, errors, ends[: count + 1], records[1 : count + 1]
