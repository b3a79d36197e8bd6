"""A probability density, or what is left of one."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.problem import Coefficient, box_of
from fokkerplanck.refinement.ladder import Resolution
from fokkerplanck.results import integrals, quantiles, updates
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.fields import plain, read_points
from fokkerplanck.results.laws import is_scipy_law, read_law
from fokkerplanck.results.logarithms import log_density
from fokkerplanck.results.marginals import marginal
from fokkerplanck.results.profile import PointFunction, Profile
from fokkerplanck.results.snapshots import snapshot
from fokkerplanck.results.storable import Storable, dataset
from grids import Array, Box, Grid, axis_index, read_domain, real_array
from grids.fipy_meshes import from_fipy_order, to_fipy

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from xarray import Dataset


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Density(Storable):
    """A non-negative density with its error.

    Parameters
    ----------
    law
        A function of the coordinates or a frozen `scipy.stats` law, which is normalised; or,
        on a `Grid`, the values at the cell centres, which are kept as they are.
    domain
        A `Box`, a `Grid` or a FiPy mesh. On a mesh, flat values are in FiPy's order.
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

    _stored: Profile

    def __init__(
        self, law: Any, domain: Box | Grid, *, tol: float | None = None, time: float | None = None
    ) -> None:
        domain = read_domain(domain)
        box, moment = box_of(domain), None if time is None else _read_time(time)
        if box.moving:
            raise ValueError("a density needs walls that stay put. Freeze them with domain.at(t).")
        if isinstance(law, Density):
            raise TypeError("law is a Density already; to tabulate it anew, pass its .pdf")
        if hasattr(type(law), "cellVolumeAverage"):  # a FiPy variable, which is callable too
            law = law.value
        if not (callable(law) or is_scipy_law(law) or hasattr(law, "pmf")):
            profile = _from_values(law, domain)
        elif isinstance(domain, Grid):
            profile = _from_values(read_law(law, box, "the density").on_grid(domain), domain)
            profile = replace(profile, mass=1.0)
        else:
            with public_best():
                profile = read_law(law, box, "the density").tabulate(tol)[0]
        vars(self).update(_stored=replace(profile, time=moment))

    @classmethod
    def of(cls, profile: Profile) -> Density:
        density = cls.__new__(cls)
        vars(density).update(_stored=profile)
        return density

    @property
    def profile(self) -> Profile:
        """The data behind it. A function that has changed since gives way to the stored values."""
        stored = self._stored
        if stored.exact and stored.tails and not stored.tails.intact():
            vars(self).update(_stored=stored.tabulated())
        return self._stored

    @property
    def grid(self) -> Grid:
        """The cells: the user's, or the finest that the library used."""
        return self._stored.grid

    @property
    def values(self) -> Array:
        """The density at the cell centres, indexed in axis order."""
        return self._stored.values

    @property
    def cell_masses(self) -> Array:
        """The integral of the density over each cell."""
        return self._stored.cell_masses

    @property
    def domain(self) -> Box:
        return self._stored.domain

    @property
    def mass(self) -> float:
        return self._stored.mass

    @property
    def time(self) -> float | None:
        return self._stored.time

    @property
    def error(self) -> float | None:
        """A bound on the L¹ error; on a `Grid`, None unless it was asked for."""
        return self._stored.error

    @property
    def resolution(self) -> Resolution | None:
        return self._stored.resolution

    def pdf(self, *coordinates: Any) -> Any:
        """The density, good to `error` in L¹. For relative accuracy in a tail use `logpdf`."""
        return plain(self.profile.pdf(read_points(coordinates, self.domain)))

    def logpdf(self, *coordinates: Any) -> Any:
        """The log-density. Where stored values are too small to trust, it is solved for again."""
        return plain(log_density(self.profile, read_points(coordinates, self.domain)))

    def expect(self, f: Any, *, tol: float | None = None) -> Estimate:
        """∫ f p, with an error of at most `tol` × ∫ |f| p. It counts only the mass that is left."""
        return integrals.expect(self.profile, self._function(f, "f"), tol)

    def mean(self) -> Array:
        """The mean, of shape (d,), given survival."""
        law = self.profile.survivors()
        # About the peak, so that a narrow law far from 0 loses no digits.
        centre = law.peak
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
        with public_best(paired=True):
            law, evidence = updates.reweight(self.profile, function, tol)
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

        return plot_density(self.on_lattice(), ax)

    def on_lattice(self) -> Density:
        """The same or, if it is on an unstructured mesh, sampled on cells along the axes."""
        return Density.of(self.profile.on_lattice())

    def to_xarray(self) -> Dataset:
        """``density`` at the cell centres, with ``mass``, ``error`` and the cells' ``volume``."""
        numbers = {"mass": self.mass, "error": self.error}
        data = dataset(self.grid, {"density": self.values}, numbers)
        return data if self.time is None else data.assign_coords(time=self.time)

    def _state(self) -> dict[str, Any]:
        return {"profile": self.profile}

    @classmethod
    def _restore(cls, **state: Any) -> Density:
        return cls.of(**state)

    def to_fipy(self) -> Any:
        """A FiPy `CellVariable` of the cell means, on the user's mesh or on one like `grid`."""
        return to_fipy(self.grid, self.cell_masses)

    def _line(self, values: Any, name: str) -> Array:
        if self.domain.dimension > 1:
            raise ValueError(f"cdf and ppf need one axis: take .marginal({self.domain.names[0]!r})")
        array = real_array(values, name)
        if np.isnan(array).any():
            raise ValueError(f"{name} is NaN")
        return array

    def _function(self, value: Any, name: str) -> PointFunction:
        function = Coefficient(snapshot(value), name, self.domain).scalar()
        if function.temporal and self.time is None:
            raise ValueError(f"{name} takes t, but this density has no time")
        time = self.time or 0.0
        return lambda points: function(points, time, checked=False)

    def __repr__(self) -> str:
        parts = [repr(self.domain if self.resolution else self.grid), f"mass={self.mass:.6g}"]
        parts += [] if self.time is None else [f"time={self.time:g}"]
        parts += [] if self.error is None else [f"error={self.error:.2g}"]
        return f"Density({', '.join(parts)})"


