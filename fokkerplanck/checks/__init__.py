"""The grid's answers against particles, which share no numerics with it."""

from fokkerplanck.checks.comparison import cross_check
from fokkerplanck.checks.report import CrossCheck, Row

__all__ = ["CrossCheck", "Row", "cross_check"]
