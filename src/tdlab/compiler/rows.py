"""Operations on rows, such as a state's action values, that every step needs.

Each is defined by its Python loop. For a row of known length, the same result comes from vector instructions and
hardly a branch, which LLVM does not find by itself.
"""

import math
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
PIECE, WORD = 16, 32  # How many numbers of a long row are compared at a time, and turned into bits.
DOUBLE, BYTE, INT32 = ir.DoubleType(), ir.IntType(8), ir.IntType(32)
# The place of the k-th set bit of each byte.
SET_BITS = np.argsort(~(np.arange(256)[:, None] >> np.arange(8)) & 1, kind="stable").astype(np.uint8)


def vectorised(
    emit: Callable[..., Any], returns: Any, sized: int, longest: float = math.inf
) -> Callable[[Function], Function]:
    """Inline a function, or `emit` its vector form where argument number `sized` is a `Vector`."""

    def applies(kinds: Any) -> bool:
        return isinstance(kinds[sized], Vector) and kinds[sized].length <= longest

    def register(function: Function) -> Function:
        class Call(call_template(function)):  # type: ignore[misc]
            def generic(self, args: Any, keywords: Any) -> Any:
                if applies(args):
                    return returns(*map(types.unliteral, args))
                return super().generic(args, keywords)

            def get_impl_key(self, signature: Any) -> Any:
                return emit if applies(signature.args) else function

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


def load_vector(builder: Any, pointer: Any, length: int) -> Any:
    return builder.load(
        builder.bitcast(pointer, ir.VectorType(pointer.type.pointee, length).as_pointer()), align=1
    )


def repeated(element: Any, value: Any, length: int) -> Any:
    return ir.VectorType(element, length)([value] * length)


def _bits(builder: Any, flags: Any) -> Any:
    return builder.zext(builder.bitcast(flags, ir.IntType(flags.type.count)), INT64)


