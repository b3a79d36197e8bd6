"""How two densities compare far beyond their cells."""
