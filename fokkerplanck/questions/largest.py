"""The norm of fields: the largest error over the largest value."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fokkerplanck.refinement.accuracy import Accuracy
from fokkerplanck.refinement.ladder import Norm, Rung
from grids import Array, Box, Grid
from grids.interpolation import resample, without_weight

FLOOR = 1e-3  # of the terms that cancel in an answer: below it, their rounding sets the error


@dataclass(frozen=True)
class Largest(Norm):
    """Sizes are taken over `region`, or else over all cells.

    A field that may vanish has no relative error, so none counts as smaller than `floor`.
    With `joint`, the fields are the components of one vector and share their largest value.
    """

    floor: float
    region: Box | None = None
    joint: bool = False
    weighted: bool = False
    copies = 1  # how many errors each field has

    def sizes(self, fields: Array, grid: Grid) -> Array:
        if self.region:
            fields = resample(fields, grid, nodes_in(self.region, grid))
        elif self.weighted:
            fields = without_weight(fields, grid)
        sizes = np.abs(fields).reshape(len(fields), -1).max(axis=1)
        return np.asarray(np.full_like(sizes, sizes.max()) if self.joint else sizes)

    def field_sizes(self, fields: Array, value: Rung) -> Array:
        return self.sizes(fields, value.grid)

    def faults(self, value: Rung) -> float:
        return 0.0

    def largest(self, value: Rung) -> Array:
        if value.fields is None:
            return np.asarray(np.abs(value.numbers))
        return self.sizes(value.fields, value.grid)

    def counted(self, value: Rung, errors: Array) -> Array:
        """The one error of each field."""
        return errors

    def score(self, value: Rung, errors: Array) -> float:
        errors = self.counted(value, errors)
        return float((errors / np.maximum(self.largest(value), max(self.floor, 1e-300))).max())

    def scales(self, value: Rung, errors: Array, accuracy: Accuracy) -> Array:
        """What errors are reported against: the floor only if the field itself is too small."""
        largest, errors = np.maximum(self.largest(value), 1e-300), self.counted(value, errors)
        return np.where(
            errors <= accuracy.settle * largest, largest, np.maximum(largest, self.floor)
        )


def nodes_in(region: Box, grid: Grid) -> list[Array]:
    """For each axis, the ends of `region` and the cell centres between them."""
    return [
        np.concatenate([[low], x[(x > low) & (x < high)], [high]])
        for x, (low, high) in zip(grid.centres, region.bounds, strict=True)
    ]
