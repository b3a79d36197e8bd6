"""Fitting cells to mass that travels faster than it spreads.

A trial with non-negative rates would smear such mass over a far wider region than it needs. An
accurate one throws ripples into the tails, so there the cut is extrapolated from the quantiles
that stand clear of them. It is a guess, which finer cells must check.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fokkerplanck.refinement.accuracy import Accuracy
from fokkerplanck.refinement.features import Probe, add_features
from fokkerplanck.refinement.peaks import FAR
from fokkerplanck.refinement.spans import Needs, Span
from fokkerplanck.refinement.survey import (
    EscapeError,
    Survey,
    Trial,
    first_grid,
    fitted,
    mass_beyond,
    needed_lengths,
)
from grids import Array, Axis, Grid, Layout

_ROUNDS = 12
_SHOULDER = 0.12  # the share of the mass beyond the inner of the two quantiles


def track(
    spans: list[Span],
    attempt: Callable[[Grid], Trial],
    accuracy: Accuracy,
    probes: Sequence[Probe],
    origins: Sequence[float] | None = None,
) -> Survey | None:
    """Cells for mass that sets out from `origins`, or None if the trials do not settle.

    The `reach` of a trial must show the mass at times spread over the whole run.
    """
    for span in spans:
        span.smooth = True
    for turn in range(_ROUNDS):
        layout = fitted(spans)
        grid = first_grid(layout, accuracy, {1: 11, 2: 8}.get(len(spans), 6))
        trial = attempt(grid)
        settled = True
        for a, (span, axis) in enumerate(zip(spans, grid.axes, strict=True)):
            origin = None if origins is None else origins[a]
            span.measured = _paved(needed_lengths(trial.masses, grid, a, 1e-5), origin)
            settled &= (layout.gradings[a].density(axis.centres) * span.measured[1]).min() > 0.7
            if turn > _ROUNDS // 2:
                span.cover(*span.ends, keep=True)  # ends that swing to and fro stay out
            if not span.periodic:
                settled &= _move_ends(span, grid, a, trial, 2 - math.log(accuracy.cut), origin)
        if settled and not add_features(spans, fitted(spans), probes):
            return _summary(spans, accuracy.cut)
    return None


def widened(spans: list[Span], leaks: Array, accuracy: Accuracy) -> Survey:
    """The same cells, reaching further wherever finer ones showed that a cut lets mass out."""
    for span, pair in zip(spans, leaks, strict=True):
        moves = [max(_lacking(leak, 2 - math.log(accuracy.cut)), 0.2) / 2 for leak in pair]
        before, after = np.ptp(span.ends) * (pair > accuracy.cut) * np.array(moves)
        span.cover(span.ends[0] - before, span.ends[1] + after)
    return _summary(spans, accuracy.cut)


def _lacking(leak: float, depth: float) -> float:
    """By what share a Gaussian's cut must move out for `leak` to fall to e^−depth."""
    return max(math.sqrt(depth / -math.log(min(max(leak, 1e-300), 0.1))) - 1, 0)


def _summary(spans: list[Span], leak: float) -> Survey:
    quiet = [(span.is_cut(0), span.is_cut(1)) for span in spans]
    pairs = zip(fitted(spans).gradings, quiet, strict=True)
    layout = Layout(tuple(replace(grading, quiet=ends) for grading, ends in pairs))
    clear = tuple(span.periodic or all(ends) for span, ends in zip(spans, quiet, strict=True))
    return Survey(layout, leak, clear, [span.measured for span in spans])


