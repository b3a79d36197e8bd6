"""Tensor products of cells."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np

from grids.arrays import Array, along, real_array
from grids.axis import Axis
from grids.box import Box, named_axes

MAX_CELLS = 20_000_000


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Grid:
    """Exactly these cells, at most 20 million of them.

    Parameters
    ----------
    axes, **cells
        For each axis, in order, ``name=(lower, upper, count)`` or ``name=edges``, an
        increasing NumPy array. A mapping of the same works too.
    periodic
        The names of the axes that wrap round.

    Examples
    --------
    >>> grid = Grid(x=(0, 1, 4), y=np.array([0, 1, 3]))
    >>> grid.shape, grid.centres[1]
    ((4, 2), array([0.5, 2. ]))
    """

    axes: tuple[Axis, ...]

    def __init__(
        self,
        axes: Mapping[str, Any] | None = None,
        /,
        *,
        periodic: str | Iterable[str] = (),
        **cells: Any,
    ) -> None:
        given, wrapped = named_axes(axes, cells, periodic)
        specs = {name: _read_cells(name, spec) for name, spec in given.items()}
        counts = [spec[2] if isinstance(spec, tuple) else len(spec) - 1 for spec in specs.values()]
        if math.prod(counts) > MAX_CELLS:
            raise ValueError(
                f"a grid of {' × '.join(map(str, counts))} cells is too large for memory: the "
                f"limit is {MAX_CELLS:,} cells. Use fewer, or a Box, which needs far fewer."
            )
        built = tuple(_axis(name, spec, name in wrapped) for name, spec in specs.items())
        vars(self).update(axes=built)

    @classmethod
    def from_axes(cls, axes: Iterable[Axis]) -> Grid:
        grid = cls.__new__(cls)
        vars(grid).update(axes=tuple(axes))
        return grid

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.axes)

    @property
    def periodic(self) -> tuple[str, ...]:
        return tuple(axis.name for axis in self.axes if axis.periodic)

    @property
    def radial(self) -> bool:
        """Whether the first axis is the radius of a cylinder or a sphere."""
        return self.axes[0].curvature > 0

    @property
    def dimension(self) -> int:
        return len(self.axes)

    @cached_property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def edges(self) -> tuple[Array, ...]:
        """The faces along each axis."""
        return tuple(axis.edges for axis in self.axes)

    @property
    def centres(self) -> tuple[Array, ...]:
        """The cell centres along each axis."""
        return tuple(axis.centres for axis in self.axes)

    @property
    def points(self) -> list[Array]:
        """The cell centres, one array for each axis, that broadcast to `shape`."""
        return lattice(self.centres)

    @cached_property
    def volumes(self) -> Array:
        return outer([axis.volumes for axis in self.axes])

    @property
    def widths(self) -> list[Array]:
        """The cell widths, one array for each axis, that broadcast to `shape`."""
        return lattice([axis.widths for axis in self.axes])

    def scattered(self, count: int) -> list[Array]:
        """Some centres, spread evenly along each axis but with no symmetry."""
        return [x[picks(len(x), count, a)] for a, x in enumerate(self.centres)]

    def densities(self, masses: Array) -> Array:
        """The values at the centres, from cell masses whose last axes have the grid's shape."""
        return np.asarray(masses / self.volumes)

    def means(self, masses: Array) -> Array:
        """The masses over the volumes; 0 in a cell that has none."""
        return np.asarray(masses / np.where(self.volumes > 0, self.volumes, np.inf))

    def extend(self, values: Array) -> Array:
        """Values continued smoothly into any cells that hold none of their own."""
        return values

    def gather(self, masses: Array) -> Array:
        """Flat masses moved out of such cells, so that smooth functions keep their means."""
        return masses.ravel()

    @cached_property
    def box(self) -> Box:
        """The region that the cells cover."""
        return Box({axis.name: axis.edges[[0, -1]] for axis in self.axes}, periodic=self.periodic)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Grid)
            and (self.names, self.periodic, self.shape)
            == (other.names, other.periodic, other.shape)
            and self.axes[0].curvature == other.axes[0].curvature
            and all(map(np.array_equal, self.edges + self.centres, other.edges + other.centres))
        )

    def __hash__(self) -> int:
        return hash((self.names, self.shape))

    def __repr__(self) -> str:
        parts = [f"{a.name}=({a.edges[0]:g}, {a.edges[-1]:g}, {a.size})" for a in self.axes]
        if self.periodic:
            parts.append(f"periodic={self.periodic}")
        return f"Grid({', '.join(parts)})"


def picks(size: int, count: int, axis: int = 0) -> Array:
    """`count` indices below `size`, by steps that are irrational and differ from axis to axis."""
    return (size * (np.arange(1, count + 1) * 2 ** (1 / (axis + 2)) % 1)).astype(np.intp)


def lattice(nodes: Sequence[Array]) -> list[Array]:
    """View one array of nodes for each axis so that they broadcast to their tensor product."""
    return [along(x, axis, len(nodes)) for axis, x in enumerate(nodes)]


def outer(factors: Sequence[Array]) -> Array:
    """The tensor product of one array for each axis."""
    return reduce(np.multiply.outer, factors)


def _read_cells(name: str, spec: object) -> tuple[float, float, int] | Array:
    """Either (lower, upper, count) or the edges; nothing large is allocated yet."""
    numbers = real_array(spec, f"the cells of {name}")
    if numbers.ndim != 1 or len(numbers) < 2 or (isinstance(spec, tuple) and len(spec) == 2):
        raise ValueError(
            f"{name} must be (lower, upper, cells) or an array of edges, not {spec!r:.80}. "
            "To let the library choose the cells, use Box."
        )
    if not np.isfinite(numbers).all():
        raise ValueError(f"the cells of {name} must be finite. For an infinite axis, use Box.")
    if len(numbers) != 3 or not isinstance(spec, tuple | list):
        return numbers.copy()
    lower, upper, count = map(float, numbers)
    counts_cells = count >= 1 and count.is_integer()
    if isinstance(spec, list) and lower < upper < count:
        if counts_cells:
            raise ValueError(
                f"{name}={spec!r} is ambiguous: write a tuple for (lower, upper, cells), "
                "or a NumPy array for three edges"
            )
        return numbers
    if not counts_cells:
        raise ValueError(f"the cell count of {name} must be a positive integer, not {count:g}")
    return lower, upper, int(count)


def _axis(name: str, spec: tuple[float, float, int] | Array, periodic: bool) -> Axis:
    edges = np.linspace(spec[0], spec[1], spec[2] + 1) if isinstance(spec, tuple) else spec
    if not (np.diff(edges) > 0).all():
        raise ValueError(f"the edges of {name} must increase strictly, from lower to upper")
    centres = (edges[1:] + edges[:-1]) / 2
    edges.flags.writeable = centres.flags.writeable = False
    return Axis(name, edges, centres, periodic)
