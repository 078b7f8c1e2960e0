"""Random streams: one 64-bit word of state for each, so that a run can stop and go on anywhere."""

import functools
import math
import zlib
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import lower_builtin, type_callable
from numpy.typing import NDArray

from tdlab.compiler.component import Component

# The constants of the wyrand generator.
INCREMENT = np.uint64(0x2D358DCCAA6C78A5)
SCRAMBLE = np.uint64(0x8BB84B93962EACC9)


@functools.lru_cache(maxsize=64)
def _stream_key(seed: int, stream: str) -> np.uint64:
    return np.random.SeedSequence(seed, spawn_key=[zlib.crc32(stream.encode())]).generate_state(1, np.uint64)[
        0
    ]


def run_keys(seed: int, runs: range, stream: str) -> NDArray[np.uint64]:
    """A well-mixed word for each run that depends on the seed, the run's number and the stream's name alone."""
    keys = _stream_key(seed, stream) + np.array(runs, np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64's finaliser.
        keys = (keys ^ (keys >> np.uint64(shift))) * np.uint64(factor)
    return keys ^ (keys >> np.uint64(31))


def wide_product(a: np.uint64, b: np.uint64) -> tuple[np.uint64, np.uint64]:
    """The high and low words of a × b."""
    high, low = divmod(int(a) * int(b), 2**64)
    return np.uint64(high), np.uint64(low)


@type_callable(wide_product)
def _type_wide_product(context: Any) -> Any:
    return lambda a, b: types.UniTuple(types.uint64, 2)


@lower_builtin(wide_product, types.uint64, types.uint64)
def _lower_wide_product(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    wide, word = ir.IntType(128), ir.IntType(64)
    product = builder.mul(builder.zext(args[0], wide), builder.zext(args[1], wide))
    words = builder.trunc(builder.lshr(product, wide(64)), word), builder.trunc(product, word)
    return context.make_tuple(builder, signature.return_type, words)


class Random(Component):
    def __init__(self, stream: str) -> None:
        self.stream = stream
        self.state = np.uint64(0)

    def prepare(self, seed: int, runs: range) -> None:
        self.state = run_keys(seed, runs, self.stream)  # type: ignore[assignment]

    def bits(self) -> np.uint64:
        self.state += INCREMENT
        high, low = wide_product(self.state, self.state ^ SCRAMBLE)
        return high ^ low

    def uniform(self) -> float:
        """A number in [0, 1)."""
        return float(np.int64(self.bits() >> np.uint64(11))) * 2.0**-53

    def below(self, count: int) -> int:
        """One of 0, 1, ..., count − 1."""
        return int(np.int64(wide_product(self.bits(), np.uint64(count))[0]))

    def normal(self) -> float:
        return math.sqrt(-2.0 * math.log(1.0 - self.uniform())) * math.cos(math.tau * self.uniform())

    def choice(self, probabilities: NDArray[np.float64]) -> int:
        """An index drawn with these probabilities. Rounding never yields one of probability zero."""
        remainder, chosen = self.uniform(), 0
        for index in range(len(probabilities)):
            if remainder >= 0.0 and probabilities[index] > 0.0:
                chosen = index
            remainder -= probabilities[index]
        return chosen
