"""The law at one time: the mass that is left, and the mass in nested boxes."""

from typing import Any

import numpy as np

from fokkerplanck.checks.evidence import Evidence, Reading, unchecked
from fokkerplanck.checks.report import Row
from grids import Array, Grid, Mesh

FEWEST_EXPECTED = 100  # particles in a box that is worth cutting off
DEPTHS = 6, 7, 8  # of the halving in 1D, 2D and above
VAGUEST = 0.05  # a grid error, relative to the mass, beyond which agreement means nothing


def survival(density: Any, time: float, clouds: list[Array], mass: float) -> Evidence:
    """`clouds` are the fine and the coarse particles (n, d), which began with `mass`."""
    counts = [np.count_nonzero(~np.isnan(x[:, 0])) for x in clouds]
    fine, coarse = (_share(count, len(clouds[0]), density.mass, mass) for count in counts)
    return Evidence("survival", time, density.mass, density.error, fine, coarse)


def law(density: Any, time: float, clouds: list[Array], mass: float) -> Evidence | Row:
    """Compare the mass in every box of a tree that halves the grid's mass, axis after axis.

    The boxes end on the grid's own faces, so that nothing is interpolated. They are products
    of intervals, so they see how the axes depend on each other.
    """
    grid, size = density.grid, len(clouds[0])
    if density.error > VAGUEST * density.mass:
        reason = f"the grid's own error, {density.error:.2g}, is too large beside its mass"
        return unchecked("law", time, reason)
    cells, least = np.asarray(density.cell_masses), FEWEST_EXPECTED * mass / size
    clouds = [x[~np.isnan(x[:, 0])] for x in clouds]
    if isinstance(grid, Mesh):
        grid, cells, clouds = _on_lattice(grid, cells, clouds)
    depth = DEPTHS[min(cells.ndim, 3) - 1]
    masses: list[float] = []
    counts: list[list[int]] = []
    remarks: list[str] = []

    def halve(box: tuple[slice, ...], points: list[Array], level: int) -> None:
        cut = _cut(cells, box, level, least) if level < depth else None
        if cut is None:
            return
        axis, face = cut
        below = [x[:, axis] < grid.edges[axis][face] for x in points]
        for side, part in [
            (True, slice(box[axis].start, face)),
            (False, slice(face, box[axis].stop)),
        ]:
            half = (*box[:axis], part, *box[axis + 1 :])
            within = [x[mask == side] for x, mask in zip(points, below, strict=True)]
            masses.append(cells[half].sum())
            counts.append([len(x) for x in within])
            remarks.append(f"worst box: {_describe(grid, half)}")
            halve(half, within, level + 1)

    halve(tuple(slice(0, n) for n in cells.shape), clouds, 0)
    if not masses:
        return unchecked("law", time, "too few particles are expected in more than one cell")
    fine, coarse = (_share(run, size, np.array(masses), mass) for run in np.array(counts).T)
    return Evidence("law", time, np.array(masses), density.error, fine, coarse, remarks)


def _on_lattice(mesh: Mesh, masses: Array, clouds: list[Array]) -> tuple[Grid, Array, list[Array]]:
    """Each polygon's mass and particles, gathered at its centre and binned."""
    grid = Grid(
        {name: (*pair, 128) for name, pair in zip(mesh.names, mesh.box.bounds, strict=True)}
    )
    gathered = []
    for x in clouds:
        wedges = mesh.locate(x.T)
        gathered.append(np.where(wedges >= 0, mesh.middles[:, mesh.wedges[0, wedges]], x.T).T)
    return grid, np.histogramdd(mesh.middles.T, grid.edges, weights=masses)[0], gathered


def _cut(cells: Array, box: tuple[slice, ...], level: int, least: float) -> tuple[int, int] | None:
    """An axis, in turn, and the face on it that best halves the mass in `box`."""
    for axis in np.roll(np.arange(cells.ndim), -level).tolist():
        others = tuple(k for k in range(cells.ndim) if k != axis)
        below = np.cumsum(cells[box].sum(axis=others))
        smaller = np.minimum(below, below[-1] - below)
        if smaller.max() >= least:
            return axis, box[axis].start + int(smaller.argmax()) + 1
    return None


def _share(count: Any, size: int, expected: Any, mass: float) -> Reading:
    """The mass that `count` of `size` particles carry."""
    seen, due = count / size, np.clip(expected / mass, 0, 1)
    # The larger variance is safe on both sides of a skewed binomial.
    variance = np.maximum(seen * (1 - seen), due * (1 - due))
    return Reading(mass * seen, mass * np.sqrt(variance / size))


def _describe(grid: Any, box: tuple[slice, ...]) -> str:
    parts = []
    for name, edges, part in zip(grid.names, grid.edges, box, strict=True):
        lower, upper = edges[part.start], edges[part.stop]
        if part.start > 0 and part.stop < len(edges) - 1:
            parts.append(f"{lower:.3g} < {name} < {upper:.3g}")
        elif part.start > 0:
            parts.append(f"{name} > {lower:.3g}")
        elif part.stop < len(edges) - 1:
            parts.append(f"{name} < {upper:.3g}")
    return ", ".join(parts)
