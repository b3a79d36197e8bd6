"""A density as a divergence reads it: its logarithm anywhere, and how far that can be trusted."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fokkerplanck.distances.pairs import own_error, support
from fokkerplanck.refinement.peaks import LogFunction, bounded
from fokkerplanck.results.fields import clipped
from fokkerplanck.results.lines import UNKNOWN
from fokkerplanck.results.profile import Profile
from fokkerplanck.results.resolving import Resolved
from grids import Array, Axis, Grid, Layout, Mesh
from grids.interpolation import interpolate
from grids.overlaps import whole_volumes

DEEPEST = 150.0  # the fall of log p to which a density is solved for again, as a rule


@dataclass(frozen=True, eq=False)
class Reading:
    """log p, with a `relative` or an `absolute` error on the cells of `grid`.

    `leak` is the mass beyond `grid`. A `deep` reading has relative accuracy in its tails, down to
    a mass of exp(−`depth`) if it was solved for.
    """

    profile: Profile
    grid: Grid
    logs: LogFunction
    relative: Array | float = 0.0
    absolute: Array | None = None
    leak: float = 0.0
    deep: bool = True
    underflows: bool = False
    depth: float = DEEPEST

    @classmethod
    def of(cls, profile: Profile) -> Reading:
        grid = profile.grid
        if profile.exact:
            return cls(profile, grid, profile.exact, own_error(profile) / profile.mass + 1e-15)
        logs = bounded(lambda x: np.log(profile.pdf(x)), grid.box)
        doubt = profile.shape_doubt
        if profile.layout:
            doubt = profile.doubtful_masses(grid) + profile.leak / grid.size
            doubt = doubt / whole_volumes(grid) + profile.scale_doubt * profile.values
        if not doubt.any():
            return cls(profile, grid, logs, underflows=profile.tails is not None)
        return cls(profile, grid, logs, absolute=doubt, leak=profile.leak, deep=False)

    def sharpened(self, found: Resolved, depth: float) -> Reading:
        logs = bounded(found.logs, found.grid.box)
        return Reading(self.profile, found.grid, logs, found.doubt, depth=depth)

    @cached_property
    def continued(self) -> Reading:
        """The stored values of a solution, carried on smoothly through its curved wall."""
        profile = replace(self.profile, grid=Grid.from_axes(self.grid.axes))
        return replace(self, profile=profile, logs=lambda x: np.log(profile.pdf(x)))

    @property
    def layout(self) -> Layout | None:
        return Layout(Layout.of(self.grid).gradings) if self.profile.layout else None

    def log_doubt(self, points: Sequence[Array], logs: Array) -> Array:
        """The log of a bound on the error of the density, which is exp(`logs`) at the points."""
        doubt = logs + np.log(self._between(self.relative, points))
        if self.absolute is not None:
            held = self.grid.box.encloses(points) & self.profile.within_wall(points)
            doubt = np.log(self._between(self.absolute, points) * held)
        if self.underflows or (self.layout and not self.profile.exact):
            inside = support(self.profile).encloses(points) & self.profile.within_wall(points)
            unknown = inside & ((logs == -np.inf) | self.underflows)
            doubt = np.where(unknown, np.maximum(doubt, UNKNOWN), doubt)
        return np.asarray(doubt)

    def _between(self, values: Array | float, points: Sequence[Array]) -> Array:
        if not np.ndim(values):
            return np.asarray(values)
        if isinstance(self.grid, Mesh):
            return self.profile.on_cells(np.asarray(values), points).clip(0)
        # Straight lines, which never undershoot.
        lines = Grid.from_axes(Axis(a.name, a.edges, a.centres, a.periodic) for a in self.grid.axes)
        return interpolate(np.asarray(values), lines, clipped(points, lines.box))

    def fades_towards(self, place: Array) -> bool:
        """Whether it is zero at `place` only because it has underflowed on the way there."""
        near = np.array(self.profile.peak)
        for _ in range(4):
            line = np.linspace(near, place, 8193)
            logs = self.logs(list(line.T))
            last = int(np.flatnonzero(logs > -math.inf).max(initial=0))
            near, place = line[last], line[min(last + 1, len(line) - 1)]
        return bool(-math.inf < logs[last] < UNKNOWN + 50)
