"""What all plots share."""

import matplotlib.pyplot as plt
from matplotlib.axes import Axes


def canvas(ax: Axes | None) -> Axes:
    """The given axes, or those of a new figure."""
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def literal(text: str) -> str:
    """A user's text, escaped so that matplotlib does not read it as a formula."""
    return text.replace("$", r"\$")
