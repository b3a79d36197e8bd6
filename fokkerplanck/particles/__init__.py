"""Monte Carlo paths of a problem, computed from the user's own functions."""

from fokkerplanck.particles.coupling import Coupling, couple
from fokkerplanck.particles.ensemble import Ensemble
from fokkerplanck.particles.integrals import brownian_paths, ito_integral, stratonovich_integral
from fokkerplanck.particles.observation import Observations, observe
from fokkerplanck.particles.simulation import simulate

__all__ = [
    "Coupling",
    "Ensemble",
    "Observations",
    "brownian_paths",
    "couple",
    "ito_integral",
    "observe",
    "simulate",
    "stratonovich_integral",
]
