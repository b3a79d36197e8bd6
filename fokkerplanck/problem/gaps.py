"""Closing a domain where its tables were never visited."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from fokkerplanck.problem.coefficients import Coefficient
from fokkerplanck.problem.tabulated import Tabulated, tables_in
from grids import Array, Box, lattice


@dataclass(frozen=True, eq=False)
class _Visited:
    """Positive where every table was visited, and within the user's own curved wall."""

    tables: list[Tabulated]
    box: Box

    def __call__(self, *x: Array) -> Array:
        depths = [table.visited(*x[: len(table.nodes)]) for table in self.tables]
        if self.box.inside:
            depths.append(
                Coefficient(self.box.inside, "inside", self.box).scalar()(x, checked=False)
            )
        return reduce(np.minimum, depths)


def without_gaps(
    box: Box, inputs: Sequence[Any], shrink: bool
) -> tuple[Box, list[str], list[float]]:
    """The box less the gaps of the tables among `inputs`, and the names of the walls that close it.

    The last value has the ends of the gaps, if the tables have one axis. With `shrink`, gaps at
    the ends of that axis move its bounds. All others lie behind a curved wall.
    """
    tables = [table for table in tables_in(inputs) if table.has_gaps]
    if not tables or isinstance(box.inside, _Visited):
        return box, [], []
    if box.moving:
        raise ValueError("walls that move cannot be used with a table that has inf or NaN")
    visited, bounds = _Visited(tables, box), dict(zip(box.names, box.bounds, strict=True))
    plain, name = _Visited(tables, Box(bounds)), box.names[0]
    knots = [_knots(tables, a, box.bounds[a]) for a in range(len(tables[0].nodes))]
    seen = plain(*lattice([(x[1:] + x[:-1]) / 2 for x in knots])) > 0
    if not seen.any():
        raise ValueError(f"the table is inf or NaN all over {box}")
    if seen.all():
        return box, [], []
    ends = knots[0][np.diff(seen, prepend=False, append=False)].tolist() if seen.ndim == 1 else []
    if shrink and len(ends) == 2 and name not in box.periodic:
        moved = [
            name + s for s, new, old in zip("-+", ends, bounds[name], strict=True) if new != old
        ]
        return Box(bounds | {name: ends}, periodic=box.periodic, inside=box.inside), moved, []
    return Box(bounds, periodic=box.periodic, inside=visited), ["edge"], ends


def _knots(tables: list[Tabulated], a: int, bounds: tuple[float, float]) -> Array:
    """The bounds of one axis, and the places between them that are halfway from node to node."""
    places = [np.array(bounds)]
    for table in tables:
        x, period = table.nodes[a], table.period[a]
        if period:
            if not np.isfinite(bounds).all():
                raise ValueError("a periodic table that has inf or NaN needs a finite domain")
            first, last = (np.array(bounds) - x[0]) // period
            x = (x + period * np.arange(first, last + 2)[:, None]).ravel()
        places.append(((x[1:] + x[:-1]) / 2).clip(*bounds))
    return np.unique(np.concatenate(places))
