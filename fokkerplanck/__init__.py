"""Densities, spectral gaps and functional inequalities of diffusions, with error bars."""

from fokkerplanck.errors import AccuracyError
from fokkerplanck.particles import Ensemble, simulate
from fokkerplanck.problem import (
    SDE,
    Absorbing,
    Kramers,
    Langevin,
    Point,
    Problem,
    Reflecting,
    Robin,
    Vectorized,
)
from grids import Box, Grid
from fokkerplanck.questions import *
from fokkerplanck.results.density import Density
from fokkerplanck.results.estimate import Constant, Estimate
from fokkerplanck.checks import CrossCheck, cross_check
from fokkerplanck.results.spectrum import Spectrum
from fokkerplanck.spectral import (
    decay_rate,
    log_sobolev_constant,
    poincare_constant,
    quasi_stationary,
    spectral_gap,
    spectrum,
)
