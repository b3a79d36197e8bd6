"""The cells of one axis."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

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

        On a periodic axis the cell numbers count modulo `size`.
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
