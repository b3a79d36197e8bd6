"""A smooth function from a table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import scipy.sparse

from fokkerplanck.problem.lattices import on_lattice
from grids import Array, Box, real_array

_DEGREE = 5  # so that the knots spoil no power of h that the refinement removes first
_OVERHANG = 1.001  # spacings by which a domain may pass the last node, as the edges of bins do


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Tabulated:
    """A smooth function that passes through the values of a table: a quintic spline.

    A value of inf or NaN marks a place that was never visited. The function is inf there, and a
    `Problem` closes such places with a reflecting wall, halfway to the nearest visited points.

    Parameters
    ----------
    points
        (n,) or (n, d): the points of a lattice, in any order. Coordinates may be rounded.
    values
        (n,): the value at each point.
    period
        One number, or one for each axis with None where it does not wrap. The end point of a
        period may be repeated or not.
    positive
        Interpolate the logarithm, so that a diffusion profile stays positive.

    Attributes
    ----------
    nodes, values
        The coordinates of each axis, and the table on their lattice.

    Examples
    --------
    >>> angles = np.arange(0, 360, 15)
    >>> torsion = Tabulated(angles, np.cos(np.radians(angles)), period=360)
    >>> round(torsion(-100), 6)
    -0.173648
    """

    nodes: tuple[Array, ...]
    values: Array
    period: tuple[float | None, ...]
    positive: bool
    _spline: Any
    _visited: Any

    def __init__(
        self, points: Any, values: Any, *, period: Any = None, positive: bool = False
    ) -> None:
        places, table = _read_rows(points, values, positive)
        periods = _read_periods(period, places.shape[1])
        nodes, table = on_lattice(places, table, periods)
        seen = np.isfinite(table)
        smooth = _filled(np.log(table) if positive else table, seen, periods)
        rounded = 3 if len(nodes) > 1 else 1  # the degree that gives a gap a smooth outline
        table.flags.writeable = False
        vars(self).update(
            nodes=tuple(nodes),
            values=table,
            period=tuple(periods),
            positive=bool(positive),
            _spline=_spline(nodes, smooth, periods, _DEGREE),
            _visited=None if seen.all() else _spline(nodes, 2.0 * seen - 1, periods, rounded),
        )

    def __call__(self, *coordinates: Any) -> Any:
        """The values; NaN more than two spacings beyond the table."""
        values = self.smooth(*coordinates)
        if self.has_gaps:
            values = np.where(self.visited(*coordinates) < 0, np.inf, values)
        return values if values.ndim else float(values)

    @property
    def has_gaps(self) -> bool:
        """Whether some places were never visited."""
        return self._visited is not None

    def smooth(self, *coordinates: Any) -> Array:
        """The values, continued smoothly through the places that were never visited."""
        values = self._spline(self._rows(coordinates, 2 * _OVERHANG, np.nan))
        return np.asarray(np.exp(values) if self.positive else values)

    def visited(self, *coordinates: Any) -> Array:
        """For a table with gaps, a function that is positive outside them."""
        return np.asarray(self._visited(self._rows(coordinates, 0, None)))

    def _rows(self, coordinates: Sequence[Any], overhang: float, beyond: float | None) -> Array:
        """Points as rows, within one period. Past the overhang, `beyond` or else its end."""
        if len(coordinates) != len(self.nodes):
            raise TypeError(f"the table has {len(self.nodes)} axes; got {len(coordinates)}")
        columns = []
        for given, nodes, period in zip(coordinates, self.nodes, self.period, strict=True):
            x = real_array(given, "a coordinate")
            with np.errstate(invalid="ignore"):
                held = (
                    nodes[0] + (x - nodes[0]) % period
                    if period
                    else x.clip(*_reach(nodes, overhang))
                )
            columns.append(held if period or beyond is None else np.where(held == x, x, beyond))
        return np.stack(np.broadcast_arrays(*columns), axis=-1)

    def check(self, name: str, box: Box, count: int) -> None:
        """Refuse a domain whose first `count` axes are not those of the table."""
        if count != len(self.nodes):
            raise ValueError(
                f"{name} is a table of {len(self.nodes)} axes, but takes {box.names[:count]}"
            )
        for axis, bounds, nodes, period in zip(
            box.names, box.bounds, self.nodes, self.period, strict=False
        ):
            (low, high), length = _reach(nodes, _OVERHANG), bounds[1] - bounds[0]
            if axis in box.periodic:
                turns = length / period if period else 0.5
                if abs(turns - max(round(turns), 1)) > 1e-5:
                    raise ValueError(
                        f"{axis} wraps round after {length:.10g}, but the table of {name} has "
                        f"period={period}. They must agree."
                    )
            elif not period and not low <= bounds[0] < bounds[1] <= high:
                raise ValueError(
                    f"the table of {name} covers {axis} from {nodes[0]:g} to {nodes[-1]:g}, but "
                    f"the domain runs from {bounds[0]:g} to {bounds[1]:g}. Keep it to the table."
                )

    def __repr__(self) -> str:
        period = f", period={self.period}" if any(self.period) else ""
        gaps = f", {np.isinf(self.values).sum()} never visited" * self.has_gaps
        return f"Tabulated({' × '.join(map(str, self.values.shape))} points{period}{gaps})"


def tables_in(value: Any) -> list[Tabulated]:
    """The tables that a coefficient is, or has as components."""
    if isinstance(value, list | tuple):
        return [table for item in value for table in tables_in(item)]
    return [value] if isinstance(value, Tabulated) else []


def _reach(nodes: Array, overhang: float) -> Array:
    return np.asarray(nodes[[0, -1]] + overhang * (nodes[[0, -1]] - nodes[[1, -2]]))


def _read_rows(points: Any, values: Any, positive: bool) -> tuple[Array, Array]:
    places, table = real_array(points, "points"), real_array(values, "values")
    places = places[:, None] if places.ndim == 1 else places
    table = table[:, 0] if table.shape[1:] == (1,) else table
    if places.ndim != 2 or table.shape != places.shape[:1] or not places.size:
        raise ValueError(
            "points must be (n,) or (n, d) and values (n,), one row for each point; got "
            f"{np.shape(points)} and {np.shape(values)}"
        )
    if not np.isfinite(places).all():
        raise ValueError("points must be finite; only values may be inf or NaN")
    if (bad := table <= (0 if positive else -np.inf)).any():
        raise ValueError(
            f"the value at {places[bad.argmax()].tolist()} is {table[bad][0]:g}, and must be "
            f"{'positive' if positive else 'finite'}. Mark what was never visited by inf or NaN."
        )
    if not np.isfinite(table).any():
        raise ValueError("no value of the table is finite")
    return places, np.where(np.isnan(table), np.inf, table)


def _read_periods(period: Any, dimension: int) -> list[float | None]:
    given = list(period) if np.ndim(period) else [period] * dimension
    periods = [None if x is None else float(real_array(x, "period")) for x in given]
    if len(periods) != dimension or not all(x is None or 0 < x < np.inf for x in periods):
        raise ValueError(
            f"period must be a positive number, or one (or None) for each of {dimension} axes; "
            f"got {period!r:.60}"
        )
    return periods


def _spline(nodes: list[Array], table: Array, periods: list[float | None], degree: int) -> Any:
    from scipy.interpolate import NdBSpline, make_interp_spline

    knots, degrees = [], []
    for a, (x, period) in enumerate(zip(nodes, periods, strict=True)):
        if period:
            x, table = (
                np.append(x, x[0] + period),
                table.take(np.arange(len(x) + 1), a, mode="wrap"),
            )
        degrees.append(min(degree, len(x) - 1))
        line = make_interp_spline(x, table, degrees[-1], bc_type=period and "periodic", axis=a)
        knots.append(line.t)
        table = np.moveaxis(line.c, 0, a)
    return NdBSpline(tuple(knots), table, tuple(degrees))


def _filled(table: Array, seen: Array, periods: list[float | None]) -> Array:
    """Gaps filled with the least third differences; deep in a gap, with the largest value.

    So the spline neither rings beside a gap, nor has a well in one.
    """
    if seen.all():
        return table
    from scipy.ndimage import maximum_filter
    from scipy.sparse.linalg import cg

    modes = ["wrap" if period else "nearest" for period in periods]
    deep = ~maximum_filter(seen, 7, mode=modes)
    energy = scipy.sparse.diags_array(1e-9 + 1e-2 * deep.ravel())
    for a, (size, period) in enumerate(zip(table.shape, periods, strict=True)):
        factors = [scipy.sparse.eye_array(n, format="csr") for n in table.shape]
        factors[a] = factors[a][np.arange(size + 3 * bool(period)) % size]
        for _ in range(min(3, size - 1)):
            factors[a] = factors[a][1:] - factors[a][:-1]
        third = reduce(scipy.sparse.kron, factors)
        energy = energy + third.T @ third
    gaps, top = ~seen.ravel(), table[seen].max()
    filled, rows = np.where(seen, table - top, 0).ravel(), energy.tocsr()[gaps]
    filled[gaps] = cg(rows[:, gaps], -(rows @ filled), rtol=1e-10, maxiter=5000)[0]
    return np.where(seen, table, filled.reshape(table.shape) + top)
