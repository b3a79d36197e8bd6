"""Which flux each axis gets. The choice is made once, so that all levels share it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from fokkerplanck.discretisation.landscape import is_reversible
from fokkerplanck.discretisation.unstructured import Network
from fokkerplanck.problem import Absorbing, Problem
from grids import Grid, Mesh

Flux = Literal["fitted", "central", "upwind", "fifth", "ninth"]
WIDTHS = {"upwind": 1, "fifth": 3, "ninth": 5}  # cells on either side


@dataclass(frozen=True)
class Scheme:
    """The flux of each axis, which axes have no noise, and the powers of h in the error."""

    fluxes: tuple[Flux, ...]
    noiseless: tuple[bool, ...]
    reversible: bool
    powers: tuple[int, ...]

    @property
    def wide(self) -> bool:
        """Whether every term is of ninth order."""
        return "ninth" in self.fluxes


def choose_scheme(
    problem: Problem,
    grid: Grid,
    times: Sequence[float] = (0.0,),
    *,
    monotone: bool = False,
    clear: Sequence[bool] | None = None,
    swift: Collection[int] = (),
) -> Scheme:
    """The scheme for coefficients as they are at `times`.

    `clear` says for each axis that next to no mass comes near its walls. Without it the cells
    are the user's, and every axis with noise gets non-negative rates. Along the `swift` axes mass
    travels many cells before noise spreads it over one, and fitted fluxes would smear it.
    """
    dynamics, d = problem.dynamics, grid.dimension
    if isinstance(grid, Mesh):
        steady = dynamics.has_gibbs_law or not problem.time_dependent
        reversible = steady and Network(problem, grid, times[0]).reversible
        return Scheme(("fitted", "fitted"), (False, False), reversible, (2,))
    monotone |= problem.scheme == "monotone"
    spreads = [dynamics.diffusivities(grid.points, t).reshape(d, -1) for t in times]
    spread = np.concatenate(spreads, axis=1)
    noiseless = tuple(not row.any() for row in spread)
    positive = [bool(row.all()) for row in spread]
    returning = any(
        isinstance(w, Absorbing) and w.reinject is not None for w in problem.walls.values()
    )
    if problem.inside and not (dynamics.diagonal and all(positive)):
        raise ValueError(
            "a curved wall needs independent noise on every axis. Use simulate, or coordinates "
            "in which the noise is independent."
        )
    if grid.radial and not (dynamics.diagonal and positive[0]):
        raise ValueError("a cylindrical or spherical mesh needs independent noise along its radius")
    balanced = dynamics.diagonal or problem.scheme != "monotone"
    reversible = balanced and all(is_reversible(dynamics, grid, t) for t in times)
    if problem.time_dependent and reversible and not (d == 1 and not grid.periodic):
        # Sampled times cannot vouch for all others, unless the model is a gradient by its form.
        reversible = dynamics.has_gibbs_law and not grid.periodic

    fluxes: list[Flux] = []
    for a, axis in enumerate(grid.axes):
        singular = axis.powers != (None, None)
        fits = bool(problem.inside) or ((reversible or d == 1) and a not in swift)
        if noiseless[a]:
            fluxes.append("upwind" if monotone else "fifth")
        elif positive[a] and (fits or monotone or singular or clear is None):
            fluxes.append("fitted")
        elif monotone or clear is None:
            fluxes.append("upwind")
        else:
            smooth = clear[a] and not axis.seams
            fluxes.append("fifth" if smooth else "central")

    reversible &= set(fluxes) == {"fitted"}
    touched = [not (clear and clear[a]) and not axis.periodic for a, axis in enumerate(grid.axes)]
    plain = not any(axis.seams or axis.powers != (None, None) for axis in grid.axes)
    if clear and "fifth" in fluxes and plain and not (any(touched) or returning):
        # Nothing holds the order down, so there is next to nothing to extrapolate.
        return Scheme(tuple("ninth" for _ in fluxes), noiseless, False, (9,))
    opened = {name[:-1] for name in problem.open_walls}
    uneven = returning
    for a, (axis, flux) in enumerate(zip(grid.axes, fluxes, strict=True)):
        exact = flux == "fitted" and axis.powers == (None, None)
        uneven |= touched[a] and (not dynamics.diagonal or noiseless[a])
        uneven |= not exact and (bool(axis.seams) or (touched[a] and axis.name in opened))
        uneven |= bool(axis.seams) and not dynamics.diagonal
    powers: tuple[int, ...]
    powers = (2, 3, 4, 5) if uneven else (2, 4, 5, 6) if "fifth" in fluxes else (2, 4, 6, 8)
    if problem.inside or (np.array(touched) & noiseless).any():
        # Past h² the error is erratic: cells cut a curved wall, or paths graze one without noise.
        powers = (2,)
    if "upwind" in fluxes or (monotone and not dynamics.diagonal):
        powers = (1, 2, 3)
    return Scheme(tuple(fluxes), noiseless, reversible, powers)
