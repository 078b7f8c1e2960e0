"""Ctrl-C stops the work where every run is whole. Pressed twice, it stops the program."""

import math
import signal
import threading
import time
from typing import Any, ClassVar, Self

TWICE_SECONDS = 1.0


class Abort(KeyboardInterrupt):
    """The second Ctrl-C, after which nothing is kept."""


class Interrupts:
    """Within this context Ctrl-C only sets `requested`, and the work calls `check` where it can stop."""

    _last_pressed: ClassVar[float] = -math.inf  # Across calls, so that a loop over `train` can be left.

    def __init__(self, at_once: bool = False) -> None:
        """`at_once` is for Python environments, one of whose steps may take any time."""
        self.at_once, self.requested = at_once, False

    def check(self) -> None:
        if self.requested:
            raise KeyboardInterrupt

    def _pressed(self, *_: Any) -> None:
        previous, Interrupts._last_pressed = Interrupts._last_pressed, time.monotonic()
        if self.requested or Interrupts._last_pressed - previous < TWICE_SECONDS:
            self.requested = True
            raise Abort
        self.requested = True
        if self.at_once:
            raise KeyboardInterrupt

    def __enter__(self) -> Self:
        # A handler that the program has set is its own business.
        self._is_ours = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )
        if self._is_ours:
            signal.signal(signal.SIGINT, self._pressed)
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_ours:
            signal.signal(signal.SIGINT, signal.default_int_handler)
