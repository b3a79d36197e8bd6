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
from fokkerplanck.refinement.locating import NoMassError
from fokkerplanck.refinement.peaks import LogFunction
from fokkerplanck.refinement.spans import spans_like
from fokkerplanck.refinement.survey import EscapeError
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.laws import Law
from fokkerplanck.results.profile import PointFunction, Profile, Reweighted
from grids import Array, Grid, Layout, outer
from grids.interpolation import quadrature_weights

MAX_DEPTH = 8  # densities that a chain of updates keeps alive, to solve again from


def expect(profile: Profile, function: PointFunction, tol: float | None) -> Estimate:
    """∫ f p, to `tol` relative to ∫ |f| p. `function` returns NaN rather than raise."""
    accuracy = Accuracy.of(tol, profile.grid.dimension)
    if profile.atom:
        value = profile.mass * function([np.array([x]) for x in profile.atom]).item()
        return Estimate(value, 0.0)
    value, size, error = _bulk(profile, function, accuracy)
    enough = tol or min(
        max(accuracy.aim, 100 * (profile.error or 0) / max(profile.mass, 1e-300)), SETTLE
    )
    if not profile.layout:
        if error > max(tol or 0, SETTLE) * size > 0:
            profile.into_tails("this expectation")
        return Estimate(value, None if profile.error is None else error)
    best = Estimate(value, error, profile.resolution)
    if error <= enough * size:
        return best
    try:
        return _through_tails(profile, function, size, tol)
    except AccuracyError as failure:
        if error <= accuracy.settle * size:
            return best
        raise AccuracyError(str(failure), best) from None


def moments(profile: Profile, functions: Sequence[PointFunction]) -> Array:
    """Expectations of smooth functions: by the cells' own rule, unless the tails matter."""
    if profile.atom or not profile.layout:
        return np.array([expect(profile, function, None) for function in functions])
    grid = profile.grid
    masses = profile.values * outer([quadrature_weights(axis) for axis in grid.axes])
    enough = max(Accuracy.of(None, grid.dimension).aim, 10 * (profile.error or 0))
    results = []
    for function in functions:
        values = function(grid.points)
        trusted = _beyond_cut(profile, function) <= enough * (np.abs(values) * masses).sum()
        results.append((values * masses).sum() if trusted else expect(profile, function, None))
    return np.array(results) / profile.mass


def reweight(
    profile: Profile, log_weight: LogFunction, tol: float | None
) -> tuple[Profile, Estimate]:
    """The law proportional to p × weight, and the log of the integral of that product."""
    if profile.atom:
        log = log_weight([np.array([x]) for x in profile.atom]).item()
        if log == -np.inf:
            raise ValueError("the weight is zero at the one point that has mass")
        return profile.survivors(), Estimate(log + math.log(profile.mass), 0.0)
    if not profile.layout:
        return _reweight_cells(profile, log_weight)
    if profile.exact and profile.tails:
        law, evidence = profile.tails.tilted(log_weight, tol)
        return replace(law, time=profile.time), Estimate(
            evidence, (evidence.error or 0) + (profile.error or 0) / profile.mass
        )
    accuracy = Accuracy.of(tol, profile.grid.dimension)
    best = _reweight_bulk(profile, log_weight, tol)
    error = math.inf if best is None else best[0].error or 0.0
    enough = tol or min(max(accuracy.aim, 100 * (profile.error or 0) / profile.mass), SETTLE)
    if best is None or error > enough:
        try:
            best = profile.into_tails("this update").tilted(log_weight, tol)
        except AccuracyError as failure:
            if best is None or error > accuracy.settle:
                raise AccuracyError(str(failure), best) from None
    law, evidence = best
    tails = profile.tails if profile.tails and profile.tails.depth < MAX_DEPTH else None
    tails = tails and Reweighted(tails, log_weight, evidence.value)
    return replace(law, time=profile.time, exact=None, tails=tails), evidence


def _reweight_cells(profile: Profile, log_weight: LogFunction) -> tuple[Profile, Estimate]:
    grid = profile.grid
    logs = np.broadcast_to(log_weight(grid.points), grid.shape)
    if not -np.inf < logs.max() < np.inf:
        raise ValueError(f"the largest log_weight on the cells is {logs.max()}; it must be finite")
    with np.errstate(divide="ignore"):
        product = logs + np.log(profile.values)
    top = float(product.max())
    if top == -np.inf:
        profile.into_tails("this update")
    values = np.exp(product - top)
    evidence = top + math.log(float((values * grid.volumes).sum()))
    gain = np.exp(np.minimum(logs - evidence, 600))
    if profile.noise * gain.mean() > SETTLE:
        profile.into_tails("this update")
    # An error known only in L¹ may sit where the weight is largest.
    error = profile.error and float(profile.error * gain.max())
    law = Profile(grid, values * math.exp(top - evidence), profile.domain, 1.0, error and 2 * error)
    return replace(law, time=profile.time), Estimate(evidence, error)


