"""The problems, in a form that the library, its peers and the reference can all read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import fokkerplanck as fp


@dataclass(frozen=True)
class Case:
    """dX = (drift + push(t) along the first axis) dt + √(2 diffusion) dB, from a Gaussian.

    Attributes
    ----------
    potential
        V, if the drift is −∇V. The temperature is then the diffusion.
    cells
        Along each axis: where the search for the peer's smallest grid begins.
    modes
        Along each axis, for the Fourier reference.
    """

    name: str
    model: Any
    bounds: dict[str, tuple[float, float]]
    drift: Callable[..., Any]
    diffusion: tuple[float, ...]
    centre: tuple[float, ...]
    width: float
    accuracy: float
    target: float
    cells: int
    modes: int = 96
    potential: Callable[..., Any] | None = None
    push: Callable[[float], float] | None = None
    times: Any = field(default_factory=lambda: np.linspace(0.25, 5, 20))

    def start(self, *x):
        squares = sum((y - at) ** 2 for y, at in zip(x, self.centre, strict=True))
        return np.exp(-squares / (2 * self.width**2)) / (2 * np.pi * self.width**2) ** (len(x) / 2)

    def problem(self, cells: int | None = None) -> fp.Problem:
        """On a `Box` or, given the cells along each axis, on a `Grid`."""
        return fp.Problem(self.model, self.grid(cells) if cells else fp.Box(self.bounds))

    def grid(self, cells: int) -> fp.Grid:
        return fp.Grid({name: (*pair, cells) for name, pair in self.bounds.items()})


def well1(x):
    return (x**2 - 1) ** 2


def well2(x, y):
    return well1(x) + 1.5 * (y - x / 2) ** 2


def well3(x, y, z):
    return well2(x, y) + 1.5 * (z - y / 2) ** 2


def hopf(x, y):
    growth = 1 - x**2 - y**2
    return growth * x - 2 * y, growth * y + 2 * x


def push(t):
    return 0.8 * np.sin(2 * t)


def in_potential(name, potential, bounds, **more) -> Case:
    def drift(*x):
        # A complex step gives the derivative to rounding.
        moved = ([y + 1e-30j * (a == b) for b, y in enumerate(x)] for a in range(len(x)))
        return [-potential(*y).imag / 1e-30 for y in moved]

    d = len(bounds)
    model, centre = fp.Langevin(potential, temperature=0.5), (-1.0, 0.0, 0.0)[:d]
    return Case(name, model, bounds, drift, (0.5,) * d, centre, potential=potential, **more)


WELL1D = in_potential(
    "well1d", well1, {"x": (-2.5, 2.5)}, width=0.2, accuracy=1e-6, target=10, cells=2080, modes=160
)
WELL2D = in_potential(
    "well2d",
    well2,
    {"x": (-2.5, 2.5), "y": (-3.5, 3.5)},
    width=0.2,
    accuracy=1e-4,
    target=500,
    cells=476,
)
WELL3D = in_potential(
    "well3d",
    well3,
    {"x": (-2.2, 2.2), "y": (-3, 3), "z": (-3, 3)},
    width=0.25,
    accuracy=1e-8,
    target=50,
    cells=48,
    times=np.array([5.0]),
)
GAP2D = replace(WELL2D, name="gap2d", accuracy=1e-5, target=100, cells=518)
GAP = 0.19360560502
HOPF2D = Case(
    "hopf2d",
    fp.SDE(hopf, diffusion=0.05),
    {"x": (-2, 2), "y": (-2, 2)},
    hopf,
    diffusion=(0.05, 0.05),
    centre=(0.8, 0),
    width=0.15,
    accuracy=1e-3,
    target=200,
    cells=436,
)
KRAMERS = Case(
    "kramers",
    fp.Kramers(lambda x: x**4 / 4 - x**2 / 2, friction=1, temperature=0.5),
    {"x": (-3.5, 3.5), "v": (-5, 5)},
    lambda x, v: (v, x - x**3 - v),
    diffusion=(0, 0.5),
    centre=(-1, 0),
    width=0.3,
    accuracy=1e-3,
    target=200,
    cells=308,
    modes=128,
)
DRIVEN1D = replace(
    WELL1D,
    name="driven1d",
    model=fp.Langevin(lambda x, t: well1(x) - push(t) * x, temperature=0.5),
    push=push,
    target=20,
    cells=3671,
)
DRIVEN2D = replace(
    WELL2D,
    name="driven2d",
    model=fp.Langevin(lambda x, y, t: well2(x, y) - push(t) * x, temperature=0.5),
    push=push,
    target=20,
    cells=484,
)
