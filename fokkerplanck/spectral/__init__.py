"""The generator's spectrum, and the constants of functional inequalities."""

from fokkerplanck.spectral.eigenvalues import decay_rate, is_reversible, spectral_gap, spectrum
from fokkerplanck.spectral.log_sobolev import log_sobolev_constant
from fokkerplanck.spectral.poincare import poincare_constant
from fokkerplanck.spectral.survivors import quasi_stationary

__all__ = [
    "decay_rate",
    "is_reversible",
    "log_sobolev_constant",
    "poincare_constant",
    "quasi_stationary",
    "spectral_gap",
    "spectrum",
]
