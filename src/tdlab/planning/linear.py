"""Solving x = b + γ P x, by whichever method suits the shape of P. Nothing here is trusted: bounds check it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tdlab.planning.krylov import Iterative, Lesson, factored, singular, system_of
from tdlab.planning.vectors import Mask, Values

Solver = Callable[[Values], Values]
ALWAYS_DENSE = 200
ALWAYS_FACTORED = 1000


def solver(P: Any, gamma: float, stops: Mask | None = None, lesson: Lesson | None = None) -> Solver:
    """A function from b to x, where nothing is counted from the moment that a state in `stops` is entered."""
    size = P.shape[0]
    if isinstance(P, np.ndarray) or size <= ALWAYS_DENSE or size**2 <= 4 * P.nnz:
        P = P if isinstance(P, np.ndarray) else P.toarray()
        return _dense(np.multiply(P, -gamma if stops is None else -gamma * ~stops, order="C"))
    discounts = np.full(size, float(gamma)) if stops is None else np.where(stops, 0.0, gamma)
    if (band := _band(P, discounts)) is not None:
        return _banded(*band)
    # Each entry beyond one for a state may add a row and a column of fill to the factors.
    if P.nnz - size <= ALWAYS_FACTORED or (size <= ALWAYS_FACTORED and P.nnz <= 5 * size):
        return factored(system_of(P, discounts))
    return Iterative(P, discounts, lesson or Lesson())


def _dense(system: Values) -> Solver:
    system.ravel()[:: len(system) + 1] += 1

    def solve(b: Values) -> Any:
        try:
            return np.linalg.solve(system, b)
        except np.linalg.LinAlgError:
            raise singular() from None

    return solve


def _band(P: Any, discounts: Values) -> tuple[Values, int, int] | None:
    """The diagonals of -γP and how far they reach ahead and behind, unless that is mostly zeros."""
    from scipy import sparse

    size, counted = len(discounts), (discounts > 0)[P.indices]
    offsets = np.arange(0, -size, -1, dtype=P.indices.dtype).repeat(np.diff(P.indptr))
    offsets += P.indices
    offsets *= counted
    ahead, behind = int(offsets.max(initial=0)), -int(offsets.min(initial=0))
    if (height := 2 * ahead + behind + 1) * size > 10 * (P.nnz + size):
        return None
    offsets += ahead + behind
    entries = P.data * -discounts.max() * counted, offsets, P.indptr
    return sparse.csr_array(entries, (size, height)).toarray().T, ahead, behind


def _banded(band: Values, ahead: int, behind: int) -> Solver:
    """Each row of -γP is a column of `band`, which is LAPACK's layout for the transpose."""
    from scipy.linalg import lapack

    band[ahead + behind] += 1
    if ahead == behind == 1:  # Four times as quick as the general case.
        *diagonals, failed = lapack.dgttrf(band[1, 1:], band[2], band[3, :-1])
        if failed:
            raise singular()
        return lambda b: lapack.dgttrs(*diagonals, b)[0]
    factors, pivots, failed = lapack.dgbtrf(band, ahead, behind, overwrite_ab=True)
    if failed:
        raise singular()
    return lambda b: lapack.dgbtrs(factors, ahead, behind, b, pivots, trans=1)[0]
