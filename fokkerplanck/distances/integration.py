"""Summing a divergence, with an error that counts the densities' own errors and their tails."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fokkerplanck.distances.far.rises import Beyond
from fokkerplanck.distances.integrands import (
    STEPS_IN_A_CELL,
    ChiSquare,
    Integrand,
    Pointwise,
    Sample,
    SoftVariation,
)
from fokkerplanck.distances.line import along, approach
from fokkerplanck.distances.measures import marginal
from fokkerplanck.distances.overlap import (
    InfiniteError,
    common_box,
    covering,
    fitted_cells,
    user_cells,
)
from fokkerplanck.distances.pairs import accepted, own_error, support
from fokkerplanck.distances.readings import DEEPEST, Reading
from fokkerplanck.distances.shells import in_the_dark
from fokkerplanck.errors import AccuracyError
from fokkerplanck.questions.largest import Largest
from fokkerplanck.refinement.accuracy import Accuracy
from fokkerplanck.refinement.ladder import Refined, Rung, refine
from fokkerplanck.refinement.peaks import LogFunction
from fokkerplanck.refinement.survey import EscapeError, mass_beyond
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.jumps import cell_means
from fokkerplanck.results.lines import Chart
from fokkerplanck.results.outlook import HOPELESS, Rise, left_out
from fokkerplanck.results.profile import Profile
from fokkerplanck.results.resolving import Focus, Resolved, resolved
from grids import Array, Box, Grid, Mesh

_ROUGH = "the densities are too rough, or have too much error. Compute them with a smaller tol"
_RISES = "its integrand dies away and then rises again, in tails too far out to be solved for"


@dataclass(frozen=True)
class _Sum:
    """A value, the error of its quadrature, and that which the densities bring."""

    value: float
    error: float
    inherited: float


def divergence(integrand: Integrand, p: Profile, q: Profile, tol: float | None) -> Estimate:
    accuracy = Accuracy.of(tol, p.grid.dimension)
    known = p.error is not None and q.error is not None
    if p.atom and p.atom == q.atom and p.mass == q.mass:
        return Estimate(0.0, 0.0)
    own, floor = own_error(p) + own_error(q), integrand.floor
    # What the errors of the densities would do if none of them were in a tail.
    unit, best, cause = floor / Integrand.floor, _Sum(0.0, 0.0, math.inf), _ROUGH
    rises = False
    try:
        with np.errstate(all="ignore"):
            negligible = max(own, 1e-14) * floor
            for first, second, unseen in _readings(integrand, p, q, tol, negligible):
                found = _summed(integrand, first, second, accuracy)
                rises = unseen > found.error + found.inherited
                found = replace(found, inherited=found.inherited + unseen)
                best = min(found, best, key=lambda one: one.error + one.inherited)
                size = max(best.value, floor)
                blur = 100 * own * (size + math.sqrt(size * unit) + own * unit)
                if best.inherited <= max(accuracy.aim * size / 2, 0 if tol else blur):
                    break
    except InfiniteError:
        return Estimate(math.inf, 0.0 if known else None)
    except AccuracyError as failure:
        cause = str(failure)
    if rises:
        cause = _RISES if cause == _ROUGH else f"{_RISES}: {cause}"
    if best.inherited > 1e4 * own * (best.value + unit) + best.error and cause == _ROUGH:
        cause = "it depends on tails where a density underflows, or is out of reach"
    value, error = best.value + integrand.surplus * (p.mass - q.mass), best.error + best.inherited
    if p.mass != q.mass:
        error += integrand.surplus * own
    result = Estimate(value, error)
    result = accepted(integrand.name, result, tol, floor, 30 * own * (abs(value) + unit), cause)
    if not known:
        return Estimate(value, None)
    if p.layout and q.layout:
        return result
    # On a user's cells only the L¹ error is known, and it says nothing of the tails.
    return Estimate(value, error + own if integrand.without_q < math.inf else None)


def _readings(
    integrand: Integrand, p: Profile, q: Profile, tol: float | None, negligible: float
) -> Iterator[tuple[Reading, Reading, float]]:
    """The stored values, and then those of each density that can be solved for again.

    With each pair comes a bound on what the integrand gains where it rises again unseen.
    """
    first, second = Reading.of(p), Reading.of(q)
    if integrand.without_q < math.inf:
        yield first, second, 0.0
        return
    if p.atom or q.atom:
        raise InfiniteError

    def unseen() -> Rise | None:
        beyond = Beyond.of(first, second)
        return beyond.rise(integrand, negligible) if beyond else None

    second = covering(first, second)
    rise = unseen()
    yield first, second, rise.size if rise else 0.0
    finer, depth, distant = tol and tol / 8, DEEPEST, np.zeros((p.grid.dimension, 0))
    if rise and rise.depth < HOPELESS:
        depth, distant = max(depth, rise.depth + 30), rise.places
    if not second.deep:
        # p²/q may lie far beyond the mass of either, and where is not yet known.
        tempering = 1.0
        if isinstance(integrand, ChiSquare) and not p.exact:
            tempering = 0.07 if p.grid.dimension == 1 and not (q.tails and q.tails.depth) else 0.2

        def under_p(logs: Array, grid: Grid) -> Array:
            above, volumes = first.logs(grid.points), np.log(grid.volumes)
            masses = above + volumes
            if p.exact:
                within = (masses > -depth) & (logs + volumes > -2 * depth)
                counted = np.where(within, masses + integrand.log_gain(above - logs), -np.inf)
                masses = np.logaddexp(masses, np.fmax(counted - counted.max(), -np.inf))
            return np.asarray(np.logaddexp(masses, tempering * (logs + volumes)))

        places = np.concatenate([p.grid.box.bounds, distant], axis=1)
        places = places.clip(*np.array(q.domain.bounds).T[:, :, None])
        second = second.sharpened(_again(q, integrand, under_p, places, finer), depth)
        rise = unseen()
        yield first, second, rise.size if rise else 0.0
    if not first.deep:

        def where_it_counts(logs: Array, grid: Grid) -> Array:
            masses, below = logs + np.log(grid.volumes), second.logs(grid.points)
            gain = np.where(below > -np.inf, integrand.log_gain(logs - below), 0)
            return np.where(masses > -depth, masses + gain, -np.inf)

        places = np.concatenate([np.array(p.peak)[:, None], distant], axis=1)
        first = first.sharpened(_again(p, integrand, where_it_counts, places, finer), depth)
        rise = unseen()
        yield first, second, rise.size if rise else 0.0


def _again(
    profile: Profile, integrand: Integrand, focus: Focus, places: Array, tol: float | None
) -> Resolved:
    tails = profile.into_tails(integrand.name)
    try:
        return resolved(tails, focus, places, tol)
    except EscapeError as error:
        raise AccuracyError(f"it depends on tails that are out of reach: {error}") from None


def _summed(integrand: Integrand, p: Reading, q: Reading, accuracy: Accuracy) -> _Sum:
    box = None if p.profile.atom or q.profile.atom else common_box(p.profile, q.profile)
    layout = box and p.layout and q.layout and fitted_cells(integrand, p, q, box)
    if box is None or (p.layout and q.layout and not layout):
        apart = integrand.without_q * p.profile.mass + integrand.without_p * q.profile.mass
        if apart == math.inf:
            raise InfiniteError
        return _Sum(apart, 0.0, own_error(p.profile) + own_error(q.profile))
    if not layout:
        grid = user_cells(p, q, box)
        if isinstance(grid, Mesh):
            sample = Sample(p, q, grid.points, [width / 5 for width in grid.widths])
        else:
            limits = [(-np.inf, np.inf) if a.periodic else a.centres[[0, -1]] for a in grid.axes]
            sample = Sample(p, q, grid.points, grid.widths, np.array(limits))
        value = _total(integrand, sample, grid, box)
        return _Sum(value, 0.0, _inherited(integrand, sample, grid, box))

    def on(grid: Grid) -> Sample:
        sample = Sample(p, q, grid.points, [width / STEPS_IN_A_CELL for width in grid.widths])
        above, below = sample.logs
        if bounded or not ((above > -np.inf) & (below == -np.inf) & ~integrand.dark(sample)).any():
            return sample
        # A centre may fall on the very line where q touches zero.
        pairs = zip(grid.points, grid.widths, strict=True)
        return replace(sample, points=[x + 0.1 * 0.7**a * w for a, (x, w) in enumerate(pairs)])

    def solve(grid: Grid) -> Rung:
        sums.append(_total(integrand, on(grid), grid, box))
        return Rung(grid, None, np.array(sums[-1:]))

    def finish(result: Refined) -> _Sum:
        value = max(float(result.value.numbers[0]), 0.0)
        trace = 1e-13 if box.dimension < 3 else 1e-9
        trace *= value + math.sqrt(value * integrand.floor / Integrand.floor)
        # At a pole F is a sum of unlike powers, and converges more slowly than the ladder knows.
        poles = any(
            (power or 0) < -0.05 for axis in result.value.grid.axes for power in axis.powers
        )
        error = float(result.errors[0])
        if len(powers) == 1 and len(sums) > 4:
            # At a kink or a jump, cells leave noise that the ladder takes for slow convergence.
            error = min(error, 4 * float(np.abs(np.diff(sums[-4:])).max()))
        return _Sum(value, error * (30 if poles else 1) + trace, inherited)

    sums: list[float] = []
    kinked = bounded = integrand.without_q < math.inf
    first = {1: 32, 2: 11, 3: 6}.get(box.dimension, 4)
    trial = layout.grid(2 * first)
    inherited = _inherited(integrand, on(trial), trial, box)
    if inherited == math.inf:
        return _Sum(0.0, 0.0, inherited)
    # Quadrature is far cheaper than a solve, but need not be much sharper than the densities.
    size = max(float(solve(trial).numbers[0]), integrand.floor)
    singular = any(axis.powers != (None, None) for axis in trial.axes)
    plain = isinstance(integrand, Pointwise) and p.profile.exact and q.profile.exact
    if box.dimension == 1 and (kinked or (singular and plain)):
        return replace(_on_line(integrand, p, q, trial, box, size), inherited=inherited)
    if kinked and not _jagged(p, q):
        integrand, kinked = SoftVariation(), False
    aim = max(accuracy.aim / 8, min(inherited / size / 8, 1e-3))
    comfort = 20_000 if _jagged(p, q) else 1_000_000
    cheap = Accuracy(aim, max(aim, accuracy.settle / 2), comfort, 8_000_000)
    powers: tuple[int, ...] = (2,) if kinked or _jagged(p, q) else (2, 4, 6, 8)
    if bounded and not (kinked or any(g.breaks for g in layout.gradings)):
        # Without walls, the smoothing makes all of the error.
        powers = powers[all(g.periodic or all(g.quiet) for g in layout.gradings) :]
    try:
        return refine(
            solve, finish, layout, cheap, powers=powers, norm=Largest(integrand.floor), first=first
        )
    except AccuracyError as error:
        if not isinstance(error.best, _Sum):
            raise
        return error.best


def _on_line(
    integrand: Integrand, p: Reading, q: Reading, grid: Grid, box: Box, size: float
) -> _Sum:
    """By adaptive quadrature, where a kink or a pole would spoil the extrapolation of sums."""
    axis, errors = grid.axes[0], [1e-13 * size]

    def integral(function: Callable[[Sample], Array]) -> float:
        value, error = along(lambda x: np.exp(function(Sample(p, q, [x], ()))), axis, size)
        errors.append(error)
        return value

    value = _with_outside(integrand, Sample(p, q, grid.points, ()), box, integral)
    for side in (side for side in (0, 1) if axis.powers[side] and integrand.without_q < math.inf):
        # Unlike poles may yet cross, closer to the wall than coordinates can go.
        distances = approach(axis, side)[-2:]
        above, below = Sample(p, q, [axis.edges[-side] + (1 - 2 * side) * distances], ()).logs
        if np.diff(np.abs(above - below))[0] < -1e-4:
            errors.append(float(np.exp(above[-1]) * distances[-1] / (1 + (axis.powers[side] or 0))))
    return _Sum(max(value, 0.0), sum(errors), 0.0)


def _total(integrand: Integrand, sample: Sample, grid: Grid, box: Box) -> float:
    """The divergence as a sum over the cells."""

    def integral(function: Callable[[Sample], Array]) -> float:
        p, q = sample.p.profile, sample.q.profile
        if p.region and q.region and p.domain == q.domain and not (p.exact or q.exact):
            logs = function(replace(sample, p=sample.p.continued, q=sample.q.continued))
            fractions = p.region.cut(grid).fractions
            return float((np.exp(logs) * fractions * grid.volumes)[fractions > 0].sum())
        if not _jagged(sample.p, sample.q):
            return float(np.exp(function(sample) + np.log(grid.volumes)).sum())
        steps = [step.min() for step in sample.steps]

        def values(points: Sequence[Array]) -> Array:
            return np.exp(function(replace(sample, points=points, steps=steps)))

        return float((cell_means(values, grid) * grid.volumes).sum())

    return _with_outside(integrand, sample, box, integral)


def _with_outside(
    integrand: Integrand,
    sample: Sample,
    box: Box,
    integral: Callable[[Callable[[Sample], Array]], float],
) -> float:
    """∫ F, and what either density adds where the other has no support."""
    total = integral(integrand.logs)
    if total == math.inf:
        raise InfiniteError
    for side, weight in _sticking_out(integrand, sample, box):
        inside = integral((lambda some: some.logs[0], lambda some: some.logs[1])[side])
        total += weight * max((sample.p, sample.q)[side].profile.mass - inside, 0)
    return total


def _jagged(p: Reading, q: Reading) -> bool:
    """Whether a density jumps along a curve, so that F is averaged over the cells there."""
    return bool(p.layout and q.layout and any(s.profile.blur or s.profile.region for s in (p, q)))


def _sticking_out(integrand: Integrand, sample: Sample, box: Box) -> list[tuple[int, float]]:
    """Which densities reach beyond `box`, and what F makes of their mass there."""
    sides = zip((sample.p, sample.q), (integrand.without_q, integrand.without_p), strict=True)
    return [
        (side, weight)
        for side, (reading, weight) in enumerate(sides)
        if support(reading.profile).bounds != box.bounds and 0 < weight < math.inf
    ]


def _inherited(integrand: Integrand, sample: Sample, grid: Grid, box: Box) -> float:
    """The error that no quadrature mends: the densities' own, and what the cells leave out."""
    terms = np.exp(integrand.logs(sample)) * grid.volumes
    if (value := float(terms.sum())) == math.inf:
        raise InfiniteError
    error = float(np.nan_to_num(integrand.doubts(sample) * grid.volumes).sum())
    for side, weight in _sticking_out(integrand, sample, box):
        profile = (sample.p, sample.q)[side].profile
        error += weight * (own_error(profile) + profile.leak)
    cut = grid.box.bounds != box.bounds
    leaks = (sample.p.profile.leak + sample.q.profile.leak) * cut
    if integrand.without_q < math.inf:
        # The search for mass lets a separate trace of it go.
        error += cut * Accuracy.of(None, grid.dimension).cut / 50
        return error + (leaks if sample.p.leak or sample.q.leak else leaks * min(30 * value, 1))
    gain = min(30 * math.sqrt(value * integrand.floor / Integrand.floor), 3 + value)
    if sample.p.profile.exact and sample.q.profile.exact:
        # Functions that nearly agree at the cuts do so just beyond them. Further out is summed.
        masses = np.exp(np.maximum(*sample.logs)) * grid.volumes
        shares, excess = [0.0], terms * (sample.logs[0] > sample.logs[1])
        for a, side in np.ndindex(grid.dimension, 2):
            if grid.box.bounds[a][side] != box.bounds[a][side]:
                shares.append(terms.take(-side, a).sum() / masses.take(-side, a).sum())
                line = marginal(excess, a)[:: 1 - 2 * side]
                slow = 3 * mass_beyond(
                    *line[: 3 * (1 + len(line) // 32)].reshape(3, -1).sum(axis=1)
                )
                error += min(slow, line[(line > 0).argmax()] * len(line))
        gain = float(np.fmin(gain, 10 * np.max(shares)))

        def far_terms(chart: Chart) -> LogFunction:
            def logs(x: Sequence[Array]) -> Array:
                there = Sample(sample.p, sample.q, x, list(1e-4 * chart.lengths(np.array(x))))
                return np.where(box.encloses(x), integrand.logs(there), -np.inf)

            return logs

        error += sum(left_out(side.profile, grid.box, far_terms) for side in (sample.p, sample.q))
    error += leaks * gain
    return error + in_the_dark(integrand, sample, grid, box, terms)
