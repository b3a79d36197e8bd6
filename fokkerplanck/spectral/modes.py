"""Modes as fields. They are extrapolated only when someone asks for them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.refinement.ladder import Norm, Refined, Rung, refine
from fokkerplanck.results.fields import Field
from fokkerplanck.spectral.rates import Rates
from grids import Array, Box, Grid

_BULK = 1e-4  # of the largest cell weight: where a mode's error is measured
_TRUSTED = 1e-7  # the weight beyond the region in which a mode may be called


class _WhereTheMassIs(Norm):
    def __init__(self, weights: Callable[[Grid], Array], weighted: bool) -> None:
        self.weights, self.weighted = weights, weighted

    def field_sizes(self, fields: Array, value: Rung) -> Array:
        weights = np.repeat(
            self.weights(value.grid), len(fields) // len(self.weights(value.grid)), 0
        )
        bulk = weights > _BULK * weights.max(axis=1, keepdims=True)
        return np.asarray((np.abs(fields).reshape(bulk.shape) * bulk).max(axis=1))

    def faults(self, value: Rung) -> float:
        return 0.0

    def score(self, value: Rung, errors: Array) -> float:
        return 1.0


def mode_fields(rates: Rates) -> tuple[tuple[Field, ...], tuple[Field, ...]]:
    """The modes of L and of L*."""
    if rates.pair_on is None:
        raise AccuracyError("the spectrum is continuous down to 0, so there are no modes")
    solver, pair_on = rates.search.solver, cache(rates.pair_on)
    box = solver.problem.box
    singular = any(any(g.powers) for g in rates.cells.layout.gradings) if rates.cells else False

    def weights(grid: Grid) -> Array:
        functions, masses = pair_on(grid)
        products = np.abs(functions * masses)
        products /= products.sum(axis=1, keepdims=True)
        return np.asarray(products + products[0])

    def fields(which: int) -> tuple[Field, ...]:
        def values_on(grid: Grid) -> Array:
            values = pair_on(grid)[which].reshape(-1, *grid.shape)
            return grid.densities(values) if which else grid.extend(values)

        if solver.grid:
            grid, errors = solver.grid, None
            values, region = values_on(grid), box
        else:
            grid, values, errors = _extrapolated(
                rates, values_on, _WhereTheMassIs(weights, which == 1 and singular)
            )
            region = _region(grid, weights(grid).max(axis=0).reshape(grid.shape), box)
        return tuple(
            Field(
                grid,
                row if row.imag.any() else row.real,
                box,
                None if errors is None else float(errors[k]),
                region,
                label=f"{'φψ'[which]}{k}",
                resolution=rates.resolution,
                weighted=which == 1,
            )
            for k, row in enumerate(values)
        )

    return fields(0), fields(1)


def _extrapolated(
    rates: Rates, values_on: Callable[[Grid], Array], norm: Norm
) -> tuple[Grid, Array, Array]:
    solver, cells, resolution = rates.search.solver, rates.cells, rates.resolution
    assert cells
    assert resolution

    def solve(grid: Grid) -> Rung:
        values = values_on(grid)
        return Rung(grid, np.stack([values.real, values.imag], axis=1).reshape(-1, *grid.shape))

    def finish(result: Refined) -> tuple[Grid, Array, Array]:
        parts = result.value.fields
        assert parts is not None
        values = parts[::2] + 1j * parts[1::2]
        errors = np.hypot(result.errors[::2], result.errors[1::2])
        errors = errors / norm.field_sizes(values, result.value) + cells.leak / _BULK + 1e-9
        return result.value.grid, values, errors

    accuracy = replace(solver.accuracy, settle=math.inf)
    powers = rates.search.scheme_for(cells).powers
    return refine(
        solve, finish, cells.layout, accuracy, powers=powers, norm=norm, levels=resolution.levels
    )


def _region(grid: Grid, weights: Array, box: Box) -> Box:
    """The cells, less the layer in which a cut bends the modes."""
    bounds = {}
    for a, (axis, (lower, upper)) in enumerate(zip(grid.axes, box.bounds, strict=True)):
        line = np.moveaxis(weights, a, 0).reshape(axis.size, -1).sum(axis=1)
        low = axis.edges[(np.cumsum(line) > _TRUSTED).argmax()]
        high = axis.edges[::-1][(np.cumsum(line[::-1]) > _TRUSTED).argmax()]
        bounds[axis.name] = (
            lower if axis.edges[0] == lower else low,
            upper if axis.edges[-1] == upper else high,
        )
    return Box(bounds, periodic=box.periodic)
