"""Fitting cells to a solution: trial solutions show where to cut and where to crowd them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fokkerplanck.blas import one_thread
from fokkerplanck.errors import AccuracyError
from fokkerplanck.refinement.accuracy import Accuracy
from fokkerplanck.refinement.features import Probe, add_features
from fokkerplanck.refinement.ladder import first_level
from fokkerplanck.refinement.spans import Needs, Span
from grids import Array, CutGrid, Grid, Layout, along

_ROUGHNESS = 0.09  # the fourth difference of a Gaussian's cell masses when cells are 0.6σ wide
_ROUNDS = 40


class EscapeError(ValueError):
    """The mass does not thin out, however far the cells reach."""

    def __init__(self, where: str) -> None:
        super().__init__(f"the mass does not thin out towards {where}")


@dataclass(frozen=True, eq=False)
class Trial:
    """What a coarse solution shows.

    Attributes
    ----------
    masses
        (k, *shape): cell masses, as shares of the whole, that the cells must serve.
    leaks
        (d, 2): the mass beyond each end. If None, it is read off the outermost cells.
    drained
        (d, 2): the mass that has left through each wall.
    reach
        Like `masses`, but the cells need only cover these, not resolve them.
    """

    masses: Array
    leaks: Array | None = None
    drained: Array | None = None
    reach: Array | None = None


@dataclass(frozen=True, eq=False)
class Survey:
    """The cells found, a bound on the mass beyond them, and the axes whose ends mass avoids."""

    layout: Layout
    leak: float
    clear: tuple[bool, ...]
    needs: list[Needs]


@one_thread()
def survey(
    spans: list[Span], attempt: Callable[[Grid], Trial], accuracy: Accuracy, probes: Sequence[Probe]
) -> Survey:
    """Widen, trim and grade `spans` until a trial solution on them asks for no change."""
    least = _fewest(spans)
    sides = [[_Side(span, side) for side in (0, 1)] for span in spans]
    scanned = None
    for turn in range(_ROUNDS):
        layout = fitted(spans)
        grid = first_grid(layout, accuracy)
        trial = attempt(grid)
        marginals, leaks = read_leaks(trial, spans)
        moved = regrade = False
        for a, (span, axis) in enumerate(zip(spans, grid.axes, strict=True)):
            span.measured = needed_lengths(trial.masses, grid, a, accuracy.cut)
            fit = layout.gradings[a].density(axis.centres) * span.measured[1]
            regrade |= turn < _ROUNDS // 2 and bool(fit.min() < 0.62)
            if turn < 3 and layout.gradings[a].shares[-1] > least / 6 and not regrade:
                regrade = span.grading(least).shares[-1] < 0.7 * layout.gradings[a].shares[-1]
            for side in () if span.periodic else sides[a]:
                drained = 0.0 if trial.drained is None else trial.drained[a, side.side]
                leak = leaks[a, side.side]
                moved |= side.adjust(axis.edges, marginals[a], leak, drained, accuracy.cut)
        if moved or regrade:
            continue
        ends = [tuple(span.ends) for span in spans]
        if ends != scanned and add_features(spans, layout, probes):
            scanned = ends
            continue
        return summary(layout, trial, spans, accuracy)
    raise AccuracyError(
        "no set of cells was found that holds the solution. Give a finite Box round the mass."
    )


def fitted(spans: list[Span]) -> Layout:
    """The fewest cells that meet the needs."""
    return Layout(tuple(span.grading(_fewest(spans)) for span in spans), spans[0].region)


def _fewest(spans: list[Span]) -> int:
    return 32 if len(spans) == 1 or spans[0].region else 24


def first_grid(layout: Layout, accuracy: Accuracy, level: int | None = None) -> Grid:
    """The grid of a trial, if there is room to refine it."""
    d = len(layout.gradings)
    level = level or first_level(d)
    if (size := layout.size(level)) > accuracy.limit // 2**d:
        raise AccuracyError(
            f"the solution has structure so fine that even a first grid needs {size:,} cells, "
            f"and the limit is {accuracy.limit:,}. Use simulate, or coordinates in which it is "
            "simpler."
        )
    return layout.grid(level)


def summary(layout: Layout, trial: Trial, spans: list[Span], accuracy: Accuracy) -> Survey:
    marginals, leaks = read_leaks(trial, spans)
    clear, gradings = [], []
    for a, (span, marginal) in enumerate(zip(spans, marginals, strict=True)):
        near = np.array([marginal[:2].sum(), marginal[-2:].sum()])
        near += 0 if trial.drained is None else trial.drained[a]
        low, high = (
            span.is_cut(side) or bool(near[side] < accuracy.aim / 10 and span.powers[side] is None)
            for side in (0, 1)
        )
        clear.append(span.periodic or (low and high))
        quiet = (False, False) if span.periodic else (low, high)
        gradings.append(replace(layout.gradings[a], quiet=quiet))
    needs = [span.measured for span in spans]
    return Survey(
        replace(layout, gradings=tuple(gradings)), float(leaks.sum()), tuple(clear), needs
    )


def read_leaks(trial: Trial, spans: list[Span]) -> tuple[list[Array], Array]:
    """Each axis's largest marginal masses, and the mass beyond each cut."""
    sizes = np.abs(trial.masses if trial.reach is None else trial.reach)
    marginals = [_marginal(sizes, a) for a in range(len(spans))]
    cuts = np.array([[span.is_cut(0), span.is_cut(1)] for span in spans])
    if trial.leaks is not None:
        return marginals, np.abs(trial.leaks)
    leaks = [[mass_beyond(*marginal[:3]), mass_beyond(*marginal[:-4:-1])] for marginal in marginals]
    return marginals, cuts * np.array(leaks)


