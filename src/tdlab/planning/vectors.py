"""The arrays that solvers pass around, and quick measures of them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
Indices = NDArray[np.integer]
Mask = NDArray[np.bool_]

EPS = 2.0**-52
TIE = 64 * EPS  # Of actions this close, relative to their value, the first is taken.
_UNSIGNED: dict[int, Any] = {4: np.dtype(np.uint32), 8: np.dtype(np.uint64)}


def unsigned(indices: NDArray[Any]) -> NDArray[Any]:
    """Compiled code indexes faster with these, as it need not allow for negative ones."""
    return indices.view(_UNSIGNED[indices.itemsize])


def for_loops(*arrays: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    """Read-only views with unsigned indices, so that one compilation serves every model."""
    views = tuple(unsigned(array) if array.dtype.kind == "i" else array.view() for array in arrays)
    for view in views:
        view.setflags(write=False)
    return views


def extremes(values: Values) -> tuple[float, float]:
    # On a short array, these take a fraction of the time of min and max.
    return values.item(values.argmin()), values.item(values.argmax())


def span(values: Values) -> float:
    low, high = extremes(values)
    return high - low


def largest(values: Values) -> float:
    low, high = extremes(values)
    return max(high, -low)


def ties(q: Values, bound: float) -> Mask:
    """The actions, along the last axis, that an error of `bound` and rounding cannot tell from the best."""
    best = np.fmax.reduce(q, axis=-1, keepdims=True)
    return q >= best - 2 * bound - TIE * abs(np.where(np.isfinite(best), best, 0.0))


def overflow() -> ValueError:
    return ValueError("the values are too large for floating point: scale the rewards down")
