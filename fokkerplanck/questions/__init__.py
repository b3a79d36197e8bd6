"""The questions that the grid solver answers."""

from fokkerplanck.questions.evolve import evolve
from fokkerplanck.questions.stationary import stationary
