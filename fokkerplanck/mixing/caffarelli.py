"""Caffarelli's theorem: a law more log-concave than a Gaussian is a contraction of it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fokkerplanck.distances.integrands import slopes
from fokkerplanck.distances.maps import line_cells
from fokkerplanck.distances.measures import NATIVE, Measure
from fokkerplanck.distances.overlap import InfiniteError
from fokkerplanck.distances.pairs import accepted, support
from fokkerplanck.distances.plans import Plan, Planner
from fokkerplanck.errors import AccuracyError
from fokkerplanck.mixing.deviations import law_of
from fokkerplanck.mixing.hypotheses import Hypothesis, curved
from fokkerplanck.problem import Problem
from fokkerplanck.results.density import Density
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.profile import Profile
from fokkerplanck.results.reports import Table, Tabular
from fokkerplanck.spectral.measures import read_measure
from grids import Array
from grids.interpolation import interpolate

_BALL = 3.0  # above 1D, the radius within which the map is examined


@dataclass(frozen=True, eq=False, repr=False)
class Contraction(Tabular):
    """The Brenier map from the standard Gaussian, against Caffarelli's bound.

    Attributes
    ----------
    lipschitz
        The largest stretch of the map over |z| ≤ `radius`.
    curvature
        The largest κ with ∇²(−log π) ⪰ κ.
    bound
        1/√κ; None if it does not apply, and `reason` says why.
    """

    lipschitz: Estimate
    radius: float
    curvature: Estimate | None
    bound: float | None
    reason: str

    def tables(self) -> Sequence[Table]:
        notes = [f"1/√κ: left out, as {self.reason}"] * bool(self.reason)
        notes += [f"The stretch is the largest over |z| ≤ {self.radius:g}."] * (
            self.radius < math.inf
        )
        row = self.lipschitz, self.bound, self.curvature
        return [Table(["Lipschitz constant", "1/√κ", "κ"], [row], "", notes)]

    def __repr__(self) -> str:
        bound = "" if self.bound is None else f", bound={self.bound:.6g}"
        return f"Contraction(lipschitz={self.lipschitz!r}{bound})"


def contraction(p: Any) -> Contraction:
    """The Lipschitz constant of the Brenier map from the standard Gaussian to π, against 1/√κ.

    Parameters
    ----------
    p
        A `Problem`, for its stationary law, a `Density`, a frozen `scipy.stats` law, or a list
        with one for each axis. In 1D and for such a list, the constant is that over all space,
        and may be `inf`. Otherwise it is that over the ball of radius 3.

    Examples
    --------
    >>> from scipy import stats
    >>> found = contraction(stats.truncnorm(-1, 1))
    >>> round(found.lipschitz, 5), round(found.bound, 5)
    (0.68269, 1.0)
    """
    law = law_of(p)
    if law.domain.periodic or law.atom:
        raise ValueError("a Gaussian can be mapped to a density on ℝᵈ only, with no periodic axis")
    radius = math.inf
    with np.errstate(all="ignore"):
        if isinstance(p, list | tuple) and len(p) == law.grid.dimension:
            lipschitz = max(_on_line(law_of(part)) for part in p)
        elif law.grid.dimension == 1:
            lipschitz, radius = (_on_line(law), radius) if law.exact else _in_ball(law)
        else:
            lipschitz, radius = _in_ball(law)
    try:
        bare = read_measure(Density.of(law) if isinstance(p, Problem) else p, None, smooth=True)
        kappa = curved(bare.problem, "κ")
    except (AccuracyError, ValueError) as error:
        kappa = Hypothesis(None, f"κ is not known: {error}")
    bound = None if kappa.reason else kappa.safe**-0.5
    return Contraction(lipschitz, radius, kappa.constant, bound, kappa.reason)


def _stretches(measure: Measure, share: float) -> tuple[Array, Array]:
    """In 1D: places z, and T′ = φ(z)/π(T(z)) there."""
    from scipy.special import ndtri

    cells = line_cells(measure, share)
    densities = cells.masses / cells.grid.volumes
    # Within a cell the density is exponential, which shows in a steep tail.
    rises = np.nan_to_num(np.gradient(np.log(densities)), posinf=0, neginf=0)
    rises *= np.abs(rises) < 0.2
    masses, sides = cells.masses * (1 + rises**2 / 24), []
    for side, step in enumerate((1, -1)):
        sides.append(np.cumsum(masses[::step])[::step] - masses * (1 / 2 + step * rises / 8))
        # Next to a cut the mass beyond it is missed, and next to a wall the cells are too long.
        missed = (
            (1e10 if measure.profile.exact else 1e5)
            * masses[-side]
            * measure.profile.is_cut(0, side)
        )
        densities = np.where(
            sides[-1] > np.maximum(15 * masses, missed + 1e-250), densities, np.nan
        )
    z = np.where(sides[0] < sides[1], ndtri(sides[0]), -ndtri(sides[1]))
    stretches = np.exp(-(z**2) / 2) / math.sqrt(2 * math.pi) * masses.sum() / densities
    kept = ~np.isnan(stretches)
    return z[kept], stretches[kept]


def _on_line(law: Profile) -> Estimate:
    """The larger of the stretch on the cells and its limits in the tails."""
    limits = [
        _in_the_tail(law, side) for side in (0, 1) if math.isinf(support(law).bounds[0][side])
    ]
    if math.inf in limits:
        return Estimate(math.inf, 0.0)
    measure = Measure.of(law).far_reaching()
    fine, rough = (float(_stretches(measure, share)[1].max()) for share in (1, 0.41))
    if fine == math.inf:
        return Estimate(fine, 0.0)
    found = max([Estimate(fine, 3 * abs(fine - rough) + 1e-7 * fine), *limits])
    highest = max(one + (one.error or 0.0) for one in (found, *limits))
    cause = "the density all but vanishes somewhere, or its tails do not settle"
    return accepted("contraction", Estimate(found, highest - found), None, 0.0, 0.0, cause)


def _in_the_tail(law: Profile, side: int) -> Estimate:
    """The limit of dx/dz, where z² tends to −2 log π."""
    assert law.exact
    width = float(np.abs(law.grid.centres[0] - law.peak[0]) @ law.cell_masses)
    reach = width * 2.0 ** np.arange(0, 40, 0.25)
    logs = law.exact([law.peak[0] + (2 * side - 1) * reach])
    depths = math.log(law.values.max()) - logs
    kept = (depths > 3) & (depths < np.inf) & (np.abs(logs + 725) > 25)
    rises = np.diff(reach[kept]) / np.diff(np.sqrt(2 * depths[kept]))
    if len(rises) < 5:
        return Estimate(0.0, 0.0)
    last, before = rises[-1], rises[-5]
    # A function that underflows is cut off before its slope has had room to settle.
    if last > (1.001 if kept[-1] else 1.05) * before:
        return Estimate(math.inf, 0.0)
    return (
        Estimate(last, 2 * max(last - before, 0) + 1e-8 * last)
        if last > 0.95 * before
        else Estimate(0.0, 0.0)
    )


def _in_ball(law: Profile) -> tuple[Estimate, float]:
    """The largest eigenvalue of ∇T within the ball, and the radius of that."""
    from scipy import stats

    d = law.grid.dimension
    try:
        measure = Measure.of(law)
    except InfiniteError:
        return Estimate(math.inf, 0.0), math.inf
    if d == 1:
        pair = (_stretches(measure, share) for share in (1, 0.41))
        fine, rough = (float(stretch[np.abs(z) <= _BALL].max()) for z, stretch in pair)
        error = law.error and 3 * abs(fine - rough) + 1e3 * law.error * fine
        return Estimate(fine, error), _BALL
    normal = law_of([stats.norm()] * d)
    planner = Planner(
        Measure.of(normal), measure, 1e-10, float(measure.cells(NATIVE).deviations.max()) ** 2, 2
    )
    found = [
        _largest_stretch(planner(level)) for level in ((11, 16, 23, 32) if d == 2 else (8, 11, 16))
    ]
    error = 2 * abs(found[-1] - found[-2]) + abs(found[-2] - found[-3]) / 2 + 1e-6 * found[-1]
    return Estimate(found[-1], None if law.error is None else error), _BALL


def _largest_stretch(plan: Plan) -> float:
    """On the same points at every level: a lattice in the ball, and its shadow on the sphere."""
    grid, d = plan.cells.grid, plan.cells.grid.dimension
    points = np.reshape(
        np.meshgrid(*[np.linspace(-_BALL, _BALL, 81 if d == 2 else 21)] * d), (d, -1)
    )
    points *= np.minimum(_BALL / np.linalg.norm(points, axis=0), 1)
    steps = [np.array(1e-3)] * d
    rows = [
        slopes(partial(interpolate, move, grid), list(points), steps) for move in plan.fields()[:-1]
    ]
    return 1 + float(np.linalg.eigvalsh(np.transpose(rows, (2, 0, 1))).max())
