"""How large a function becomes beyond the ends of a density's cells."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fokkerplanck.results.profile import PointFunction, Profile
from grids import Array, lattice

_STEPS = np.append(0, np.geomspace(0.02, 1e3, 48))  # beyond a cut, in half-widths of the cells
_TAME = 8  # the highest power of x whose expectation is sought near the cells alone


def _outwards(profile: Profile, function: PointFunction) -> Iterator[Array]:
    """For each cut, the largest |f| at `_STEPS` beyond it."""
    grid = profile.grid
    for a, axis in enumerate(grid.axes):
        for side in (side for side in (0, 1) if profile.is_cut(a, side)):
            end = axis.edges[-side]
            nodes = [other.centres[:: max(1, other.size // 8)] for other in grid.axes]
            half = (axis.edges[-1] - axis.edges[0]) / 2
            nodes[a] = np.clip(end + (2 * side - 1) * half * _STEPS, *profile.domain.bounds[a])
            sizes = np.abs(np.broadcast_to(function(lattice(nodes)), tuple(map(len, nodes))))
            sizes = np.moveaxis(np.nan_to_num(sizes, nan=0.0), a, 0).reshape(len(_STEPS), -1)
            yield sizes.max(axis=1)


def beyond_cut(profile: Profile, function: PointFunction) -> float:
    """A bound on what lies beyond the cut, if the tail goes on thinning as it has on average."""
    # An envelope that never reaches zero, so that f can never hide beyond it.
    envelope = np.exp(-np.minimum(12 * _STEPS, 740))
    worst = sum(float((sizes * envelope).max()) for sizes in _outwards(profile, function))
    return min(4 * max(profile.leak, 1e-16 * profile.mass) * worst, 1e300)


def grows_fast(profile: Profile, function: PointFunction) -> bool:
    """Whether f outgrows a modest power beyond some cut."""
    growths = ((sizes / (1 + _STEPS) ** _TAME)[sizes > 0] for sizes in _outwards(profile, function))
    return any(growth.size and growth.max() / 1e3 > growth[:8].max() for growth in growths)
