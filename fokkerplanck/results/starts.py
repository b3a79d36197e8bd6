"""Checking a start against the domain."""

from __future__ import annotations

from typing import Any

import numpy as np

from fokkerplanck.problem import Point, Problem
from fokkerplanck.results.density import Density
from fokkerplanck.results.laws import Law, read_law
from grids import Grid


def check_start(start: Any, problem: Problem, name: str = "the start") -> Point | Law | Density:
    """The start in one of three forms, known to lie in the domain."""
    box = problem.box
    if isinstance(start, Point):
        if len(start.coordinates) != box.dimension:
            raise ValueError(f"the start {start} needs one coordinate for each of {box.names}")
        point = box.wrap([np.array(x) for x in start.coordinates])
        if not problem.contains(point):
            raise ValueError(f"the start {start} is outside the domain {box}")
        return Point(*point)
    if not isinstance(start, Density):
        return read_law(start, box, name, problem.breaks)
    if start.domain.names != box.names:
        raise ValueError(f"the start has axes {start.domain.names}, but the domain has {box.names}")
    if start.grid.radial and not (isinstance(problem.domain, Grid) and problem.domain.radial):
        raise ValueError(
            "the start is a density on a radial mesh, and the domain is not radial. Pass a "
            "function with the weight of the radius, such as lambda r: r * density.pdf(r)."
        )
    if start.profile.atom:
        check_start(Point(start.profile.atom), problem)
    elif start.domain != box:
        outside = float((start.cell_masses * ~problem.contains(start.grid.points)).sum())
        if outside > max(start.error or 0.0, 1e-6 * start.mass):
            raise ValueError(f"the start has mass {outside:.2g} outside the domain {box}")
    return start


def read_start(start: Any, problem: Problem) -> Point | Density:
    """The start as something to draw from."""
    checked = check_start(start, problem)
    return Density.of(checked.tabulate(None)[0]) if isinstance(checked, Law) else checked
