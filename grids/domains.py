"""What may be given as a domain."""

from __future__ import annotations

from grids.box import Box
from grids.fipy_meshes import from_fipy
from grids.grid import Grid


def read_domain(domain: object) -> Box | Grid:
    """A `Box` or a `Grid` as it is, and the cells of a FiPy mesh."""
    if isinstance(domain, Box | Grid):
        return domain
    if hasattr(domain, "faceCellIDs"):
        return from_fipy(domain)
    raise TypeError(f"domain must be a Box, a Grid or a FiPy mesh, not {domain!r:.80}")
