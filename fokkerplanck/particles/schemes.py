"""One step in free space, for each method. Walls are applied afterwards."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fokkerplanck.particles.equation import Equation
from grids import Array

# From (equation, x, t, dt, standard normals) to the displacements by drift and by noise.
Scheme = Callable[[Equation, Array, Any, Any, Array], tuple[Array, Array]]


def euler(equation: Equation, x: Array, t: Any, dt: Any, normals: Array) -> tuple[Array, Array]:
    """Euler–Maruyama, of weak order 1 and strong order ½."""
    return equation.drift(x, t, dt) * dt, equation.kick(x, t, normals * np.sqrt(dt))


SCHEMES: dict[str, Scheme] = {"euler": euler}
