"""Short messages for users' code that cannot compile, or that compiled would not mean what it says."""

import contextlib
import linecache
import random
import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba.core import ir, types
from numba.core.errors import NumbaError, TypingError, UnsupportedBytecodeError

from tdlab.compiler.debugging import CompileError
from tdlab.compiler.foreign import instructions, is_own
from tdlab.compiler.plain import rounding

HELD = "numbers, tuples, lists and arrays of numbers, and plain functions"
DRAWS = "random, uniform, integers, normal, lognormal, exponential, poisson, binomial and choice"
# What Numba says, and what it means.
CAUSES = {
    r"Untyped global name '(\w+)'": rf"\1 is not something that compiled code can read: it reads {HELD}",
    r"name '(\w+)' is not defined": r"\1 is not defined",
    r"Unknown attribute '(\w+)' of type \w+_[0-9a-f]{20}|Cannot resolve setattr: \S+\.(\w+)": (
        rf"self.\1\2 is not set in __init__, or is none of these: {HELD}"
    ),
    r"Unknown attribute '(append|pop|extend|insert)' of type array": (
        r"an attribute keeps its length, so \1 cannot work: use an array that is large enough, and a count"
    ),
    r"Unknown attribute '(\w+)' of type Module\(<module '<?([\w.]+)": (
        r"\2.\1 is not something that compiled code can use"
    ),
    r"Can't unify return type": "it must return the same kinds of value on every path, and never None",
    r"Cannot unify (.+) and (.+) for '(\w+)": r"\3 must keep one type, and is both \1 and \2",
    r"No implementation of function \S+?(?:<[\w -]*?(\w+)(?: at \w+)?>)?\) found for signature:\s+>>> (.+)": (
        r"compiled code has no \2"
    ),
    r"setitem\(readonly array": "a global or read-only array cannot change: keep a copy in an attribute",
    r"Unknown attribute '(\w+)' of type Draws_": rf"rng has no \1: it has {DRAWS}",
    r"Cannot bind 'args=\(Draws_": "rng draws one number at a time, and takes no size or other such option",
    r"unsupported opcode \(IMPORT_NAME\)": "imports must stand at the top of the file",
    r"unsupported opcode \(STORE_GLOBAL\)": "a global cannot change: keep it in an attribute",
    r"name 'super'|Untyped global name 'super'": "super() cannot compile: call Base.method(self, ...)",
}
_compiling: list[Callable[..., Any]] = []


@contextlib.contextmanager
def pointing_at(function: Callable[..., Any]) -> Iterator[None]:
    """While a user's function compiles, turn the compiler's report into a cause and a line."""
    if is_own(function):
        yield
        return
    if function in _compiling:
        raise TypingError(f"{function.__name__} calls itself: write it as a loop")
    _compiling.append(function)
    try:
        yield
    except CompileError:
        raise
    except Exception as error:
        raise CompileError(_message(function, error)) from None
    finally:
        _compiling.pop()


def _message(function: Any, error: Exception) -> str:
    code, report = function.__code__, re.sub(r"\x1b\[[\d;]*m", "", str(error))
    lines = re.findall(rf"{re.escape(code.co_filename)} \((\d+)", report)
    place = getattr(error, "loc", None)
    line = (
        place.line if place and place.filename == code.co_filename else int([*lines, code.co_firstlineno][0])
    )
    linecache.checkcache(code.co_filename)
    source = linecache.getline(code.co_filename, line).strip()
    return (
        f"{function.__qualname__} cannot be compiled: {_cause(report, error)}\n"
        f'  File "{code.co_filename}", line {line}' + f"\n    {source}" * bool(source)
    )


def _cause(report: str, error: Exception) -> str:
    for pattern, meaning in reversed(CAUSES.items()):
        if found := re.search(pattern, report):
            return found.expand(meaning)
    said = [
        line.strip(" -") for line in report.splitlines() if not re.match(r"Failed in|- Resolution|\s*$", line)
    ]
    kind = "" if isinstance(error, NumbaError | UnsupportedBytecodeError) else f"{type(error).__name__} "
    return kind + re.sub(r"_[0-9a-f]{20}\b", "", "".join(said[:1]))[:300]


def _ranks(kind: Any) -> list[int]:
    if isinstance(kind, types.BaseTuple):
        return [rank for part in kind for rank in _ranks(part)]
    if isinstance(kind, types.Array | types.List):
        return _ranks(kind.dtype)
    if isinstance(kind, types.Optional):
        return _ranks(kind.type)
    return [
        k for k, order in enumerate((types.Boolean, types.Integer, types.Float)) if isinstance(kind, order)
    ]


def refuse_rounding(what: str, held: Any, given: Any, place: Any) -> None:
    ours, theirs = _ranks(held), _ranks(given)
    for mine, other in zip(ours * len(theirs) if len(ours) == 1 else ours, theirs, strict=False):
        if other > mine:
            raise TypingError(rounding(what, other), loc=place)


def find_mistakes(state: Any) -> None:
    """Look through a user's function, once its types are known."""
    kinds = state.typemap
    replaced = {
        name
        for method, function in getattr(getattr(state.args[0], "plan", None), "methods", {}).items()
        if hasattr(function, "__code__") and (method != "reset" or function is state.func_id.func)
        for operation, name in instructions(function.__code__)
        if operation == "STORE_ATTR"
    } if state.args else set()  # fmt: skip
    views: dict[str, str] = {}  # Variables that share the memory of an attribute which is replaced somewhere.
    for node in (node for block in state.func_ir.blocks.values() for node in block.body):
        if isinstance(node, ir.SetItem | ir.StaticSetItem) and isinstance(
            kinds[node.target.name], types.Array
        ):
            refuse_rounding("this array's entry", kinds[node.target.name], kinds[node.value.name], node.loc)
        if not isinstance(node, ir.Assign):
            continue
        kind, value = kinds[node.target.name], node.value
        if _is_unseeded(kind):
            raise TypingError(
                "these random numbers would ignore the seed: draw from the run's own", loc=node.loc
            )
        if isinstance(kind, types.Array):
            operation = getattr(value, "op", None)
            source = value.value if operation in ("getitem", "static_getitem") else value
            if operation == "getattr" and value.attr in replaced:
                views[node.target.name] = value.attr
            elif isinstance(source, ir.Var) and source.name in views:
                views[node.target.name] = views[source.name]
            if not node.target.is_temp and (name := views.get(node.target.name)):
                mend = f"take self.{name}.copy()"
                raise TypingError(f"this would change when self.{name} is assigned: {mend}", loc=node.loc)


def _is_unseeded(kind: Any) -> bool:
    if isinstance(kind, types.Module):
        return kind.pymod in (random, np.random)
    drawn = kind.typing_key if isinstance(kind, types.Function) else None
    is_method = isinstance(getattr(drawn, "__self__", None), random.Random | np.random.RandomState)
    return is_method or str(getattr(drawn, "__module__", "")).startswith("numpy.random")
