"""One step in free space, for each method. Walls are applied afterwards."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fokkerplanck.particles.calculus import elementwise
from fokkerplanck.particles.equation import Equation, Move
from fokkerplanck.particles.metropolis import check_gibbs, mala
from fokkerplanck.problem import Kramers
from grids import Array


@dataclass(frozen=True)
class Scheme:
    """A method of stepping.

    Attributes
    ----------
    order
        The weak order, for smooth coefficients and no walls.
    normals
        How many a step takes, for m Brownian motions. The first m drive those.
    check
        Given some points (d, n) and the span of times, it refuses a model that does not suit.
    confines
        Whether `move` itself keeps particles in the domain.
    """

    move: Move
    order: int = 1
    normals: Callable[[int], int] = lambda m: m
    check: Callable[[Equation, Array, tuple[float, float]], None] | None = None
    confines: bool = False


def euler(equation: Equation, x: Array, t: Any, dt: Any, normals: Array) -> tuple[Array, Array]:
    """Euler–Maruyama, of weak order 1 and strong order ½."""
    return equation.drift(x, t, dt) * dt, equation.kick(x, t, normals * np.sqrt(dt))


def milstein(equation: Equation, x: Array, t: Any, dt: Any, normals: Array) -> tuple[Array, Array]:
    """Adds ½ (σⱼ·∇)σₖ (ΔBⱼΔBₖ − δⱼₖ dt), for strong order 1 if the noise commutes."""
    drift, kick = euler(equation, x, t, dt, normals)
    if not _multiplicative(equation):
        return drift, kick
    bend = _along(equation, x, t, dt, kick, normals * np.sqrt(dt))
    return drift, kick + bend / 2 - equation.noise_induced_drift(x, t, dt) * dt


def platen(equation: Equation, x: Array, t: Any, dt: Any, normals: Array) -> tuple[Array, Array]:
    """Platen's explicit scheme of weak order 2. For additive noise it is Heun's."""
    m, root = equation.sources, np.sqrt(dt)
    z, spare = normals[:m], normals[m:]
    drift, kick = euler(equation, x, t, dt, z)
    mean = (drift + equation.drift(equation.held(x + drift + kick, t, x), t + dt, dt) * dt) / 2
    if not equation.problem.dynamics.varying:
        return mean, (kick + equation.kick(x, t + dt, z * root)) / 2
    total = kick * (4 - 2 * m)
    for j, own in enumerate(np.eye(m)[..., None]):
        column = equation.kick(x, t, own * root)
        # Each pair of motions has one variable, which stands in for their Lévy area.
        areas = np.sign(np.arange(m) - j)[:, None] * spare * spare[j] if m > 1 else 0
        for sign in (1, -1):
            ahead = equation.held(x + drift + sign * column, t, x)
            total = total + equation.kick(ahead, t + dt, own * (z + sign * (z * z - 1)) * root)
            if m > 1:
                weights = (1 - own) * (z + sign * (z * z[j] + areas)) * root
                total = total + equation.kick(equation.held(x + sign * column, t, x), t, weights)
    return mean, total / 4


def baoab(equation: Equation, x: Array, t: Any, dt: Any, normals: Array) -> tuple[Array, Array]:
    """Half a push, half a flight, exact friction and noise, half a flight and half a push."""
    m, half = equation.sources, dt / 2
    pushed = x[m:] + equation.acceleration(x, t, dt) * half
    middle = x
    if equation.problem.dynamics.varying:
        middle = equation.held(np.concatenate([x[:m] + pushed * half, x[m:]]), t, x)
    loss = elementwise(np.expm1, equation.tensor("friction", middle, t + half) * -dt)
    thermal = equation.value("temperature", x, t + half) / equation.tensor("mass", x, t)
    shaken = pushed * (1 + loss) + elementwise(np.sqrt, -loss * (2 + loss) * thermal) * normals
    flight = (pushed + shaken) * half
    end = equation.held(np.concatenate([x[:m] + flight, x[m:]]), t, x)
    step = np.concatenate([flight, shaken + equation.acceleration(end, t + dt, dt) * half - x[m:]])
    return step, np.zeros((2 * m, 1))


def _multiplicative(equation: Equation) -> bool:
    """Whether σ may vary along the axes on which it acts."""
    return equation.problem.dynamics.varying and not isinstance(equation.model, Kramers)


def _along(equation: Equation, x: Array, t: Any, dt: Any, direction: Array, w: Array) -> Array:
    """The derivative of σw along `direction`."""
    slopes = equation.calculus.partials(
        lambda y: equation.kick(y, t, w), x, lambda: equation.spread(x, t, dt)
    )
    return np.asarray(sum(map(np.multiply, slopes, direction)))


def _check_commutes(equation: Equation, x: Array, span: tuple[float, float]) -> None:
    duration = span[1] - span[0]
    if equation.sources == 1 or not _multiplicative(equation) or not duration:
        return
    u, w = np.random.default_rng(0).standard_normal((2, equation.sources, x.shape[1]))
    t = span[0] + 0.37 * duration
    with np.errstate(all="ignore"):
        a, b = (
            _along(equation, x, t, duration / 1e3, equation.kick(x, t, first), second)
            for first, second in [(u, w), (w, u)]
        )
        rounding = 1e-6 * equation.spread(x, t, 1.0) / math.sqrt(duration)
    if np.mean((np.abs(a - b) > 1e-3 * (np.abs(a) + np.abs(b)) + rounding).any(axis=0)) > 0.25:
        raise ValueError(
            "method='milstein' needs noise whose columns commute, as when each axis has its own "
            "σᵢ(xᵢ); this noise would need Lévy areas. Use 'platen' or 'euler'."
        )


def _check_inertial(equation: Equation, x: Array, span: tuple[float, float]) -> None:
    if not isinstance(equation.model, Kramers):
        raise ValueError(f"method='baoab' is for Kramers, not {type(equation.model).__name__}")


SCHEMES = {
    "euler": Scheme(euler),
    "mala": Scheme(mala, 1, lambda m: m + 2, check_gibbs, confines=True),
    "milstein": Scheme(milstein, check=_check_commutes),
    "platen": Scheme(platen, 2, lambda m: 2 * m if m > 1 else 1),
    "baoab": Scheme(baoab, 2, check=_check_inertial),
}
