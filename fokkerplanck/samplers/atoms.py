"""Laws on finitely many points."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fokkerplanck.results.density import Density
from fokkerplanck.results.laws import is_scipy_law, law_support
from grids import Array, Box, real_array

MAX_SPINS = 20


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Atoms:
    """A law on finitely many points.

    Parameters
    ----------
    points
        Of shape (n, d), or (n,) on a line.
    weights
        One for each point, normalised for you. Equal by default.

    Examples
    --------
    >>> coin = Atoms([-1, 1], weights=[1, 3])
    >>> print(coin.mean(), coin.covariance())
    [0.5] [[0.75]]
    """

    points: Array
    log_weights: Array

    def __init__(self, points: Any, weights: Any = None) -> None:
        places = np.array(_finite(points, "points"))
        if places.ndim not in (1, 2) or not places.size:
            raise ValueError(f"points must have shape (n, d) or (n,), not {places.shape}")
        masses = np.ones(len(places)) if weights is None else _finite(weights, "weights")
        if masses.shape != (len(places),):
            raise ValueError(f"{len(places)} points need as many weights, not shape {masses.shape}")
        if masses.min() < 0 or not masses.any():
            raise ValueError(f"weights must not be negative or all 0; the least is {masses.min()}")
        with np.errstate(divide="ignore"):
            self._set(places.reshape(len(places), -1), np.log(masses))

    def _set(self, points: Array, logs: Array) -> None:
        logs = logs - logs.max()
        logs -= np.log(np.exp(logs).sum())
        points.flags.writeable = logs.flags.writeable = False
        vars(self).update(points=points, log_weights=logs)

    @property
    def weights(self) -> Array:
        return np.asarray(np.exp(self.log_weights))

    @cached_property
    def domain(self) -> Box:
        return Box.space(self.points.shape[1])

    def mean(self) -> Array:
        """The mean, of shape (d,)."""
        return np.asarray(self.weights @ self.points)

    def covariance(self) -> Array:
        """The covariance, of shape (d, d)."""
        offsets = self.points - self.mean()
        return np.asarray(offsets.T * self.weights @ offsets)

    def sample(self, n: int, *, seed: Any = None) -> Array:
        """Draws of shape (n, d)."""
        return np.random.default_rng(seed).choice(self.points, n, p=self.weights)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({len(self.points):,} points in {self.points.shape[1]}D)"


class Ising(Atoms):
    """Spins s ∈ {−1, 1}ⁿ with weights exp(Σᵢ<ⱼ Jᵢⱼ sᵢsⱼ + Σᵢ hᵢsᵢ), all enumerated.

    Parameters
    ----------
    couplings
        The symmetric matrix J, times the inverse temperature; at most 20 spins. Its diagonal
        plays no part.
    field
        h, likewise: one number, or one for each spin.

    Examples
    --------
    >>> pair = Ising([[0, 0.5], [0.5, 0]])
    >>> bool(np.isclose(pair.covariance()[0, 1], np.tanh(0.5)))
    True
    """

    def __init__(self, couplings: Any, field: Any = 0.0) -> None:
        matrix, push = _finite(couplings, "couplings"), _finite(field, "field")
        if matrix.ndim != 2 or not 0 < (n := len(matrix)) == matrix.shape[1]:
            raise ValueError(f"couplings must be a square matrix, not of shape {matrix.shape}")
        if n > MAX_SPINS:
            raise ValueError(f"{n} spins are too many to enumerate: the limit is {MAX_SPINS}")
        if np.abs(matrix - matrix.T).max() > 1e-6 * np.abs(matrix).max():
            raise ValueError("couplings must be symmetric; if J lists each pair once, pass J + J.T")
        if push.shape not in ((), (n,)):
            raise ValueError(f"field must be one number or {n}, not of shape {push.shape}")
        spins = 2.0 * np.indices((2,) * n, np.int8).reshape(n, -1).T - 1
        self._set(spins, ((spins @ matrix / 2 + push) * spins).sum(axis=1))


def read_target(law: Any) -> Density | Atoms:
    """The law that a sampler aims at, given survival."""
    if isinstance(law, Atoms):
        return law
    if isinstance(law, Density):
        if law.profile.atom:
            return Atoms([law.profile.atom])
        density = law.on_lattice().normalized()
        if density.grid.axes[0].curvature:
            raise ValueError("this sampler needs Cartesian axes, and the density is on a radius")
        return density
    if not is_scipy_law(law):
        raise TypeError(
            f"law must be a Density, a continuous scipy.stats law, Atoms or Ising; got {law!r:.80}."
            " For a function, pass Density(function, domain); for a Problem, stationary(problem)."
        )
    return Density(law, Box.space(len(law_support(law))))


def _finite(value: Any, name: str) -> Array:
    array = real_array(value, name)
    if not np.isfinite(array).all():
        raise ValueError(f"{name} must be finite; got {array[~np.isfinite(array)][0]}")
    return array
