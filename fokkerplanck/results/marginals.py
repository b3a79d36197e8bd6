"""Integrating a density over some of its axes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.refinement.peaks import LogFunction
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.profile import Profile, Tails
from grids import Array, Box, Grid, Layout
from grids.interpolation import quadrature_weights


def marginal(profile: Profile, kept: Sequence[int]) -> Profile:
    """The density of the axes `kept`, in that order."""
    grid, domain = profile.grid, profile.domain
    if list(kept) == list(range(grid.dimension)):
        return profile
    dropped = [a for a in range(grid.dimension) if a not in kept]
    smooth = profile.layout and not profile.atom

    def integrated(values: Array) -> Array:
        values = values.transpose(*kept, *dropped)
        for axis in (grid.axes[a] for a in reversed(dropped)):
            values = values @ (quadrature_weights(axis) if smooth else axis.volumes)
        return values

    names = [domain.names[a] for a in kept]
    bounds = {domain.names[a]: domain.bounds[a] for a in kept}
    resolution = profile.resolution
    if resolution:
        layout = Layout(tuple(resolution.layout.gradings[a] for a in kept))
        resolution = replace(resolution, layout=layout, clear=())
    return replace(
        profile,
        grid=Grid.from_axes(grid.axes[a] for a in kept),
        values=np.maximum(integrated(profile.values), 0),
        domain=Box(bounds, periodic=[name for name in domain.periodic if name in names]),
        resolution=resolution,
        change=None if profile.change is None else integrated(np.abs(profile.change)),
        exact=None,
        tails=profile.tails and _MarginalTails(profile.tails, tuple(kept)),
        atom=profile.atom and tuple(profile.atom[a] for a in kept),
        origin=None,
    )


@dataclass(frozen=True)
class _MarginalTails:
    parent: Tails
    kept: tuple[int, ...]

    @property
    def depth(self) -> int:
        return self.parent.depth + 1

    def log_density(self, points: Sequence[Array]) -> Array:
        raise AccuracyError(
            "a marginal does not resolve its log-density this far into the tails. Ask the joint "
            "density, or ask for a tail probability with .expect."
        )

    def tilted(self, log_weight: LogFunction, tol: float | None) -> tuple[Profile, Estimate]:
        law, evidence = self.parent.tilted(lambda x: log_weight([x[a] for a in self.kept]), tol)
        return marginal(law, self.kept), evidence
