"""Divergences and optimal transport between two laws."""

from fokkerplanck.distances.divergences import chi2, fisher_information, kl, total_variation
from fokkerplanck.distances.maps import TransportMap, transport_map
from fokkerplanck.distances.transport import wasserstein

__all__ = [
    "TransportMap",
    "chi2",
    "fisher_information",
    "kl",
    "total_variation",
    "transport_map",
    "wasserstein",
]
