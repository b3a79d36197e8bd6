"""Reading saved results."""

from fokkerplanck.storage.loading import load

__all__ = ["load"]
