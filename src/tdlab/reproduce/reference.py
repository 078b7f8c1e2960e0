"""Our numbers beside the reference."""

import contextlib
import math
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

LABEL_WIDTH = 58
HEADING = f"  {'':<{LABEL_WIDTH}} {'ours':>10} {'reference':>10} {'within':>7}  source"


@dataclass(frozen=True)
class Check:
    what: str
    ours: float
    reference: float
    within: float | None
    source: str

    @property
    def differs(self) -> bool:
        return self.within is not None and not abs(self.ours - self.reference) <= self.within

    def __str__(self) -> str:
        reference = np.format_float_positional(self.reference, 6, trim="-")
        decimals = len(reference.partition(".")[2])
        if self.within and (self.within > 1e-3 or self.differs):  # Show a digit more than is judged.
            decimals = max(decimals, 1 - math.floor(math.log10(self.within)))
        ours = f"{self.ours:.{decimals}f}"
        within = "" if self.within is None else f"{self.within:.3g}"
        numbers = f"{ours:>10} {reference:>10} {within:>7}"
        return f"  {self.what:<{LABEL_WIDTH}} {numbers}  {self.source}{'  DIFFERS' * self.differs}"


_collected: ContextVar[list[Check]] = ContextVar("collected")


def check(what: str, ours: Any, reference: float, within: float | None, source: str = "exact") -> None:
    """Print a number beside its reference. With `within=None` it is shown, and not judged.

    The source is "exact" for a computed value, "book" for one that is printed there or read off its plot, and
    "simulated" for an independent implementation's.
    """
    found = Check(what, float(ours), reference, within, source)
    _collected.get([]).append(found)
    encoding = sys.stdout.encoding or "utf-8"  # Which may have no Greek letters.
    print(str(found).encode(encoding, "backslashreplace").decode(encoding))


@contextlib.contextmanager
def collecting() -> Iterator[list[Check]]:
    checks: list[Check] = []
    token = _collected.set(checks)
    try:
        yield checks
    finally:
        _collected.reset(token)