def _move_ends(
    span: Span, grid: Grid, a: int, trial: Trial, depth: float, origin: float | None
) -> bool:
    """Put both ends where the trial suggests, and say whether they were nearly there."""
    reach = trial.masses if trial.reach is None else trial.reach
    marginals = reach.sum(axis=tuple(b + 1 for b in range(grid.dimension) if b != a))
    length, settled = span.ends[1] - span.ends[0], True
    for side, sign in enumerate((-1, 1)):
        end, target = sign * span.ends[side], _extent(grid.axes[a], marginals, sign, depth)
        if trial.leaks is not None and span.is_cut(side):
            # Light wells mislead the quantiles; a cut that has let little out needs to move little.
            target = min(target, end + length * _lacking(trial.leaks[a, side], depth) / 3)
        if origin is not None:
            # Room for the ripples of a start that is narrower than the cells.
            target = max(target, sign * origin + 8 * float(span.measured[1].min()))
        last = float(np.abs(marginals[:, -side]).max())
        leak, plain = last if trial.leaks is None else trial.leaks[a, side], 1e-2
        if trial.leaks is None and last > -30 * marginals.min():
            leak = mass_beyond(*np.abs(marginals[:, ::-sign][:, :3]).max(axis=0))
            plain = 30 * math.exp(-depth)
        if leak > plain:
            target = max(target, end + length * max(min(leak, 1) ** 0.25 / 2, 0.21))
        drained = 0.0 if trial.drained is None else trial.drained[a, side]
        target = _short_of_wall(span, side, target, length, bool(drained + last > 1e-3))
        settled &= -0.25 * length < target - end < 0.2 * length
        span.ends[side] = sign * target
    if max(map(abs, span.ends)) > FAR:
        raise EscapeError(f"{span.name} = {max(span.bounds, key=abs):g}")
    return settled


def _short_of_wall(span: Span, side: int, target: float, length: float, touched: bool) -> float:
    """The new end, counted outwards. A wall that mass seems to avoid becomes a cut."""
    sign = 2 * side - 1
    bound, target = sign * span.bounds[side], max(target, sign * span.keep[side])
    if span.remote[side] or (touched and not span.is_cut(side)):
        return sign * span.ends[side]
    if target < bound:
        return target
    return bound if touched or sign * span.keep[side] == bound else bound - 1e-6 * length


def _extent(axis: Axis, marginals: Array, sign: int, depth: float) -> float:
    """Where, counted outwards, a Gaussian tail through two quantiles would fall to e^−depth."""
    edges, extents = (sign * axis.edges)[::sign], []
    for masses in marginals[:, ::sign]:
        # Averaged over three faces, which cancels ripples of the shortest wavelength.
        outer = np.pad(np.cumsum(masses[::-1])[::-1], (1, 2), mode="edge")
        outer[-2:] = 0
        outer = sliding_window_view(outer, 3) @ [0.25, 0.5, 0.25]
        # What the cut has taken is missing from the tail, and would make it look thinner.
        beyond = 2 * abs(masses[-2:].sum())
        outer += beyond
        if outer[0] < math.exp(-depth):
            continue
        ripple = float(np.clip(max(-10 * outer.min(), 2 * beyond) / outer[0], 1e-5, 2e-2))
        envelope = np.maximum.accumulate(np.abs(outer[::-1]))[::-1] / outer[0]
        scores = np.sqrt(-2 * np.log(envelope.clip(1e-300, 1)))
        levels = np.sqrt(
            -2 * np.log([min(_SHOULDER, 30 * ripple), ripple, math.exp(-depth) / outer[0]])
        )
        inner, far = np.interp(levels[:2], scores, edges)
        extents.append(
            far + (far - inner) * max(levels[2] - levels[1], 0) / (levels[1] - levels[0])
        )
    return float(max(extents, default=edges[-1]))


def _paved(needs: Needs, origin: float | None) -> Needs:
    """Mass passes all places between two that need short cells, or between one and its origin."""
    places, lengths = needs[0], needs[1].copy()
    if origin is not None:
        lengths[np.abs(places - origin).argmin()] = lengths.min()
    below, above = np.minimum.accumulate(lengths), np.minimum.accumulate(lengths[::-1])[::-1]
    return places, np.maximum(below, above)
