"""Users' arrays of transitions, dense or sparse, as the rows that a model holds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tdlab.problems import validation
from tdlab.problems.validation import Names
from tdlab.threads import in_parallel, split_rows

BLOCK = 2**17  # Entries that are copied, then checked while they are still in the processor's cache.


class Rows(NamedTuple):
    """A (S*A, S) matrix in compressed sparse rows. The arrays may be the caller's own."""

    pointers: NDArray[np.integer]
    successors: NDArray[Any]
    probabilities: NDArray[Any]


def is_sparse(matrix: Any) -> bool:
    return hasattr(matrix, "tocsr")  # Asking SciPy would mean importing it.


def index_type(largest: int) -> type[np.integer]:
    return np.int32 if largest < 2**31 else np.int64


def as_rows(P: Any) -> tuple[Rows, int, int]:
    """The rows of P, and the numbers of states and of actions."""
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
    columns = np.broadcast_to(np.arange(S, dtype=np.int32), P.shape)
    present = P != 0
    if present.all():
        return Rows(np.arange(0, P.size + 1, S), columns.ravel(), P.ravel()), S, A
    pointers = np.concatenate([[0], present.sum(axis=2).cumsum()])
    return Rows(pointers, columns[present], P[present]), S, A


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


def checked_copy(rows: Rows, used: NDArray[np.bool_] | None, names: Names) -> Rows:
    """A copy of the `used` rows (None: all) in which each is a distribution, with no entry that is zero."""
    lengths = rows.pointers[1:] - rows.pointers[:-1]
    if (bad := np.flatnonzero(lengths <= 0 if used is None else used & (lengths <= 0))).size:
        raise ValueError(
            f"{names.row(bad[0])}: the probabilities sum to 0, not 1; "
            "mark an action that cannot be taken with available=, and an end with terminal="
        )
    pointers = rows.pointers if used is None else np.concatenate([[0], (lengths * used).cumsum()])
    pointers = pointers.astype(index_type(pointers[-1]))
    copy = Rows(pointers, np.empty(pointers[-1], np.int32), np.empty(pointers[-1]))
    names = Names(names.states, names.actions, pointers)

    def copy_block(block: slice) -> bool:
        source = slice(rows.pointers[block.start], rows.pointers[block.stop])
        target = slice(pointers[block.start], pointers[block.stop])
        successors, probabilities = rows.successors[source], rows.probabilities[source]
        if used is not None and len(successors) > target.stop - target.start:
            kept = np.repeat(used[block], lengths[block])
            successors, probabilities = successors[kept], probabilities[kept]
        copy.successors[target], copy.probabilities[target] = successors, probabilities
        if (outside := copy.successors[target].view(np.uint32)).max(initial=0) >= len(names.states):
            raise ValueError(f"{names.outcome(target.start + outside.argmax())}: P leads to an unknown state")
        return not validation.normalise(copy.probabilities, names, block)

    has_zeros = in_parallel(copy_block, split_rows(pointers, BLOCK))
    return _without_zeros(copy) if any(has_zeros) else copy


def _without_zeros(rows: Rows) -> Rows:
    from scipy import sparse

    shape = len(rows.pointers) - 1, int(rows.successors.max()) + 1
    matrix = sparse.csr_array((rows.probabilities, rows.successors, rows.pointers), shape=shape)
    matrix.eliminate_zeros()  # In place, where a mask would need the memory of a second model.
    return Rows(matrix.indptr, matrix.indices.astype(np.int32, copy=False), matrix.data)


def absorbing(rows: Rows, rewards: NDArray[np.float64]) -> NDArray[np.intp]:
    """The states in which every action stays put and pays nothing: how arrays spell a goal."""
    S, A = rewards.shape
    states = np.flatnonzero(rewards[:, 0] == 0)
    states = states[~rewards[states].any(axis=1)]
    for action in range(A):
        begin, end = rows.pointers[states * A + action], rows.pointers[states * A + action + 1]
        stays = rows.successors.take(begin, mode="clip") == states
        states = states[(begin == end) | ((end - begin == 1) & stays)]
        if not states.size:
            break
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
