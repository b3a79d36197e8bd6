"""Integrals against a density, with errors that count its own error and its tails."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.refinement.accuracy import SETTLE, Accuracy
from fokkerplanck.refinement.features import Probe, add_features
from fokkerplanck.refinement.ladder import Norm, Refined, Rung, refine
from fokkerplanck.refinement.locating import SMOOTH_POWER, NoMassError, end_exponent
from fokkerplanck.refinement.spans import Span, spans_like
from fokkerplanck.refinement.survey import EscapeError
from fokkerplanck.results.cuts import beyond_cut, grows_fast
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.jumps import cell_means, jumps_off_faces
from fokkerplanck.results.lines import Chart
from fokkerplanck.results.outlook import HOPELESS, Rise, outlook, rise_of
from fokkerplanck.results.profile import PointFunction, Profile, Reweighted
from fokkerplanck.results.resolving import Resolvable
from grids import BASE_LEVEL, Array, Box, Grid, Layout, outer
from grids.interpolation import quadrature_weights
from grids.overlaps import remap, subdivided

MAX_DEPTH = 8  # the runs of a chain that are kept, to solve again from


def expect(profile: Profile, function: PointFunction, tol: float | None) -> Estimate:
    """∫ f p, to `tol` relative to ∫ |f| p. `function` returns NaN rather than raise."""
    accuracy = Accuracy.of(tol, profile.grid.dimension)
    if profile.atom:
        value = profile.mass * function([np.array([x]) for x in profile.atom]).item()
        return Estimate(value, 0.0)
    if not profile.layout:
        return _on_user_cells(profile, function)
    value, size, error, held = _bulk(profile, function, accuracy)
    if rise := _rise(profile, function, profile.grid.box, accuracy.cut * size):
        error, held = error + rise.size, held + rise.size
    own = (profile.error or 0) / max(profile.mass, 1e-300)
    best = Estimate(value, error, profile.resolution)
    # If f is zero on all the cells, it may be a narrow window, or lie beyond them.
    if error < (tol or min(max(accuracy.aim, 100 * own), SETTLE)) * size:
        return best
    if held < error / 2:
        if error < accuracy.settle * size:
            return best
        if held < accuracy.settle * size:
            raise AccuracyError(
                f"this expectation reached an error of {error / size:.2g}: f is too rough or too "
                "singular to integrate more closely. Loosen tol; .best holds that answer.",
                best,
            )
    try:
        return _through_tails(profile, function, size, tol)
    except AccuracyError as failure:
        # Unasked, no more is demanded of an expectation than its density was computed to give.
        if error < (tol or np.clip(1000 * own, SETTLE, 0.05)) * size:
            return best
        raise AccuracyError(str(failure), best) from None


def moments(profile: Profile, functions: Sequence[PointFunction]) -> Array:
    """Expectations of smooth functions: by the cells' own rule, unless the tails matter."""
    grid = profile.grid
    if profile.atom or profile.blur or profile.region:
        return np.array([expect(profile, function, None) for function in functions])
    if not profile.layout:
        return np.array([(f(grid.points) * profile.cell_masses).sum() for f in functions])
    masses = profile.values * outer([quadrature_weights(axis) for axis in grid.axes])
    enough = min(max(10 * Accuracy.of(None, grid.dimension).aim, 100 * (profile.error or 0)), 0.01)
    results = []
    for function in functions:
        values = function(grid.points)
        doubt = beyond_cut(profile, function) + profile.noise * np.abs(values).mean()
        trusted = doubt <= enough * (np.abs(values) * masses).sum()
        results.append((values * masses).sum() if trusted else expect(profile, function, None))
    return np.asarray(np.array(results) / profile.mass)


def _terms(values: Array, grid: Grid, density: Array) -> Array:
    """f p × volume in each cell. Where there is no mass, f may be anything."""
    terms = np.where(density > 0, values, 0) * (density * grid.volumes)
    if not np.isfinite(terms).all():
        raise ValueError("f is NaN or overflows where the density has mass: it has no expectation")
    return np.asarray(terms)


