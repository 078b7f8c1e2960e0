"""A progress bar on a terminal's standard error, which appears only once the work proves long."""

import sys
import threading
import time
from types import TracebackType
from typing import Any, Self

QUIET_SECONDS = 1.0


def is_watched() -> bool:
    """Whether a person is likely to see standard error."""
    return (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules


class Progress:
    """Use as `with Progress("Solving") as progress: progress.update(0.5)`."""

    def __init__(self, label: str, enabled: bool = True) -> None:
        self._label = label
        self._enabled = enabled and is_watched() and threading.current_thread() is threading.main_thread()
        self._start = time.monotonic()
        self._bar: Any = None

    def update(self, share: float) -> None:
        if not self._enabled or time.monotonic() - self._start < QUIET_SECONDS:
            return
        if self._bar is None:
            import rich.console
            import rich.markup
            import rich.progress

            self._bar = rich.progress.Progress(console=rich.console.Console(stderr=True), transient=True)
            self._task = self._bar.add_task(rich.markup.escape(self._label), total=1.0)
            self._bar.start()
        self._bar.update(self._task, completed=share)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        if self._bar is not None:
            self._bar.stop()
