"""Getting out: exit times, committors and the rates of transitions."""

from fokkerplanck.escape.exits import ExitTime, exit_probability, mean_exit_time
from fokkerplanck.escape.transitions import Rate, committor, rate, reactive_current

__all__ = [
    "ExitTime",
    "Rate",
    "committor",
    "exit_probability",
    "mean_exit_time",
    "rate",
    "reactive_current",
]