def _on_user_cells(profile: Profile, function: PointFunction) -> Estimate:
    """The plain sum over the cells, solved for again if rounding in the tails would show in it."""
    grid, error = profile.grid, profile.error
    terms, sizes = (
        _terms(function(grid.points), grid, profile.values),
        np.abs(function(grid.points)),
    )
    sizes = np.broadcast_to(np.where(np.isfinite(sizes), sizes, 0), grid.shape)
    value, size = float(terms.sum()), float(np.abs(terms).sum())
    if (sizes * profile.shape_doubt * grid.volumes).sum() > SETTLE * size:
        value = _through_tails(profile, function, size, None).value
    if error is not None:
        fine = subdivided(grid, grid)
        between = _terms(function(fine.points), fine, profile.pdf(fine.points)).sum()
        error = error * sizes.max() + 2 * abs(between - value)
    return Estimate(value, error)


@dataclass(frozen=True)
class _AgainstSize(Norm):
    """The first number is judged against the second, so that a mean of zero can converge."""

    def score(self, value: Rung, errors: Array) -> float:
        return float(errors[0] / max(value.numbers[1], 1e-300))


def _bulk(
    profile: Profile, function: PointFunction, accuracy: Accuracy
) -> tuple[float, float, float, float]:
    """∫ f p and ∫ |f| p over the cells, the error of the first, and the density's part in that."""

    def solve(grid: Grid) -> Rung:
        if profile.blur:
            terms = cell_means(product, grid) * grid.volumes
        elif profile.region:
            density = profile.on_cells(profile.values, grid.points).clip(0)
            values = cell_means(function, grid, density) if jagged else function(grid.points)
            values = np.where(np.isfinite(values) | profile.within_wall(grid.points), values, 0)
            terms = _terms(values, grid, density * profile.region.cut(grid).fractions)
        else:
            density = profile.pdf(grid.points)
            values = cell_means(function, grid, density) if jagged else function(grid.points)
            terms = _terms(values, grid, density)
        size = np.abs(terms).sum()
        sums.append(float(terms.sum()))
        return Rung(grid, None, np.array([terms.sum(), size]), 1e-14 * size)

    def product(points: Sequence[Array]) -> Array:
        density = profile.pdf(points)
        return np.asarray(np.where(density > 0, function(points), 0) * density)

    def finish(result: Refined) -> tuple[float, float, float]:
        return result.value.numbers[0], result.value.numbers[1], result.errors[0]

    grid, layout, jagged = profile.grid, profile.layout, False
    sums: list[float] = []
    if layout is None:
        value, size = solve(grid).numbers
        return value, size, 0.0, 0.0
    spans, probe = (
        spans_like(layout, profile.domain),
        Probe(lambda x: function(x).clip(-1e150, 1e150)),
    )
    first_axis, *others = layout.gradings
    closer = layout if others else Layout((replace(first_axis, count=16 * first_axis.count),))
    if _mark_singular(spans, profile, function) | add_features(spans, closer, [probe]):
        layout = Layout(tuple(span.grading(24) for span in spans))
    if others:
        cells = layout.grid(BASE_LEVEL)
        jagged = jumps_off_faces(function, cells, profile.pdf(cells.points))
    uneven = bool(jagged or profile.blur or profile.region)
    # Quadrature is far cheaper than a solve, so it gets more cells and a tighter aim.
    cheap = Accuracy(accuracy.aim / 8, math.inf, 1_000_000, 8_000_000)
    if profile.region:
        cheap = replace(cheap, aim=accuracy.aim, comfort=max(grid.size, 200_000))
    first = {1: 32, 2: 16, 3: 8}.get(grid.dimension, 6)
    value, size, error = refine(
        solve,
        finish,
        layout,
        cheap,
        norm=_AgainstSize(),
        first=first,
        powers=(2,) if uneven else (2, 4, 6, 8),
    )
    if uneven and len(sums) > 3:
        # Averaging leaves a little noise, which the ladder takes for slow convergence.
        error = min(error, 4 * float(np.abs(np.diff(sums[-4:])).max()))
    # On cells that have faces at the jumps of f, so that a narrow indicator is not stepped over.
    cells = layout.grid(2 * first)
    doubt = remap(profile.doubt * grid.volumes, grid, cells)
    sizes = np.abs(np.nan_to_num(function(cells.points), posinf=0, neginf=0))
    held = float((sizes * doubt).sum()) + beyond_cut(profile, function)
    return value, size, error + held, held


