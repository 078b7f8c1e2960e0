"""The ways to compile a function."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import types
from numba.core.typing.templates import infer_global
from numba.extending import is_jitted

from tdlab.compiler.cache import DiskCache
from tdlab.compiler.inlining import call_template

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    if is_jitted(compiled):
        compiled._cache = DiskCache(function)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Let compiled code call a plain function, at no cost. It may not allocate arrays.

    An index that is not a literal must not be negative: `a[-1]` works, and `a[i]` with i = -1 does not.
    """
    infer_global(function, types.Function(call_template(function)))
    return function


def outline(method: Function) -> Function:
    """Keep a method out of line, so that a rare path neither crowds the hot one nor compiles twice."""
    method.is_outlined = True  # type: ignore[attr-defined]
    return method


@inline
def clip(value: float, low: float, high: float) -> float:
    """The nearest number in [low, high], and `low` for NaN. It is two instructions, unlike `min` and `max`."""
    value = value if value > low else low
    return value if value < high else high
