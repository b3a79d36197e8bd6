"""Bringing a saved result back."""

from __future__ import annotations

import json
import math
import os
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import xarray

from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.records import PARTS
from fokkerplanck.results.storable import FORMAT, VERSION
from grids import Array, Box, Grid, Mesh

# With `PARTS`, all that a file can ask for; no other name in it is imported or run.
RESULTS = {
    "Density": "fokkerplanck.results.density",
    "Ensemble": "fokkerplanck.particles",
    "Evolution": "fokkerplanck.results.evolution",
    "Field": "fokkerplanck.results.fields",
    "Fields": "fokkerplanck.results.fields",
    "FirstPassage": "fokkerplanck.passage",
    "Reversal": "fokkerplanck.samplers",
    "Spectrum": "fokkerplanck.results.spectrum",
    "VectorField": "fokkerplanck.results.fields",
}


def load(path: str | os.PathLike[str]) -> Any:
    """Read a result that its ``.save`` wrote.

    The file holds numbers and no code, so a loaded result cannot solve again: a question about
    tails that its values do not resolve raises `AccuracyError`.

    Raises
    ------
    ValueError
        If the file is damaged, was not written by ``.save``, or has a newer format.

    Examples
    --------
    >>> import fokkerplanck as fp, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fp.Density([1, 3], fp.Grid(x=(0, 1, 2))).save(f"{folder}/steps.nc")
    ...     fp.load(f"{folder}/steps.nc")
    Density(Grid(x=(0, 1, 2)), mass=2)
    """
    file = Path(path).expanduser().resolve(strict=True)
    try:
        with xarray.open_dataset(file, engine="netcdf4", decode_cf=False) as data:
            version = str(data.attrs.get(FORMAT, ""))
        if version == str(VERSION):
            state = xarray.load_dataset(file, group="state", engine="netcdf4", decode_cf=False)
            return _decode(json.loads(state["records"].values.tobytes()), state["arrays"].values)
    except (OSError, ValueError, TypeError, LookupError, AttributeError, RuntimeError) as error:
        raise ValueError(
            f"{path} is truncated or damaged, or is not a fokkerplanck file: {error!s:.200}"
        ) from error
    if not version:
        raise ValueError(f"{path} is not a fokkerplanck file: it was not written by .save()")
    raise ValueError(
        f"{path} has format version {version:.20}, and this release reads version {VERSION}. "
        "Upgrade fokkerplanck."
    )


def _decode(records: list[Any], arrays: Array) -> Any:
    built: list[Any] = []

    def read(value: Any) -> Any:
        if isinstance(value, dict):
            return built[value["record"]]
        return tuple(map(read, value)) if isinstance(value, list) else value

    for kind, state in records:
        built.append(_build(kind, {name: read(item) for name, item in state.items()}, arrays))
    return built[-1]


def _build(kind: str, state: dict[str, Any], arrays: Array) -> Any:
    if kind == "array":
        flat = np.frombuffer(arrays, state["dtype"], math.prod(state["shape"]), state["offset"])
        return flat.reshape(state["shape"]).copy()
    if kind == "dict":
        return state
    if kind == "Estimate":
        return Estimate(state["value"], state["error"])
    if kind == "Mesh":
        return Mesh.from_arrays(state)
    if kind == "Mesh.depth":
        return state["mesh"].depth
    if kind in RESULTS:
        return getattr(import_module(RESULTS[kind]), kind)._restore(**state)
    if kind not in PARTS:
        raise ValueError(f"it holds an unknown kind of object, {kind!r}")
    if not issubclass(PARTS[kind], Box | Grid):
        return PARTS[kind](**state)
    # Their constructors take what users write, not their fields.
    domain = object.__new__(PARTS[kind])
    vars(domain).update(state)
    return domain
