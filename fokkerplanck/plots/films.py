"""A run as a film."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.animation import FuncAnimation, writers

from fokkerplanck.plots.canvas import name_axes, some_times, time_label
from fokkerplanck.plots.densities import Law, ceiling, peak, window
from grids import Array, lattice

MOST_FRAMES = 500
_WRITERS = {".gif": "pillow", ".mp4": "ffmpeg"}


def animate_run(
    densities: Sequence[Law], times: Array, path: str | os.PathLike[str] | None, fps: float
) -> FuncAnimation:
    """One frame for each time, in rising order, all on the same scales."""
    writer = None if path is None else _writer(path)
    if not 0 < fps < np.inf:
        raise ValueError(f"fps must be a positive number of frames a second, not {fps!r}")
    if not len(densities):
        raise ValueError("this run has no times to show")
    rows, names = some_times(times, MOST_FRAMES), densities[0].domain.names[:2]
    laws = [densities[row].marginal(*names) for row in rows]
    nodes = [np.linspace(*window(laws, a), 1000 // len(names) ** 2) for a in range(len(names))]
    frames = [law.pdf(*lattice(nodes)) for law in laws]
    peaks = [peak(law, nodes, values) for law, values in zip(laws, frames, strict=True)]
    top = ceiling([height for height in peaks if height]) or 1.0
    figure, ax = plt.subplots(layout="constrained")
    (spot,) = ax.plot([], [], "o", color="C1", clip_on=False, zorder=3)  # a start at one point
    if len(names) == 1:
        (curve,) = ax.plot(nodes[0], 0 * nodes[0], color="C0")
        ax.set(xlim=nodes[0][[0, -1]], ylim=(0, 1.05 * top))
    else:
        extent: Any = np.concatenate([x[[0, -1]] for x in nodes])
        image = ax.imshow([[0]], vmin=0, vmax=top, origin="lower", extent=extent, aspect="auto")
        figure.colorbar(image, label="density", extend="max" if max(peaks) > top else "neither")
    name_axes(ax, names)

    def draw(k: int) -> Any:
        values, atom = frames[k].clip(0, 2 * top), laws[k].profile.atom
        if len(names) == 1:
            curve.set_ydata(values)
        else:
            image.set_data(values.T)
        spot.set_data(np.reshape((*atom, 0)[:2] if atom else [], (2, -1)))
        ax.set_title(time_label(times[rows[k]]))

    draw(0)
    # Laid out once, so that the axes stand still.
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    film = FuncAnimation(figure, draw, len(rows), interval=1000 / fps)
    if path is not None:
        plt.close(figure)
        film.save(Path(path), writer)
    return film


def _writer(path: str | os.PathLike[str]) -> str:
    writer = _WRITERS.get(Path(path).suffix.lower())
    if writer is None:
        raise ValueError(f"a film is saved as .gif or .mp4, not as {Path(path).name!r}")
    if not writers.is_available(writer):
        raise ValueError("an .mp4 needs the ffmpeg program. Install it, or save a .gif.")
    return writer
