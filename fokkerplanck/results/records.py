"""A result as plain data: JSON records, and one flat array that holds all its arrays."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import numpy as np
from xarray import Dataset

from fokkerplanck.refinement.ladder import Resolution
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.profile import Profile
from fokkerplanck.results.storable import Storable
from fokkerplanck.results.tables import Sampled, Table, Tabulator, Wall
from grids import Array, Axis, Box, CutGrid, GradedAxis, Grading, Grid, Layout, Mesh, Region
from grids.axis import RadialAxis

# What results are made of. Their names, and those of their fields, are part of the file format.
_GEOMETRY = Axis, GradedAxis, RadialAxis, Grading, Layout, Resolution, Region, Box, Grid, CutGrid
PARTS = {kind.__name__: kind for kind in (*_GEOMETRY, Profile, Sampled, Table, Wall)}


def encode(result: Storable) -> Dataset:
    """Each record is [kind, state], and refers to an earlier one as {"record": its number}."""
    records: list[Any] = []
    arrays, offsets = [np.zeros(1, np.uint8)], [1]
    seen: dict[Any, tuple[int, Any]] = {}
    tabulator = Tabulator()

    def plain(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if value is None or type(value) in (bool, int, float, str):
            return value
        if isinstance(value, tuple | list):
            return list(map(plain, value))
        key = _digest(value) if isinstance(value, np.ndarray) else id(value)
        if key not in seen:
            kind, state = describe(tabulator.without_functions(value))
            records.append([kind, {name: plain(item) for name, item in state.items()}])
            seen[key] = len(records) - 1, value  # kept alive, so that its id stays its own
        return {"record": seen[key][0]}

    def describe(value: Any) -> tuple[str, Mapping[str, Any]]:
        if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
            arrays.append(value.ravel().view(np.uint8))
            offsets.append(offsets[-1] + value.nbytes)
            return "array", {"offset": offsets[-2], "shape": value.shape, "dtype": value.dtype.str}
        if isinstance(value, Storable):
            return type(value).__name__, value._state()
        if isinstance(value, Mapping):
            return "dict", value
        if isinstance(value, Mesh):
            return "Mesh", value.arrays()
        if getattr(value, "__func__", None) is Mesh.depth:
            return "Mesh.depth", {"mesh": value.__self__}
        if isinstance(value, Estimate):
            return "Estimate", {"value": value.value, "error": value.error}
        if type(value) not in PARTS.values():
            raise TypeError(f"a {type(value).__name__} cannot be saved")
        names = [field.name for field in fields(value)] + ["region"] * isinstance(value, CutGrid)
        return type(value).__name__, {name: getattr(value, name) for name in names}

    plain(result)
    text = np.frombuffer(json.dumps(records).encode(), np.uint8)
    data = Dataset({"records": ("letter", text), "arrays": ("byte", np.concatenate(arrays))})
    for variable in data.values():
        variable.encoding = {"fletcher32": True}
    return data


def _digest(array: Array) -> tuple[Any, ...]:
    return array.shape, array.dtype, hashlib.sha256(np.ascontiguousarray(array).data).digest()
