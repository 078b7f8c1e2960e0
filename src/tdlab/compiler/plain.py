"""The plain values that users keep in attributes: numbers, tuples of them, and lists or arrays."""

import contextlib
from typing import Any

import numpy as np

NUMBERS = int, float, np.number, np.bool_
RANKS = {"b": 0, "i": 1, "u": 1, "f": 2}  # Of NumPy's kinds: each can hold those of a lower rank.


def is_number(value: Any) -> bool:
    return isinstance(value, NUMBERS)


def tuple_dtype(value: Any) -> np.dtype | None:
    """The record that holds a tuple of numbers, or of such tuples."""
    if type(value) is not tuple or not value:
        return None
    parts = [np.asarray(part).dtype if is_number(part) else tuple_dtype(part) for part in value]
    return None if any(part is None for part in parts) else np.dtype([("", p) for p in parts], align=True)


def storable(value: Any) -> Any:
    """A list of numbers as an array, a set or a list of tuples as a tuple, and all else as it is."""
    if isinstance(value, set | frozenset):
        return tuple(sorted(value, key=repr))
    if isinstance(value, list) and value and all(type(part) is tuple for part in value):
        return tuple(value)  # So that `(row, column) in walls` keeps its meaning.
    if isinstance(value, list) and value:
        with contextlib.suppress(ValueError):  # Ragged.
            array = np.array(value)
            return array if array.dtype.kind in RANKS else value
    return value.item() if isinstance(value, np.ndarray) and not value.ndim else value


def rounding(what: str, rank: int) -> str:
    return f"{what} would be rounded: start it with, say, {['False', '0', '0.0'][rank]}, or convert the new value"


def refuse_loss(name: str, held: Any, given: Any) -> None:
    """Hold uncompiled code to the rule of compiled code: an attribute keeps its kind and its shape."""
    if isinstance(held, tuple) and isinstance(given, tuple) and len(held) == len(given):
        for held_part, given_part in zip(held, given, strict=True):
            refuse_loss(name, held_part, given_part)
        return
    held, given = np.asarray(held), np.asarray(given)
    if held.dtype.kind not in RANKS:
        return
    if given.dtype.kind not in RANKS:
        raise TypeError(f"self.{name} must stay numeric, and cannot become {given}")
    if RANKS[given.dtype.kind] > RANKS[held.dtype.kind]:
        raise TypeError(rounding(f"self.{name}", RANKS[given.dtype.kind]))
    if given.shape != held.shape:
        raise ValueError(f"self.{name} must keep its shape")
