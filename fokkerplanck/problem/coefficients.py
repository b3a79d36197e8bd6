"""The one way to evaluate what a user wrote: a number, an array or a NumPy function."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fokkerplanck.problem.tabulated import Tabulated, tables_in
from grids import Array, Box, real_array

Points = Sequence[Array] | Array
_CHUNK = 1 << 15  # values evaluated at once: the user's temporaries then stay in cache


@dataclass(frozen=True)
class Vectorized:
    """Marks a function of one (d, n) array of points, in place of d separate coordinates.

    Examples
    --------
    >>> potential = Vectorized(lambda x: (x**2).sum(axis=0) / 2)
    >>> potential(np.ones((100, 2)))
    array([50., 50.])
    """

    function: Callable[..., Any]

    def __post_init__(self) -> None:
        if not callable(self.function):
            raise TypeError(f"Vectorized takes a function, not {self.function!r:.80}")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


class Coefficient:
    """A user's number, array or function, bound to the axes of a domain.

    Attributes
    ----------
    call
        ``call(coordinates, t)`` returns what the user's function returns, untouched.
    shape
        () for a scalar, (k,) for a vector, (k, m) for a matrix.
    spatial, temporal
        Whether it takes the coordinates, and the time.
    """

    def __init__(self, value: Any, name: str, box: Box, axes: int | None = None) -> None:
        """With `axes`, the function takes only that many leading coordinates."""
        self.value, self.name, self.names = value, name, box.names[:axes]
        for table in tables_in(value):
            table.check(name, box, len(self.names))
        self.call, self.spatial, self.temporal = _bind(value, name, self.names)
        # More points than components, so that the points' axis cannot be taken for a vector.
        count = len(self.names) + 10
        probe = [_some_points(*pair, count) for pair in box.bounds[:axes]]
        self.shape = _shape_of(self._call_on_arrays(probe, 0.0), count, name)
        self._number: Array | None = None
        if self.constant:
            self._number = self(probe)

    @property
    def constant(self) -> bool:
        return not (self.spatial or self.temporal)

    def expect_shape(self, *allowed: tuple[int, ...], wanted: str) -> Coefficient:
        if self.shape not in allowed:
            came = f"shape {self.shape}" if self.shape else "a scalar"
            raise ValueError(f"{self.name} must be {wanted}, but at each point it has {came}")
        return self

    def scalar(self) -> Coefficient:
        self.expect_shape((), (1,), wanted="a scalar")
        self.shape = ()
        return self

    def vector(self, size: int) -> Coefficient:
        alone = [()] if size == 1 else []
        self.expect_shape((size,), *alone, wanted=f"a vector of {size} components")
        self.shape = (size,)
        return self

    def __call__(self, points: Points, t: float = 0.0, *, checked: bool = True) -> Array:
        """The values at points that broadcast together, of shape ``self.shape + theirs``.

        What does not depend on position comes back with axes of length 1 in their place.
        Unless `checked` is false, a value that is not finite is refused.
        """
        rank = max(map(np.ndim, points))
        if self._number is not None:
            return self._number.reshape(self.shape + (1,) * rank).copy()
        if self.spatial:
            coordinates = [np.asarray(x) for x in points[: len(self.names)]]
            shapes = {x.shape for x in coordinates}
            same = len(shapes) == 1 and coordinates[0].ndim == rank
            shape = shapes.pop() if same else np.broadcast_shapes(*shapes, (1,) * rank)
            values = self._evaluate(coordinates, shape, t)
        else:
            values = np.empty((*self.shape, *(1,) * rank))
            _fill(values.reshape(*self.shape, 1), self._call_on_arrays([], t))
        if checked and not np.isfinite(values).all():
            bad = ~np.isfinite(values)
            where = self.describe(
                np.asarray(bad.any(axis=tuple(range(len(self.shape))))), points, t
            )
            raise ValueError(f"{self.name} is {values[bad][0]}{where}; it must be finite")
        return values

    def describe(self, mask: Array, points: Points, t: float) -> str:
        """The words " at (x=..., t=...)" for the first point in `mask`."""
        parts = []
        if self.spatial:
            mask, *coordinates = np.broadcast_arrays(mask, *points[: len(self.names)])
            pairs = zip(self.names, coordinates, strict=True)
            parts = [f"{name}={x[mask].flat[0]:.6g}" for name, x in pairs]
        if self.temporal:
            parts.append(f"t={t:.6g}")
        return f" at ({', '.join(parts)})" if parts else ""

    def _evaluate(self, coordinates: list[Array], shape: tuple[int, ...], t: float) -> Array:
        # The user gets flat, private copies: the one form that every NumPy idiom accepts.
        full = shape or (1,)
        values = np.empty((*self.shape, math.prod(full)))
        row = math.prod(full[1:])
        rows = max(1, _CHUNK // max(row, 1))
        for first in range(0, full[0], rows):
            block = np.empty((len(coordinates), min(rows, full[0] - first), *full[1:]))
            for copy, x in zip(block, coordinates, strict=True):
                copy[...] = x[first : first + rows] if x.ndim == len(full) and len(x) > 1 else x
            flat = block.reshape(len(coordinates), block[0].size)
            result = self._call_on_arrays(flat, t)
            _fill(values[..., first * row : first * row + flat.shape[1]], result)
        return values.reshape(self.shape + shape)

    def _call_on_arrays(self, coordinates: Points, t: float) -> Any:
        try:
            with np.errstate(all="ignore"):
                return self.call(coordinates, np.float64(t))
        except (TypeError, ValueError) as error:
            raise type(error)(
                f"{self.name} failed on arrays of points ({error}). Write it with NumPy: "
                "np.exp for math.exp, np.where for if."
            ) from error

    def __repr__(self) -> str:
        if self.constant:
            return f"{self.name}={np.asarray(self.value).tolist()!r:.60}"
        names = self.names if len(self.names) <= 6 else (self.names[0], "...", self.names[-1])
        return f"{self.name}({', '.join(names * self.spatial + ('t',) * self.temporal)})"


Call = Callable[[Any, Any], Any]


def _bind(value: Any, name: str, axes: tuple[str, ...]) -> tuple[Call, bool, bool]:
    """A function of (coordinates, t), and whether it uses each of the two."""
    if isinstance(value, Vectorized):
        inner, spatial, temporal = _bind_function(value.function, name, ("points",))
        return lambda x, t: inner([np.asarray(x)], t), spatial, temporal
    if isinstance(value, Tabulated):
        # A problem keeps its process out of the gaps, so cells that they cut need finite values.
        return lambda x, t: value.smooth(*x), True, False
    if callable(value):
        return _bind_function(value, name, axes)
    if isinstance(value, list | tuple) and value:
        calls, spatials, temporals = zip(*(_bind(item, name, axes) for item in value), strict=True)
        return lambda x, t: [call(x, t) for call in calls], any(spatials), any(temporals)
    number = real_array(value, name).copy()
    return lambda x, t: number.tolist(), False, False


def _bind_function(
    function: Callable[..., Any], name: str, axes: tuple[str, ...]
) -> tuple[Call, bool, bool]:
    if isinstance(function, np.ufunc):
        parameters = [
            inspect.Parameter(f"_{i}", inspect.Parameter.POSITIONAL_ONLY)
            for i in range(function.nin)
        ]
    else:
        parameters = list(inspect.signature(function).parameters.values())
    if any(p.name == "t" and p.default is not p.empty for p in parameters):
        raise ValueError(
            f"{name} has a default for t, so it would never see the time. "
            "Drop the default, or rename the parameter if it is not the time."
        )
    required = [p for p in parameters if p.default is p.empty and p.kind is not p.VAR_KEYWORD]
    positional = [p.name for p in required if p.kind <= p.POSITIONAL_OR_KEYWORD]
    keywords = [p.name for p in required if p.kind is p.KEYWORD_ONLY]
    variadic = any(p.kind is p.VAR_POSITIONAL for p in required)
    taken = [parameter for parameter in positional if parameter != "t"]
    temporal = "t" in positional + keywords
    spatial = bool(taken) or variadic or not temporal

    if "time" in taken + keywords:
        raise ValueError(f"{name} has a parameter called 'time'; call it t to receive the time")
    counted = len(taken) <= len(axes) if variadic else len(taken) == len(axes)
    if (spatial and not counted) or set(keywords) - {"t"}:
        raise TypeError(
            f"{name} takes ({', '.join(positional + keywords)}), but it must take "
            f"({', '.join(axes)}), and t if it depends on time. Give other parameters defaults; "
            "mark a function of one (d, n) array with Vectorized."
        )
    if any(mine in axes and mine != axis for mine, axis in zip(taken, axes, strict=False)):
        raise ValueError(
            f"{name} takes ({', '.join(taken)}), but coordinates come in axis order: "
            f"({', '.join(axes)})"
        )

    def call(x: Any, t: Any) -> Any:
        arguments = list(x) if spatial else []
        if "t" in positional:
            arguments.insert(positional.index("t"), t)
        return function(*arguments, **dict.fromkeys(keywords, t))

    return call, spatial, temporal


def _some_points(lower: float, upper: float, count: int) -> Array:
    fractions = np.arange(1, count + 1) / (count + 1)
    if math.isfinite(upper - lower):
        return lower + (upper - lower) * fractions
    if math.isfinite(upper):
        return upper - fractions
    return fractions + (lower if math.isfinite(lower) else 0)


def _shape_of(result: Any, count: int, name: str) -> tuple[int, ...]:
    """The shape at one point of a result for `count` points."""
    if isinstance(result, list | tuple) and len(result) != count:
        shapes = {_shape_of(item, count, name) for item in result}
        if len(shapes) != 1:
            raise ValueError(f"{name} has rows of unequal length")
        return (len(result), *shapes.pop())
    shape = real_array(result, f"the value of {name}").shape
    return shape[:-1] if shape[-1:] == (count,) else shape


def _fill(target: Array, result: Any) -> None:
    """Copy a result that may mix numbers and arrays into `target`, whose last axis is points."""
    if isinstance(result, list | tuple) and target.ndim > 1:
        for row, item in zip(target, result, strict=True):
            _fill(row, item)
        return
    array = np.asarray(result)
    target[...] = array[..., None] if array.shape == target.shape[:-1] else array
