"""The slowest modes of a generator."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from fokkerplanck.refinement.ladder import Resolution
from fokkerplanck.results.estimate import with_error
from fokkerplanck.results.fields import Field
from fokkerplanck.results.storable import Storable, dataset
from grids import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from xarray import Dataset


@dataclass(frozen=True, eq=False, repr=False)
class Spectrum(Storable):
    """Eigenvalues of −L by rising real part, with multiplicity.

    Attributes
    ----------
    errors
        The absolute error of each; on a `Grid`, None unless asked for.
    right, left
        The modes of L (functions φ) and of L* (densities ψ), with ∫ φⱼψₖ = δⱼₖ. For a reversible
        problem ψ = πφ and ∫ φ² dπ = 1. Each has its own `.error`, which `tol` does not govern.
    """

    eigenvalues: Array
    errors: Array | None
    reversible: bool
    resolution: Resolution | None
    find_modes: Callable[[], tuple[tuple[Field, ...], tuple[Field, ...]]]

    @cached_property
    def _modes(self) -> tuple[tuple[Field, ...], tuple[Field, ...]]:
        return self.find_modes()

    @property
    def right(self) -> tuple[Field, ...]:
        return self._modes[0]

    @property
    def left(self) -> tuple[Field, ...]:
        return self._modes[1]

    def plot(self, ax: Axes | None = None) -> Axes:
        """The eigenvalues against their index or, if some are complex, in the plane."""
        from fokkerplanck.plots.spectra import plot_spectrum

        return plot_spectrum(self.eigenvalues, self.errors, ax)

    def to_xarray(self) -> Dataset:
        """``eigenvalue`` and ``error`` by mode, and the ``right`` and ``left`` modes on cells."""
        grid, count = self.right[-1].grid, len(self.eigenvalues)
        sides = {"right": self.right, "left": self.left}
        modes = {side: [mode.trusted_on(grid) for mode in sides[side]] for side in sides}
        errors = [None] * count if self.errors is None else self.errors
        numbers = {"eigenvalue": self.eigenvalues, "error": errors}
        return dataset(grid, modes, numbers, {"mode": range(count)})

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"find_modes": self._modes}

    @classmethod
    def _restore(cls, **state: Any) -> Spectrum:
        modes = state.pop("find_modes")
        return cls(**state, find_modes=lambda: modes)

    def __repr__(self) -> str:
        errors = [None] * len(self.eigenvalues) if self.errors is None else self.errors
        shown = list(map(with_error, self.eigenvalues[:4], errors))
        return f"Spectrum({', '.join(shown + ['...'] * (len(self.eigenvalues) > 4))})"
