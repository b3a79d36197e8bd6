"""Carrying cells and densities from one interval to another."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from fokkerplanck.problem import Problem
from fokkerplanck.problem.moving import Frame
from fokkerplanck.refinement.ladder import Resolution
from fokkerplanck.results.profile import Profile
from grids import Box, GradedAxis, Grading, Grid, Layout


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


def placed(profile: Profile, frame: Frame, box: Box) -> Profile:
    """A density in the coordinate of `frame`, taken to `box`, where it is at its own time."""
    if profile.time == frame.t0:
        return profile
    axis = profile.grid.axes[0]
    assert isinstance(axis, GradedAxis)
    assert profile.resolution
    ends = axis.edges[[0, -1]]
    ends = np.where(
        ends == profile.domain.bounds[0], box.bounds[0], frame.to_moving(ends, profile.time)
    )
    grading = stretched(axis.grading, *ends.tolist())
    factor = axis.grading.span / grading.span
    return replace(
        profile,
        grid=Grid.from_axes([grading.axis(axis.level)]),
        values=profile.values * factor,
        domain=box,
        resolution=replace(profile.resolution, layout=Layout((grading,))),
        change=None,
        known_doubt=profile.shape_doubt * factor,
        tails=None,
        origin=None,
    )
