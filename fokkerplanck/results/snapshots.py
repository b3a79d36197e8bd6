"""Keeping a user's function for later questions, although the variables it reads may change.

A lambda made in a loop reads the loop's variable when it is called, not when it was made.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from types import CellType, CodeType, FunctionType
from typing import Any

import numpy as np

from fokkerplanck.problem import Vectorized
from grids import Array, Grid

_SMALL = 10_000  # the most entries of an array that is copied


def snapshot(value: Any) -> Any:
    """A function that goes on reading its variables as they are now; likewise a list of them."""
    if isinstance(value, Vectorized):
        return Vectorized(snapshot(value.function))
    if isinstance(value, list | tuple):
        return [snapshot(item) for item in value]
    return _copy(value, {}) if isinstance(value, FunctionType) else value


def _copy(function: FunctionType, copies: dict[FunctionType, FunctionType]) -> FunctionType:
    def held(value: Any) -> Any:
        if isinstance(value, FunctionType) and value.__globals__ is function.__globals__:
            return copies.get(value) or _copy(value, copies)
        return value.copy() if isinstance(value, np.ndarray) and value.size <= _SMALL else value

    scope, originals = {"__builtins__": vars(builtins)}, function.__closure__ or ()
    cells = tuple(CellType() for _ in originals)
    copy = FunctionType(function.__code__, scope, None, function.__defaults__, cells)
    copy.__kwdefaults__, copies[function] = function.__kwdefaults__, copy
    vars(copy).update(vars(function))
    for name in {"__name__", "__package__", *_names(function.__code__)}:
        if name in function.__globals__:
            scope[name] = held(function.__globals__[name])
    for cell, original in zip(cells, originals, strict=True):
        with suppress(ValueError):  # a variable that has no value yet
            cell.cell_contents = held(original.cell_contents)
    return copy


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


@dataclass(frozen=True, eq=False)
class Witness:
    """A function's values at a few points. They expose changes that a snapshot cannot stop."""

    function: Callable[[Sequence[Array]], Array]
    points: Sequence[Array]
    values: Array

    @classmethod
    def of(cls, function: Callable[[Sequence[Array]], Array], grid: Grid) -> Witness:
        points = grid.scattered(12)
        return cls(function, points, function(points))

    def holds(self) -> bool:
        now = self.function(self.points)
        return bool((now == self.values).all() or np.allclose(now, self.values, 1e-12, 0, True))
