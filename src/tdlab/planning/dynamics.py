"""A model as the solvers read it, and its Bellman backups."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tdlab.planning import loops
from tdlab.problems.mdp import MDP
from tdlab.problems.rows import DenseRows, Rows
from tdlab.threads import in_parallel, split_evenly, split_rows

Values = NDArray[np.float64]
Indices = NDArray[np.integer]
Mask = NDArray[np.bool_]

EPS = 2.0**-52
SMALL = 20_000  # Up to this many entries, a solve is over before compiled code could be loaded.
DENSE = 40_000  # Up to this many cells, a dense matrix is quicker than a sparse one.
FEW_STATES = 1000  # And up to this many states.
BLOCK = 2**19  # The entries that one thread takes at a time.


class Backup(NamedTuple):
    q: Values  # For each row.
    values: Values  # The best q of each state.
    choices: Indices  # The row that attains it.


class Estimate(NamedTuple):
    values: Values
    backup: Backup | None = None  # Of these values, where the method came upon it.
    settled: bool = True


@dataclass(frozen=True, eq=False)
class Dynamics:
    """Each state owns one or more rows, one for each action that it allows. A policy chooses a row for each.

    Every row is a distribution over states: an outcome that ends the episode leads to a terminal state.
    The exception is the rows of terminal states, which may be empty, pay nothing, and whose value is always 0.
    """

    first: Indices  # (states + 1,): the first row of each state.
    rows: Rows | DenseRows
    rewards: Values  # (rows,)
    terminal: Mask
    gamma: float
    reward_error: Values | float = 0.0  # How far rewards derived from another model's may be off.
    inherited_rounding: float = 0.0  # The same for probabilities, relative to their size.

    @property
    def size(self) -> int:
        return len(self.terminal)

    @property
    def pointers(self) -> Indices:
        return self.rows.sparse.pointers

    @property
    def successors(self) -> NDArray[np.int32]:
        return self.rows.sparse.successors

    @property
    def probabilities(self) -> Values:
        return self.rows.sparse.probabilities

    @cached_property
    def counts(self) -> Indices:
        """How many rows each state has."""
        return self.first[1:] - self.first[:-1]

    @cached_property
    def width(self) -> int:
        """How many rows each state has, or 0 if they differ."""
        return int(self.counts[0]) if (self.counts == self.counts[0]).all() else 0

    @property
    def lengths(self) -> Indices:
        return self.pointers[1:] - self.pointers[:-1]

    @property
    def owner(self) -> Indices:
        """The state of each row."""
        return np.repeat(np.arange(self.size, dtype=np.int32), self.counts)

    @cached_property
    def rounding(self) -> float:
        """A bound on the relative error of an expectation over one row, its own sum's error included."""
        return (self.rows.longest / 2 + 6) * EPS + self.inherited_rounding

    @cached_property
    def full(self) -> bool:
        """Whether the rows are a dense matrix, be it that each lists every state in order."""
        if isinstance(self.rows, DenseRows):
            return True
        return self.rows.size == len(self.rewards) * self.size and bool(
            (self.lengths == self.size).all()
            and (self.successors.reshape(-1, self.size) == np.arange(self.size, dtype=np.int32)).all()
        )

    @property
    def small(self) -> bool:
        return self.rows.size <= SMALL and self.size <= FEW_STATES

    @cached_property
    def large(self) -> bool:
        """Whether sweeps are worth compiling."""
        return not self.small and not self.full

    @cached_property
    def matrix(self) -> Any:
        """p(s' | row), dense or sparse."""
        if isinstance(self.rows, DenseRows):
            return self.rows.matrix
        shape = len(self.rewards), self.size
        if self.full:
            return self.probabilities.reshape(shape)
        if shape[0] * shape[1] <= DENSE:
            cells = np.repeat(np.arange(shape[0]) * shape[1], self.lengths) + self.successors
            return np.bincount(cells, self.probabilities, shape[0] * shape[1]).reshape(shape)
        from scipy import sparse

        return sparse.csr_array((self.probabilities, self.successors, self.pointers), shape=shape)

    @cached_property
    def arrays(self) -> tuple[NDArray[Any], ...]:
        return for_loops(self.first, self.pointers, self.successors, self.probabilities, self.rewards)

    @cached_property
    def blocks(self) -> list[slice]:
        """Runs of states, for threads to share."""
        return split_rows(self.pointers[self.first], BLOCK)

    def paying(self, rewards: Values, error: Values | float = 0.0) -> "Dynamics":
        """The same transitions with other rewards."""
        other = dataclasses.replace(self, rewards=rewards, reward_error=error)
        vars(other).update({name: vars(self)[name] for name in ("full", "matrix") if name in vars(self)})
        return other

    def q(self, values: Values) -> Values:
        """r + γ Σ p(s') v(s') for each row."""
        matrix, discounted = self.matrix, self.gamma * values
        if self.rows.size > 8 * BLOCK and self.full:
            blocks = split_evenly(len(matrix), self.size, BLOCK)
            q = np.concatenate(in_parallel(lambda rows: matrix[rows].dot(discounted), blocks))
        else:
            q = matrix.dot(discounted)
        q += self.rewards
        return q

    def best(self, q: Values) -> Values:
        return self.greedy(q).values if self.width else np.maximum.reduceat(q, self.first[:-1])

    def greedy(self, q: Values, tie: float = 0.0) -> Backup:
        """Each state's best q, and its first row that is within the share `tie` of that."""
        if self.width and not tie:
            choices = self.first[:-1] + q.reshape(-1, self.width).argmax(1).astype(self.first.dtype)
            return Backup(q, q.take(choices), choices)
        best = self.best(q)
        return Backup(q, best, self.first_above(q, best - tie * abs(best) if tie else best))

    def first_above(self, q: Values, bars: Values) -> Indices:
        """Each state's first row whose q reaches its bar. It must have one."""
        (found,) = (~(q < bars.repeat(self.counts))).nonzero()
        return found[found.searchsorted(self.first[:-1])].astype(self.first.dtype)

    def backup(self, values: Values) -> Backup:
        """One sweep of value iteration."""
        if not self.large:
            return self.greedy(self.q(values))
        return self._improve(values, np.empty(self.size), self.blocks)

    def backup_in_place(self, values: Values) -> Backup:
        """The same, but each state's new value overwrites its old one, for the states that follow."""
        return self._improve(values, values, [slice(0, self.size)])

    def _improve(self, values: Values, best: Values, blocks: list[slice]) -> Backup:
        q, choices = np.empty(len(self.rewards)), np.empty_like(self.first[:-1])
        improve = loops.compiled(loops.improve, self.rows.size > 500)
        arguments = self.arrays, self.gamma, values, q, best, unsigned(choices)
        in_parallel(lambda block: improve(*arguments, block.start, block.stop), blocks)
        return Backup(q, best, choices)

    def follow(self, values: Values, choices: Indices, in_place: bool = False) -> Values:
        """One sweep of policy evaluation."""
        if not (in_place or self.large):
            return self.q(values)[choices]
        new = values if in_place else np.empty(self.size)
        follow = loops.compiled(loops.follow, self.size > 100)
        arguments = self.arrays, self.gamma, values, unsigned(choices), new
        blocks = [slice(0, self.size)] if in_place else self.blocks
        in_parallel(lambda block: follow(*arguments, block.start, block.stop), blocks)
        return new

    def row_sums(self, entries: NDArray[Any], rows: slice = slice(None)) -> NDArray[Any]:
        """Add up `entries`, which belong to `rows`, by row. For a mask, that is whether any is set."""
        begin, end, _ = rows.indices(len(self.rewards))
        pointers = self.pointers[begin : end + 1] - self.pointers[begin]
        filled = pointers[1:] > pointers[:-1]
        sums = np.zeros(end - begin, entries.dtype)
        sums[filled] = np.add.reduceat(entries, pointers[:-1][filled], dtype=entries.dtype)
        return sums

    def keeping(self, rows: Indices) -> "Dynamics":
        """The model with only these rows, in order. With one for each state, it is a policy's Markov chain."""
        return dataclasses.replace(
            self,
            first=rows.searchsorted(self.first).astype(self.first.dtype),
            rows=self.rows.take(rows),
            rewards=self.rewards[rows],
            reward_error=np.broadcast_to(self.reward_error, self.rewards.shape)[rows],
        )


