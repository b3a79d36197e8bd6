"""Assembling the generator of a problem on a grid."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse

from fokkerplanck.discretisation.curved import cut_jumps
from fokkerplanck.discretisation.fluxes import fitted_flux, plain_flux, wall_rates
from fokkerplanck.discretisation.jumps import Jumps, cells_along
from fokkerplanck.discretisation.landscape import Landscape
from fokkerplanck.discretisation.scheme import WIDTHS, Scheme
from fokkerplanck.discretisation.selling import selling_terms
from fokkerplanck.discretisation.tensor import cross_terms, wide_cross_terms
from fokkerplanck.discretisation.transport import transport
from fokkerplanck.discretisation.unstructured import Network
from fokkerplanck.errors import AccuracyError
from fokkerplanck.linalg.chain import Chain
from fokkerplanck.problem import Absorbing, Coefficient, Problem, Robin
from fokkerplanck.problem.dynamics import KramersDynamics
from grids import Array, CutGrid, Grid, Mesh


@dataclass(frozen=True, eq=False, repr=False)
class Generator:
    """The generator L on a grid, as a Markov chain between cells.

    Attributes
    ----------
    grid
        The cells. They are numbered in C order.
    matrix
        L as a SciPy sparse array that acts on functions. Its transpose acts on cell masses.
    """

    grid: Grid
    chain: Chain
    sinks: tuple[str, ...]
    source: Array | None
    landscape: Landscape | Network

    @cached_property
    def matrix(self) -> Any:
        operator = self.chain.backward
        matrix = scipy.sparse.csr_array(operator.sparse())
        for column, row in operator.couplings:
            matrix += scipy.sparse.csr_array(column[:, None]) @ scipy.sparse.csr_array(row[None])
        return matrix

    @property
    def reversible(self) -> bool:
        """Whether the chain satisfies detailed balance."""
        return self.landscape.reversible and not self.chain.returns

    @property
    def log_masses(self) -> Array:
        """For a reversible chain, the log of the cell masses that balance, up to a constant."""
        with np.errstate(divide="ignore"):
            return np.asarray(self.landscape.log_density + np.log(self.grid.volumes)).ravel()

    def __repr__(self) -> str:
        return f"Generator({self.grid!r})"


def cut_name(name: str, side: int) -> str:
    """The sink of a trial solution that takes what reaches the end of the cells."""
    return f"beyond {name}{'-+'[side > 0]}"


def assemble(
    problem: Problem,
    grid: Grid,
    scheme: Scheme,
    t: float = 0.0,
    *,
    returns: Mapping[str, Array] | None = None,
    open_cuts: bool = False,
) -> Generator:
    """The generator at time `t`.

    Where the cells end short of the domain, the end reflects or, with `open_cuts`, absorbs.
    `returns` gives the cell masses with which each wall puts back what it absorbs.
    """
    dynamics = problem.dynamics
    killing = _non_negative(problem.killing, grid, t) if problem.killing else None
    source = None
    if problem.source:
        source = (_non_negative(problem.source, grid, t) * grid.volumes).ravel()
    if isinstance(grid, Mesh):
        network = Network(problem, grid, t, scheme.reversible)
        chain, names = network.chain(killing, dict(returns or {}))
        if problem.scheme == "monotone" and chain.links.min() < -1e-12 * chain.radius:
            raise ValueError(
                "scheme='monotone' cannot be had on this mesh: its cells are too stretched for "
                "this noise, and some rates are negative. Use a Grid, or rounder cells."
            )
        return Generator(grid, chain, tuple(names), source, network)
    if problem.inside and not isinstance(grid, CutGrid):
        raise ValueError("this question cannot be asked of a Box with inside=")
    landscape = Landscape(dynamics, grid, t, scheme.reversible)
    jumps = Jumps(grid)
    closed: list[tuple[int, int, float]] = []
    opened: dict[tuple[int, int], str] = {}
    selling = problem.scheme == "monotone" and not dynamics.diagonal
    if selling and any(isinstance(problem.walls[name], Robin) for name in problem.open_walls):
        raise ValueError("scheme='monotone' cannot have both correlated noise and a Robin wall")
    for a, (axis, flux) in enumerate(zip(grid.axes, scheme.fluxes, strict=True)):
        sinks, mirrors, speeds = {}, {}, {}
        for side in () if axis.periodic else (-1, 1):
            name = axis.name + "-+"[side > 0]
            at_wall = axis.edges[0 if side < 0 else -1] == problem.box.bounds[a][side > 0]
            wall = problem.walls[name] if at_wall else None
            if name in problem.open_walls and at_wall:
                sinks[side], speeds[side] = name, wall.k if isinstance(wall, Robin) else np.inf
                if scheme.noiseless[a] and isinstance(wall, Robin):
                    raise ValueError(f"Robin needs noise across the wall, and {name} has none")
            elif at_wall and isinstance(dynamics, KramersDynamics) and a < dynamics.positions:
                mirrors[side] = _velocity_axis(grid, a + dynamics.positions)
            elif open_cuts and (scheme.noiseless[a] or not at_wall):
                sinks[side], speeds[side] = cut_name(axis.name, side), np.inf
            if at_wall and not isinstance(wall, Absorbing) and axis.powers[side > 0] is None:
                closed.append((a, side, speeds.get(side, 0.0)))
        if scheme.noiseless[a] and landscape.diffusivities[a].any():
            raise AccuracyError(
                f"the noise along {axis.name} acts too briefly, or in too small a place, to be "
                "found unaided. Name where it begins and ends with breaks=."
            )
        if selling:
            opened |= {(a, side): sink for side, sink in sinks.items()}
            continue
        if scheme.noiseless[a]:
            transport(
                jumps,
                landscape,
                a,
                WIDTHS[flux],
                whole=flux == "ninth",
                sinks=sinks,
                mirrors=mirrors,
            )
            continue
        if flux == "fitted":
            fitted_flux(jumps, landscape, a)
        elif flux == "ninth":
            transport(jumps, landscape, a, WIDTHS[flux], whole=True)
        elif flux == "fifth":
            plain_flux(jumps, landscape, a, "none")
            transport(jumps, landscape, a, WIDTHS[flux])
        else:
            plain_flux(jumps, landscape, a, flux)
        for side, sink in sinks.items():
            rates = wall_rates(landscape, a, side, speeds[side], flux == "fitted")
            jumps.drain(sink, cells_along(a, [0 if side < 0 else -1]), rates)
    if selling:
        selling_terms(jumps, landscape, opened)
    elif not dynamics.diagonal and scheme.wide:
        wide_cross_terms(jumps, landscape, WIDTHS["ninth"])
    elif not dynamics.diagonal:
        cross_terms(jumps, landscape, closed)
    if killing is not None:
        jumps.drain("killing", (), killing)
    if isinstance(grid, CutGrid):
        edge = problem.walls["edge"]
        jumps = cut_jumps(
            jumps, grid, edge.k if isinstance(edge, Robin) else 0.0, landscape.diffusivities
        )
    chain = jumps.chain(dict(returns or {}))
    if not np.isfinite(chain.bands[0]).all():
        cell = np.unravel_index(np.argmin(np.isfinite(chain.bands[0])), grid.shape)
        where = ", ".join(
            f"{a.name}={a.centres[i]:.6g}" for a, i in zip(grid.axes, cell, strict=True)
        )
        raise ValueError(
            f"drift over diffusion is not finite near ({where}). If the noise vanishes there, "
            "put a wall of the domain there."
        )
    return Generator(grid, chain, tuple(jumps.exits), source, landscape)


def _velocity_axis(grid: Grid, index: int) -> int:
    axis = grid.axes[index]
    if not np.allclose(axis.edges, -axis.edges[::-1], rtol=0, atol=1e-9 * axis.edges[-1]):
        raise ValueError(
            f"a reflecting wall turns {axis.name} into −{axis.name}, so that axis must be "
            f"symmetric about 0; it runs from {axis.edges[0]:g} to {axis.edges[-1]:g}"
        )
    return index


def _non_negative(field: Coefficient, grid: Grid, t: float) -> Array:
    values = field(grid.points, t)
    if values.min() < 0:
        where = field.describe(values < 0, grid.points, t)
        raise ValueError(f"{field.name} is negative{where}: {values.min():.3g}")
    return values
