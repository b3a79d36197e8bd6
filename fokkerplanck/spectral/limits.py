"""The limit at infinity of a quantity that is known at growing distances."""

from __future__ import annotations

import math

import numpy as np

from grids import Array

Interval = tuple[float, float]
ENDLESS: Interval = (math.inf, math.inf)
_STRIDE = 6


def limit_of(values: Array, distances: Array) -> Interval:
    """Bounds on the limit of positive `values` at geometrically growing `distances`."""
    if len(values) < 3 or not np.isfinite(values[-1]):
        return (0.0, math.inf) if len(values) < 3 else ENDLESS
    last, before, rise, steep = _trend(values, distances, max(len(values) // 5, 16))
    if last <= 1e-300:
        return 0.0, 0.0
    if abs(rise) < 1e-9:
        return last * (1 - 1e-9), last * (1 + 1e-9)
    ratio = rise / before if before else math.inf
    if steep or (ratio > 0.78 and abs(rise) > 1e-3):
        return ENDLESS if rise > 0 else (0.0, 0.0)
    if abs(rise) < 1e-6 or ratio < 0:
        return last * math.exp(-3 * abs(rise)), last * math.exp(3 * abs(rise))
    if ratio > 0.5:
        return (last, math.inf) if rise > 0 else (0.0, last)
    low, high = sorted((last, last * math.exp(2 * rise * ratio / (1 - ratio))))
    return low * (1 - 1e-9), high * (1 + 1e-9)


def rough_limit_of(values: Array, distances: Array, doubts: Array) -> Interval:
    """The same for few values, whose relative errors `doubts` grow with the distance."""
    bounds = 0.0, math.inf
    noise = np.maximum.accumulate(doubts * (np.arange(len(doubts)) > 7))
    for size in dict.fromkeys(np.searchsorted(noise, [np.inf, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7])):
        if size < max(min(len(values), 14), 3):
            break
        low, high = _rough_limit(values[:size], distances[:size], float(noise[size - 1]) + 3e-10)
        # Nearer values may sharpen what the outer ones say, but not contradict it.
        if low > bounds[1] or high < bounds[0] or (low == math.inf and size < len(values)):
            break
        if size == len(values) or 0 < high - low < bounds[1] - bounds[0]:
            bounds = low, high
    return bounds


def _rough_limit(values: Array, distances: Array, noise: float) -> Interval:
    last, before, rise, steep = _trend(values, distances, _STRIDE)
    recent = np.log(np.maximum(values[-1 - 2 * _STRIDE :], 1e-300))
    if last <= 1e-300 and not (values[-_STRIDE:] > 0).any():
        return (0.0, 0.0) if not values[-1] < 0 else (0.0, math.inf)
    # What the values do besides rising or falling.
    wobble = float(np.abs(np.diff(recent)).sum() - abs(recent[-1] - recent[0])) / 2
    ratio = rise / before if before else math.inf
    if abs(rise) > 0.03 + 10 * noise + wobble and (steep or 0.78 < ratio < 1.2):
        return ENDLESS if rise > 0 else (0.0, 0.0)
    spread = float(np.ptp(recent[-1 - _STRIDE :]))
    # Two fading terms may cancel in the last rise, but not all along it.
    pace = max(abs(rise), min(abs(before) / 8, 10 * spread))
    margin = 3 * noise + 2 * min(wobble, spread) + 3 * pace
    if not margin < 2:
        return 0.0, math.inf
    low, high = last * math.exp(-margin), last * math.exp(margin)
    if ratio > 0.65 and abs(rise) > 1e-6 + 10 * noise + wobble:
        return (low, math.inf) if rise > 0 else (0.0, high)
    return low, high


def _trend(values: Array, distances: Array, stride: int) -> tuple[float, float, float, bool]:
    """The last value, the last two rises of its log, and if the last is as fast as a root."""
    stride = min((len(values) - 1) // 2, stride)
    picked = np.maximum(values[-1 - 2 * stride :: stride], 1e-300)
    before, rise = np.diff(np.log(picked)).tolist()
    steep = abs(rise) > 0.5 * math.log(distances[stride] / distances[0])
    return float(picked[-1]), before, rise, steep
