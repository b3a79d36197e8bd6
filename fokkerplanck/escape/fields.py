"""The field that answers a question of escape."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.escape.cells import fit_cells
from fokkerplanck.escape.paths import Goal, Paths
from fokkerplanck.escape.stopping import Stopped
from fokkerplanck.questions.bounded import BoundedField
from fokkerplanck.questions.regions import region_round
from fokkerplanck.questions.within import LargestWithin
from fokkerplanck.refinement.ladder import Refined, Rung, refine
from fokkerplanck.refinement.survey import EscapeError
from grids import Array, Box, Grid, Mesh
from grids.regions import continued, layers_round, smoothly_continued


def solve_field(paths: Paths, goal: Goal, estimate_error: bool = False) -> BoundedField:
    """The answer on the user's cells, or on those that the library chooses."""
    solver, grid = paths.solver, paths.solver.grid
    if grid is None:
        return _on_box(paths, goal, None, 0.0)
    values, _, stopped = paths.values(paths.generator(grid), goal, solver.grid_tol)
    values += np.reshape(stopped.within.get(goal.exit or "", 0 * values), grid.shape)
    scale = float(values.max())
    if not isinstance(grid, Mesh):
        values = continued(
            values * stopped.spread(1.0), layers_round(grid, stopped.free | stopped.trapped, 2, 1)
        )
    field = _field(paths, goal, paths.region, stopped, values, None, scale=scale)
    return field.measured_against(solve_field(paths.on_box(), goal)) if estimate_error else field


def _field(
    paths: Paths, goal: Goal, region: Box, stopped: Stopped, smooth: Array, error: Any, **more: Any
) -> BoundedField:
    limits = (0.0, 1.0 if goal.exit else np.inf)
    boundaries = paths.boundaries(goal, region)
    if goal.exit is None and stopped.trapped.any():
        more["endless"] = stopped.trapped.reshape(stopped.grid.shape)
    return BoundedField.of(stopped.grid, smooth, boundaries, error, goal.label, limits, **more)


def _on_box(paths: Paths, goal: Goal, region: Box | None, floor: float) -> BoundedField:
    """The answer for the starts in `region`, relative to its largest value or to `floor`."""
    try:
        region = region or paths.region
        cells = fit_cells(paths, goal, region, floor)
    except EscapeError as error:
        if goal.exit:
            raise AccuracyError(
                f"{goal.label} depends on paths that wander too far: {error}. Give a finite Box."
            ) from None
        raise ValueError(
            f"{goal.label} is infinite, or depends on paths that wander too far: {error}. Add a "
            "confining drift, or a wall."
        ) from None
    accuracy, boundaries = cells.accuracy, paths.boundaries(goal, region)
    rough = any(cells.scheme.noiseless) or bool(cells.layout.region and not paths.solver.tol)
    norm = LargestWithin(floor, region, boundaries=boundaries, settle=accuracy.settle, rough=rough)
    finest: list[Stopped] = []

    def solve(grid: Grid) -> Rung:
        generator = paths.generator(grid, cells.scheme)
        values, error, stopped = paths.values(generator, goal, cells.tol, cells.open)
        finest[:] = [stopped]
        smooth = smoothly_continued(values, grid, stopped.free | stopped.trapped)[None]
        return Rung(grid, smooth, unseen=error * float(norm.sizes(smooth, grid)[0]))

    def finish(result: Refined) -> BoundedField:
        value = result.value
        assert value.fields is not None
        scale = float(norm.scales(value, result.errors, accuracy)[0])
        error = float(norm.counted(value, result.errors)[0]) / scale
        more = {"resolution": cells.resolution(result), "doubtful": norm.doubtful(result)}
        field = _field(paths, goal, region, finest[0], value.fields[0], error, scale=scale, **more)
        return replace(field, beyond=partial(_beyond, paths, goal, field, []))

    return refine(
        solve,
        finish,
        cells.layout,
        accuracy,
        powers=cells.scheme.powers,
        norm=norm,
        shared=lambda value: cells.leak * np.maximum(norm.largest(value), floor),
        levels=paths.solver.levels,
    )


def _beyond(
    paths: Paths, goal: Goal, field: BoundedField, known: list[BoundedField], points: list[Array]
) -> Array:
    """The field at points outside its region, from a solve of their own."""
    points = paths.prospect.off_remote_ends(points)
    if not (known and known[0].region.encloses(points).all()):
        again = paths.on_box(paths.solver.tol)
        again.prospect, again.mirrored = paths.prospect, paths.mirrored
        accuracy = again.solver.accuracy
        # The field's own error is a promise about these points too.
        aim = float(np.clip(field.error or 0.0, accuracy.aim / 100, accuracy.aim))
        again.solver.accuracy = replace(accuracy, aim=aim)
        known[:] = [_on_box(again, goal, region_round(points, field), field.scale)]
    return np.asarray(known[0](*points))
