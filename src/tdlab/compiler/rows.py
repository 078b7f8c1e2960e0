"""Operations on short rows, such as a state's action values, that every step needs.

Each is defined by its Python loop. For a short row of known length, the same result comes from a few vector
instructions and no branch, which LLVM does not find by itself.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin

from tdlab.compiler.component import Floats, Integers, Mask
from tdlab.compiler.functions import Function
from tdlab.compiler.inlining import call_template
from tdlab.compiler.lowering import INT64, Vector

SHORT = 8
DOUBLE, BYTE, INT32 = ir.DoubleType(), ir.IntType(8), ir.IntType(32)
# The place of the k-th set bit of each byte.
SET_BITS = np.argsort(~(np.arange(256)[:, None] >> np.arange(8)) & 1, kind="stable").astype(np.uint8)


def _vectorised(emit: Callable[..., Any], returns: Any, sized: int) -> Callable[[Function], Function]:
    """Inline a function, or `emit` its vector form where argument number `sized` is a short `Vector`."""

    def register(function: Function) -> Function:
        class Call(call_template(function)):  # type: ignore[misc]
            def generic(self, args: Any, keywords: Any) -> Any:
                if _is_short(args[sized]):
                    return returns(*map(types.unliteral, args))
                return super().generic(args, keywords)

            def get_impl_key(self, signature: Any) -> Any:
                return emit if _is_short(signature.args[sized]) else function

        @lower_builtin(emit, types.VarArg(types.Any))
        def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            plain = [
                context.make_array(kind)(context, builder, arg) if isinstance(kind, types.Array) else arg
                for kind, arg in zip(signature.args, args, strict=True)
            ]
            return emit(context, builder, signature.args[sized].length, *plain)

        infer_global(function, types.Function(Call))
        return function

    return register


def _is_short(kind: Any) -> bool:
    return isinstance(kind, Vector) and kind.length <= SHORT


def _load(builder: Any, pointer: Any, length: int) -> Any:
    return builder.load(
        builder.bitcast(pointer, ir.VectorType(pointer.type.pointee, length).as_pointer()), align=1
    )


def _filled(element: Any, value: Any, length: int) -> Any:
    return ir.VectorType(element, length)([value] * length)


def _bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), INT64)


def _emit_maximum(context: Any, builder: Any, length: int, values: Any, mask: Any) -> Any:
    # Scalar loads can be served straight from a store that is still under way; a vector load would wait.
    terms = []
    for action in range(length):
        allowed = builder.icmp_unsigned("!=", builder.load(builder.gep(mask.data, [INT64(action)])), BYTE(0))
        value = builder.load(builder.gep(values.data, [INT64(action)]))
        terms.append(builder.select(allowed, value, DOUBLE(-np.inf)))
    while len(terms) > 1:
        a, b, *terms = terms
        terms.append(builder.select(builder.fcmp_ordered(">", a, b), a, b))
    return terms[0]


@_vectorised(_emit_maximum, types.float64, sized=1)
def maximum(values: Floats, mask: Mask) -> float:
    """The largest value of an allowed action."""
    best = -np.inf
    for action in range(len(mask)):
        if mask[action] and values[action] > best:
            best = values[action]
    return best


def _emit_draw(context: Any, builder: Any, length: int, values: Any, mask: Any, floor: Any, bits: Any) -> Any:
    width = 2 ** (length - 1).bit_length()  # Only whole registers turn into bits in one instruction.
    row = _load(builder, values.data, length)
    row = builder.shuffle_vector(
        row, row, ir.VectorType(INT32, width)([min(a, length - 1) for a in range(width)])
    )
    floors = builder.insert_element(_filled(DOUBLE, 0.0, width), floor, INT32(0))
    floors = builder.shuffle_vector(floors, floors, _filled(INT32, 0, width))
    allowed = builder.icmp_unsigned("!=", _load(builder, mask.data, length), _filled(BYTE, 0, length))
    candidates = builder.and_(
        _bits(builder, builder.fcmp_unordered(">=", row, floors)), _bits(builder, allowed)
    )
    rank = builder.lshr(builder.mul(builder.ctpop(candidates), bits), INT64(32))
    table = cgutils.global_constant(builder, "set_bits", cgutils.make_bytearray(SET_BITS.tobytes()))
    place = builder.add(builder.mul(candidates, INT64(8)), rank)
    return builder.zext(builder.load(builder.gep(table, [INT64(0), place])), INT64)


@_vectorised(_emit_draw, types.int64, sized=1)
def draw_at_least(values: Floats, mask: Mask, floor: float, bits: int) -> int:
    """Draw evenly, by 32 random bits, among the allowed actions whose value is not below `floor`."""
    candidates = 0
    for action in range(len(mask)):
        candidates += mask[action] & (not values[action] < floor)
    rank = (candidates * bits) >> 32
    for action in range(len(mask)):
        if mask[action] and not values[action] < floor:
            if rank == 0:
                return action
            rank -= 1
    return 0


def _emit_sum(context: Any, builder: Any, length: int, table: Any, rows: Any, out: Any) -> Any:
    element = out.data.type.pointee
    add = builder.fadd if element == DOUBLE else builder.add
    # Whole registers, such as 2 + 1 for three columns, so that each load is part of its addition.
    pieces = [(length & -2 * width, width) for width in (8, 4, 2, 1) if length & width]
    totals = [cgutils.alloca_once_value(builder, _filled(element, 0, width)) for _, width in pieces]
    with cgutils.for_range(builder, builder.extract_value(rows.shape, 0)) as loop:
        row = builder.zext(builder.load(builder.gep(rows.data, [loop.index])), INT64)
        start = builder.gep(table.data, [builder.mul(row, INT64(length))])
        for (column, width), total in zip(pieces, totals, strict=True):
            builder.store(
                add(builder.load(total), _load(builder, builder.gep(start, [INT64(column)]), width)), total
            )
    for (column, _), total in zip(pieces, totals, strict=True):
        builder.store(
            builder.load(total), builder.bitcast(builder.gep(out.data, [INT64(column)]), total.type), align=1
        )
    return context.get_dummy_value()


@_vectorised(_emit_sum, types.none, sized=2)
def sum_rows(table: np.ndarray, rows: Integers, out: np.ndarray) -> None:
    """Set `out` to the sum of these rows of the table."""
    for column in range(len(out)):
        out[column] = 0
    for row in rows:
        for column in range(len(out)):
            out[column] += table[row, column]


def _emit_average(context: Any, builder: Any, length: int, first: Any, second: Any, out: Any) -> Any:
    total = builder.fadd(_load(builder, first.data, length), _load(builder, second.data, length))
    mean = builder.fmul(total, _filled(DOUBLE, 0.5, length))
    builder.store(mean, builder.bitcast(out.data, mean.type.as_pointer()), align=1)
    return context.get_dummy_value()


@_vectorised(_emit_average, types.none, sized=2)
def average(first: Floats, second: Floats, out: Floats) -> None:
    """Set `out` to the mean of two rows."""
    for column in range(len(out)):
        out[column] = (first[column] + second[column]) * 0.5


def span(array: np.ndarray, start: int, count: int) -> np.ndarray:
    """`array[start : start + count]` without a slice's checks. A literal count stays known to the compiler."""
    return array[start : start + count]


@infer_global(span)
class _SpanTyping(AbstractTemplate):
    prefer_literal = True

    def generic(self, args: Any, keywords: Any) -> Any:
        array, _, count = args
        is_known = isinstance(count, types.IntegerLiteral)
        kind = Vector(array.dtype, count.literal_value, not array.mutable) if is_known else array.copy()
        return signature(kind, array, types.int64, types.int64)


@lower_builtin(span, types.Array, types.int64, types.int64)
def _lower_span(context: Any, builder: Any, call: Any, args: Any) -> Any:
    part = context.make_array(call.return_type)(context, builder, args[0])
    part.data = builder.gep(part.data, [args[1]], inbounds=True)
    part.shape, part.nitems = cgutils.pack_array(builder, [args[2]]), args[2]
    return impl_ret_borrowed(context, builder, call.return_type, part._getvalue())
