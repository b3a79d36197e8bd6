"""Functionals of the stationary law, and the textbook bounds on its constants."""

from fokkerplanck.bounds.brackets import Bracket, barthe_roberto, muckenhoupt
from fokkerplanck.bounds.comparisons import brascamp_lieb, holley_stroock, kls_ratio
from fokkerplanck.bounds.functionals import carre_du_champ, dirichlet_form, entropy, variance
from fokkerplanck.spectral.curvature import curvature

__all__ = [
    "Bracket",
    "barthe_roberto",
    "brascamp_lieb",
    "carre_du_champ",
    "curvature",
    "dirichlet_form",
    "entropy",
    "holley_stroock",
    "kls_ratio",
    "muckenhoupt",
    "variance",
]
