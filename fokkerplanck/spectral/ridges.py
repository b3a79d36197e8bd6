"""Coarse cells break an oblique ridge of π into a row of false wells, each with a slow mode."""

from __future__ import annotations

import numpy as np

from fokkerplanck.discretisation.generator import Generator
from fokkerplanck.refinement.spans import Needs

_PINCHED, _WANTED = 7.0, 2.5  # second differences of log π across a ridge


class PinchedError(Exception):
    """The cells must be fitted again, with these `needs` for each axis."""

    def __init__(self, needs: list[Needs]) -> None:
        self.needs = needs


@np.errstate(divide="ignore", invalid="ignore")
def require_whole_ridges(generator: Generator) -> None:
    grid = generator.grid
    if grid.dimension == 1 or not generator.reversible:
        return
    logs, bends = generator.log_masses.reshape(grid.shape) - np.log(grid.volumes), []
    summits = np.isfinite(logs)
    for a in range(grid.dimension):
        rises = np.diff(logs, axis=a, prepend=-np.inf, append=-np.inf)
        up, down = np.delete(rises, -1, a), -np.delete(rises, 0, a)
        crest = ~((up < 0) | (down < 0))
        summits &= crest
        bends.append(np.where(crest & np.isfinite(up + down), up + down, 0))
    if not (traps := summits & (np.max(bends, axis=0) > _PINCHED)).any():
        return
    needs = []
    for a, (axis, bend) in enumerate(zip(grid.axes, bends, strict=True)):
        bend = (
            np.moveaxis(bend * (logs > logs[traps].min() - 5), a, 0).reshape(axis.size, -1).max(1)
        )
        needs.append((axis.centres[bend > 0], (axis.widths * np.sqrt(_WANTED / bend))[bend > 0]))
    raise PinchedError(needs)
