"""A vector times a narrow matrix. Its sums are taken in a stated order, so every processor rounds alike."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from tdlab.compiler.component import Floats
from tdlab.compiler.lowering import INT64
from tdlab.compiler.rows import DOUBLE, INT32, SHORT, _filled, _load, _vectorised

LANES = 8  # Independent partial sums, so that no addition waits for the one before.


def _picked(builder: Any, vector: Any, places: Any) -> Any:
    places = list(places)
    return builder.shuffle_vector(vector, vector, ir.VectorType(INT32, len(places))(places))


def _emit_product(context: Any, builder: Any, columns: int, x: Any, table: Any, out: Any) -> Any:
    def accumulate(total: Any, start: Any, stop: Any, rows: int) -> Any:
        cell = cgutils.alloca_once_value(builder, total)
        with cgutils.for_range_slice(builder, start, stop, INT64(rows)) as (i, _):
            factors = _load(builder, builder.gep(x.data, [i]), rows)
            factors = _picked(builder, factors, (k // columns for k in range(rows * columns)))
            block = _load(builder, builder.gep(table.data, [builder.mul(i, INT64(columns))]), rows * columns)
            builder.store(builder.fadd(builder.load(cell), builder.fmul(factors, block)), cell)
        return builder.load(cell)

    whole = builder.and_(x.nitems, INT64(-LANES))
    partial = accumulate(_filled(DOUBLE, 0.0, LANES * columns), INT64(0), whole, LANES)
    total = _filled(DOUBLE, 0.0, columns)
    for lane in range(LANES):
        total = builder.fadd(total, _picked(builder, partial, range(lane * columns, (lane + 1) * columns)))
    total = accumulate(total, whole, x.nitems, 1)
    builder.store(total, builder.bitcast(out.data, total.type.as_pointer()), align=1)
    return context.get_dummy_value()


@_vectorised(_emit_product, types.none, sized=2)
def combine_rows(x: Floats, table: Floats, out: Floats) -> None:
    """out ← x @ table"""
    whole = len(x) & -LANES if len(out) <= SHORT else 0  # Long rows keep a processor busy by themselves.
    for column in range(len(out)):
        out[column] = 0.0
        for lane in range(LANES if whole else 0):
            partial = 0.0
            for i in range(lane, whole, LANES):
                partial += x[i] * table[i, column]
            out[column] += partial
    for i in range(whole, len(x)):
        for column in range(len(out)):
            out[column] += x[i] * table[i, column]
