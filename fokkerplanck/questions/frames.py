"""Carrying cells and densities from one interval to another."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fokkerplanck.problem import Problem
from fokkerplanck.problem.moving import Frame
from fokkerplanck.refinement.ladder import Resolution
from fokkerplanck.refinement.peaks import LogFunction
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.profile import Profile, Tails
from grids import Array, Box, GradedAxis, Grading, Grid, Layout


def stretched(grading: Grading, lower: float, upper: float) -> Grading:
    """The same cells, spread over another interval."""
    factor = (upper - lower) / grading.span

    def place(x: float) -> float:
        return lower + (x - grading.lower) * factor

    clusters = tuple((place(x), width * factor, count) for x, width, count in grading.clusters)
    breaks = tuple(map(place, grading.breaks))
    return replace(grading, lower=lower, upper=upper, clusters=clusters, breaks=breaks)


def refitted(resolution: Resolution | None, problem: Problem) -> Resolution | None:
    """Cells that reach the walls of `problem` as they reached those that they were made for.

    So a fit may move the walls. Cells that do not belong here are left for `Solver` to refuse.
    """
    if not isinstance(resolution, Resolution):
        return resolution
    gradings, box = list(resolution.layout.gradings), problem.box
    for a, (grading, bounds) in enumerate(zip(gradings, box.bounds, strict=False)):
        ends = [grading.lower, grading.upper]
        for side, (bound, inside) in enumerate(zip(bounds, (max, min), strict=True)):
            met = grading.name + "-+"[side] in problem.open_walls or not grading.quiet[side]
            ends[side] = bound if met and math.isfinite(bound) else inside(bound, ends[side])
        if ends[0] < ends[1] and ends != [grading.lower, grading.upper]:
            breaks = tuple(x for x in grading.breaks if ends[0] < x < ends[1])
            gradings[a] = replace(stretched(grading, *ends), breaks=breaks)
    return replace(resolution, layout=replace(resolution.layout, gradings=tuple(gradings)))


@dataclass(frozen=True)
class Placement:
    """Takes densities in the coordinate of `frame` to `box`, where they are at time `t`."""

    frame: Frame
    t: float
    box: Box

    def of(self, profile: Profile) -> Profile:
        if self.t == self.frame.t0:
            return profile
        axis, (bounds,) = profile.grid.axes[0], self.box.bounds
        assert isinstance(axis, GradedAxis)
        assert profile.resolution
        ends = axis.edges[[0, -1]]
        ends = np.where(
            ends == profile.domain.bounds[0], bounds, self.frame.to_moving(ends, self.t)
        )
        grading = stretched(axis.grading, *ends.tolist())
        factor = axis.grading.span / grading.span
        return replace(
            profile,
            grid=Grid.from_axes([grading.axis(axis.level)]),
            values=profile.values * factor,
            domain=self.box,
            resolution=replace(profile.resolution, layout=Layout((grading,))),
            change=None,
            known_doubt=profile.shape_doubt * factor,
            tails=profile.tails and _PlacedTails(profile.tails, self),
            exact=None,
            origin=None,
            support=None,
        )


@dataclass(frozen=True)
class _PlacedTails:
    parent: Tails
    place: Placement

    @property
    def depth(self) -> int:
        return self.parent.depth

    def shortened(self, depth: int) -> Tails | None:
        parent = self.parent.shortened(depth)
        return parent and replace(self, parent=parent)

    def intact(self) -> bool:
        return self.parent.intact()

    def log_density(self, points: Sequence[Array]) -> Array:
        frame, t = self.place.frame, self.place.t
        logs = self.parent.log_density([frame.to_fixed(points[0], t)])
        return np.asarray(logs - np.log(frame.stretch(t)))

    def tilted(self, log_weight: LogFunction, tol: float | None) -> tuple[Profile, Estimate]:
        frame, t = self.place.frame, self.place.t
        law, evidence = self.parent.tilted(lambda y: log_weight([frame.to_moving(y[0], t)]), tol)
        return self.place.of(law), evidence
