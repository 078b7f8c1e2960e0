"""Changes to a user's function, where Numba would otherwise give a value that Python does not."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numba.core import ir, types
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import build_definitions
from numba.extending import overload, register_jitable


@register_jitable
def _require_set(is_set: bool) -> None:
    if not is_set:
        raise UnboundLocalError("a variable was read before it had a value")


def _check_power(base: Any, exponent: Any) -> None:
    """Numba makes 2 ** -1 zero."""


@overload(_check_power)
def _compiled_check_power(base, exponent):  # type: ignore[no-untyped-def]
    def check(base, exponent):  # type: ignore[no-untyped-def]
        if exponent < 0:
            raise ValueError("a whole number to a negative power must be a float, as in 2.0 ** -n")

    is_whole = isinstance(base, types.Integer) and isinstance(exponent, types.Integer)
    return check if is_whole else lambda base, exponent: None


def clip(a: Any, a_min: Any, a_max: Any) -> Any:
    """Stands in for `np.clip`, which Numba has for arrays alone."""


@overload(clip)
def _compiled_clip(a, a_min, a_max):  # type: ignore[no-untyped-def]
    if all(isinstance(kind, types.Number) for kind in (a, a_min, a_max)):
        return lambda a, a_min, a_max: a_min if a < a_min else a_max if a > a_max else a
    return lambda a, a_min, a_max: np.clip(a, a_min, a_max)


def _call(function: Callable[..., Any], arguments: list[ir.Var], scope: Any, place: Any) -> list[Any]:
    callee, answer = scope.redefine("$check", place), scope.redefine("$checked", place)
    return [
        ir.Assign(ir.Global(function.__name__, function, place), callee, place),
        ir.Assign(ir.Expr.call(callee, arguments, (), place), answer, place),
    ]


def _read(node: Any) -> list[ir.Var]:
    if not isinstance(node, ir.Assign):
        return node.list_vars()
    return [node.value] if isinstance(node.value, ir.Var) else getattr(node.value, "list_vars", list)()


@register_pass(mutates_CFG=False, analysis_only=False)
class AddChecks(FunctionPass):
    """Check whole powers, and variables that are not set on every path, which Numba would read as zero."""

    _name = "tdlab_add_checks"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        blocks = state.func_ir.blocks
        first, flags = blocks[min(blocks)], {}
        for name in _doubtful(blocks) & set(state.func_id.code.co_varnames):
            flags[name] = first.scope.define(f"{name}_is_set_", first.loc)
        for block in blocks.values():
            body = []
            for node in block.body:
                for variable in _read(node):
                    if variable.name in flags:
                        body += _call(_require_set, [flags[variable.name]], block.scope, node.loc)
                value: Any = getattr(node, "value", None)
                is_binary = isinstance(value, ir.Expr) and value.op in ("binop", "inplace_binop")
                if is_binary and value.fn in (operator.pow, operator.ipow):
                    body += _call(_check_power, [value.lhs, value.rhs], block.scope, node.loc)
                body.append(node)
                if isinstance(node, ir.Assign) and node.target.name in flags:
                    body.append(ir.Assign(ir.Const(True, node.loc), flags[node.target.name], node.loc))
            block.body = body
        first.body[:0] = [ir.Assign(ir.Const(False, first.loc), flag, first.loc) for flag in flags.values()]
        state.func_ir._definitions = build_definitions(blocks)
        return True


def _doubtful(blocks: dict[int, Any]) -> set[str]:
    """The variables that some path may read before it sets them."""
    graph = compute_cfg_from_blocks(blocks)
    sets = {
        label: {node.target.name for node in block.find_insts(ir.Assign)} for label, block in blocks.items()
    }
    doubtful = set()
    for label, dominators in graph.dominators().items():
        sure = set().union(*(sets[other] for other in dominators if other != label))
        for node in blocks[label].body:
            doubtful |= {variable.name for variable in _read(node)} - sure
            if isinstance(node, ir.Assign):
                sure.add(node.target.name)
    return doubtful


def raise_statically(state: Any) -> None:
    """An inlined function cannot build an exception's message, so the message says where it was raised."""
    for block in state.func_ir.blocks.values():
        if isinstance(node := block.body[-1], ir.DynamicRaise):
            where = f'raised in File "{node.loc.filename}", line {node.loc.line}'
            block.body[-1] = ir.StaticRaise(node.exc_class, (where,), node.loc)
