"""The log-density, which needs relative accuracy."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.results.fields import clipped
from fokkerplanck.results.profile import Profile
from grids import Array, Axis, Grid
from grids.interpolation import interpolate
from grids.overlaps import whole_volumes

_TRUSTED = 1e-4  # the relative error below which stored values serve
_TOLERATED = 1e-2  # the same, if there is no solving again


def log_density(profile: Profile, points: Sequence[Array]) -> Array:
    """log p at points of one shape: from the stored values, or where they fail from the tails."""
    if profile.exact:
        return profile.exact(points)
    values = profile.pdf(points)
    with np.errstate(divide="ignore"):
        logs = np.array(np.log(values))
    if profile.atom or not (profile.layout or profile.shape_doubt.any()):
        return logs
    grid = profile.grid
    doubt = profile.doubt if profile.layout else profile.shape_doubt
    doubt = doubt + profile.leak / grid.size / whole_volumes(grid)
    if profile.layout:
        # Straight lines, which never undershoot.
        grid = Grid.from_axes(Axis(a.name, a.edges, a.centres, a.periodic) for a in grid.axes)
    doubt = interpolate(doubt, grid, clipped(points, grid.box))
    own = (profile.error or 0) / max(profile.mass, 1e-300) if profile.layout else 0.0
    far = ~(doubt < min(max(_TRUSTED, 10 * own), _TOLERATED) * values)
    far &= profile.within_wall(points)
    if (far := far & (profile.support or profile.domain).encloses(points)).any():
        try:
            logs[far] = profile.into_tails("logpdf there").log_density([x[far] for x in points])
        except AccuracyError as error:
            if not (doubt < _TOLERATED * values)[far].all():
                raise AccuracyError(str(error)) from None
    return logs
