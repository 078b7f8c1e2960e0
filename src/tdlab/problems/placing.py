"""The quick way between Python code and a run's record, for what crosses at every step."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tdlab.problems.spaces import Finite, Space

REMEMBERED = 2**18


def observer(space: Space, place: np.ndarray) -> Callable[[Any], None]:
    """A function that stores an observation. Whether a vector is finite is left to compiled code."""
    if isinstance(space, Finite):
        slot: Any = place.data
        indices: dict[Any, int] = {}

        def store_index(observation: Any) -> None:
            try:
                slot[0] = indices[observation]
            except KeyError:
                slot[0] = space.index(observation)
                if len(indices) < REMEMBERED:
                    indices[observation] = slot[0]
            except TypeError:  # An array or a dict.
                slot[0] = space.index(observation)

        return store_index

    shaped = place.reshape(place.shape if space.shape is None else space.shape)
    shape, array = shaped.shape, np.ndarray

    def store_vector(observation: Any) -> None:
        if type(observation) is array and observation.shape == shape:  # Anything else might be broadcast.
            shaped[...] = observation
        else:
            place[:] = space.vector(observation)

    return store_vector


def store_mask(place: np.ndarray, mask: Any, name: str) -> None:
    given = np.asarray(mask)
    if given.shape != place.shape or given.dtype.kind not in "biuf":
        raise ValueError(f"{name} must have a 0 or a 1 for each of {len(place)} actions, not {mask!r}")
    place[:] = given
    if given.dtype.kind != "b" and given.tolist() != place.tolist():
        raise ValueError(f"{name} must hold only 0 and 1, and not the numbers of actions, as in {mask!r}")
    if 1 not in place.tobytes():
        raise ValueError(f"{name} allows no action, though the episode has not terminated")


def action_reader(space: Space, place: np.ndarray, declared: Any) -> Callable[[], Any]:
    """A function that gives the stored action in the form that the space, as it was declared, has it."""
    if not isinstance(space, Finite):
        shaped = place.reshape(place.shape if space.shape is None else space.shape)
        low, high = (bound.reshape(shaped.shape) for bound in (space.low, space.high))
        dtype, is_box = np.dtype(space.dtype), hasattr(declared, "dtype")
        if not shaped.ndim and not is_box:
            return lambda: float(min(max(place[0], low), high))
        return lambda: np.array(np.minimum(np.maximum(shaped, low), high), dtype)
    slot, labels = place.data, space.labels
    if not isinstance(labels, range):
        return lambda: np.array(labels[slot[0]], declared.dtype)
    return functools.partial(slot.__getitem__, 0) if labels == range(len(labels)) else lambda: labels[slot[0]]
