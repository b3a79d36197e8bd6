"""Quadrature of a density times a Gaussian bell, one axis at a time."""

from __future__ import annotations

import math
from functools import cache, cached_property

import numpy as np

from fokkerplanck.results.profile import Profile
from grids import Array, GradedAxis, lattice
from grids.interpolation import cell_rule

ORDER = 12  # Gauss nodes in a panel of the first rule
BLOCK = 200_000  # values worked on at once: they stay in cache
_WIDTHS = 6.0  # of a bell, in a panel at most
_FIRST_ERROR = 1e-5  # of the first rule on the density alone


class Line:
    """The rules along axis `a` of a density. Each has more nodes in a panel than the last."""

    def __init__(self, profile: Profile, a: int) -> None:
        self.profile, self.a, self.axis = profile, a, profile.grid.axes[a]
        self.knots = cache(self._knots)
        if isinstance(self.axis, GradedAxis):
            self.kinks = self.axis.grading.knots
        else:
            self.kinks = np.union1d(self.axis.edges[[0, -1]], self.axis.centres)

    def is_smooth(self, centres: Array, width: float, reach: float) -> Array:
        """Under which bells the density is all but a polynomial."""
        knots = self.knots(0)
        lengths = np.append(np.diff(knots), 0)[np.searchsorted(knots, centres) - 1]
        first, last = np.searchsorted(self.kinks, [centres - reach, centres + reach])
        return np.asarray((first == last) & (width < lengths / 25))

    def rule(
        self, low: float, high: float, width: float, reach: float, rule: int
    ) -> tuple[Array, Array]:
        """Nodes and weights for bells whose centres lie between `low` and `high`."""
        axis, knots = self.axis, self.knots(rule)
        low, high = np.clip([low, high], knots[0], knots[-1]) + np.array([-reach, reach])
        if not self.profile.layout and width > axis.widths.max():
            near = (axis.centres >= low) & (axis.centres <= high)
            return axis.centres[near], axis.volumes[near]
        # Between a user's centres the density is a straight line, and panels are short anyway.
        order, widths = (ORDER, _WIDTHS) if self.profile.layout else (4, 1.8)
        # No panel may end just short of a singular end.
        longest = widths * width
        first = knots[0] if low < knots[0] + longest else low
        last = knots[-1] if high > knots[-1] - longest else high
        knots = np.unique(knots.clip(first, last))
        parts = np.ceil(np.diff(knots) / longest).astype(int)
        edges = np.interp(np.arange(parts.sum() + 1), np.append(0, parts.cumsum()), knots)
        nodes, weights = axis.rule(edges[:-1], edges[1:], round(order * 1.3**rule))
        return nodes.ravel(), weights.ravel()

    def _knots(self, rule: int) -> Array:
        """The ends of panels within which the density itself is smooth."""
        profile, axis = self.profile, self.axis
        if not isinstance(axis, GradedAxis):
            return self.kinks
        knots = axis.grading.axis(self._level).edges
        if not profile.exact:
            return knots
        # A formula goes on beyond the cells, and each rule follows it further.
        steps = np.ptp(knots) / 8 * 2.0 ** np.arange(rule)
        knots = np.concatenate([knots[0] - steps, knots, knots[-1] + steps])
        return np.unique(knots.clip(*(profile.support or profile.domain).bounds[self.a]))

    @cached_property
    def _level(self) -> int:
        """The coarsest level of the axis whose cells will do as panels."""
        profile, axis, level = self.profile, self.axis, 1
        assert isinstance(axis, GradedAxis)
        nodes = [x[:: len(x) // 24 + 1] for x in profile.grid.centres]

        def integrals(level: int) -> Array:
            nodes[self.a], weights = cell_rule(axis.grading.axis(level), ORDER)
            return np.tensordot(profile.pdf(lattice(nodes)), weights, (self.a, 0))

        enough = math.ceil(axis.level / 20)
        truth = integrals(2 * enough)
        while (
            level < enough and np.abs(integrals(level) - truth).sum() > _FIRST_ERROR * truth.sum()
        ):
            level = math.ceil(1.3 * level)
        return level


def bell_sums(masses: Array, offsets: list[Array], pulls: Array, t: float, degree: int) -> Array:
    """For each pull b, the sums of masses × exp(b·u − t‖u‖²/2) × u₁ⁱ u₂ʲ …, up to one factor."""
    powers = [np.vander(u, degree + 1, True) for u in offsets]
    table = np.moveaxis(masses, -1, 0).reshape(len(offsets[-1]), 1, -1) * powers[-1][..., None]
    table = table.reshape(len(table), -1)
    sums = np.empty((len(pulls), *(degree + 1,) * len(offsets)))
    rows = max(BLOCK // max(table.shape), 64)
    for first in range(0, len(pulls), rows):
        bells = [
            _bells(u, b, t) for u, b in zip(offsets, pulls[first : first + rows].T, strict=True)
        ]
        part = bells[-1] @ table
        for bell, power in zip(bells[-2::-1], powers[-2::-1], strict=True):
            part = part.reshape(len(bell), -1, len(power))
            part *= bell[:, None]
            part = (part.reshape(-1, len(power)) @ power).reshape(len(bell), -1, degree + 1).mT
        sums[first : first + rows] = part.reshape(-1, *sums.shape[1:])
    return sums


def _bells(u: Array, pulls: Array, t: float) -> Array:
    """(pulls, nodes): exp(b u − t u²/2), scaled so that its largest value is about 1."""
    top = (pulls / t).clip(u.min(), u.max())
    left = np.stack([pulls, top * (t / 2 * top - pulls), np.ones(len(pulls))], axis=1)
    logs = left @ np.stack([u, np.ones(len(u)), -t / 2 * u**2])
    return np.asarray(np.exp(logs, out=logs))