@contextmanager
def public_best(paired: bool = False) -> Iterator[None]:
    """Turn the profile and evidence in an `AccuracyError` into what the call would return."""
    try:
        yield
    except AccuracyError as error:
        if isinstance(error.best, tuple) and isinstance(error.best[0], Profile):
            density = Density.of(error.best[0])
            error.best = (density, error.best[1]) if paired else density
        raise


def _read_time(time: Any) -> float:
    value = real_array(time, "time")
    if value.ndim or not np.isfinite(value):
        raise ValueError(f"time must be one finite number, not {time!r}")
    return float(value)


def _monomial(centre: Sequence[float], *axes: int) -> PointFunction:
    def function(points: Sequence[Array]) -> Array:
        first, *rest = (points[a] - centre[a] for a in axes)
        return np.broadcast_to(first * rest[0] if rest else first, np.broadcast(*points).shape)

    return function


def _from_values(values: Any, grid: Box | Grid) -> Profile:
    array = np.array(real_array(values, "the density"))
    if not isinstance(grid, Grid):
        raise TypeError("values need the Grid that they sit on; on a Box, pass a function")
    array = from_fipy_order(grid, array)
    if array.shape != grid.shape:
        raise ValueError(f"the values have shape {array.shape}, but the grid has {grid.shape}")
    if not (np.isfinite(array).all() and array.min() >= 0):
        raise ValueError(f"a density must be finite and not negative; the least is {array.min()}")
    if not array.any():
        raise ValueError("the density is zero at every cell centre, or lies outside the grid")
    return Profile(grid, array, grid.box, float((array * grid.volumes).sum()), None)
