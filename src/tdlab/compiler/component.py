"""Components: plain Python objects whose methods compile, and whose attributes are a run's state."""

from dataclasses import dataclass
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

Value = TypeVar("Value")
Floats = NDArray[np.float64]
Integers = NDArray[np.integer]
Mask = NDArray[np.bool_]


class Component:
    """`__init__` is ordinary Python and describes one run. A method compiles when compiled code calls it.

    Each run gets its own copy of every number and writable array. A read-only array (see `shared`) is stored
    once. Another component may be held by several owners, and remains one object within a run. Any other
    attribute is visible to Python alone.
    """

    def prepare(self, seed: int, runs: range) -> None:
        """Set what differs between runs. This is Python, and each attribute has a first axis of runs."""


@dataclass(frozen=True)
class Fixed:
    value: Any


@dataclass(frozen=True)
class Each:
    rows: NDArray[Any]


class PerStep(np.ndarray):
    """An array with a row for each step of the current episode, and two to spare. The engine grows it."""


def fixed(value: Value) -> Value:
    """Mark a number, or the length of an array's last axis, as known to the compiler.

    It makes faster code, and a new compilation for each value: use it for facts of the problem, such as the
    number of actions, and not for settings. Read such an attribute in compiled methods only.
    """
    return cast(Value, Fixed(value))


def shared(values: ArrayLike, dtype: Any = None) -> NDArray[Any]:
    """A read-only array, which all runs share."""
    view = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view


def each(rows: NDArray[Any]) -> NDArray[Any]:
    """Give run i the existing array `rows[i]`, without a copy."""
    return cast(NDArray[Any], Each(rows))


def per_step(*shape: int, dtype: Any = np.float64) -> NDArray[Any]:
    """Room for one entry of this shape for each step of an episode, however long."""
    return np.zeros((0, *shape), dtype).view(PerStep)


def filled(shape: tuple[int, ...], value: float) -> Floats:
    """An array of one value, which takes no memory until the runs are made."""
    return np.lib.stride_tricks.as_strided(np.array(float(value)), shape, (0,) * len(shape))
