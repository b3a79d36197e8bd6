"""Samplers other than Langevin dynamics, run with exact means, scores and conditional laws."""

from fokkerplanck.samplers.atoms import Atoms, Ising
from fokkerplanck.samplers.coordinates import Glauber, glauber
from fokkerplanck.samplers.localization import Localization, localize
from fokkerplanck.samplers.reversal import Reversal, reverse_diffusion

__all__ = [
    "Atoms",
    "Glauber",
    "Ising",
    "Localization",
    "Reversal",
    "glauber",
    "localize",
    "reverse_diffusion",
]
