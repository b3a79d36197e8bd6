"""A model bound to the axes of a domain: its drift, diffusion and equilibrium at any point."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from fokkerplanck.problem.coefficients import Coefficient, Points
from fokkerplanck.problem.models import SDE, Kramers, Langevin, Model
from grids import Array, Box, real_array


class Dynamics(ABC):
    """What every model gives. Results broadcast against the points, components first.

    Attributes
    ----------
    coefficients
        The user's inputs by argument name.
    diagonal
        Whether D is diagonal by construction.
    varying
        Whether D may depend on position.
    """

    diagonal: bool
    varying: bool

    def __init__(self, box: Box) -> None:
        self.box, self.dimension = box, box.dimension
        self.coefficients: dict[str, Coefficient] = {}

    @abstractmethod
    def drift(self, x: Points, t: float, step: Points, *, checked: bool = True) -> list[Array]:
        """The Itô drift. Derivatives that it needs are central differences over ±`step`."""

    @abstractmethod
    def diffusion(self, x: Points, t: float, *, checked: bool = True) -> Array:
        """D: its diagonal (d, ...) if `diagonal`, else the whole of it (d, d, ...)."""

    @property
    def has_gibbs_law(self) -> bool:
        """Whether exp(`log_gibbs`) carries no net flux."""
        return False

    def log_gibbs(self, x: Points, t: float, *, checked: bool = True) -> Array:
        """Minus the energy over the temperature."""
        raise TypeError("an SDE has no energy")

    def diffusivities(self, x: Points, t: float, *, checked: bool = True) -> Array:
        """The diagonal of D."""
        tensor = self.diffusion(x, t, checked=checked)
        return tensor if self.diagonal else np.einsum("ii...->i...", tensor)

    def divergence(self, x: Points, t: float, step: Points, *, checked: bool = True) -> list[Array]:
        """The vector ∂ⱼDᵢⱼ."""
        total = [np.zeros(())] * self.dimension
        for j in range(self.dimension if self.varying else 0):
            slope = derivative(lambda y: self.diffusion(y, t, checked=checked), x, j, step[j])
            if self.diagonal:
                total[j] = slope[j]
            else:
                total = [part + row[j] for part, row in zip(total, slope, strict=True)]
        return total

    def natural_drift(
        self, x: Points, t: float, step: Points, *, checked: bool = True
    ) -> list[Array]:
        """μ − ∇·D/2. In 1D it is √D times the drift of the coordinate whose noise is constant."""
        drift = self.drift(x, t, step, checked=checked)
        parts = self.divergence(x, t, step, checked=checked)
        return [speed - part / 2 for speed, part in zip(drift, parts, strict=True)]

    def _add(self, name: str, value: Any, axes: int | None = None) -> Coefficient:
        self.coefficients[name] = Coefficient(value, name, self.box, axes)
        return self.coefficients[name]

    def _add_temperature(self, value: Any) -> None:
        if self._add("temperature", value).scalar().spatial:
            raise ValueError(
                "temperature may depend on t only. For noise that varies in space, use SDE."
            )

    def _add_tensor(self, name: str, value: Any) -> Coefficient:
        d = self.dimension
        wanted = f"a scalar, a diagonal of length {d} or a {d}×{d} matrix"
        return self._add(name, value).expect_shape((), (d,), (d, d), wanted=wanted)

    def _choose_form(self, spread: Coefficient) -> None:
        """Set `diagonal` and `varying`, and check a constant D at once."""
        self.varying = spread.spatial
        self.diagonal = False
        if not any(c.temporal for c in self.coefficients.values()) and not self.varying:
            tensor = self.diffusion(np.zeros((self.dimension, 1)), 0.0)[..., 0]
            self.diagonal = not np.any(tensor - np.diag(np.diag(tensor)))
        self.diagonal |= self.dimension == 1

    def temperature(self, t: float) -> float:
        given = self.coefficients["temperature"]
        value = given.value if type(given.value) is float else float(given([np.zeros(())], t))
        if value <= 0:
            raise ValueError(f"temperature must be positive, not {value:g}")
        return value

    def _tensor(self, coefficient: Coefficient, x: Points, t: float, checked: bool) -> Array:
        """A scalar, diagonal or matrix in the form that `diffusion` returns."""
        values = coefficient(x, t, checked=checked)
        if checked:
            _check_semidefinite(coefficient, values, x, t)
        if len(coefficient.shape) == 2:
            return np.einsum("ii...->i...", values) if self.diagonal else values
        if self.dimension == 1:
            return values.reshape(1, *values.shape[len(coefficient.shape) :])
        return np.broadcast_to(values, (self.dimension, *values.shape[len(coefficient.shape) :]))


class ItoDynamics(Dynamics):
    """An `SDE`. `mixing` is the m×m root of the correlation matrix, or None."""

    def __init__(self, model: SDE, box: Box) -> None:
        super().__init__(box)
        d = self.dimension
        drift = self._add("drift", model.drift)
        if drift.constant and not drift.shape and not np.any(model.drift):
            drift = self._add("drift", [0] * d)
        drift.vector(d)
        self.mixing: Array | None = None
        if model.noise is None:
            spread = self._add_tensor("diffusion", model.diffusion)
        else:
            spread = self._add("noise", model.noise)
            sources = spread.shape[1] if len(spread.shape) == 2 else d
            wanted = f"a scalar, a diagonal of length {d} or a matrix of {d} rows"
            spread.expect_shape((), (d,), (d, sources), wanted=wanted)
            if model.correlation is not None:
                self.mixing = _correlation_root(model.correlation, sources)
        self.stratonovich = model.convention == "stratonovich" and spread.spatial
        self.diagonal, self.varying = True, spread.spatial
        if len(spread.shape) == 2 or self.mixing is not None:
            if self.stratonovich and model.noise is None and d > 1:
                raise ValueError(
                    "a Stratonovich equation is not fixed by a diffusion matrix: pass noise="
                )
            self._choose_form(spread)
        elif spread.constant:
            self.diffusion(np.zeros((d, 1)), 0.0)

    def noise(self, x: Points, t: float, *, checked: bool = True) -> Array:
        """σ as a (d, m, ...) matrix on independent Brownian motions."""
        if "noise" not in self.coefficients:
            values = np.sqrt(2 * self.diffusivities(x, t, checked=checked))
        else:
            given = self.coefficients["noise"]
            values = given(x, t, checked=checked)
            if not given.shape:
                values = np.broadcast_to(values, (self.dimension, *values.shape))
        if "noise" not in self.coefficients or len(given.shape) < 2:
            values = np.einsum("ij,i...->ij...", np.eye(self.dimension), values)
        if self.mixing is not None:
            values = np.einsum("ik...,kj->ij...", values, self.mixing)
        return np.asarray(values)

    def drift(self, x: Points, t: float, step: Points, *, checked: bool = True) -> list[Array]:
        drift = self.coefficients["drift"](x, t, checked=checked)
        if self.stratonovich:
            noise = self.noise(x, t, checked=checked)
            for j in range(self.dimension):
                slope = derivative(lambda y: self.noise(y, t, checked=checked), x, j, step[j])
                drift = drift + (slope * noise[j]).sum(axis=1) / 2
        return list(drift)

    def diffusion(self, x: Points, t: float, *, checked: bool = True) -> Array:
        if "diffusion" in self.coefficients:
            return self._tensor(self.coefficients["diffusion"], x, t, checked)
        given = self.coefficients["noise"]
        if len(given.shape) < 2 and self.mixing is None:
            values = given(x, t, checked=checked) ** 2 / 2
            return np.broadcast_to(values, (self.dimension, *values.shape[len(given.shape) :]))
        noise = self.noise(x, t, checked=checked)
        form = "ik...,ik...->i..." if self.diagonal else "ik...,jk...->ij..."
        return np.asarray(np.einsum(form, noise, noise) / 2)


class LangevinDynamics(Dynamics):
    """A `Langevin` model."""

    def __init__(self, model: Langevin, box: Box) -> None:
        super().__init__(box)
        self._add("potential", model.potential).scalar()
        self._add_temperature(model.temperature)
        if model.diffusion is None:
            spread = self._add_tensor("mobility", 1 if model.mobility is None else model.mobility)
        else:
            spread = self._add_tensor("diffusion", model.diffusion)
        if model.force is not None:
            force = self._add("force", model.force)
            if force.constant and not np.any(model.force):
                del self.coefficients["force"]
            else:
                force.vector(self.dimension)
        self.diagonal, self.varying = True, spread.spatial
        if len(spread.shape) == 2:
            self._choose_form(spread)
        if self.coefficients["temperature"].constant:
            self.temperature(0.0)
            if spread.constant:
                self.diffusion(np.zeros((self.dimension, 1)), 0.0)

    @property
    def has_gibbs_law(self) -> bool:
        return "force" not in self.coefficients

    def log_gibbs(self, x: Points, t: float, *, checked: bool = True) -> Array:
        return self.coefficients["potential"](x, t, checked=checked) / -self.temperature(t)

    def tilt(self, x: Points, t: float, *, checked: bool = True) -> Array:
        """F/T."""
        return self.coefficients["force"](x, t, checked=checked) / self.temperature(t)

    def drift(self, x: Points, t: float, step: Points, *, checked: bool = True) -> list[Array]:
        pull = [
            derivative(lambda y: self.log_gibbs(y, t, checked=checked), x, j, step[j])
            for j in range(self.dimension)
        ]
        if not self.has_gibbs_law:
            pull = [a + b for a, b in zip(pull, self.tilt(x, t, checked=checked), strict=True)]
        rows = self.diffusion(x, t, checked=checked)
        spurious = self.divergence(x, t, step, checked=checked)
        if self.diagonal:
            return [a * b + c for a, b, c in zip(rows, pull, spurious, strict=True)]
        return [sum(map(np.multiply, row, pull), c) for row, c in zip(rows, spurious, strict=True)]

    def diffusion(self, x: Points, t: float, *, checked: bool = True) -> Array:
        if "diffusion" in self.coefficients:
            return self._tensor(self.coefficients["diffusion"], x, t, checked)
        return self._tensor(self.coefficients["mobility"], x, t, checked) * self.temperature(t)


class KramersDynamics(Dynamics):
    """A `Kramers` model. `positions` counts the position axes; `mass` has one entry for each."""

    def __init__(self, model: Kramers, box: Box) -> None:
        super().__init__(box)
        self.positions = n = self.dimension // 2
        if self.dimension % 2:
            raise ValueError(
                f"Kramers needs positions and then as many velocities, but the axes are {box.names}"
            )
        if set(box.periodic) & set(box.names[n:]):
            raise ValueError("a velocity axis of Kramers cannot be periodic")
        self._add("potential", model.potential, n).scalar()
        self._add_temperature(model.temperature)
        wanted = f"a scalar or one number for each of the {n} positions"
        friction = self._add("friction", model.friction, n).expect_shape((), (n,), wanted=wanted)
        mass = self._add("mass", model.mass, n).expect_shape((), (n,), wanted=wanted)
        if not mass.constant or np.any(real_array(model.mass, "mass") <= 0):
            raise ValueError(f"mass must be a positive constant, not {model.mass!r}")
        self.mass = np.broadcast_to(real_array(model.mass, "mass"), n)
        self.diagonal, self.varying = True, friction.spatial
        if friction.constant and self.coefficients["temperature"].constant:
            self.diffusion(np.zeros((self.dimension, 1)), 0.0)

    @property
    def has_gibbs_law(self) -> bool:
        return True

    def log_gibbs(self, x: Points, t: float, *, checked: bool = True) -> Array:
        energy = self.coefficients["potential"](x, t, checked=checked)
        for mass, velocity in zip(self.mass, x[self.positions :], strict=True):
            energy = energy + mass * velocity**2 / 2
        return energy / -self.temperature(t)

    def _friction(self, x: Points, t: float, checked: bool) -> Array:
        given = self.coefficients["friction"]
        values = given(x, t, checked=checked)
        if checked:
            _check_semidefinite(given, values, x, t)
        return np.broadcast_to(values, (self.positions, *values.shape[len(given.shape) :]))

    def drift(self, x: Points, t: float, step: Points, *, checked: bool = True) -> list[Array]:
        potential, velocities = self.coefficients["potential"], list(x[self.positions :])
        friction = self._friction(x, t, checked)
        return velocities + [
            derivative(lambda y: potential(y, t, checked=checked), x, j, step[j]) / -self.mass[j]
            - friction[j] * velocities[j]
            for j in range(self.positions)
        ]

    def diffusion(self, x: Points, t: float, *, checked: bool = True) -> Array:
        friction = self._friction(x, t, checked)
        spread = np.einsum("i...,i->i...", friction, self.temperature(t) / self.mass)
        return np.concatenate([np.zeros_like(spread), spread])


def bind(model: Model, box: Box) -> Dynamics:
    """Check `model` against the axes of `box`."""
    if isinstance(model, SDE):
        return ItoDynamics(model, box)
    if isinstance(model, Langevin):
        return LangevinDynamics(model, box)
    if isinstance(model, Kramers):
        return KramersDynamics(model, box)
    raise TypeError(f"model must be an SDE, Langevin or Kramers, not {model!r:.80}")


def derivative(function: Callable[[Points], Array], x: Points, axis: int, step: Array) -> Array:
    """The central difference of `function` along one axis."""
    ahead, behind = list(x), list(x)
    ahead[axis], behind[axis] = x[axis] + step, x[axis] - step
    return np.asarray((function(ahead) - function(behind)) / (ahead[axis] - behind[axis]))


def _check_semidefinite(coefficient: Coefficient, values: Array, x: Points, t: float) -> None:
    name = coefficient.name
    hint = " If this is σ, pass noise=." if name == "diffusion" else ""
    if len(coefficient.shape) < 2:
        if values.min(initial=0.0) < 0:
            least = values.min(axis=0) if coefficient.shape else values
            where = coefficient.describe(least < 0, x, t)
            raise ValueError(f"{name} is negative{where}: {least[least < 0].flat[0]:.3g}.{hint}")
        return
    matrices = np.moveaxis(values, (0, 1), (-2, -1))
    # Scaled by the diagonal, so that the test does not depend on the axes' units.
    root = np.sqrt(np.abs(np.einsum("...ii->...i", matrices)))
    root = np.where(root > 0, root, 1.0)
    scaled = matrices / root[..., :, None] / root[..., None, :]
    skew = np.abs(scaled - np.swapaxes(scaled, -1, -2)).max(axis=(-1, -2)) > 1e-6
    if skew.any():
        raise ValueError(f"{name} is not symmetric{coefficient.describe(skew, x, t)}.{hint}")
    bad = np.linalg.eigvalsh(scaled)[..., 0] < -1e-10
    if bad.any():
        raise ValueError(
            f"{name} is not positive semi-definite{coefficient.describe(bad, x, t)}: "
            f"eigenvalue {np.linalg.eigvalsh(matrices[bad][0])[0]:.3g}.{hint}"
        )


def _correlation_root(correlation: Any, sources: int) -> Array:
    matrix = real_array(correlation, "correlation")
    if matrix.ndim == 0 and sources == 2:
        matrix = np.array([[1, matrix], [matrix, 1]])
    if matrix.shape != (sources, sources):
        raise ValueError(
            f"correlation must be a {sources}×{sources} matrix, one row for each Brownian motion "
            f"(or a number, if there are two); got shape {matrix.shape}"
        )
    if not (np.allclose(matrix, matrix.T) and np.allclose(np.diag(matrix), 1)):
        raise ValueError("correlation must be finite and symmetric, with ones on the diagonal")
    values, vectors = np.linalg.eigh(matrix)
    if values[0] < -1e-10:
        raise ValueError(f"correlation is not positive semi-definite: eigenvalue {values[0]:.3g}")
    return np.asarray((vectors * np.sqrt(values.clip(0))) @ vectors.T)
