"""`Tabulated` coefficients and the walls of meshes on symbols, so that they are compiled."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from fokkerplanck.problem import Coefficient, Tabulated
from fokkerplanck.problem.gaps import _Visited
from fokkerplanck.problem.tabulated import tables_in
from grids import Mesh

Lookup = Callable[
    [Any, list[Any]], Any
]  # the value of a SciPy spline, or a mesh's depth, at some symbols


def call(coefficient: Coefficient, x: list[Any], t: Any, lookup: Lookup) -> Any:
    """What ``coefficient.call`` returns, with `lookup` for what is not a formula."""
    value = coefficient.value
    if getattr(value, "__func__", None) is Mesh.depth:
        return lookup(value.__self__, x)
    if isinstance(value, _Visited):
        depths = [lookup(table._visited, _held(table, x, clip=True)) for table in value.tables]
        if value.box.inside:
            depths.append(Coefficient(value.box.inside, "inside", value.box).call(x, t))
        return reduce(np.minimum, depths)
    return _components(value, x, lookup) if tables_in(value) else coefficient.call(x, t)


def _components(value: Any, x: list[Any], lookup: Lookup) -> Any:
    if isinstance(value, list | tuple):
        return [_components(item, x, lookup) for item in value]
    if not isinstance(value, Tabulated):
        return float(value)
    smooth = lookup(value._spline, _held(value, x, clip=False))
    return np.exp(smooth) if value.positive else smooth


def _held(table: Tabulated, x: list[Any], clip: bool) -> list[Any]:
    held = []
    for y, nodes, period in zip(x, table.nodes, table.period, strict=False):
        if period:
            held.append(nodes[0] + (y - nodes[0]) % period)
        else:
            held.append(np.clip(y, nodes[0], nodes[-1]) if clip else y)
    return held
