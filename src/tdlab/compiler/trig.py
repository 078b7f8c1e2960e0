"""A cosine that inlines. The C library's is a call that costs as much as the rest of a learning step."""

import math

from tdlab.compiler.functions import inline

_C = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(1, 12))


@inline
def near_cos(x: float) -> float:
    """cos(x) for |x| ≤ 3.7, to within 1e-15, as the Taylor series of sin(π/2 − |x|)."""
    y = math.pi / 2 - abs(x)
    a = y * y
    b = a * a
    c = b * b
    low = (_C[0] + _C[1] * a) + (_C[2] + _C[3] * a) * b
    middle = (_C[4] + _C[5] * a) + (_C[6] + _C[7] * a) * b
    high = (_C[8] + _C[9] * a) + _C[10] * b
    return y + y * a * (low + c * (middle + c * high))
