"""What the constants promise, beside what happens: decay, concentration and contraction."""

from fokkerplanck.mixing.caffarelli import Contraction, contraction
from fokkerplanck.mixing.decay import convergence
from fokkerplanck.mixing.deviations import Concentration, concentration
from fokkerplanck.mixing.report import Convergence, Decay

__all__ = [
    "Concentration",
    "Contraction",
    "Convergence",
    "Decay",
    "concentration",
    "contraction",
    "convergence",
]
