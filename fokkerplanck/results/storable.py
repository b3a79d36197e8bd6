"""Results that can leave the library."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from grids import Array, Grid

if TYPE_CHECKING:
    from xarray import Dataset

FORMAT = "fokkerplanck_format"  # the attribute of a file that holds its version
VERSION = 1


class Storable:
    """Gives a result `save`, and lets `fp.load` bring it back.

    A frozen dataclass opts in by inheriting from this, writing `to_xarray`, and being named in
    `fokkerplanck.storage.loading.RESULTS`: a file can only choose among those classes.

    Its fields are saved as they are if they hold None, numbers, strings, numeric arrays,
    `Estimate`s, cells, a `Resolution`, other such results, or tuples and str-keyed dicts of
    these. Lists come back as tuples, and mappings as plain dicts. For anything else, such as a
    function, override `_state` and `_restore`.
    """

    def to_xarray(self) -> Dataset:
        """The answer and its error as an `xarray.Dataset` with named axes."""
        raise NotImplementedError

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a netCDF file that `fp.load` reads back, and that xarray opens as `to_xarray`.

        A file that is already at `path` is replaced only once the new one is whole.
        """
        from fokkerplanck.results.records import encode

        target, data = Path(path).expanduser().resolve(), self.to_xarray()
        if not target.parent.is_dir():
            raise FileNotFoundError(f"cannot save to {path}: there is no folder {target.parent}")
        for name, values in list(data.items()):
            if np.iscomplexobj(values):  # netCDF has no complex numbers
                data = data.assign({name: values.real, f"{name}_imag": values.imag})
        data = data.rename({name: str(name).replace("/", "_") for name in data.variables})
        data.attrs.update({FORMAT: VERSION, "kind": type(self).__name__})
        with TemporaryDirectory(dir=target.parent, prefix=".saving") as folder:
            draft = Path(folder, "draft.nc")
            data.to_netcdf(draft, engine="netcdf4")
            encode(self).to_netcdf(draft, "a", group="state", engine="netcdf4")
            with draft.open("rb+") as file:
                os.fsync(file)
            draft.replace(target)

    def _state(self) -> dict[str, Any]:
        """What is saved: the keywords of `_restore`."""
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]

    @classmethod
    def _restore(cls, **state: Any) -> Self:
        return cls(**state)


def dataset(
    grid: Grid,
    on_cells: Mapping[str, Any],
    numbers: Mapping[str, Any],
    along: Mapping[str, Sequence[Any] | Array] | None = None,
) -> Dataset:
    """Values of shape (*along, *cells), and numbers of shape `along`, with None as NaN."""
    from xarray import Dataset

    def free(name: str) -> str:
        return free(name + "_") if name in grid.names else name

    leading = {free(name): np.asarray(labels) for name, labels in (along or {}).items()}
    dims = grid.names if len(grid.shape) == grid.dimension else (free("cell"),)
    centres = {
        name: (name if name in dims else dims, np.ravel(x))
        for name, x in zip(grid.names, grid.points, strict=True)
    }
    data = {free(name): ((*leading, *dims), values) for name, values in on_cells.items()}
    for name, values in numbers.items():
        known = np.where(np.equal(values, np.array(None)), np.nan, values).tolist()
        data[free(name)] = tuple(leading), known
    coordinates = {**leading, **centres, free("volume"): (dims, grid.volumes)}
    return Dataset(data, coordinates).copy(deep=True)
