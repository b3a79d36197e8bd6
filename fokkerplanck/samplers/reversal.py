"""Reverse diffusion.

Under dX = −X ds + √2 dB the law at time s is that of e⁻ˢX₀ + √(1 − e⁻²ˢ) Z. With t = 1/(e²ˢ − 1),
y = t eˢ X is then tX₀ + Wₜ: the reverse SDE is stochastic localization on another clock, and
Tweedie's formula a = eˢ(X + (1 − e⁻²ˢ) ∇log pₛ) turns a score into its drift.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fokkerplanck.particles.ensemble import Ensemble
from fokkerplanck.particles.simulation import read_particles, read_seed
from fokkerplanck.problem import Coefficient, read_times
from fokkerplanck.results.density import Density
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.samplers.atoms import Atoms, read_target
from fokkerplanck.samplers.localization import draws, knee
from fokkerplanck.samplers.steps import Mean, follow, schedule
from fokkerplanck.samplers.tilts import tilts_of
from grids import Array

_FORGOTTEN = 1e-4  # what is left of the farthest draw at the horizon, beside noise of size 1
_RISK = 1e-3  # the chance that the distance is off by more than its error


@dataclass(frozen=True, repr=False, eq=False)
class Reversal(Ensemble):
    """An `Ensemble` that runs from noise to a law. Its `times` count from the horizon.

    Attributes
    ----------
    noise_times
        The time of the forward process at each of `times`: from the horizon down to 0.
    distance
        How far the last positions are from the law: the largest gap between distribution
        functions, along any axis or any diagonal of two. Its error is statistical, at 99.9%.
    """

    noise_times: Array = field(kw_only=True)
    distance: Estimate = field(kw_only=True)

    def __repr__(self) -> str:
        _, count, d = self.positions.shape
        return f"Reversal({count:,} particles in {d}D, distance={self.distance!r})"


def reverse_diffusion(
    law: Any,
    *,
    particles: int,
    seed: Any = None,
    method: str = "sde",
    score: Any = None,
    horizon: float | None = None,
    noise_times: Any = (1, 0.3, 0.1),
    steps: int | None = None,
) -> Reversal:
    """Sample a law by reversing dX = −X dt + √2 dB, from the standard Gaussian.

    Parameters
    ----------
    law
        A `Density`, a frozen `scipy.stats` law, `Atoms` or `Ising`.
    method
        ``"sde"`` follows dX = (X + 2∇log p) dτ + √2 dB, and ``"ode"`` the probability flow
        dX = (X + ∇log p) dτ, where τ = `horizon` − t.
    score
        A function of the coordinates and of the forward time `t`, to use for the exact ∇log pₜ.
    horizon
        The forward time to start from. By default, long enough to forget the law.
    noise_times
        Forward times at which to record the positions, besides the horizon and 0.
    steps
        By default, enough for a bias below the statistical error.

    Examples
    --------
    >>> from scipy import stats
    >>> run = reverse_diffusion(stats.gamma(3), particles=2000, seed=0)
    >>> round(run.positions[-1].mean()), run.distance < run.distance.error
    (3, True)
    """
    if method not in ("sde", "ode"):
        raise ValueError(f"unknown method {method!r}; use 'sde' or 'ode'")
    law, rng = read_target(law), read_seed(seed)
    kept = read_times(np.append(noise_times, 0), 0.0)[0]
    names = law.domain.names
    count = read_particles(particles, len(kept) + 1, len(names))
    truth = draws(law, max(2 * count, 20_000), rng)
    if horizon is None:
        horizon = math.log(max(np.abs(truth).max(), 1) / _FORGOTTEN)
    elif not 0 < horizon < 300:
        raise ValueError(f"horizon must be a time between 0 and 300, not {horizon!r}")
    kept = np.append(horizon, np.unique(kept[kept < horizon])[::-1])
    stops = 1 / np.expm1(2 * kept[:-1])
    stops = np.append(stops, max(_finest(law, truth, count) ** -2, 2 * stops[-1]))
    mean = tilts_of(law).means if score is None else _read_score(score, law)
    # An exact mean stands still while the noise hides the law; a user's may do anything.
    grid = schedule(stops, knee(truth) / 10 if score is None else 0.0, count, steps)
    y = math.sqrt(grid[0] * (1 + grid[0])) * rng.standard_normal((count, len(names)))
    path = follow(mean, y, grid, rng if method == "sde" else None)
    ys = np.array([y for t, y, _ in path if t in stops])
    positions = ys / np.sqrt(stops * (1 + stops))[:, None, None]
    # The last of the noise goes in one step, which also keeps the samples inside any walls.
    positions[-1] = mean(ys[-1], stops[-1])
    if isinstance(law, Atoms):
        from scipy.spatial import KDTree

        points = law.points[law.weights > 0]
        positions[-1] = points[KDTree(points).query(positions[-1])[1]]
    return Reversal(
        horizon - kept,
        positions,
        np.full(count, np.inf),
        np.full(count, -1),
        (),
        float(-np.diff(np.log1p(1 / grid)).min() / 2),
        names,
        False,
        noise_times=kept,
        distance=_distance(positions[-1], truth),
    )


def _read_score(score: Any, law: Density | Atoms) -> Mean:
    function = Coefficient(score, "score", law.domain).vector(law.domain.dimension)

    def mean(y: Array, t: float) -> Array:
        scale = math.sqrt(t * (1 + t))
        return np.asarray(y / t + function(y.T / scale, math.log1p(1 / t) / 2).T / scale)

    return mean


def _finest(law: Density | Atoms, points: Array, count: int) -> float:
    """A width of noise so small that `count` samples cannot tell whether it was removed."""
    if isinstance(law, Atoms):
        gaps = np.diff(np.sort(law.points, axis=0), axis=0)
        return float(gaps[gaps > 0].min(initial=np.abs(law.points).max() or 1.0)) / 12
    principal = np.linalg.eigh(np.atleast_2d(np.cov(points.T)))[1]
    lines = np.sort(np.hstack([points, points @ principal]), axis=0)
    lag = max(int(len(points) / math.sqrt(max(count, 1000))), 1)
    gaps = lines[lag:] - lines[:-lag]
    return float(gaps[gaps > 0].min())


def _distance(samples: Array, truth: Array) -> Estimate:
    """Kolmogorov's distance from exact draws, with the Dvoretzky–Kiefer–Wolfowitz bound."""
    spread = truth.std(axis=0)
    units = np.diag(1 / np.where(spread > 0, spread, 1))
    pairs = itertools.combinations(units, 2)
    directions = [*units, *(a + sign * b for a, b in pairs for sign in (1, -1))]
    worst = 0.0
    for direction in directions:
        ours, theirs = np.sort(samples @ direction), np.sort(truth @ direction)
        both = np.concatenate([ours, theirs])
        first, second = (np.searchsorted(x, both, "right") / len(x) for x in (ours, theirs))
        worst = max(worst, float(np.abs(first - second).max()))
    sizes = len(samples) ** -0.5 + len(truth) ** -0.5
    return Estimate(worst, math.sqrt(math.log(4 * len(directions) / _RISK) / 2) * sizes)
