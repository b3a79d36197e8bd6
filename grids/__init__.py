"""Geometry alone: domains, cells, grading, interpolation and quadrature."""

from grids.arrays import Array, along, real_array
from grids.axis import Axis, gauss
from grids.box import Box, axis_index
from grids.domains import read_domain
from grids.grading import BASE_LEVEL, GradedAxis, Grading, Layout
from grids.grid import Grid, lattice, outer
from grids.meshes import Mesh
from grids.regions import CutGrid, Region

__all__ = [
    "BASE_LEVEL",
    "Array",
    "Axis",
    "Box",
    "CutGrid",
    "GradedAxis",
    "Grading",
    "Grid",
    "Layout",
    "Mesh",
    "Region",
    "along",
    "axis_index",
    "gauss",
    "lattice",
    "outer",
    "read_domain",
    "real_array",
]
