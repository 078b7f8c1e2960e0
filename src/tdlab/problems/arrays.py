"""Users' arrays of transitions, dense or sparse, as the rows that a model holds."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdlab.problems import validation
from tdlab.problems.rows import DenseRows, Rows, index_type
from tdlab.problems.validation import Names
from tdlab.threads import in_parallel, split_evenly, split_rows

BLOCK = 2**17  # Entries that are copied, then checked while they are still in the processor's cache.
WORTH_COMPILING = 4_000_000  # Entries.
LEAST_DENSITY = 1 / 8  # A dense P with a smaller share of non-zeros is held sparsely.


def is_sparse(matrix: Any) -> bool:
    return hasattr(matrix, "tocsr")  # Asking SciPy would mean importing it.


def as_rows(P: Any) -> tuple[Rows | DenseRows, int, int]:
    """The rows of P, which may be the caller's own arrays, and the numbers of states and of actions."""
    if is_sparse(P):
        if P.ndim != 2 or 0 in P.shape or P.shape[0] % P.shape[1]:
            raise ValueError(f"a sparse P must have the shape (states*actions, states), not {P.shape}")
        P = P.tocsr()
        rows = Rows(P.indptr, P.indices[: P.nnz], validation.numbers("P", P.data[: P.nnz]))
        return rows, P.shape[1], P.shape[0] // P.shape[1]
    P = validation.numbers("P", P)
    if P.ndim != 3 or P.shape[0] != P.shape[2] or 0 in P.shape:
        hint = "; for one matrix per action, use MDP.from_action_matrices" if P.ndim == 3 else ""
        raise ValueError(f"P must have the shape (states, actions, states), not {P.shape}{hint}")
    S, A, _ = P.shape
    dense = DenseRows(P.reshape(S * A, S))
    sample = dense.matrix[:: S * A // 24 | 1]
    return dense if np.count_nonzero(sample) >= LEAST_DENSITY * sample.size else dense.sparse, S, A


def interleave(name: str, matrices: Any) -> Any:
    """One (S, S) matrix for each action, as a dense (S, A, S) array or a sparse (S*A, S) one."""
    if not holds_sparse(matrices):
        stack = validation.numbers(name, list(matrices))
        if stack.ndim != 3 or stack.shape[1] != stack.shape[2]:
            raise ValueError(f"{name} must have the shape (actions, states, states), not {stack.shape}")
        return stack.transpose(1, 0, 2)
    from scipy import sparse

    parts = [sparse.csr_array(matrix) for matrix in matrices]
    S, A = parts[0].shape[0], len(parts)
    for action, part in enumerate(parts):
        if part.shape != (S, S):
            raise ValueError(f"{name}[{action}] must have the shape {(S, S)}, not {part.shape}")
    return sparse.vstack(parts, format="csr")[np.arange(S * A).reshape(A, S).T.ravel()]


def holds_sparse(matrices: Any) -> bool:
    listed = isinstance(matrices, Sequence) or getattr(matrices, "dtype", None) == np.dtype(object)
    return listed and any(map(is_sparse, matrices))


def checked_copy(rows: Rows | DenseRows, used: NDArray[np.bool_] | None, names: Names) -> Rows | DenseRows:
    """A copy in which each of the `used` rows (None: all) is a distribution, and the others are empty."""
    if isinstance(rows, DenseRows):
        return DenseRows(_dense_copy(rows.matrix, used, names))
    return _sparse_copy(rows, used, names)


def _dense_copy(matrix: NDArray[Any], used: NDArray[np.bool_] | None, names: Names) -> NDArray[np.float64]:
    (count, S), copy = matrix.shape, np.empty(matrix.shape)
    ones = np.ones(S)

    def copy_block(rows: slice) -> None:
        block = copy[rows]
        block[...] = matrix[rows]
        if used is not None:
            block[~used[rows]] = 0
        if not block.min() >= 0:
            row, column = divmod(int((block >= 0).argmin()), S)
            raise validation.not_a_probability(names.row(rows.start + row), block[row, column])
        sums = block.dot(ones)
        if used is not None:
            sums[~used[rows]] = 1
        if validation.need_scaling(sums, S, lambda row: names.row(rows.start + row)):
            block /= sums[:, None]

    in_parallel(copy_block, split_evenly(count, S, BLOCK))
    return copy


def _sparse_copy(rows: Rows, used: NDArray[np.bool_] | None, names: Names) -> Rows:
    lengths = rows.pointers[1:] - rows.pointers[:-1]
    if (bad := np.flatnonzero(lengths <= 0 if used is None else used & (lengths <= 0))).size:
        raise validation.wrong_sum(names.row(bad[0]), 0)
    pointers = rows.pointers if used is None else np.concatenate([[0], (lengths * used).cumsum()])
    pointers = pointers.astype(index_type(pointers[-1]))
    copy = Rows(pointers, np.empty(pointers[-1], np.int32), np.empty(pointers[-1]))
    names = Names(names.states, names.actions, pointers)

    whole = used is None and pointers[0] == 0 and pointers[-1] == rows.size == len(rows.successors)
    quick = (
        whole and rows.size >= WORTH_COMPILING and rows.probabilities.dtype == np.float64 and _compiled_copy()
    )
    unsigned_pointers = pointers.view(f"u{pointers.itemsize}")
    given, held = (rows.successors, rows.probabilities), (copy.successors, copy.probabilities)

    def copy_block(block: slice) -> bool:
        source = slice(rows.pointers[block.start], rows.pointers[block.stop])
        target = slice(pointers[block.start], pointers[block.stop])
        successors, probabilities = rows.successors[source], rows.probabilities[source]
        if quick and quick(unsigned_pointers[block.start : block.stop + 1], *given, *held, len(names.states)):
            return False
        if used is not None and len(successors) > target.stop - target.start:
            kept = np.repeat(used[block], lengths[block])
            successors, probabilities = successors[kept], probabilities[kept]
        copy.successors[target], copy.probabilities[target] = successors, probabilities
        if (outside := copy.successors[target].view(np.uint32)).max(initial=0) >= len(names.states):
            raise ValueError(f"{names.outcome(target.start + outside.argmax())}: P leads to an unknown state")
        return not validation.normalise(copy.probabilities, names, block)

    has_zeros = in_parallel(copy_block, split_rows(pointers, BLOCK))
    return _without_zeros(copy) if any(has_zeros) else copy


def _copy_if_clean(
    pointers: Any, successors: Any, probabilities: Any, own_successors: Any, own_probabilities: Any, S: int
) -> bool:
    """Copy rows in one pass, and tell whether there is nothing in them to refuse, drop or scale."""
    clean = True
    for i in range(pointers[0], pointers[-1]):
        own_successors[i], own_probabilities[i] = successors[i], probabilities[i]
        clean &= (probabilities[i] > 0) & (successors[i] >= 0) & (successors[i] < S)
    for row in range(len(pointers) - 1):
        total = 0.0
        for i in range(pointers[row], pointers[row + 1]):
            total += probabilities[i]
        clean &= abs(total - 1) <= (pointers[row + 1] - pointers[row]) * 2.0**-52
    return clean


@functools.cache
def _compiled_copy() -> Any:
    from tdlab.compiler.functions import kernel

    return kernel(_copy_if_clean)


def _without_zeros(rows: Rows) -> Rows:
    from scipy import sparse

    shape = len(rows.pointers) - 1, int(rows.successors.max()) + 1
    matrix = sparse.csr_array((rows.probabilities, rows.successors, rows.pointers), shape=shape)
    matrix.eliminate_zeros()  # In place, where a mask would need the memory of a second model.
    return Rows(matrix.indptr, matrix.indices.astype(np.int32, copy=False), matrix.data)


def absorbing(rows: Rows | DenseRows, rewards: NDArray[np.float64]) -> NDArray[np.intp]:
    """The states in which every action stays put and pays nothing: how arrays spell a goal."""
    S, A = rewards.shape
    (states,) = (rewards[:, 0] == 0).nonzero()
    for action in range(A):
        if not states.size:
            break
        states = states[rewards[states, action] == 0]
        chosen = rows.take(states * A + action).sparse
        owners = np.arange(len(states)).repeat(np.diff(chosen.pointers))
        states = np.delete(states, owners[chosen.successors != states[owners]])
    return states if len(states) < S else states[:0]


def as_rewards(R: Any, S: int, A: int) -> Any:
    """R as a dense (S, A) table, or for each transition: dense (S, A, S) or sparse (S*A, S)."""
    if is_sparse(R):
        if R.shape == (S * A, S):
            return R.tocsr()
        R = R.toarray() if R.shape == (S, A) else R
    else:
        R = validation.numbers("R", R)
    if R.shape == (S,):
        return np.broadcast_to(R[:, None], (S, A))
    if R.shape not in ((S, A), (S, A, S)):
        raise ValueError(f"R must have the shape (states, actions) = {(S, A)}, or that of P, not {R.shape}")
    return R


def at_outcomes(R: Any, rows: Rows) -> NDArray[np.float64]:
    """The entries of R that belong to the outcomes of `rows`."""
    row = np.repeat(np.arange(len(rows.pointers) - 1), np.diff(rows.pointers))
    table = R if is_sparse(R) else R.reshape(-1, R.shape[-1])
    return np.asarray(table[row, rows.successors], np.float64).ravel()


def expectation(rows: Rows, rewards: NDArray[np.float64]) -> NDArray[np.float64]:
    """The expected reward of each row, from the reward of each outcome."""
    lengths = np.diff(rows.pointers)
    starts = rows.pointers[:-1][lengths > 0]
    terms = rows.probabilities * rewards
    sums, sizes = np.add.reduceat(terms, starts), np.add.reduceat(abs(terms), starts)
    # A fair bet must come out as exactly zero: at γ=1, repeating it at 1e-17 would be worth infinity.
    sums[abs(sums) <= 2.0**-51 * sizes] = 0
    expected = np.zeros(len(lengths))
    expected[lengths > 0] = sums
    return expected
