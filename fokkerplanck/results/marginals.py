"""Integrating a density over some of its axes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.refinement.locating import NoMassError
from fokkerplanck.refinement.peaks import LogFunction
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.laws import Law
from fokkerplanck.results.profile import Profile, Tails
from grids import Array, Box, Grid, Layout, Mesh
from grids.interpolation import quadrature_weights
from grids.overlaps import variation, volumes_inside, whole_volumes


def marginal(profile: Profile, kept: Sequence[int]) -> Profile:
    """The density of the axes `kept`, in that order."""
    grid, domain = profile.grid, profile.domain
    if list(kept) == list(range(grid.dimension)):
        return profile
    if isinstance(grid, Mesh):
        return marginal(profile.on_lattice(), kept)
    dropped, profile = [a for a in range(grid.dimension) if a not in kept], profile.tabulated()
    smooth = profile.layout and not (profile.atom or profile.region)
    inside = volumes_inside(grid) / whole_volumes(grid)

    def integrated(values: Array) -> Array:
        values = (values * inside).transpose(*kept, *dropped)
        for axis in (grid.axes[a] for a in reversed(dropped)):
            values = values @ (quadrature_weights(axis) if smooth else axis.volumes)
        return values

    resolution = profile.resolution
    if resolution:
        layout = Layout(tuple(resolution.layout.gradings[a] for a in kept))
        resolution = replace(resolution, layout=layout, clear=())
    cells, values = Grid.from_axes(grid.axes[a] for a in kept), integrated(profile.values)
    # A curved wall leaves kinks in a marginal, and its cells are integrated at second order.
    rough = 4 * variation(values, cells) if profile.region else 0.0
    return replace(
        profile,
        grid=cells,
        values=np.maximum(values, 0),
        error=profile.error and profile.error + rough,
        domain=_face(domain, kept),
        resolution=resolution,
        change=None,
        known_doubt=np.abs(integrated(profile.shape_doubt)),
        support=profile.support and _face(profile.support, kept),
        tails=profile.tails and _MarginalTails(profile.tails, tuple(kept)),
        atom=profile.atom and tuple(profile.atom[a] for a in kept),
        origin=None,
    )


def _face(box: Box, axes: Sequence[int]) -> Box:
    bounds = {box.names[a]: box.bounds[a] for a in axes}
    return Box(bounds, periodic=[name for name in box.periodic if name in bounds])


@dataclass(frozen=True)
class _MarginalTails:
    parent: Tails
    kept: tuple[int, ...]

    @property
    def depth(self) -> int:
        return self.parent.depth

    def shortened(self, depth: int) -> Tails | None:
        parent = self.parent.shortened(depth)
        return parent and replace(self, parent=parent)

    def intact(self) -> bool:
        return self.parent.intact()

    def log_density(self, points: Sequence[Array]) -> Array:
        if not isinstance(self.parent, Law):
            raise AccuracyError(
                "a marginal of a solved density does not resolve its log-density this far into "
                "the tails. Ask the joint density, or ask for a tail probability with .expect."
            )
        return np.array([self._across(self.parent, point) for point in zip(*points, strict=True)])

    def _across(self, joint: Law, point: Sequence[float]) -> float:
        """The log of the integral over the other axes, at one point of the kept ones."""
        dropped = [a for a in range(joint.domain.dimension) if a not in self.kept]
        order = np.argsort([*self.kept, *dropped])

        def section(rest: Sequence[Array]) -> Array:
            coordinates = [*map(np.array, point), *rest]
            return joint.log_density([coordinates[a] for a in order])

        if not dropped:
            return float(section([]))
        box = _face(joint.support, dropped)
        try:
            return Law(section, box, box, "the marginal", joint.hints).tabulate(None)[1].value
        except NoMassError:
            return -np.inf

    def tilted(self, log_weight: LogFunction, tol: float | None) -> tuple[Profile, Estimate]:
        law, evidence = self.parent.tilted(lambda x: log_weight([x[a] for a in self.kept]), tol)
        return marginal(law, self.kept), evidence
