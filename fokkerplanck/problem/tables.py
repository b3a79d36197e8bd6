"""A coefficient at many places and many times, in as few calls as its function allows."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np

from fokkerplanck.problem.coefficients import Coefficient, Points
from grids import Array


@np.errstate(all="ignore")
def tabulate(coefficient: Coefficient, points: Points, times: Array) -> Array:
    """The unchecked values, of shape (*its own, times, points), at flat `points` and `times`.

    An axis along which it is constant has length 1.
    """
    if not coefficient.temporal:
        return coefficient(points, checked=False)[..., None, :]
    places = [np.array(x) for x in points[: len(coefficient.names)]]
    table = np.empty((*coefficient.shape, len(times), len(places[0]) if coefficient.spatial else 1))

    def at_once(coordinates: list[Array], t: Array, target: Array) -> bool:
        with suppress(TypeError, ValueError, IndexError):
            _fill(target, coefficient.call(coordinates, t), len(coefficient.shape))
            rows = [len(times) // 3, -1]
            alone = np.empty_like(table[..., :2, :])
            _one_by_one(coefficient, places, times[rows], alone)
            found = table[..., rows, :]
            close = (np.abs(found - alone) <= 1e-9 * np.abs(alone)) | (found == alone)
            return bool((close | np.isnan(found) & np.isnan(alone)).all())
        return False

    # Users are promised flat coordinates and one time in each call, and may write `if t < 1`.
    if len(times) > 2 and (
        at_once([x[None].copy() for x in places], times[:, None].copy(), table)
        or at_once(
            [np.tile(x, len(times)) for x in places],
            times.repeat(table.shape[-1]),
            table.reshape(*coefficient.shape, -1),
        )
    ):
        return table
    _one_by_one(coefficient, places, times, table)
    return table


def _one_by_one(coefficient: Coefficient, places: list[Array], times: Array, table: Array) -> None:
    for row, t in enumerate(times):
        result = coefficient.call([x.copy() for x in places], t)
        _fill(table[..., row, :], result, len(coefficient.shape))


def _fill(target: Array, result: Any, depth: int) -> None:
    """Copy a result with `depth` axes of components; one of length 1 may have been left out."""
    if not depth:
        target[...] = result
    elif len(target) == 1 and not isinstance(result, list | tuple):
        _fill(target[0], result, depth - 1)
    else:
        for row, item in zip(target, result, strict=True):
            _fill(row, item, depth - 1)
