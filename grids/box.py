"""Continuous domains with named axes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from grids.arrays import Array, real_array


def named_axes(
    mapping: Mapping[str, Any] | None, keywords: Mapping[str, Any], periodic: str | Iterable[str]
) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Merge the two ways to give axes, and check the names."""
    if mapping is not None and not isinstance(mapping, Mapping):
        raise TypeError(f"axes need names, as in x=(0, 1) or {{'x': (0, 1)}}; got {mapping!r:.80}")
    axes = dict(**(mapping or {}), **keywords)
    if not axes:
        raise ValueError("a domain needs at least one axis, as in x=(0, 1)")
    for name in ("t", "time"):
        if name in axes:
            raise ValueError(f"an axis may not be called {name!r}: time is not a coordinate")
    if not isinstance(periodic, Iterable):
        raise TypeError(f"periodic takes axis names, as in periodic=['x']; got {periodic!r}")
    wrapped = [periodic] if isinstance(periodic, str) else list(periodic)
    for name in wrapped:
        axis_index(tuple(axes), name)
    return axes, tuple(name for name in axes if name in wrapped)


def axis_index(names: Sequence[str], name: str) -> int:
    """The position of the axis called `name`."""
    if name not in names:
        raise ValueError(f"unknown axis {name!r}; the axes are {', '.join(map(repr, names))}")
    return names.index(name)


@dataclass(frozen=True, init=False, repr=False)
class Box:
    """A continuous domain with named axes. The library chooses the cells.

    Parameters
    ----------
    axes, **bounds
        ``name=(lower, upper)`` for each axis, in order, or a mapping of the same.
        A bound may be infinite or, in one dimension, a continuous function of `t`.
    periodic
        The names of the axes that wrap round.
    inside
        A function of the coordinates. The domain is the part of the box where it is
        positive, and the wall where it is zero is called ``"edge"``.

    Attributes
    ----------
    moving
        The two bounds as they were given, if either moves. In `bounds` such a side is infinite.

    Examples
    --------
    >>> Box(x=(0, float("inf")), angle=(0, 360), periodic="angle")
    Box(x=(0, inf), angle=(0, 360), periodic=('angle',))
    """

    names: tuple[str, ...]
    bounds: tuple[tuple[float, float], ...]
    periodic: tuple[str, ...]
    inside: Callable[..., Any] | None
    moving: tuple[Any, Any] | None = None

    def __init__(
        self,
        axes: Mapping[str, Any] | None = None,
        /,
        *,
        periodic: str | Iterable[str] = (),
        inside: Callable[..., Any] | None = None,
        **bounds: Any,
    ) -> None:
        given, wrapped = named_axes(axes, bounds, periodic)
        if inside is not None and not callable(inside):
            raise TypeError(f"inside must be a function, positive in the domain; got {inside!r}")
        for name, pair in given.items():
            if isinstance(pair, tuple | list) and len(pair) == 2 and any(map(callable, pair)):
                if len(given) > 1 or wrapped or inside:
                    raise ValueError(
                        f"a bound of {name} is a function of t, which needs a box with one axis, "
                        "not periodic and without inside="
                    )
                sides = zip(pair, (-np.inf, np.inf), strict=True)
                given[name] = _interval(
                    name, [far if callable(b) else b for b, far in sides], False
                )
                both = zip(pair, given[name], strict=True)
                vars(self).update(moving=tuple(b if callable(b) else end for b, end in both))
        pairs = tuple(_interval(name, pair, name in wrapped) for name, pair in given.items())
        vars(self).update(names=tuple(given), bounds=pairs, periodic=wrapped, inside=inside)

    @classmethod
    def space(cls, dimension: int) -> Box:
        """All of ℝᵈ. The axes are x, y, z, or x1, x2, ... above three dimensions."""
        if not isinstance(dimension, int | np.integer) or dimension < 1:
            raise ValueError(f"dimension must be a positive integer, not {dimension!r}")
        names = "xyz"[:dimension] if dimension <= 3 else [f"x{i + 1}" for i in range(dimension)]
        return cls(dict.fromkeys(names, (-np.inf, np.inf)))

    @property
    def dimension(self) -> int:
        return len(self.names)

    def at(self, t: float) -> Box:
        """The box as it is at time `t`."""
        if not self.moving:
            return self
        name, ends = self.names[0], list(self.moving)
        for side in (side for side in (0, 1) if callable(ends[side])):
            with np.errstate(all="ignore"):
                end = real_array(ends[side](np.float64(t)), f"the wall {name}{'-+'[side]}")
            if end.ndim or not np.isfinite(end):
                raise ValueError(
                    f"the wall {name}{'-+'[side]} must be one finite number; at t={t:g} it is {end}"
                )
            ends[side] = float(end)
        if not ends[0] < ends[1]:
            raise ValueError(f"the walls have met by t={t:g}: {name} runs over {tuple(ends)}")
        return Box({name: ends})

    @property
    def wall_names(self) -> tuple[str, ...]:
        """``"x-"`` and ``"x+"`` for each finite end that does not wrap, and ``"edge"``."""
        flat = [
            name + sign
            for name, pair in zip(self.names, self.bounds, strict=True)
            for sign, bound in zip("-+", self.moving or pair, strict=True)
            if (callable(bound) or np.isfinite(bound)) and name not in self.periodic
        ]
        return (*flat, "edge") if self.inside else tuple(flat)

    def wrap(self, points: Sequence[Array]) -> list[Array]:
        """Bring periodic coordinates into their range."""
        return [
            np.where((x < lower) | (x > upper), lower + (x - lower) % (upper - lower), x)
            if name in self.periodic
            else x
            for name, (lower, upper), x in zip(self.names, self.bounds, points, strict=True)
        ]

    def encloses(self, points: Sequence[Array]) -> Array:
        """Which points lie within the bounds, whatever `inside` says."""
        within = np.ones((), dtype=bool)
        for name, (lower, upper), x in zip(self.names, self.bounds, points, strict=True):
            within = within & np.isfinite(x)
            if name not in self.periodic:
                within = within & (x >= lower) & (x <= upper)
        return within

    def __repr__(self) -> str:
        pairs = zip(self.names, self.bounds, strict=True)
        parts = [f"{name}=({lower:g}, {upper:g})" for name, (lower, upper) in pairs]
        if self.moving:
            ends = ("f(t)" if callable(end) else f"{end:g}" for end in self.moving)
            parts = [f"{self.names[0]}=({', '.join(ends)})"]
        if len(parts) > 6:
            parts[2:-1] = ["..."]
        if self.periodic:
            parts.append(f"periodic={self.periodic}")
        if self.inside:
            parts.append("inside=...")
        return f"Box({', '.join(parts)})"


def _interval(name: str, pair: object, periodic: bool) -> tuple[float, float]:
    ends = real_array(pair, f"the bounds of {name}")
    if ends.shape != (2,):
        raise ValueError(
            f"{name} must be (lower, upper), not {pair!r:.80}. To choose the cells, use Grid."
        )
    if not ends[0] < ends[1]:
        raise ValueError(f"{name} needs lower < upper; got {pair!r}")
    if periodic and not np.isfinite(ends).all():
        raise ValueError(f"the periodic axis {name} needs finite bounds; got {pair!r}")
    return float(ends[0]), float(ends[1])
