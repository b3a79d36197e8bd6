"""Geometry alone: domains, cells, grading, interpolation and quadrature."""

from grids.arrays import Array, along, real_array
from grids.axis import Axis
from grids.box import Box, axis_index
from grids.grid import Grid, lattice, outer

__all__ = ["Array", "Axis", "Box", "Grid", "along", "axis_index", "lattice", "outer", "real_array"]