def _mark_singular(spans: list[Span], profile: Profile, function: PointFunction) -> bool:
    """Crowd cells at each wall where f goes like a power or a logarithm. Say if there is one."""

    def log_size(points: Sequence[Array]) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(np.abs(function(points))))

    found, anchor = False, np.array(profile.peak)
    for a, span in enumerate(spans):
        for side in (side for side in (0, 1) if not (span.periodic or span.is_cut(side))):
            own = end_exponent(log_size, spans, a, side, anchor)
            wall = [np.array([span.bounds[side] if b == a else x]) for b, x in enumerate(anchor)]
            if np.isfinite(function(wall)).all() and (own is None or own == round(own)):
                continue
            base = span.powers[side]
            if base is None:
                with np.errstate(divide="ignore"):
                    base = end_exponent(lambda x: np.log(profile.pdf(x)), spans, a, side, anchor)
            power = (base or 0.0) + (own or 0.0)
            if base is not None and power <= -1 + 1e-6:
                raise ValueError(
                    f"the expectation does not exist: f p is not integrable at "
                    f"{span.name} = {span.bounds[side]:g}"
                )
            if -1 < power < SMOOTH_POWER:
                span.powers[side], found = power, True
    return found


@np.errstate(all="ignore")
def _rise(profile: Profile, function: PointFunction, cells: Box, negligible: float) -> Rise | None:
    """Where |f| p grows beyond `cells`, for an f that outgrows a modest power."""
    if not (profile.layout and grows_fast(profile, function) and (lines := outlook(profile))):
        return None
    chart = Chart.of(profile)
    sizes = np.log(np.abs(chart.at(function, lines.places)))
    # An envelope, so that the way up from a zero of f does not pass for a rise.
    sizes = np.fmax(
        sizes, np.minimum(np.fmax.accumulate(sizes, axis=1), np.roll(sizes, -1, axis=1))
    )
    scores = np.where(sizes < np.inf, lines.logs + chart.log_room(lines.places) + sizes, np.nan)
    dark = ~cells.encloses(chart.box.wrap(list(lines.places)))
    return rise_of(lines, chart, scores, lines.doubts, dark, lines.fading, max(negligible, 1e-300))


def _through_tails(
    profile: Profile, function: PointFunction, size: float, tol: float | None
) -> Estimate:
    """∫ f p = (∫ w p) × the mean of f/w under the law ∝ w p, for a smooth w ≥ |f|."""
    floor = size / max(profile.mass, 1e-300) if not _vanishes(profile, function) else 0.0

    def weight(points: Sequence[Array]) -> Array:
        return np.asarray(np.hypot(function(points), floor))

    def log_weight(points: Sequence[Array]) -> Array:
        with np.errstate(divide="ignore"):
            logs = np.log(weight(points))
        return np.where(logs < np.inf, logs, np.nan)

    def unseen() -> Rise | None:
        cut = Accuracy.of(tol, law.grid.dimension).cut
        return _rise(profile, function, law.grid.box, cut * math.exp(min(evidence, 700)))

    tails, finer = profile.into_tails("this expectation"), tol and tol / 8
    weights = Reweighted.of(tails, (), 0.0)
    try:
        law, evidence = tails.tilted(log_weight, finer)
        if (rise := unseen()) and rise.depth < HOPELESS and isinstance(weights.parent, Resolvable):
            law, evidence = weights.parent.tilted(
                lambda x: weights.log_factor(x) + log_weight(x), finer, rise.places
            )
            rise = unseen()
    except EscapeError as escape:
        raise ValueError(f"the expectation does not exist: {escape}") from None
    except NoMassError:
        return Estimate(0.0, 0.0)
    heavy = law.values * law.grid.volumes > 1e-12
    if evidence > 709 or ((np.abs(function(law.grid.points)) > 1e280) & heavy).any():
        raise ValueError("the expectation does not exist, or overflows")

    def ratio(points: Sequence[Array]) -> Array:
        with np.errstate(invalid="ignore"):
            return np.asarray(np.nan_to_num(function(points) / weight(points)))

    value, share, error, _ = _bulk(law, ratio, Accuracy.of(tol and tol / 4, law.grid.dimension))
    error += share * (evidence.error or 0)
    far = rise.size if rise else 0.0
    result = Estimate(value * math.exp(evidence), error * math.exp(evidence) + far)
    if far > (tol or SETTLE) * share * math.exp(evidence):
        raise AccuracyError(
            "f p dies away and then rises again, in tails too far out to be solved for: this "
            "expectation may not exist.",
            result,
        )
    if error > (tol or SETTLE) * share:
        raise AccuracyError(f"this expectation reached {error / share:.2g}. Loosen tol.", result)
    return result


def _vanishes(profile: Profile, function: PointFunction) -> bool:
    """Whether f is zero over part of the cells, as an indicator or a payoff is."""
    return bool(np.mean(function(profile.grid.points) == 0) > 0.1)
