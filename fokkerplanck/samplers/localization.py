"""Eldan's stochastic localization."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from fokkerplanck.particles.simulation import read_particles, read_seed
from fokkerplanck.problem import Box, Coefficient, read_times
from fokkerplanck.progress import progress
from fokkerplanck.results.density import Density
from fokkerplanck.results.profile import Profile
from fokkerplanck.samplers.atoms import Atoms, read_target
from fokkerplanck.samplers.steps import Mean, follow, schedule
from fokkerplanck.samplers.tilts import AtomTilts, DensityTilts, tilts_of
from grids import Array
from grids.overlaps import subdivided

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Localization:
    """Paths of μₜ(x) ∝ exp(yₜ·x − t‖x‖²/2) μ(x).

    Attributes
    ----------
    times
        In the order given.
    observations
        yₜ, of shape (times, paths, d).
    """

    times: Array
    observations: Array
    _tilts: AtomTilts | DensityTilts
    _tol: float | None
    _own_means: Array | None

    @cached_property
    def _moments(self) -> tuple[Array, Array, float]:
        found = []
        with progress("tilting") as report:
            for y, t in zip(self.observations, self.times.tolist(), strict=True):
                found.append(self._tilts.moments(y, t, self._tol))
                report(len(found) / len(self.times))
        means, covariances, errors = zip(*found, strict=True)
        return np.array(means), np.array(covariances), max(errors)

    @property
    def means(self) -> Array:
        """aₜ, of shape (times, paths, d): by the user's function, if one was given."""
        return self.exact_means if self._own_means is None else self._own_means

    @property
    def exact_means(self) -> Array:
        """The means of μₜ, whatever drove the paths."""
        return self._moments[0]

    @property
    def covariances(self) -> Array:
        """Of μₜ, with shape (times, paths, d, d)."""
        return self._moments[1]

    @property
    def error(self) -> float | None:
        """Of the exact means and covariances, in units of the standard deviations of μₜ.

        It is the largest error of quadrature, plus what the law's own error does to a typical
        path. For a density on a `Grid` it is None.
        """
        law = self._tilts.law
        return self._moments[2] if isinstance(law, Atoms) or law.resolution else None

    def density(self, index: int, path: int) -> Density | Atoms:
        """μₜ of one path at ``times[index]``."""
        return self._tilts.law_at(self.observations[index, path], float(self.times[index]))

    def plot(self, ax: Axes | None = None) -> Axes:
        """The first coordinate of the means of some paths, against time."""
        from fokkerplanck.plots.localization import plot_means

        return plot_means(self.times, self.means, self._tilts.law.domain.names[0], ax)

    def __repr__(self) -> str:
        count, paths, d = self.observations.shape
        return f"Localization({paths:,} paths in {d}D, {count} times to t={self.times.max():g})"


def localize(
    law: Any,
    times: Any,
    *,
    paths: int,
    seed: Any = None,
    method: str | None = None,
    mean: Any = None,
    steps: int | None = None,
    tol: float | None = None,
) -> Localization:
    """Eldan's process: dy = aₜ dt + dW, where aₜ is the mean of μₜ ∝ exp(y·x − t‖x‖²/2) μ.

    Parameters
    ----------
    law
        μ: a `Density`, a frozen `scipy.stats` law, `Atoms` or `Ising`.
    times
        From 0 on, in any order. μₜ is about 1/√t wide at most.
    method
        ``"exact"`` draws X from μ and sets y = tX + W, with no time steps. ``"sde"`` steps the
        equation. The default is the first, unless `mean` is given.
    mean
        A function of the components of y, and of `t`, to use in place of the exact mean.
    steps
        Of the SDE. By default, enough for a bias below the statistical error.
    tol
        The error of quadrature allowed in the means and covariances, relative to μₜ's spread.

    Examples
    --------
    >>> from scipy import stats
    >>> process = localize(stats.norm(0, 2), [0.75, 1e6], paths=100, seed=0)
    >>> process.means.shape, process.covariances[0, 0].round(6)
    ((2, 100, 1), array([[1.]]))
    """
    method = method or ("exact" if mean is None else "sde")
    if method not in ("exact", "sde"):
        raise ValueError(f"unknown method {method!r}; use 'exact' or 'sde'")
    if method == "exact" and not (mean is None and steps is None):
        raise ValueError("mean= and steps= belong to method='sde'")
    asked, law, rng = read_times(times, 0.0)[0], read_target(law), read_seed(seed)
    d, tilts = law.domain.dimension, tilts_of(law)
    count = read_particles(paths, len(asked), d * (d + 2))
    stops, rows = np.unique(np.append(0.0, asked), return_inverse=True)
    own, y = None, np.zeros((len(stops), count, d))
    if method == "exact":
        y[1:] = rng.standard_normal(y[1:].shape) * np.sqrt(np.diff(stops))[:, None, None]
        y = y.cumsum(axis=0) + stops[:, None, None] * draws(law, count, rng)
    else:
        drift = tilts.means if mean is None else _read_mean(mean, d)
        grid = schedule(stops, knee(draws(law, max(count, 1000), rng)), count, steps)
        y = np.array([value for t, value, _ in follow(drift, y[0], grid, rng) if t in stops])
        if mean is not None:
            own = np.array(list(map(drift, y[rows[1:]], asked)))
    process = Localization(asked, y[rows[1:]], tilts, tol, own)
    process.means  # noqa: B018 - what cannot be answered raises here, and not on first use
    return process


def draws(law: Density | Atoms, count: int, rng: np.random.Generator) -> Array:
    """Draws from the law's `pdf`, which on a user's cells is not flat within each."""
    if isinstance(law, Density) and not law.resolution:
        cells = subdivided(law.grid, law.grid)
        law = Density.of(Profile(cells, law.pdf(*cells.points), law.domain, 1.0, None))
    return law.sample(count, seed=rng)


def knee(points: Array) -> float:
    """The time until which no tilt tells these draws of a law apart."""
    return 1 / (float(((points - points.mean(axis=0)) ** 2).sum(axis=1).max()) or 1.0)


def _read_mean(mean: Any, d: int) -> Mean:
    names = [f"y{a + 1}" for a in range(d)]
    function = Coefficient(mean, "mean", Box(dict.fromkeys(names, (-np.inf, np.inf)))).vector(d)
    return lambda y, t: np.broadcast_to(function(y.T, t).T, y.shape)
