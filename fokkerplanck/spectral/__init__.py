"""The generator's spectrum, and the constants of functional inequalities."""

from fokkerplanck.spectral.eigenvalues import decay_rate, spectral_gap, spectrum

__all__ = ["decay_rate", "spectral_gap", "spectrum"]
