"""The array type of both packages, and the one conversion of user numbers to it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def real_array(value: object, name: str) -> Array:
    """Return `value` as float64, refusing text, complex numbers and ragged lists."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise ValueError(f"{name} has rows of unequal length: {value!r:.80}") from None
    if array.dtype.kind == "O" and all(hasattr(item, "__float__") for item in array.flat):
        return array.astype(float)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be made of real numbers, not {value!r:.80}")
    return array.astype(float, copy=False)


def along(values: Array, axis: int, dimension: int) -> Array:
    """View a 1D array so that it broadcasts along one of `dimension` trailing axes."""
    return values.reshape((-1,) + (1,) * (dimension - axis - 1))
