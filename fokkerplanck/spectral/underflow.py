"""The log of a formula that underflows far from its mass, as exp(−V) does."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fokkerplanck.refinement.peaks import LogFunction
from fokkerplanck.spectral.iterated import columns
from grids import Array

_FAINT, _GONE = -670.0, -800.0  # either side of the logs of subnormal numbers, in any units
_OFFSETS = np.outer([-1, 1], np.geomspace(1e-30, 1e30, 61)).ravel()


def without_subnormals(log_density: LogFunction, peak: Sequence[float]) -> LogFunction:
    """Just before it underflows, a density has too few digits to be differentiated."""
    with np.errstate(all="ignore"):
        logs = log_density(list(np.reshape(peak, (-1, 1)) + np.kron(np.eye(len(peak)), _OFFSETS)))
    if (np.isfinite(logs) & (logs < _GONE)).any():
        return log_density

    def masked(points: Sequence[Array]) -> Array:
        logs = log_density(points)
        return np.where((logs < _FAINT) & (logs > _GONE), -np.inf, logs)

    return masked


def past_underflow(log_density: LogFunction, peak: Sequence[float]) -> LogFunction:
    """The corners of the cells may lie where it has underflowed: there it falls on smoothly."""
    centre = np.reshape(peak, (-1, 1))

    def continued(points: Sequence[Array]) -> Array:
        offsets, logs = columns(points) - centre, np.array(log_density(list(columns(points))))
        lost = np.isneginf(logs)
        if lost.any():
            share = np.zeros(lost.sum())
            for step in 0.5 ** np.arange(1, 31):
                further = centre + (share + step) * offsets[:, lost]
                share += step * np.isfinite(log_density(list(further)))
            edge = log_density(list(centre + share * offsets[:, lost]))
            logs[lost] = np.where(edge < _FAINT + 10, edge / share**2, -np.inf)
        return logs.reshape(np.broadcast(*points).shape)

    return continued
