"""The Brenier map and its potentials."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fokkerplanck.distances.measures import NATIVE, Cells, Measure
from fokkerplanck.distances.overlap import InfiniteError
from fokkerplanck.distances.pairs import Pair, read_factors
from fokkerplanck.distances.plans import Planner
from fokkerplanck.distances.quantiles import Rearrangement
from fokkerplanck.distances.transport import ROUGH, distance, refine_pair, spread_of
from fokkerplanck.errors import AccuracyError
from fokkerplanck.refinement.accuracy import SETTLE, Accuracy
from fokkerplanck.refinement.ladder import Norm, Refined, Rung
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.fields import clipped, plain, read_points
from fokkerplanck.results.profile import PointFunction
from grids import Array, Box, Grid
from grids.interpolation import interpolate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TABLE = 2**17  # cells on a line


@dataclass(frozen=True, eq=False, repr=False)
class TransportMap:
    """T = x − ∇φ, which takes p to q at the least cost. Call it with one argument for each axis.

    In 1D a call returns an array like its argument; above that, the components come first.
    Beyond the cells of p, where there is next to no mass, T keeps its value at their edge.

    Attributes
    ----------
    error
        The root mean square error of T under p, over the root of the sum of the variances of
        both laws. It is None if either is on a `Grid` and has no error of its own.
    """

    factors: Sequence[Pair]
    cells: Sequence[Cells]
    moves: PointFunction
    centred: PointFunction
    error: float | None
    tol: float | None

    @cached_property
    def _domains(self) -> list[Box]:
        whole = Box.space(len(self.factors))
        return [law.domain if len(self.factors) == 1 else whole for law in self.factors[0]]

    @cached_property
    def _grid(self) -> Grid:
        return Grid.from_axes(axis for cells in self.cells for axis in cells.grid.axes)

    def __call__(self, *coordinates: Any) -> Any:
        _, images = self._images(read_points(coordinates, self._domains[0]))
        images = self._domains[0].wrap(images)
        return plain(images[0]) if len(images) == 1 else np.array(images)

    @cached_property
    def distance(self) -> Estimate:
        """W₂(p, q)."""
        return distance(self.factors, None)

    @cached_property
    def inverse(self) -> TransportMap:
        """The map from q to p."""
        return between([(q, p) for p, q in self.factors], self.tol)

    @property
    def potentials(self) -> tuple[Callable[..., Any], Callable[..., Any]]:
        """Kantorovich's (φ, ψ): φ(x) + ψ(y) ≤ |x − y|²/2, with equality at y = T(x).

        Their constant is chosen so that ∫ φ dp = ∫ ψ dq = W₂²/4.
        """
        return self._potential, self.inverse._potential

    def plot(self, ax: Axes | None = None) -> Axes:
        """The graph of T in 1D. Above that, arrows from x to T(x) along the first two axes."""
        from fokkerplanck.plots.transport import plot_map

        marginals = [cells.marginal(a) for cells in self.cells for a in range(cells.grid.dimension)]
        return plot_map(self.moves, self._grid, marginals, ax)

    def _images(self, points: list[Array]) -> tuple[list[Array], list[Array]]:
        inside = clipped(points, self._grid.box)
        return inside, list(inside + self.moves(inside))

    def _potential(self, *coordinates: Any) -> Any:
        points = read_points(coordinates, self._domains[0])
        inside, images = self._images(points)
        triples = zip(points, inside, images, strict=True)
        beyond = sum((x - edge) * ((x + edge) / 2 - y) for x, edge, y in triples)
        return plain(self.centred(inside) + beyond + self.distance**2 / 4)

    def __repr__(self) -> str:
        error = "" if self.error is None else f", error={self.error:.2g}"
        return f"TransportMap(from {self._domains[0]} to {self._domains[1]}{error})"


def transport_map(p: Any, q: Any, *, tol: float | None = None) -> TransportMap:
    """The Brenier map: the gradient of a convex function that takes p to q.

    Parameters
    ----------
    p, q
        As for `wasserstein`. Both need a finite variance.
    tol
        The `TransportMap.error` allowed.

    Examples
    --------
    >>> from scipy import stats
    >>> move = transport_map(stats.norm(), stats.norm(3, 2))
    >>> round(move(1.0), 5), round(move.inverse(5.0), 5)
    (5.0, 1.0)
    """
    return between(read_factors(p, q), tol)


def between(factors: Sequence[Pair], tol: float | None) -> TransportMap:
    """The map between product laws goes factor by factor."""
    aim, laws = Accuracy.of(tol, 3).aim, [law for pair in factors for law in pair]
    if any(law.atom for law in laws):
        raise ValueError("a map needs two densities, but one law has all its mass at one point")
    try:
        pairs = [(Measure.of(first), Measure.of(second)) for first, second in factors]
    except InfiniteError:
        raise ValueError("a law has infinite variance, so every map has infinite cost") from None
    spread, flat = math.hypot(*(spread_of(*pair) for pair in pairs)), laws[0].grid.dimension == 1
    with np.errstate(all="ignore"):
        found = [_on_line(*pair) if flat else _in_space(*pair, tol, aim, spread) for pair in pairs]
    cells, moves, potentials, errors = zip(*found, strict=True)

    def each(functions: Sequence[PointFunction], points: Sequence[Array]) -> list[Array]:
        parts = [[x] for x in np.broadcast_arrays(*points)] if flat else [list(points)]
        return [function(part) for function, part in zip(functions, parts, strict=True)]

    own = math.hypot(*errors)
    error = (own + sum(measure.doubt()[1] for pair in pairs for measure in pair)) / spread
    result = TransportMap(
        factors,
        cells,
        lambda points: np.concatenate(each(moves, points)),
        lambda points: np.sum(each(potentials, points), axis=0),
        error if all(law.error is not None for law in laws) else None,
        tol,
    )
    # Without a tol, neither the errors of the densities nor a user's cells are held against it.
    if (error > tol) if tol else (own > SETTLE * spread and all(m.layout for m in pairs[0])):
        raise AccuracyError(f"transport_map reached an error of {error:.2g}: {ROUGH}.", result)
    return result


def line_cells(measure: Measure, share: float = 1.0) -> Cells:
    """Cells so short that a density is as good as constant on each."""
    if not measure.layout:
        return measure.cells(NATIVE)
    return measure.cells(math.ceil(share * _TABLE / measure.size(1)))


def _on_line(p: Measure, q: Measure) -> tuple[Cells, PointFunction, PointFunction, float]:
    p, q = p.far_reaching(), q.far_reaching()
    fine, rough = (Rearrangement(line_cells(p, share), line_cells(q, share)) for share in (1, 0.41))
    cells = fine.source
    table = cells if p.layout else p.cells(NATIVE * math.ceil(_TABLE / cells.grid.size))
    axis = table.grid.axes[0]
    x, moves = axis.centres, fine(axis.centres) - axis.centres
    # Summed outwards from the mean, so that the far tails cost the bulk no digits.
    steps, middle = moves * axis.widths, int(np.searchsorted(x, table.mean[0]))
    potential = np.concatenate(
        [np.cumsum(steps[:middle][::-1])[::-1], [0], -np.cumsum(steps[middle:])]
    )
    potential -= table.masses @ (potential[1:] + potential[:-1]) / 2
    error = 3 * math.sqrt(table.masses @ (rough(x) - x - moves) ** 2)
    return (
        cells,
        lambda points: (fine(points[0]) - points[0])[None],
        lambda points: np.interp(points[0], axis.edges, potential),
        error,
    )


def _in_space(
    p: Measure, q: Measure, tol: float | None, aim: float, spread: float
) -> tuple[Cells, PointFunction, PointFunction, float]:
    if not (tol or (p.layout and q.layout)):
        # A user's cells fix the map no more closely than this.
        aim = tol = 10 * SETTLE
    # The error of a map is the root of that of its cost.
    planner = Planner(p, q, min(aim, SETTLE) ** 2 / 300, spread**2, power=2)

    def solve(level: int, _: Grid) -> Rung:
        plan = planner(level)
        return Rung(plan.cells.grid, plan.fields(), unseen=math.sqrt(plan.error), work=plan.work)

    def finish(result: Refined) -> tuple[Cells, PointFunction, PointFunction, float]:
        assert planner.last
        assert result.value.fields is not None
        cells, (*moves, potential) = planner.last.cells, result.value.fields

        def moved(points: Sequence[Array]) -> Array:
            return np.array([interpolate(move, cells.grid, points) for move in moves])

        error = float(np.linalg.norm(result.errors[:-1]))
        return cells, moved, lambda x: interpolate(potential, cells.grid, x), error

    return refine_pair(solve, finish, planner.p, planner.q, aim, tol, _MeanSquare(planner, spread))


@dataclass(frozen=True)
class _MeanSquare(Norm):
    """Under p. The last field is the potential, which is as good as its gradient."""

    planner: Planner
    spread: float
    weighted = False

    def field_sizes(self, fields: Array, value: Rung) -> Array:
        assert self.planner.last
        masses = self.planner.last.cells.masses.ravel()
        return np.asarray(np.sqrt(fields.reshape(len(fields), -1) ** 2 @ masses))

    def score(self, value: Rung, errors: Array) -> float:
        return float(np.linalg.norm(errors[:-1])) / self.spread
