"""The two ways to compile a function."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import is_jitted, register_jitable

from tdlab.compiler.cache import DiskCache

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL and is cached on disk."""
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    if is_jitted(compiled):
        compiled._cache = DiskCache(function)
    return cast(Function, compiled)


def inline(function: Function) -> Function:
    """Let compiled code call a plain function, at no cost. It may not allocate arrays."""
    options = {"forceinline": True, "error_model": "numpy", "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, register_jitable(**options)(function))
