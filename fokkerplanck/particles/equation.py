"""Any model as the Itô equation dX = μ dt + σ dB.

This repeats on purpose what the grid solver derives for itself: a mistake in code that both
shared would pass the cross-check.
"""

from typing import Any

import numpy as np

from fokkerplanck.particles.calculus import Calculus, diagonal, elementwise, root, times
from fokkerplanck.problem import SDE, Kramers, Langevin, Problem
from grids import Array


class Equation:
    """μ, σ and D at points (d, n).

    Attributes
    ----------
    sources
        The number m of independent Brownian motions.
    """

    def __init__(self, problem: Problem, calculus: Calculus) -> None:
        self.problem, self.model, self.calculus = problem, problem.model, calculus
        self.given = problem.dynamics.coefficients
        self.dimension = self.sources = problem.box.dimension
        if isinstance(self.model, Kramers):
            self.sources //= 2
        elif "noise" in self.given and len(self.given["noise"].shape) == 2:
            self.sources = self.given["noise"].shape[1]

    def drift(self, x: Array, t: Any, dt: Any) -> Array:
        """μ, with derivatives that are good over a step `dt`."""
        if isinstance(self.model, Kramers):
            return self._inertial_drift(x, t, dt)
        if isinstance(self.model, Langevin):
            return self._overdamped_drift(x, t, dt)
        drift = self._value("drift", x, t)
        if self.model.convention == "stratonovich" and self.problem.dynamics.varying:
            return np.asarray(drift + self._noise_induced_drift(x, t, dt))
        return drift

    def noise(self, x: Array, t: Any) -> Array:
        """σ: a matrix (d, m, n), or a diagonal (m, n) that acts on the last m axes."""
        if "noise" not in self.given:
            return root(2 * self.diffusion(x, t)[-self.sources :])
        noise = self._tensor("noise", x, t)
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
            return self._tensor("diffusion", x, t)
        if isinstance(self.model, SDE):
            noise = self.noise(x, t)
            if noise.ndim == 2:
                return np.asarray(noise * noise / 2)
            return np.stack([times(noise, row) / 2 for row in noise])
        temperature = self._value("temperature", x, t)
        if isinstance(self.model, Langevin):
            return np.asarray(temperature * self._tensor("mobility", x, t))
        friction, mass = self._tensor("friction", x, t), self._tensor("mass", x, t)
        return self._padded(temperature / mass * friction)

    def spread(self, x: Array, t: Any, dt: Any) -> Array:
        """The standard deviation of a step along each axis."""
        return elementwise(np.sqrt, 2 * dt * diagonal(self.diffusion(x, t)))

    def _overdamped_drift(self, x: Array, t: Any, dt: Any) -> Array:
        """D(F − ∇V)/T + ∇·D."""

        def reach() -> Array:
            return self.spread(x, t, dt)

        slopes = self.calculus.partials(lambda y: self._value("potential", y, t), x, reach)
        force = -np.stack(list(slopes))
        if "force" in self.given:
            force = force + self._value("force", x, t)
        if "mobility" in self.given:
            drift = times(self._tensor("mobility", x, t), force)
        else:
            drift = times(self.diffusion(x, t) / self._value("temperature", x, t), force)
        if self.problem.dynamics.varying:
            for j, slope in enumerate(
                self.calculus.partials(lambda y: self.diffusion(y, t), x, reach)
            ):
                if slope.ndim == 2:
                    drift[j] += slope[j]
                else:
                    drift += slope[:, j]
        return drift

    def _inertial_drift(self, x: Array, t: Any, dt: Any) -> Array:
        """(v, −∇V/m − γv)."""
        place, velocity = x[: self.sources], x[self.sources :]
        mass = self._tensor("mass", x, t)
        slopes = self.calculus.partials(
            lambda y: self._value("potential", y, t),
            place,
            lambda: dt * np.sqrt(self._value("temperature", x, t) / mass),
        )
        pull = np.stack(list(slopes)) * (-1 / mass)
        return np.concatenate([velocity, pull - self._tensor("friction", x, t) * velocity])

    def _noise_induced_drift(self, x: Array, t: Any, dt: Any) -> Array:
        """½ σⱼₖ ∂ⱼσᵢₖ, which turns Stratonovich into Itô."""
        noise = self.noise(x, t)
        slopes = self.calculus.partials(
            lambda y: self.noise(y, t), x, lambda: self.spread(x, t, dt)
        )
        if noise.ndim == 2:
            return np.asarray(noise * np.stack([slope[j] for j, slope in enumerate(slopes)]) / 2)
        return np.asarray(sum(map(times, slopes, noise)) / 2)

    def _value(self, name: str, x: Array, t: Any) -> Array:
        return self.calculus.evaluate(self.given[name], x, t)

    def _tensor(self, name: str, x: Array, t: Any) -> Array:
        """A coefficient for which a scalar stands for a diagonal."""
        values = self._value(name, x, t)
        size = len(self.given[name].names)
        return np.broadcast_to(values, (size, len(values))) if values.ndim == 1 else values

    def _padded(self, rows: Array) -> Array:
        """With zeros in front for the axes that have no noise."""
        missing = self.dimension - len(rows)
        return np.concatenate([np.zeros((missing, rows.shape[1])), rows]) if missing else rows
