"""Running without the compiler, and saying what went wrong inside compiled code."""

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from tdlab.compiler.component import Component
from tdlab.compiler.foreign import users_code

_is_uncompiled = os.environ.get("TDLAB_UNCOMPILED", "0") not in ("", "0")


def is_uncompiled() -> bool:
    return _is_uncompiled


@contextlib.contextmanager
def uncompiled() -> Iterator[None]:
    """Run everything as plain Python in the calling thread, with the same results, so that a debugger works.

    Setting the environment variable TDLAB_UNCOMPILED=1 does the same for a whole program.
    """
    global _is_uncompiled
    before, _is_uncompiled = _is_uncompiled, True
    try:
        yield
    finally:
        _is_uncompiled = before


class CompileError(TypeError):
    """A user's code that cannot be compiled."""


class Refused(Exception):
    """Raised by a `Guard`, with the reason's name."""


class Guard(Component):
    """Checks what users' code returns. Compiled code cannot build a message, so Python does it afterwards.

    To refuse, keep the offending value in an attribute, set `has_refused`, and raise `Refused`.
    """

    has_refused: bool

    def complaint(self, reason: str) -> str:
        raise NotImplementedError


def explained(error: Exception, arguments: tuple[Any, ...]) -> Exception:
    """The exception to raise for one that has come out of a kernel."""
    if isinstance(error, CompileError):
        return CompileError(*error.args)  # Without the compiler's own frames.
    batches = [argument for argument in arguments if hasattr(argument, "layout")]
    if isinstance(error, Refused):
        for batch in batches:
            for _, guard in batch.layout.parts(Guard):
                for index in batch.view(guard).has_refused.nonzero()[0].tolist():
                    return ValueError(batch.view(guard, index).complaint(*error.args))
    if not all(batch.layout.plan.cacheable for batch in batches) and not hasattr(error, "from_users_code"):
        if not _is_uncompiled:
            error.add_note(
                "This arose in compiled code. To see the line, run it again inside `with tdlab.uncompiled():`, "
                "or with the environment variable TDLAB_UNCOMPILED=1."
            )
        with users_code():
            raise error
    return error
