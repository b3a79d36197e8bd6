"""Functionals of the stationary law, and the textbook bounds on its constants."""

from fokkerplanck.spectral.curvature import curvature

__all__ = ["curvature"]