def needed_lengths(masses: Array, grid: Grid, a: int, negligible: float) -> Needs:
    """The cell length that each place needs, from the fourth differences along axis `a`."""
    axis = grid.axes[a]
    for end, power in zip((0, -1), axis.powers, strict=True):
        if power is not None and power < -0.6:
            # The cells are graded for a strong pole already: its masses are no sign of structure.
            near = (np.abs(axis.centres - axis.edges[end]) / axis.widths.max()).clip(max=1)
            masses = masses * along(near**-power, a, grid.dimension)
    ghosts = np.arange(-2, axis.size + 2)
    padded = masses.take(ghosts, a + 1, mode="wrap" if axis.periodic else "clip")
    fourth = np.abs(np.diff(padded, 4, axis=a + 1))
    if isinstance(grid, CutGrid):
        # The step in the masses at a curved wall is no sign of structure.
        whole = (grid.volumes == grid.whole_volumes).take(ghosts, a, mode="clip")
        fourth *= sliding_window_view(whole, 5, axis=a).all(axis=-1)
    rough = _marginal(fourth, a)
    ratio = (_ROUGHNESS / np.maximum(rough, 1e-30)) ** 0.2
    # A peak inside one cell, however light, could be of any width: look much closer.
    line = _marginal(np.abs(padded), a)
    here, beside = line[2:-2], np.maximum(line[1:-3], line[3:-1])
    if not axis.periodic:
        beside[[0, -1]] = line[[3, -4]]
    spike = (np.minimum(line[1:-3], line[3:-1]) < 0.15 * here) & (beside <= here)
    spike &= (np.maximum(line[:-4], line[4:]) < 0.05 * here) | (beside < 0.1 * here)
    spike &= here > 1e3 * negligible
    return axis.centres, axis.widths * np.where(spike, np.minimum(ratio, 0.12), ratio)


def _marginal(sizes: Array, a: int) -> Array:
    others = tuple(b for b in range(1, sizes.ndim) if b != a + 1)
    return np.asarray((sizes.sum(axis=others) if others else sizes).max(axis=0))


def mass_beyond(last: float, second: float, third: float) -> float:
    """Twice the mass that further cells would hold if they kept thinning at this rate."""
    ratio = min(max(last / max(second, 1e-300), second / max(third, 1e-300)), 0.98)
    return 2 * last * max(ratio, 0.1) / (1 - ratio)


class _Side:
    """One end of a span, with the memory that keeps it from swinging to and fro."""

    def __init__(self, span: Span, side: int) -> None:
        self.span, self.side, self.sign = span, side, 2 * side - 1
        self.strikes = self.trims = 0
        self.leaked = -math.inf  # the outermost cut that let mass out, counted outwards
        self.held = math.inf  # the last cut before a trim
        self.first_reach = 0.0

    def adjust(self, edges: Array, masses: Array, leak: float, drained: float, cut: float) -> bool:
        """Move the end out if mass passes it, or in if it is far from any. Say if it moved."""
        span, sign = self.span, self.sign
        # Counted outwards, so that both sides read alike.
        edges, masses = (sign * edges)[::sign], masses[::sign]
        end, bound = float(edges[-1]), sign * span.bounds[self.side]
        outer = np.cumsum(masses[::-1])[::-1]
        middle = float(edges[np.count_nonzero(outer >= outer[0] / 2) - 1])
        if span.is_cut(self.side) and leak > cut:
            target = self._further(end, middle, bound, leak, cut)
        else:
            self.strikes = 0
            last = min(int(np.count_nonzero(outer > cut / 100)) + 1, len(masses))
            safe = (
                self.leaked + 0.2 * abs(self.leaked - middle) if self.leaked > -math.inf else middle
            )
            target = max(float(edges[last]), safe, sign * span.keep[self.side])
            worthwhile = end - target > 0.15 * (end - edges[0])
            if span.remote[self.side]:
                worthwhile |= bound - target > 30 * (bound - end)
            if not worthwhile or drained > cut / 100 or self.trims > 5 or not outer[0] > cut:
                return False
            if span.mirrored:
                return False
            self.trims, self.held = self.trims + 1, end
        span.ends[self.side] = sign * target
        return True

    def _further(self, end: float, middle: float, bound: float, leak: float, cut: float) -> float:
        self.leaked, self.strikes = max(self.leaked, end), self.strikes + 1
        self.first_reach = self.first_reach or end - middle
        # First as a Gaussian tail would need; then ever faster, for heavy ones.
        factor = 1.15 * math.sqrt(math.log(cut) / math.log(min(leak, 0.3)))
        factor *= 2.0 ** max(self.strikes - 2, 0) ** 2
        if self.span.remote[self.side]:
            target = bound - (bound - end) * min((bound - end) / (bound - middle), 0.3) ** (
                min(factor, 3) - 0.9
            )
            stuck = bound - target < max(1e-100 * (bound - middle), 1e4 * np.spacing(abs(bound)))
        else:
            target = min(middle + (end - middle) * min(factor, 1e8), bound)
            target = bound if bound - target < 0.1 * (target - middle) else target
            stuck = end - middle > 1e30 * self.first_reach
        if stuck:
            raise EscapeError(f"{self.span.name} = {self.span.bounds[self.side]:g}")
        return min(target, self.held) if self.held > end else target
