"""Code from outside the package: users' classes, and Python functions that compiled code calls."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any


def is_own(code: type | Callable[..., Any]) -> bool:
    return code.__module__.partition(".")[0] == "tdlab"


def identity(cls: type) -> str:
    """Text that differs between any two classes that would compile differently."""
    name = f"{cls.__module__}.{cls.__qualname__}"
    return name if is_own(cls) else f"{name} at {id(cls)}"


class PythonCall:
    """An attribute through which compiled code calls Python, as `self.name()`, and gets a float.

    Assign the function to the attribute of a run's view. An exception in it leaves the compiled code as itself.
    """

    def __call__(self) -> float:
        raise RuntimeError("no Python function is connected to this run")


@contextlib.contextmanager
def users_code() -> Iterator[None]:
    """Mark an exception as the user's own, for which the command line shows the traceback."""
    try:
        yield
    except Exception as error:
        error.from_users_code = True  # type: ignore[attr-defined]
        raise