def unsigned(indices: NDArray[Any]) -> NDArray[Any]:
    """Compiled code indexes faster with these, as it need not allow for negative ones."""
    return indices.view(np.uint32 if indices.itemsize == 4 else np.uint64)


def for_loops(*arrays: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    """Read-only views with unsigned indices, so that one compilation serves every model."""
    views = tuple(unsigned(array) if array.dtype.kind == "i" else array.view() for array in arrays)
    for view in views:
        view.flags.writeable = False
    return views


def extremes(values: Values) -> tuple[float, float]:
    # On a short array, these take a fraction of the time of min and max.
    return values.item(values.argmin()), values.item(values.argmax())


def span(values: Values) -> float:
    low, high = extremes(values)
    return high - low


def largest(values: Values) -> float:
    low, high = extremes(values)
    return max(high, -low)


class Layout:
    """A model's dynamics, and the way back from its rows to the model's states and actions."""

    def __init__(self, model: MDP, gamma: float) -> None:
        self.model = model
        S, A = model.rewards.shape
        rows, rewards, terminal = model.rows, model.rewards.ravel(), model.terminal
        self.pairs: Indices | None = None  # s*A + a of each row, unless that is the row itself.
        if model.available is None:
            first = np.arange(0, S * A + 1, A, dtype=np.int32)
        else:
            self.pairs = np.flatnonzero(model.available | terminal[:, None])
            first = self.pairs.searchsorted(np.arange(S + 1) * A).astype(np.int32)
            rewards = rewards[self.pairs]
            if isinstance(rows, DenseRows):
                rows = rows.take(self.pairs)
            else:  # The other rows are empty.
                rows = dataclasses.replace(
                    rows, pointers=np.append(rows.pointers[self.pairs], rows.pointers[-1])
                )
        self.rows = len(rewards)
        if model.ends is not None:  # These outcomes lead to one more state, which is terminal.
            pointers = np.append(rows.sparse.pointers, rows.sparse.pointers[-1])
            rows = Rows(pointers, np.where(model.ends, np.int32(S), model.successors), model.probabilities)
            first = np.append(first, first[-1] + 1)
            rewards, terminal = np.append(rewards, 0.0), np.append(terminal, True)
        # How far from 1 a row's exact sum may be: what validation lets pass, and the error of its own sum.
        unnormalised = 1.5 * rows.longest * EPS
        self.dynamics = Dynamics(first, rows, rewards, terminal, gamma, inherited_rounding=unnormalised)
        if self.pairs is None and model.ends is None:
            vars(self.dynamics)["width"] = A

    def table(self, by_row: Values, unavailable: float = -np.inf) -> Values:
        """One number for each row, as a (states, actions) table."""
        if self.pairs is None:
            return by_row[: self.rows].reshape(self.model.rewards.shape)
        table = np.full(self.model.rewards.shape, unavailable)
        table.ravel()[self.pairs] = by_row[: self.rows]
        return table

    def weights(self, table: Values) -> Values:
        """The probability of each row under a policy over observations."""
        return self.by_row(table if self.model.observed is None else table[self.model.observed])

    def by_row(self, table: Values) -> Values:
        """The same, of a policy over states."""
        flat = table.ravel() if self.pairs is None else table.ravel()[self.pairs]
        return flat if self.model.ends is None else np.append(flat, 1.0)

    def actions(self, choices: Indices) -> Indices:
        S, A = self.model.rewards.shape
        return (choices[:S] if self.pairs is None else self.pairs[choices[:S]]) % A

    def name(self, row: int) -> str:
        state, action = divmod(int(row if self.pairs is None else self.pairs[row]), len(self.model.actions))
        return f"state {self.model.states[state]!r}, action {self.model.actions[action]!r}"
