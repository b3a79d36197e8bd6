"""Getting out: exit times, committors and the rates of transitions."""

from fokkerplanck.escape.exits import ExitTime, exit_probability, mean_exit_time

__all__ = ["ExitTime", "exit_probability", "mean_exit_time"]
