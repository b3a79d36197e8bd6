"""A density as masses on a lattice, and the gap of its Glauber dynamics as the lattice refines."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.refinement.accuracy import Accuracy
from fokkerplanck.refinement.ladder import Refined, Rung, refine
from fokkerplanck.results.density import Density
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.jumps import cell_means
from fokkerplanck.samplers.resampling import Resampling
from grids import Array, Grid, Layout
from grids.overlaps import remap

DEPTH = 70.0  # cells lighter than exp(−DEPTH) times the heaviest take no part in a constant


def widened(law: Density, factor: float, cover: Array | None = None) -> Layout:
    """Its cells with each cut moved out by `factor` of their span, and as far again as `cover`."""
    profile, gradings = law.profile, []
    assert profile.layout
    for a, grading in enumerate(profile.layout.gradings):
        reach = factor * grading.span
        if cover is not None:
            middle = (grading.lower + grading.upper) / 2
            reach = min(np.abs(cover[:, a] - middle).max(), 3 * grading.span)
        ends = np.array([grading.lower - reach, grading.upper + reach])
        lower, upper = ends.clip(*(profile.support or law.domain).bounds[a]).tolist()
        count = grading.count * (upper - lower) / grading.span
        gradings.append(replace(grading, lower=lower, upper=upper, count=count))
    return Layout(tuple(gradings)) if profile.exact else profile.layout


def cells_of(law: Density, size: int, cover: Array | None = None) -> Grid:
    layout = widened(law, 0, cover)
    return layout.grid(max(int((size / layout.size(1)) ** (1 / law.domain.dimension)), 1))


def log_masses(law: Density, grid: Grid, floor: float = -np.inf) -> Array:
    """Of the cells; those lighter than exp(`floor`) times the heaviest are left out."""
    profile = law.profile
    with np.errstate(divide="ignore"):
        if profile.blur or law.domain.inside:
            logs = np.log(cell_means(profile.pdf, grid))
        else:
            logs = profile.exact(grid.points) if profile.exact else np.log(profile.pdf(grid.points))
        logs = logs + np.log(grid.volumes)
    if not profile.exact:
        # Values that are mostly error would form islands, each with a slow mode of its own.
        doubt = remap(profile.shape_doubt * law.grid.volumes, law.grid, grid)
        logs[np.exp(logs) < 3 * doubt] = -np.inf
    return np.where(logs > logs.max() + floor, logs, -np.inf)


def gap_on_box(law: Density, tol: float | None) -> Estimate:
    profile, d = law.profile, law.domain.dimension
    cuts = [(a, side) for a, side in np.ndindex(d, 2) if profile.is_cut(a, side)]
    beyond = [0.0]

    def solve(grid: Grid) -> Rung:
        gap, error = Resampling(logs := log_masses(law, grid, -DEPTH)).gap()
        top, rim = logs.max(), logs[logs > -np.inf].min()
        if cuts or rim < top - 0.9 * DEPTH:
            # What the last quarter of the tails' depth adds stands for what lies beyond them.
            rim = max([rim, *(logs.take(-side, a).max() for a, side in cuts)])
            inner = np.where(logs > 0.75 * rim + 0.25 * top, logs, -np.inf)
            beyond.append(3 * abs(Resampling(inner).gap()[0] - gap))
        return Rung(grid, None, np.array([gap]), error + beyond[-1])

    def finish(result: Refined) -> Estimate:
        return Estimate(result.value.numbers[0], result.errors[0])

    assert law.resolution
    try:
        return refine(
            solve,
            finish,
            widened(law, 0.25),
            Accuracy.of(tol, d),
            powers=(2,) if profile.blur or law.domain.inside else (2, 4, 6, 8),
            inherited=0.0 if profile.exact else 4 * (law.error or 0.0),
            first=max(law.resolution.levels[-1] // 3, 4),
        )
    except AccuracyError as failure:
        if failure.best is None or beyond[-1] < failure.best.error / 30:
            raise
        raise AccuracyError(
            "the gap still falls as more of the tails are let in: the chain is slowest far out. "
            f"It is at most about {failure.best:.3g}. Put the law on a finite Box.",
            failure.best,
        ) from None