def _allowed(builder: Any, mask: Any, start: Any, length: int) -> Any:
    flags = load_vector(builder, builder.gep(mask.data, [start]), length)
    return builder.icmp_unsigned("!=", flags, repeated(BYTE, 0, length))


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _emit_maximum(context: Any, builder: Any, length: int, values: Any, mask: Any) -> Any:
    terms = []
    if length <= PIECE:
        # Scalar loads can be served straight from a store that is still under way; a vector load would wait.
        for action in map(INT64, range(length)):
            allowed = builder.icmp_unsigned("!=", builder.load(builder.gep(mask.data, [action])), BYTE(0))
            value = builder.load(builder.gep(values.data, [action]))
            terms.append(builder.select(allowed, value, DOUBLE(-np.inf)))
    else:
        lowest = repeated(DOUBLE, -np.inf, PIECE)
        best = cgutils.alloca_once_value(builder, lowest)

        def include(start: Any) -> None:
            piece = load_vector(builder, builder.gep(values.data, [start]), PIECE)
            piece = builder.select(_allowed(builder, mask, start, PIECE), piece, lowest)
            builder.store(_larger(builder, piece, builder.load(best)), best)

        with cgutils.for_range(builder, INT64((length - 1) // PIECE)) as loop:
            include(builder.mul(loop.index, INT64(PIECE)))
        include(INT64(length - PIECE))
        terms = [builder.extract_element(builder.load(best), INT32(lane)) for lane in range(PIECE)]
    while len(terms) > 1:
        a, b, *terms = terms
        terms.append(_larger(builder, a, b))
    return terms[0]


@vectorised(_emit_maximum, types.float64, sized=1)
def maximum(values: Floats, mask: Mask) -> float:
    """The largest value of an allowed action."""
    best = -np.inf
    for action in range(len(mask)):
        if mask[action] and values[action] > best:
            best = values[action]
    return best


def _candidates(builder: Any, values: Any, mask: Any, floor: Any, start: Any, length: int) -> Any:
    """A bit for each action from `start` on: whether it is allowed, and not below the floor."""
    width = 2 ** (length - 1).bit_length()  # Only whole registers turn into bits in one instruction.
    row = load_vector(builder, builder.gep(values.data, [start]), length)
    row = builder.shuffle_vector(
        row, row, ir.VectorType(INT32, width)([min(a, length - 1) for a in range(width)])
    )
    floors = builder.insert_element(repeated(DOUBLE, 0.0, width), floor, INT32(0))
    floors = builder.shuffle_vector(floors, floors, repeated(INT32, 0, width))
    return builder.and_(
        _bits(builder, builder.fcmp_unordered(">=", row, floors)),
        _bits(builder, _allowed(builder, mask, start, length)),
    )


def _set_bit(builder: Any, word: Any, rank: Any, length: int) -> Any:
    """The place of the set bit that has `rank` others below it."""
    if length <= SHORT:
        table = cgutils.global_constant(builder, "set_bits", cgutils.make_bytearray(SET_BITS.tobytes()))
        place = builder.add(builder.mul(word, INT64(8)), rank)
        return builder.zext(builder.load(builder.gep(table, [INT64(0), place])), INT64)
    half = 2 ** ((length - 1).bit_length() - 1)
    low = builder.and_(word, INT64(2**half - 1))
    above = builder.sub(rank, builder.ctpop(low))
    is_high = builder.icmp_signed(">=", above, INT64(0))
    word, rank = (
        builder.select(is_high, builder.lshr(word, INT64(half)), low),
        builder.select(is_high, above, rank),
    )
    return builder.add(builder.select(is_high, INT64(half), INT64(0)), _set_bit(builder, word, rank, half))


def _emit_draw(context: Any, builder: Any, length: int, values: Any, mask: Any, floor: Any, bits: Any) -> Any:
    def rank_among(count: Any) -> Any:
        return builder.lshr(builder.mul(count, bits), INT64(32))

    def first_if_none(word: Any, action: Any) -> Any:
        return builder.select(cgutils.is_null(builder, word), INT64(0), action)

    if length <= WORD:
        word = _candidates(builder, values, mask, floor, INT64(0), length)
        action = _set_bit(builder, word, rank_among(builder.ctpop(word)), length)
        return action if length <= SHORT else first_if_none(word, action)

    # One pass notes each piece's candidates and how many came before it, and one finds the piece of the rank.
    whole = (length - 1) // WORD
    words, earlier = (cgutils.alloca_once(builder, INT64, size=whole + 1) for _ in range(2))
    count, chosen = (cgutils.alloca_once_value(builder, INT64(0)) for _ in range(2))

    def note(piece: Any, width: int) -> None:
        word = _candidates(builder, values, mask, floor, builder.mul(piece, INT64(WORD)), width)
        builder.store(word, builder.gep(words, [piece]))
        builder.store(builder.load(count), builder.gep(earlier, [piece]))
        builder.store(builder.add(builder.load(count), builder.ctpop(word)), count)

    with cgutils.for_range(builder, INT64(whole)) as loop:
        note(loop.index, WORD)
    note(INT64(whole), length - whole * WORD)
    rank = rank_among(builder.load(count))
    with cgutils.for_range(builder, INT64(whole + 1), start=INT64(1)) as loop:
        is_reached = builder.icmp_signed(">=", rank, builder.load(builder.gep(earlier, [loop.index])))
        builder.store(builder.add(builder.load(chosen), builder.zext(is_reached, INT64)), chosen)
    piece = builder.load(chosen)
    word, before = (builder.load(builder.gep(noted, [piece])) for noted in (words, earlier))
    place = _set_bit(builder, word, builder.sub(rank, before), WORD)
    return first_if_none(word, builder.add(builder.mul(piece, INT64(WORD)), place))


@vectorised(_emit_draw, types.int64, sized=1)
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
    totals = [cgutils.alloca_once_value(builder, repeated(element, 0, width)) for _, width in pieces]
    with cgutils.for_range(builder, builder.extract_value(rows.shape, 0)) as loop:
        row = builder.zext(builder.load(builder.gep(rows.data, [loop.index])), INT64)
        start = builder.gep(table.data, [builder.mul(row, INT64(length))])
        for (column, width), total in zip(pieces, totals, strict=True):
            builder.store(
                add(builder.load(total), load_vector(builder, builder.gep(start, [INT64(column)]), width)),
                total,
            )
    for (column, _), total in zip(pieces, totals, strict=True):
        builder.store(
            builder.load(total), builder.bitcast(builder.gep(out.data, [INT64(column)]), total.type), align=1
        )
    return context.get_dummy_value()


@vectorised(_emit_sum, types.none, sized=2, longest=SHORT)
def sum_rows(table: np.ndarray, rows: Integers, out: np.ndarray) -> None:
    """Set `out` to the sum of these rows of the table."""
    for column in range(len(out)):
        out[column] = 0
    for row in rows:
        for column in range(len(out)):
            out[column] += table[row, column]


def _emit_average(context: Any, builder: Any, length: int, first: Any, second: Any, out: Any) -> Any:
    total = builder.fadd(load_vector(builder, first.data, length), load_vector(builder, second.data, length))
    mean = builder.fmul(total, repeated(DOUBLE, 0.5, length))
    builder.store(mean, builder.bitcast(out.data, mean.type.as_pointer()), align=1)
    return context.get_dummy_value()


@vectorised(_emit_average, types.none, sized=2, longest=SHORT)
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
