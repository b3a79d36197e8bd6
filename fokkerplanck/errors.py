"""The one exception of this library."""

from typing import Any


class AccuracyError(RuntimeError):
    """An answer is out of reach. The message gives the cause and the remedy.

    Attributes
    ----------
    best
        The best answer that was reached, with its own error, or None if there is none.
    """

    def __init__(self, message: str, best: Any = None) -> None:
        super().__init__(message)
        self.best = best
