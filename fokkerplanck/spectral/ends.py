"""Mending a law's formula where rounding spoils it: at a finite end, and far out in a tail."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fokkerplanck.refinement.peaks import LogFunction
from grids import Array, Box

_ULPS = 8  # from an end, within which a formula may round its argument onto that end
_OCTAVES = 2.0 ** np.arange(-40, 100)
_DEEP = 600.0  # the fall of the log-density at which a formula is about to underflow


def clear_of_ends(log_density: LogFunction, peak: Sequence[float], box: Box) -> LogFunction:
    """Cells crowd towards a zero or a pole, and unless it lies at 0, some round onto it."""
    bounds = np.array(box.bounds)
    if not np.isfinite(bounds).any():
        return log_density
    sizes = np.maximum(np.abs(np.where(np.isfinite(bounds), bounds, 0)).max(axis=1), np.abs(peak))
    inner = bounds + _ULPS * np.spacing(sizes)[:, None] * [1, -1]

    def mended(points: Sequence[Array]) -> Array:
        logs = log_density(points)
        if np.isfinite(logs).all():
            return logs
        moved = [np.clip(x, *pair) for x, pair in zip(points, inner, strict=True)]
        return np.where(~np.isfinite(logs) & box.encloses(list(points)), log_density(moved), logs)

    return mended


@np.errstate(all="ignore")
def with_power_tails(log_density: LogFunction, peak: float, box: Box) -> LogFunction:
    """In 1D: a tail that has settled on a power, before its formula loses all digits, keeps it."""
    for sign in (sign for sign, end in zip((-1, 1), box.bounds[0], strict=True) if np.isinf(end)):
        logs = log_density([peak + sign * _OCTAVES])
        powers = -np.diff(logs) / np.log(2)
        changes = np.abs(np.diff(powers)) / powers[1:]
        windows = np.lib.stride_tricks.sliding_window_view(changes, 4)
        drift = np.where((windows >= 0).all(axis=1) & (powers[4:] > 1), windows.max(axis=1), np.inf)
        settled = np.flatnonzero(drift < 1e-3)
        if not settled.size:
            continue
        # A true cut-off steepens it little by little. Lost digits change it all at once.
        k = settled[0] + int(np.argmin(changes[settled[0] :] < 1e-3))
        sudden = 0.05 < abs(changes[k]) < np.inf and not np.isfinite(logs[k + 4 :]).any()
        # Or they change it by fits and starts, until the formula fails.
        moves = np.diff(powers[k - 4 :][np.isfinite(powers[k - 4 :])]) / powers[k]
        fits = np.diff(moves) < -3e-5 - np.minimum(np.abs(moves[:-1]), 1e-3)
        wavers = fits.any() and np.abs(moves).max() < 2
        if sudden or (wavers and not np.isfinite(logs[k + 12 :]).any()):
            k = int(drift[:k].argmin()) + 2
            log_density = _continued(log_density, peak, sign * _OCTAVES[k], logs[k], powers[k])
    return log_density


def _continued(
    log_density: LogFunction, peak: float, offset: float, level: float, power: float
) -> LogFunction:
    def continued(points: Sequence[Array]) -> Array:
        beyond = np.maximum((points[0] - peak) / offset, 1)
        near = log_density([np.where(beyond > 1, peak, points[0])])
        return np.where(beyond > 1, level - power * np.log(beyond), near)

    return continued


@np.errstate(all="ignore")
def within_cliffs(log_density: LogFunction, peak: float, box: Box) -> Box | None:
    """In 1D: the domain, ended where a tail like exp(−eˣ) is about to underflow, if there is one.

    Probes cannot follow such a tail, and neither constant depends on the rest of it.
    """
    ends, top = list(box.bounds[0]), float(log_density([np.array([peak])])[0])
    for side in (side for side in (0, 1) if np.isinf(ends[side])):
        x = peak + (2 * side - 1) * _OCTAVES
        logs = log_density([x])
        k = int(np.isfinite(logs).argmin())
        if not k or not np.isneginf(logs[k]):
            continue
        x = np.linspace(peak, x[k], 4097)
        falls = top - log_density([x])
        last = int(np.isfinite(falls).argmin()) - 1
        half, most, whole = (int((falls > _DEEP * share).argmax()) for share in (0.25, 0.5, 1))
        # A Gaussian takes √2 times as far for each doubling of the fall.
        if 0 < half < most < whole <= last and whole - most < 1.05 * (most - half):
            ends[side] = float(x[whole])
    if ends == list(box.bounds[0]):
        return None
    return Box({box.names[0]: (ends[0], ends[1])})
