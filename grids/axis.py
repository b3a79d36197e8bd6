"""The cells of one axis."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from grids.arrays import Array


@dataclass(frozen=True, eq=False)
class Axis:
    """Cells between given faces, with values held at `centres` and joined by straight lines."""

    name: str
    edges: Array
    centres: Array
    periodic: bool

    @property
    def size(self) -> int:
        return len(self.centres)

    @cached_property
    def widths(self) -> Array:
        return np.asarray(self.edges[1:] - self.edges[:-1])

    @property
    def volumes(self) -> Array:
        """What a value at the centre is multiplied by to give the cell's content."""
        return self.widths

    @property
    def curvature(self) -> int:
        """The power of the coordinate in the measure: 1 for a cylinder's radius, 2 a sphere's."""
        return 0

    @property
    def seams(self) -> tuple[int, ...]:
        """The inner faces across which nothing may be assumed smooth."""
        return ()

    @property
    def powers(self) -> tuple[float | None, float | None]:
        """The exponent of the weight |x − end|ᵃ that each end carries, if any."""
        return None, None

    def weight(self, x: Array) -> Array:
        """The product of the ends' power laws: it is taken out of a density to interpolate it."""
        product = np.ones(np.shape(x))
        span = self.edges[-1] - self.edges[0]
        for end, power in zip(self.edges[[0, -1]], self.powers, strict=True):
            if power:
                with np.errstate(divide="ignore"):
                    product = product * (np.abs(x - end) / span) ** power
        return product

    def stencil(self, x: Array) -> tuple[Array, Array]:
        """For each point its first cell and the weights of that cell and the next ones.

        Cell numbers beyond the ends wrap round a periodic axis, and are otherwise mirrored.
        """
        nodes = self.centres
        if self.size == 1:
            return np.zeros(len(x), dtype=np.intp), np.ones((len(x), 1))
        if self.periodic:
            period = self.edges[-1] - self.edges[0]
            x = nodes[0] + (x - nodes[0]) % period
            nodes = np.append(nodes, nodes[0] + period)
        first = np.clip(np.searchsorted(nodes, x) - 1, 0, len(nodes) - 2)
        share = np.clip((x - nodes[first]) / (nodes[first + 1] - nodes[first]), 0, 1)
        return first, np.stack([1 - share, share], axis=1)

    def rule(self, lower: Array, upper: Array, order: int) -> tuple[Array, Array]:
        """Gauss nodes and weights, one row for each interval, for `weight` × a smooth function.

        No interval may be longer than a cell.
        """
        unit, share = gauss(order)
        nodes = lower[:, None] + (upper - lower)[:, None] * unit
        weights = (upper - lower)[:, None] * share
        for sign, end, power in zip((1, -1), self.edges[[0, -1]], self.powers, strict=True):
            if power is None:
                continue
            near, far = (sign * (x - end) for x in (lower, upper)[::sign])
            # Close to the end the power law is smooth in the logarithm of the distance.
            close = (near > 0) & (far > 1.2 * near) & (far < (self.edges[-1] - self.edges[0]) / 2)
            growth = np.log(far[close] / near[close])[:, None]
            distance = near[close, None] * np.exp(growth * unit)
            nodes[close], weights[close] = end + sign * distance, distance * growth * share
            touching = (near <= 0) & (far > 0)
            points, masses = gauss(order, power)
            distance = np.maximum(far[touching, None] * points, np.spacing(abs(end)))
            nodes[touching] = end + sign * distance
            reach = far[touching, None]
            weights[touching] = masses * reach * (reach / np.abs(nodes[touching] - end)) ** power
        return nodes, weights


@dataclass(frozen=True, eq=False)
class RadialAxis(Axis):
    """A radius, with the measure r^`power` dr."""

    power: int

    @property
    def curvature(self) -> int:
        return self.power

    @cached_property
    def volumes(self) -> Array:
        return np.diff(self.edges ** (self.power + 1)) / (self.power + 1)


@cache
def gauss(order: int, power: float = 0.0) -> tuple[Array, Array]:
    """The Gauss rule on [0, 1] for the weight xᵃ."""
    if power:
        from scipy.special import roots_jacobi

        nodes, weights = roots_jacobi(order, 0, power)
    else:
        nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2 ** (1 + power)
