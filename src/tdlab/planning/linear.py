"""Solving x = b + γ P x, by whichever method suits the shape of P. Nothing here is trusted: bounds check it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tdlab.planning.dynamics import EPS, Mask, Values, largest

Solver = Callable[[Values], Values]
ALWAYS_DENSE = 200
ALWAYS_FACTORED = 1000
WIDEST_FACTORED = 2500  # Past this bandwidth, factors take minutes and gigabytes.


def solver(P: Any, gamma: float, stops: Mask) -> Solver:
    """A function from b to x, where nothing is counted from the moment that a state in `stops` is entered."""
    size, stopping = len(stops), np.count_nonzero(stops)
    if isinstance(P, np.ndarray) or size <= ALWAYS_DENSE or size**2 <= 4 * P.nnz:
        return _dense(
            (P if isinstance(P, np.ndarray) else P.toarray()) * (-gamma * ~stops if stopping else -gamma)
        )
    from scipy import sparse

    if stopping:
        P = sparse.csr_array((P.data * ~stops[P.indices], P.indices.copy(), P.indptr.copy()), shape=P.shape)
        P.eliminate_zeros()
    offsets = np.arange(0, -size, -1, dtype=P.indices.dtype).repeat(np.diff(P.indptr))
    offsets += P.indices
    ahead, behind = int(offsets.max(initial=0)), -int(offsets.min(initial=0))
    if (height := 2 * ahead + behind + 1) * size <= 10 * (P.nnz + size):
        offsets += ahead + behind
        band = sparse.csr_array((P.data, offsets, P.indptr), shape=(size, height)).toarray()
        band *= -gamma
        return _banded(band.T, ahead, behind)
    system = sparse.eye_array(size, format="csr") - gamma * P
    # Each entry beyond one for a state may add a row and a column of fill to the factors.
    few_branches = P.nnz - size <= ALWAYS_FACTORED or (size <= ALWAYS_FACTORED and P.nnz <= 5 * size)
    return _factored(system) if few_branches else _Iterative(system)


def _dense(system: Values) -> Solver:
    system.flat[:: len(system) + 1] += 1

    def solve(b: Values) -> Any:
        try:
            return np.linalg.solve(system, b)
        except np.linalg.LinAlgError:
            raise _singular() from None

    return solve


def _banded(band: Values, ahead: int, behind: int) -> Solver:
    """Each row of -γP is a column of `band`, which is LAPACK's layout for the transpose."""
    from scipy.linalg import lapack

    band[ahead + behind] += 1
    factors, pivots, failed = lapack.dgbtrf(band, ahead, behind, overwrite_ab=True)
    if failed:
        raise _singular()
    return lambda b: lapack.dgbtrs(factors, ahead, behind, b, pivots, trans=1)[0]


def _factored(system: Any) -> Solver:
    from scipy.sparse.linalg import splu

    try:  # The diagonal dominates, so it serves as the pivots, which keeps the factors sparse.
        return splu(system.tocsc(), diag_pivot_thresh=0.0).solve
    except RuntimeError:
        raise _singular() from None


class _Iterative:
    """Krylov steps settle a well-connected chain at once. One on which they stall is narrow, and is factored."""

    def __init__(self, system: Any) -> None:
        self.system = system
        self.factored: Solver | None = None
        self.too_wide = False

    def __call__(self, b: Values) -> Values:
        from scipy.sparse.linalg import bicgstab, lgmres

        # BiCGSTAB breaks down when it starts from a residual with a pattern, such as all ones.
        x = np.sin(np.arange(len(b))) * largest(b)
        if self.factored is None and not self.too_wide:
            x, settled = self._refine(b, x, bicgstab, 50)
            if settled:
                return x
            self.too_wide = _bandwidth(self.system) > WIDEST_FACTORED
            self.factored = None if self.too_wide else _factored(self.system)
        if self.factored is not None:
            return self.factored(b)
        x, settled = self._refine(b, x, bicgstab, 1000)
        return x if settled else self._refine(b, x, lgmres, 1000)[0]

    def _refine(self, b: Values, x: Values, method: Any, steps: int) -> tuple[Values, bool]:
        """The best x that was found, and whether it is near the limit of rounding."""
        residual = b - self.system @ x
        while (size := largest(residual)) > 4 * EPS * largest(x):
            with np.errstate(all="ignore"):  # A breakdown shows in the residual.
                better = x + size * method(self.system, residual / size, rtol=1e-6, maxiter=steps)[0]
                residual = b - self.system @ better
            if not largest(residual) < size / 10:
                break
            x = better
        return x, size <= 1000 * EPS * largest(x)


def _bandwidth(system: Any) -> int:
    """The bandwidth in a good order, not counting the few states that are linked to very many."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    links = (abs(system) + abs(system.T)).tocsr()
    ordinary = np.diff(links.indptr) <= max(100, 10 * links.nnz / links.shape[0])
    links = links[ordinary][:, ordinary]
    place = np.argsort(reverse_cuthill_mckee(links, symmetric_mode=True))
    rows, columns = links.nonzero()
    return int(abs(place[rows] - place[columns]).max(initial=0) + np.count_nonzero(~ordinary))


def _singular() -> ValueError:
    return ValueError(
        "the values cannot be computed: some states are left so rarely that rounding hides it; use a gamma below 1"
    )
