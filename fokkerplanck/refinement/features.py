"""Finding jumps, kinks and narrow features, which every grid of a ladder might miss alike."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fokkerplanck.refinement.spans import Span, joined
from grids import Array, Layout, lattice

SCAN = {1: 4096, 2: 160, 3: 40, 4: 20}  # points along each axis
_NOISE = 256 * np.finfo(float).eps
_MOST = 200  # candidates on one axis that are looked at closely
_ZOOM = np.linspace(-1, 1, 33)


@dataclass(frozen=True)
class Probe:
    """A function of points, components first, and the change in it that matters.

    If `unit` is None, it is the function's own size.
    """

    function: Callable[[Sequence[Array]], Array]
    unit: float | None = None


def add_features(spans: list[Span], layout: Layout, probes: Sequence[Probe]) -> bool:
    """Put what the probes show into `spans`, and say whether the cells must change."""
    d = len(spans)
    nodes = []
    for grading in layout.gradings:
        smooth = replace(grading, breaks=(), powers=(None, None))
        count = max(SCAN[d], int(smooth.shares[-1]) * (256 if d == 1 else 8))
        nodes.append(smooth.position((np.arange(count) + 0.4631) * (smooth.shares[-1] / count)))
    changed = False
    for probe in probes:
        values = _finite(probe.function(lattice(nodes)))
        values = values.reshape(-1, *values.shape[-d:])
        for component, table in enumerate(values):
            for a in (a for a in range(d) if table.shape[a] > 1):
                breaks, needs = scan(probe, component, table, nodes, a)
                changed |= any([spans[a].add_break(place) for place in breaks])  # noqa: C419
                unmet = needs[1] * layout.gradings[a].density(needs[0]) < 0.62
                if unmet.any():
                    spans[a].fixed, changed = joined(spans[a].fixed, needs), True
    return changed


def _finite(values: Array) -> Array:
    return values if np.isfinite(values).all() else np.where(np.isfinite(values), values, 0.0)


def scan(
    probe: Probe, component: int, table: Array, nodes: list[Array], a: int
) -> tuple[list[float], tuple[Array, Array]]:
    """The breaks along axis `a`, and the needs of its smooth features."""
    x = nodes[a]
    lines = np.moveaxis(table, a, 0).reshape(len(x), -1)
    size = np.abs(lines[3:-3])
    typical = float(size.mean())
    sixth = np.abs(np.diff(lines, 6, axis=0))
    sixth -= (size + typical) * (_NOISE * (1 + np.abs(x[3:-3]) / (x[4:-2] - x[3:-3]) / 64)[:, None])
    if sixth.max() <= 0:
        return [], (x[:0], x[:0])
    if probe.unit is None:
        sixth /= size + typical
    else:
        sixth /= probe.unit + np.abs(lines[3:-3] - lines.max()) / 8
    rough = np.maximum(sixth.max(axis=1), 1e-300)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(rough, 9, mode="reflect"), 19)
    background = np.minimum(windows[:, :4].max(axis=1), windows[:, -4:].max(axis=1))
    peaks = np.flatnonzero((rough > 30 * background) & (rough > 1e-12))
    peaks = peaks[rough[peaks] >= windows[peaks, 5:14].max(axis=1)]
    peaks = peaks[np.argsort(-rough[peaks])[:_MOST]]
    lengths = (x[4:-2] - x[3:-3]) * (0.1 / rough) ** (1 / 6)
    breaks: list[float] = []
    narrow = x[:0], x[:0]
    if peaks.size:
        # A break counts if it lies across the axis: the three strongest lines must agree on it.
        best = np.argsort(-sixth[peaks], axis=1)[:, :3]
        others = np.unravel_index(best.ravel(), (*table.shape[:a], 1, *table.shape[a + 1 :]))
        anchors = [line[index] for line, index in zip(nodes, others, strict=True)]
        low, high = (np.repeat(x[peaks + k], best.shape[1]) for k in (0, 6))
        places, widths = _zoom(probe, component, anchors, a, low, high)
        places, widths = places.reshape(best.shape), widths.reshape(best.shape)
        aligned = np.ptp(places, axis=1) < 1e-4 * (x[peaks + 1] - x[peaks])
        sharp = (widths == 0).all(axis=1) & aligned
        breaks = places[sharp, 0].tolist()
        smooth = (widths[:, 0] > 0) & (rough[peaks] > 1e-5)
        narrow = places[smooth, 0], widths[smooth, 0]
        for peak in peaks[widths[:, 0] == 0]:
            lengths[max(peak - 6, 0) : peak + 7] = np.inf
    needy = lengths < (x[-1] - x[0]) / 40
    if len(nodes) > 1 and (lengths < 3 * (x[4:-2] - x[3:-3])).mean() > 0.2:
        # A ridge across the axes: crowding cells along either one would not follow it.
        return breaks, (x[:0], x[:0])
    return breaks, joined((x[3:-3][needy], lengths[needy]), narrow)


def _zoom(
    probe: Probe, component: int, anchors: list[Array], a: int, low: Array, high: Array
) -> tuple[Array, Array]:
    """Close in on one feature in each bracket. Its width is 0 if it never becomes smooth."""
    places, radii = (low + high) / 2, (high - low) / 2
    widths, active = np.zeros(len(low)), np.ones(len(low), dtype=bool)
    rows, history = np.arange(len(low)), []
    for _ in range(26):
        points = [x[:, None] for x in anchors]
        points[a] = places[:, None] + radii[:, None] * _ZOOM
        values = _finite(probe.function(points)).reshape(-1, *points[a].shape)[component]
        fourth = np.abs(np.diff(values, 4, axis=1))
        worst = fourth.argmax(axis=1)
        history.append(fourth[rows, worst])
        if len(history) > 1:
            # Closing in fivefold shrinks the fourth difference of a smooth function 800 times.
            smooth = active & (history[-1] < history[-2] / 250)
            widths[smooth] = radii[smooth] * (1 if len(history) > 2 else 1e3)
            active &= ~smooth
        slope = np.ptp(values, axis=1) / radii
        active &= history[-1] > _NOISE * np.abs(values).max(axis=1) + 256 * slope * np.spacing(
            abs(places)
        )
        places = np.where(active, points[a][rows, worst + 2], places)
        radii = np.where(active, radii * 3 / 16, radii)
        if not active.any():
            break
    return places, widths
