"""Saying the problem: models, coefficients, walls and starts."""

from fokkerplanck.problem.coefficients import Coefficient, Points, Vectorized
from fokkerplanck.problem.models import SDE, Kramers, Langevin
from fokkerplanck.problem.problem import Problem, box_of, check_problem
from fokkerplanck.problem.starts import Point, read_times
from fokkerplanck.problem.tabulated import Tabulated
from fokkerplanck.problem.walls import Absorbing, Reflecting, Robin
from grids import Box, Grid

__all__ = [
    "SDE",
    "Absorbing",
    "Box",
    "Coefficient",
    "Grid",
    "Kramers",
    "Langevin",
    "Point",
    "Points",
    "Problem",
    "Reflecting",
    "Robin",
    "Tabulated",
    "Vectorized",
    "box_of",
    "check_problem",
    "read_times",
]
