"""Encodings of many observations at once. A finite problem's are all worked out before the runs start."""

from typing import Any

import numpy as np

from tdlab.compiler.batch import Batch
from tdlab.compiler.component import Floats, Integers, shared
from tdlab.compiler.functions import kernel
from tdlab.values.binary import BinaryEncoder
from tdlab.values.function import Encoder, RingEncoder


@kernel
def _fill_all(encoders: Batch[RingEncoder], points: Floats, rows: np.ndarray) -> None:
    for i in range(len(points)):
        encoders[0].fill(points[i], rows[i])


def encode_all(encoder: Any, points: Floats) -> np.ndarray:
    """A row for each point: the active features of a binary encoder, and otherwise all the features."""
    rows = np.zeros((len(points), encoder.rows.shape[1]), encoder.rows.dtype)
    _fill_all(Batch(encoder, range(1)), np.array(points, np.float64, order="C"), rows)
    return rows[:, : encoder.active_count] if isinstance(encoder, BinaryEncoder) else rows


def listed(encoder: Encoder, points: Floats) -> Encoder:
    """An encoder of the indices of these points."""
    assert isinstance(encoder, BinaryEncoder)
    return ListedBinary(encode_all(encoder, points), encoder.size)


class ListedBinary(BinaryEncoder):
    def __init__(self, rows: Integers, size: int) -> None:
        self.rows = shared(rows, np.uint32)
        self.size, self.active_count = size, rows.shape[1]

    def encode(self, observation: int) -> int:
        return observation

    def active(self, S: int) -> Integers:
        return self.rows[S]
