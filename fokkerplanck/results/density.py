"""A probability density, or what is left of one."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fokkerplanck.problem import Coefficient, box_of
from fokkerplanck.refinement.ladder import Resolution
from fokkerplanck.results import integrals, quantiles
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.fields import plain, read_points
from fokkerplanck.results.laws import is_scipy_law, read_law
from fokkerplanck.results.marginals import marginal
from fokkerplanck.results.profile import PointFunction, Profile
from grids import Array, Box, Grid, axis_index, real_array

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TRUSTED = 1e-4  # the relative error below which stored values serve for a logarithm


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Density:
    """A non-negative density with its error.

    Parameters
    ----------
    law
        A function of the coordinates or a frozen `scipy.stats` law, which is normalised; or,
        on a `Grid`, the values at the cell centres, which are kept as they are.
    domain
        A `Box` or a `Grid`.
    tol
        The L¹ error allowed on a `Box`.
    time
        The time at which a run from this density begins.

    Examples
    --------
    >>> bell = Density(lambda x: np.exp(-((x - 3) ** 2) / 8), Box.space(1))
    >>> print(bell.mean().round(6), bell.covariance().round(6), round(bell.cdf(3), 6))
    [3.] [[4.]] 0.5
    """

    profile: Profile

    def __init__(
        self, law: Any, domain: Box | Grid, *, tol: float | None = None, time: float | None = None
    ) -> None:
        box = box_of(domain)
        if isinstance(law, Density):
            law = law.pdf
        if not (callable(law) or is_scipy_law(law)):
            profile = _from_values(law, domain)
        elif isinstance(domain, Grid):
            profile = _from_values(read_law(law, box, "the density").on_grid(domain), domain)
            profile = replace(profile, mass=1.0)
        else:
            profile = read_law(law, box, "the density").tabulate(tol)[0]
        vars(self).update(profile=replace(profile, time=None if time is None else float(time)))

    @classmethod
    def of(cls, profile: Profile) -> Density:
        density = cls.__new__(cls)
        vars(density).update(profile=profile)
        return density

    @property
    def grid(self) -> Grid:
        """The cells: the user's, or the finest that the library used."""
        return self.profile.grid

    @property
    def values(self) -> Array:
        """The density at the cell centres, indexed in axis order."""
        return self.profile.values

    @property
    def cell_masses(self) -> Array:
        """The integral of the density over each cell."""
        return self.profile.cell_masses

    @property
    def domain(self) -> Box:
        return self.profile.domain

    @property
    def mass(self) -> float:
        return self.profile.mass

    @property
    def time(self) -> float | None:
        return self.profile.time

    @property
    def error(self) -> float | None:
        """A bound on the L¹ error; on a `Grid`, None unless it was asked for."""
        return self.profile.error

    @property
    def resolution(self) -> Resolution | None:
        return self.profile.resolution

    def pdf(self, *coordinates: Any) -> Any:
        """The density, good to `error` in L¹. For relative accuracy in a tail use `logpdf`."""
        return plain(self.profile.pdf(read_points(coordinates, self.domain)))

    def logpdf(self, *coordinates: Any) -> Any:
        """The log-density. Where stored values are too small to trust, it is solved for again."""
        profile, points = self.profile, read_points(coordinates, self.domain)
        if profile.exact:
            return plain(profile.exact(points))
        values = profile.pdf(points)
        with np.errstate(divide="ignore"):
            logs = np.array(np.log(values))
        if profile.atom or not (profile.layout or profile.noise):
            return plain(logs)
        doubt = (
            profile.doubt if profile.layout else profile.noise / self.grid.size / self.grid.volumes
        )
        floor = 1e3 * profile.leak / self.grid.size / self.grid.volumes
        trusted = max(_TRUSTED, 10 * (self.error or 0) / max(self.mass, 1e-300))
        far = ~(profile.on_cells(doubt + floor * trusted, points) < min(trusted, 1e-2) * values)
        if (far := far & self.domain.encloses(points)).any():
            logs[far] = profile.into_tails("logpdf there").log_density([x[far] for x in points])
        return plain(logs)

    def expect(self, f: Any, *, tol: float | None = None) -> Estimate:
        """∫ f p, with an error of at most `tol` × ∫ |f| p. It counts only the mass that is left."""
        return integrals.expect(self.profile, self._function(f, "f"), tol)

    def mean(self) -> Array:
        """The mean, of shape (d,), given survival."""
        law = self.profile.survivors()
        peak = np.unravel_index(law.cell_masses.argmax(), self.grid.shape)
        # About the peak, so that a narrow law far from 0 loses no digits.
        centre = [x[i] for x, i in zip(self.grid.centres, peak, strict=True)]
        offsets = [_monomial(centre, a) for a in range(len(centre))]
        return np.asarray(centre + integrals.moments(law, offsets))

    def covariance(self) -> Array:
        """The covariance, of shape (d, d), given survival."""
        mean = self.mean().tolist()
        pairs = list(itertools.combinations_with_replacement(range(len(mean)), 2))
        found = integrals.moments(self.profile.survivors(), [_monomial(mean, *p) for p in pairs])
        matrix, (rows, columns) = np.empty((len(mean), len(mean))), np.transpose(pairs)
        matrix[rows, columns] = matrix[columns, rows] = found
        return matrix

    def marginal(self, *names: str) -> Density:
        """The density of the named axes."""
        kept = [axis_index(self.domain.names, name) for name in names]
        if not kept or len(set(kept)) < len(kept):
            raise ValueError(f"name each axis to keep once, from {self.domain.names}")
        return Density.of(marginal(self.profile, kept))

    def normalized(self) -> Density:
        """The law given survival: the same shape, with mass 1."""
        return Density.of(self.profile.survivors())

    def reweight(self, log_weight: Any, *, tol: float | None = None) -> tuple[Density, Estimate]:
        """Bayes's rule: the law ∝ p exp(`log_weight`), and the log of that product's integral."""
        function = self._function(log_weight, "log_weight")
        if np.isnan(function(self.grid.points)).any():
            raise ValueError("log_weight is nan on part of the domain; use -inf for a weight of 0")
        law, evidence = integrals.reweight(self.profile, function, tol)
        return Density.of(law), evidence

    def sample(self, n: int, *, seed: Any = None) -> Array:
        """Draws of shape (n, d), given survival."""
        if not isinstance(n, int | np.integer) or not 0 <= n <= 1e9 / self.domain.dimension:
            raise ValueError(f"n must be a whole number of draws, at most 1e9 values; got {n!r}")
        return quantiles.sample(self.profile.survivors(), int(n), np.random.default_rng(seed))

    def cdf(self, x: Any) -> Any:
        """In 1D, the mass at or below `x`, to within `error`."""
        points = self._line(x, "x")
        return plain(quantiles.cdf(self.profile, points.ravel()).reshape(points.shape))

    def ppf(self, q: Any) -> Any:
        """In 1D, the quantiles given survival."""
        shares = self._line(q, "q")
        if ((shares < 0) | (shares > 1)).any():
            raise ValueError(f"q must lie between 0 and 1; got {q!r:.80}")
        return plain(quantiles.ppf(self.profile.survivors(), shares.ravel()).reshape(shares.shape))

    def plot(self, ax: Axes | None = None) -> Axes:
        """A curve in 1D, a colour map in 2D, and the marginals above that."""
        from fokkerplanck.plots.densities import plot_density

        return plot_density(self, ax)

    def _line(self, values: Any, name: str) -> Array:
        if self.domain.dimension > 1:
            raise ValueError(f"cdf and ppf need one axis: take .marginal({self.domain.names[0]!r})")
        array = real_array(values, name)
        if np.isnan(array).any():
            raise ValueError(f"{name} is NaN")
        return array

    def _function(self, value: Any, name: str) -> PointFunction:
        function = Coefficient(value, name, self.domain).scalar()
        if function.temporal and self.time is None:
            raise ValueError(f"{name} takes t, but this density has no time")
        return lambda points: function(points, self.time or 0.0, checked=False)

    def __repr__(self) -> str:
        parts = [repr(self.domain if self.resolution else self.grid), f"mass={self.mass:.6g}"]
        parts += [] if self.time is None else [f"time={self.time:g}"]
        parts += [] if self.error is None else [f"error={self.error:.2g}"]
        return f"Density({', '.join(parts)})"


def _monomial(centre: Sequence[float], *axes: int) -> PointFunction:
    def function(points: Sequence[Array]) -> Array:
        first, *rest = (points[a] - centre[a] for a in axes)
        return np.asarray(first * rest[0] if rest else first)

    return function


def _from_values(values: Any, grid: Box | Grid) -> Profile:
    array = np.array(real_array(values, "the density"))
    if not isinstance(grid, Grid):
        raise TypeError("values need the Grid that they sit on; on a Box, pass a function")
    if array.shape != grid.shape:
        raise ValueError(f"the values have shape {array.shape}, but the grid has {grid.shape}")
    if not (np.isfinite(array).all() and array.min() >= 0):
        raise ValueError(f"a density must be finite and not negative; the least is {array.min()}")
    if not array.any():
        raise ValueError("the density is zero at every cell centre, or lies outside the grid")
    return Profile(grid, array, grid.box, float((array * grid.volumes).sum()), None)