def _reweight_bulk(
    profile: Profile, log_weight: LogFunction, tol: float | None
) -> tuple[Profile, Estimate] | None:
    def log_product(points: Sequence[Array]) -> Array:
        return np.asarray(np.log(profile.pdf(points)) + log_weight(points))

    grid = profile.grid
    peak = np.unravel_index(profile.values.argmax(), grid.shape)
    hints = {axis.name: axis.centres[[i]] for axis, i in zip(grid.axes, peak, strict=True)}
    product = Law(log_product, profile.domain, grid.box, "the weighted density", hints)
    try:
        law, evidence = product.tabulate(tol and tol / 2)
    except (NoMassError, AccuracyError):
        return None

    def gain(points: Sequence[Array]) -> Array:
        return np.asarray(np.exp(np.minimum(log_weight(points) - evidence, 600)))

    change = profile.on_cells(profile.doubt, law.grid.points).clip(0) * gain(law.grid.points)
    inherited = max((change * law.grid.volumes).sum(), _inherited(profile, gain(grid.points)))
    inherited += _beyond_cut(profile, gain)
    error = (law.error or 0) + 2 * inherited
    law = replace(law, error=float(error), change=change / 2)
    return law, Estimate(evidence, (evidence.error or 0) + inherited)


@dataclass(frozen=True)
class _AgainstSize(Norm):
    """The first number is judged against the second, so that a mean of zero can converge."""

    def score(self, value: Rung, errors: Array) -> float:
        return float(errors[0] / max(value.numbers[1], 1e-300))


def _bulk(
    profile: Profile, function: PointFunction, accuracy: Accuracy
) -> tuple[float, float, float]:
    """∫ f p and ∫ |f| p over the cells, and the error of the first as an answer."""

    def solve(grid: Grid) -> Rung:
        density = profile.values if grid is profile.grid else profile.pdf(grid.points)
        terms = function(grid.points) * (density * grid.volumes)
        if not np.isfinite(terms).all():
            raise ValueError("f is not finite everywhere that the density has mass")
        size = np.abs(terms).sum()
        return Rung(grid, None, np.array([terms.sum(), size]), 1e-14 * size)

    values = function(profile.grid.points)
    if not profile.layout:
        value, size = solve(profile.grid).numbers
        bound = (profile.error or 0) * np.abs(values).max() + profile.noise * np.abs(values).mean()
        return value, size, float(bound if profile.error is None else bound + 0 * size)

    def finish(result: Refined) -> tuple[float, float, float]:
        return result.value.numbers[0], result.value.numbers[1], result.errors[0]

    spans, layout = spans_like(profile.layout, profile.domain), profile.layout
    if add_features(spans, layout, [Probe(function)]):
        layout = Layout(tuple(span.grading(24) for span in spans))
    # Quadrature is far cheaper than a solve, so it gets more cells and a tighter aim.
    cheap = Accuracy(accuracy.aim / 8, math.inf, 4_000_000, 16_000_000)
    value, size, error = refine(
        solve, finish, layout, cheap, norm=_AgainstSize(), first=first_rung(layout)
    )
    return value, size, error + _inherited(profile, values) + _beyond_cut(profile, function)


def first_rung(layout: Layout) -> int:
    return {1: 32, 2: 16, 3: 8}.get(len(layout.gradings), 6)


def _inherited(profile: Profile, values: Array) -> float:
    return float((np.abs(values) * profile.doubt * profile.grid.volumes).sum())


def _beyond_cut(profile: Profile, function: PointFunction) -> float:
    """A bound on what lies beyond the cut, if the tail goes on thinning as it has on average."""
    grid, worst = profile.grid, 0.0
    leak = max(profile.leak, 1e-16 * profile.mass)
    steps = np.concatenate([[0], np.geomspace(0.02, 1e3, 48)])
    for a, axis in enumerate(grid.axes):
        for side in () if axis.periodic else (0, 1):
            end, bound = axis.edges[-side], profile.domain.bounds[a][side]
            if end == bound:
                continue
            nodes = [other.centres[:: max(1, other.size // 8)] for other in grid.axes]
            half = (axis.edges[-1] - axis.edges[0]) / 2
            nodes[a] = np.clip(end + (2 * side - 1) * half * steps, *profile.domain.bounds[a])
            points = list(np.meshgrid(*nodes, indexing="ij", sparse=True))
            sizes = np.abs(np.broadcast_to(function(points), tuple(map(len, nodes))))
            sizes = np.moveaxis(np.nan_to_num(sizes, nan=0.0), a, 0).reshape(len(steps), -1)
            # An envelope that never reaches zero, so that f can never hide beyond it.
            worst += float((sizes.max(axis=1) * np.exp(-np.minimum(12 * steps, 740))).max())
    return min(4 * leak * worst, 1e300)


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

    try:
        law, evidence = profile.into_tails("this expectation").tilted(log_weight, tol and tol / 8)
    except EscapeError as error:
        raise ValueError(f"the expectation does not exist: {error}") from None
    except NoMassError:
        return Estimate(0.0, 1e-300)
    if evidence > 709:
        raise ValueError("the expectation does not exist, or overflows")

    def ratio(points: Sequence[Array]) -> Array:
        with np.errstate(invalid="ignore"):
            return np.asarray(np.nan_to_num(function(points) / weight(points)))

    value, share, error = _bulk(law, ratio, Accuracy.of(tol and tol / 4, law.grid.dimension))
    error += share * ((evidence.error or 0) + (profile.error or 0) * bool(profile.exact))
    result = Estimate(value * math.exp(evidence), error * math.exp(evidence))
    if error > (tol or SETTLE) * share:
        raise AccuracyError(f"this expectation reached {error / share:.2g}. Loosen tol.", result)
    return result


def _vanishes(profile: Profile, function: PointFunction) -> bool:
    """Whether f is zero over part of the cells, as an indicator or a payoff is."""
    return bool(np.mean(function(profile.grid.points) == 0) > 0.1)
