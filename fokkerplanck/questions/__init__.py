"""The questions that the grid solver answers."""

from fokkerplanck.questions.current import current
from fokkerplanck.questions.evolve import evolve
from fokkerplanck.questions.expectation import expectation
from fokkerplanck.questions.generator import generator
from fokkerplanck.questions.mobility import effective_diffusion, mean_velocity
from fokkerplanck.questions.stationary import stationary

__all__ = [
    "current",
    "effective_diffusion",
    "evolve",
    "expectation",
    "generator",
    "mean_velocity",
    "stationary",
]
