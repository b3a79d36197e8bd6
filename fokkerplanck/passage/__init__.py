"""When a process first reaches a wall, and which."""

from fokkerplanck.passage.hitting import first_passage
from fokkerplanck.passage.result import FirstPassage

__all__ = ["FirstPassage", "first_passage"]
