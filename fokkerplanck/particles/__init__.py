"""Monte Carlo paths of a problem, computed from the user's own functions."""

from fokkerplanck.particles.ensemble import Ensemble
from fokkerplanck.particles.simulation import simulate

__all__ = ["Ensemble", "simulate"]
