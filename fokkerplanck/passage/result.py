"""The law of the time and place of the first hit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.refinement.ladder import Resolution
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.evolution import Outflow
from fokkerplanck.results.storable import Storable
from grids import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from xarray import Dataset


@dataclass(frozen=True, eq=False, repr=False)
class FirstPassage(Storable):
    """Arrays follow `times`. Mappings have each wall that lets mass out, and any ``"killing"``.

    On a `Grid` the errors are None unless they were asked for.

    Attributes
    ----------
    survival
        The mass that has not yet left.
    density
        The density in time of leaving by each wall.
    outflow
        Its integral: the mass that has left by that wall.
    probability
        The mass that ever leaves by it, as an `Estimate`. It is worked out on first use.
    density_error, survival_error
        A bound on the error at each time.
    error
        A bound on the L¹ error in time of all the densities together, over the span of `times`,
        and on that of any survival or outflow.
    """

    times: Array
    survival: Array
    density: Outflow
    outflow: Outflow
    probability: Mapping[str, Estimate]
    density_error: Outflow | None = None
    survival_error: Array | None = None
    error: float | None = None
    resolution: Resolution | None = None

    def plot(self, ax: Axes | None = None) -> Axes:
        """The density at each wall, with the survival on a second scale."""
        from fokkerplanck.plots.passage import plot_passage

        return plot_passage(self.times, self.density, self.survival, ax)

    def to_xarray(self) -> Dataset:
        """The answers by ``wall`` and ``time``. A probability that is out of reach is NaN."""
        from xarray import Dataset

        tables = {name: getattr(self, name) for name in ("density", "outflow", "density_error")}
        data: dict[str, Any] = {
            name: (("wall", "time"), [*table.values()]) for name, table in tables.items() if table
        }
        data["survival"] = "time", self.survival
        data["probability"] = "wall", np.array([*self._probabilities().values()])
        if self.error is not None:
            data |= {"survival_error": ("time", self.survival_error), "error": self.error}
        return Dataset(data, {"wall": [*self.density], "time": self.times}).copy(deep=True)

    def _probabilities(self) -> dict[str, Estimate]:
        try:
            return dict(self.probability)
        except AccuracyError:
            return dict.fromkeys(self.density, Estimate(np.nan))

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"probability": self._probabilities()}

    def __getstate__(self) -> dict[str, Any]:
        return self._state()

    @classmethod
    def _restore(cls, **state: Any) -> FirstPassage:
        for name in ("density", "outflow", "density_error"):
            state[name] = state[name] and Outflow(state[name])
        return cls(**state)

    def __repr__(self) -> str:
        span = f"{len(self.times)} times up to {self.times.max():g}"
        error = "" if self.error is None else f", error={self.error:.2g}"
        return f"FirstPassage({span}, walls {', '.join(self.density)}{error})"
