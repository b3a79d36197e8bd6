"""Any model as the Itô equation dX = μ dt + σ dB.

This repeats on purpose what the grid solver derives for itself: a mistake in code that both
shared would pass the cross-check.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from fokkerplanck.particles.calculus import Calculus, diagonal, elementwise, root, times
from fokkerplanck.problem import SDE, Coefficient, Kramers, Langevin, Problem
from grids import Array, Box

# From (equation, x, t, dt, standard normals) to the displacements by drift and by noise.
Move = Callable[["Equation", Array, Any, Any, Array], tuple[Array, Array]]


def interior(box: Box) -> tuple[Array, Array]:
    """The bounds moved inward by a rounding error, since a coefficient may be singular on them."""
    lower, upper = np.array(box.bounds).T
    inward = [
        np.where(np.isfinite(bound), 4e-16 * np.abs(bound) + 1e-100, 0) for bound in (lower, upper)
    ]
    return lower + inward[0], upper - inward[1]


class Equation:
    """μ, σ and D at points (d, n).

    Attributes
    ----------
    sources
        The number m of independent Brownian motions.
    """

    def __init__(
        self, problem: Problem, calculus: Calculus, gradient: Coefficient | None = None
    ) -> None:
        """`gradient` is the user's own, of the potential."""
        self.problem, self.model, self.calculus = problem, problem.model, calculus
        self.given = problem.dynamics.coefficients | ({"gradient": gradient} if gradient else {})
        self.dimension = self.sources = problem.box.dimension
        if isinstance(self.model, Kramers):
            self.sources //= 2
        elif "noise" in self.given and len(self.given["noise"].shape) == 2:
            self.sources = self.given["noise"].shape[1]

    def step(self, move: Move, x: Array, t: Any, dt: Any, normals: Array) -> tuple[Array, Array]:
        return move(self, x, t, dt, normals)

    def killing(self, x: Array, t: Any) -> Array:
        assert self.problem.killing
        return self.calculus.evaluate(self.problem.killing, x, t)

    def drift(self, x: Array, t: Any, dt: Any) -> Array:
        """μ, with derivatives that are good over a step `dt`."""
        if isinstance(self.model, Kramers):
            velocity = x[self.sources :]
            drag = self.tensor("friction", x, t) * velocity
            return np.concatenate([velocity, self.acceleration(x, t, dt) - drag])
        if isinstance(self.model, Langevin):
            return self._overdamped_drift(x, t, dt)
        drift = self.value("drift", x, t)
        if self.model.convention == "stratonovich" and self.problem.dynamics.varying:
            return np.asarray(drift + self.noise_induced_drift(x, t, dt))
        return drift

    def noise(self, x: Array, t: Any) -> Array:
        """σ: a matrix (d, m, n), or a diagonal (m, n) that acts on the last m axes."""
        if "noise" not in self.given:
            return root(2 * self.diffusion(x, t)[-self.sources :])
        noise = self.tensor("noise", x, t)
        mixing = getattr(self.problem.dynamics, "mixing", None)
        if mixing is None:
            return noise
        if noise.ndim == 2:
            return np.asarray(noise[:, None] * mixing[..., None])
        return np.stack([mixing.T @ row for row in noise])

    def kick(self, x: Array, t: Any, increments: Array) -> Array:
        """σ times the increments (m, n) of the Brownian motions."""
        return self._padded(times(self.noise(x, t), increments))

    def diffusion(self, x: Array, t: Any) -> Array:
        """D: a diagonal (d, n) or a matrix (d, d, n)."""
        if "diffusion" in self.given:
            return self.tensor("diffusion", x, t)
        if isinstance(self.model, SDE):
            noise = self.noise(x, t)
            if noise.ndim == 2:
                return np.asarray(noise * noise / 2)
            return np.stack([times(noise, row) / 2 for row in noise])
        temperature = self.value("temperature", x, t)
        if isinstance(self.model, Langevin):
            return np.asarray(temperature * self.tensor("mobility", x, t))
        friction, mass = self.tensor("friction", x, t), self.tensor("mass", x, t)
        return self._padded(temperature / mass * friction)

    def spread(self, x: Array, t: Any, dt: Any) -> Array:
        """The standard deviation of a step along each axis."""
        return elementwise(np.sqrt, 2 * dt * diagonal(self.diffusion(x, t)))

    def acceleration(self, x: Array, t: Any, dt: Any) -> Array:
        """−∇V/m, for `Kramers`."""
        mass = self.tensor("mass", x, t)
        slopes = self._gradient(
            x[: self.sources], t, lambda: dt * np.sqrt(self.value("temperature", x, t) / mass)
        )
        return np.asarray(slopes * (-1 / mass))

    def wrapped(self, x: Array) -> Array:
        """With the periodic coordinates in their range."""
        x, box = x.copy(), self.problem.box
        for axis in map(box.names.index, box.periodic):
            lower, upper = box.bounds[axis]
            x[axis] = lower + (x[axis] - lower) % (upper - lower)
        return x

    def held(self, y: Array, t: Any, fallback: Array) -> Array:
        """Trial points kept in the domain, beyond which a coefficient need not be defined."""
        y = self.wrapped(y)
        for bounds, limit in zip(interior(self.problem.box), (np.maximum, np.minimum), strict=True):
            for axis in np.flatnonzero(np.isfinite(bounds)):
                y[axis] = elementwise(limit, y[axis], bounds[axis])
        if self.problem.inside:
            level = self.calculus.evaluate(self.problem.inside, y, t)
            y = elementwise(np.where, elementwise(np.less_equal, 0.0, level), y, fallback)
        return self.calculus.pin(y)

    def _overdamped_drift(self, x: Array, t: Any, dt: Any) -> Array:
        """D(F − ∇V)/T + ∇·D."""

        def reach() -> Array:
            return self.spread(x, t, dt)

        force = -self._gradient(x, t, reach)
        if "force" in self.given:
            force = force + self.value("force", x, t)
        if "mobility" in self.given:
            drift = times(self.tensor("mobility", x, t), force)
        else:
            drift = times(self.diffusion(x, t) / self.value("temperature", x, t), force)
        if self.problem.dynamics.varying:
            for j, slope in enumerate(
                self.calculus.partials(lambda y: self.diffusion(y, t), x, reach)
            ):
                if slope.ndim == 2:
                    drift[j] += slope[j]
                else:
                    drift += slope[:, j]
        return drift

    def _gradient(self, x: Array, t: Any, reach: Callable[[], Array]) -> Array:
        if "gradient" in self.given:
            return self.value("gradient", x, t)
        slopes = self.calculus.partials(lambda y: self.value("potential", y, t), x, reach)
        return np.stack(list(slopes))

    def noise_induced_drift(self, x: Array, t: Any, dt: Any) -> Array:
        """½ σⱼₖ ∂ⱼσᵢₖ, which turns Stratonovich into Itô."""
        noise = self.noise(x, t)
        slopes = self.calculus.partials(
            lambda y: self.noise(y, t), x, lambda: self.spread(x, t, dt)
        )
        if noise.ndim == 2:
            return np.asarray(noise * np.stack([slope[j] for j, slope in enumerate(slopes)]) / 2)
        return np.asarray(sum(map(times, slopes, noise)) / 2)

    def value(self, name: str, x: Array, t: Any) -> Array:
        return self.calculus.evaluate(self.given[name], x, t)

    def tensor(self, name: str, x: Array, t: Any) -> Array:
        """A coefficient for which a scalar stands for a diagonal."""
        values = self.value(name, x, t)
        size = len(self.given[name].names)
        return np.broadcast_to(values, (size, len(values))) if values.ndim == 1 else values

    def _padded(self, rows: Array) -> Array:
        """With zeros in front for the axes that have no noise."""
        missing = self.dimension - len(rows)
        return np.concatenate([np.zeros((missing, rows.shape[1])), rows]) if missing else rows
