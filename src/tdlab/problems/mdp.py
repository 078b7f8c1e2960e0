"""The one finite model, which planners solve and learners sample."""

import functools
import os
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tdlab import checks
from tdlab.problems import arrays, validation
from tdlab.problems.copying import checked_copy
from tdlab.problems.grid import Grid
from tdlab.problems.rows import DenseRows, Rows, index_type
from tdlab.problems.spaces import Finite
from tdlab.problems.validation import Names

if TYPE_CHECKING:
    import gymnasium
    from scipy import sparse


class MDP:
    """A finite Markov decision process: p(s', r | s, a).

    The outcomes of action `a` in state `s` are entries `pointers[s*A + a]` to `pointers[s*A + a + 1]` of
    `successors`, `probabilities`, `outcome_rewards` and `ends`. A successor may be listed twice.
    Rows of terminal states and of unavailable actions are never read. All arrays are read-only.
    """

    outcome_rewards: NDArray[np.float64] | None  # (outcomes,); None: each outcome pays rewards[s, a].
    ends: NDArray[np.bool_] | None  # (outcomes,); entering a terminal state ends the episode too.
    rewards: NDArray[np.float64]  # (S, A): the expected reward.
    reward_noise: NDArray[np.float64] | None  # (S, A): the standard deviation of added Gaussian noise.
    terminal: NDArray[np.bool_]  # (S,)
    available: NDArray[np.bool_] | None  # (S, A); None: every action, everywhere.
    start: NDArray[np.float64]  # (S,)
    # (S,): the state that an agent is shown in each state; None: itself. Hidden states come last.
    observed: NDArray[np.int64] | None
    state_space: Finite
    action_space: Finite
    gamma: float
    max_episode_steps: int | None
    grid: Grid | None
    name: str

    def __init__(
        self,
        P: Any,
        R: Any,
        *,
        gamma: float,
        terminal: Any = None,
        start: Any = None,
        available: ArrayLike | None = None,
        states: Iterable[Any] | None = None,
        actions: Iterable[Any] | None = None,
        max_episode_steps: int | None = None,
        name: str = "MDP",
    ) -> None:
        """Build a model from arrays, which are copied.

        Args:
            P: p(s' | s, a), dense (S, A, S) or scipy.sparse (S*A, S) with row s*A + a.
            R: Rewards (S, A), one for each state (S,), or one for each transition in the shape of P.
                In the first two, -inf marks an action as unavailable.
            gamma: The discount, from 0 to 1.
            terminal: The states that end an episode, listed or as a mask. By default, those in which
                every action stays put and pays nothing.
            start: A state, a mapping of states to probabilities, or a probability for each state.
                By default, uniform over the states that are not terminal.
            available: A (S, A) mask of the actions that can be taken. Other rows of P and R are ignored.
            states: A label for each state; by default 0, 1, 2, ...
            actions: A label for each action.
            max_episode_steps: The step at which sampled episodes are cut.
            name: What tables and plots call the model.
        """
        rows, S, A = arrays.as_rows(P)
        self._describe(states, S, actions, A, gamma, max_episode_steps, None, name)
        self.terminal = validation.terminal_mask(terminal, self.state_space)
        R = arrays.as_rewards(R, S, A)
        by_pair = R.shape == (S, A) and not arrays.is_sparse(R)
        self.available = used = None
        if terminal is not None or available is not None or (by_pair and not R.item(R.argmin()) > -np.inf):
            allowed = (-np.inf != R if by_pair else np.ones((S, A), bool)) & ~self.terminal[:, None]
            if available is not None:
                allowed &= validation.mask("available", available, (S, A), "states, actions")
            self._allow(allowed)
            used = None if allowed.all() else allowed.ravel()
        names = Names(self.state_space, self.action_space)
        self.rows = rows = checked_copy(rows, used, names)
        if by_pair:
            self.outcome_rewards, self.rewards = None, np.array(R, np.float64, order="C")
            if used is not None:
                self.rewards.ravel()[~used] = 0
            validation.check_rewards(self.rewards, names)
        else:
            self._pay(arrays.at_outcomes(R, rows.sparse), names._replace(pointers=self.pointers))
        self.start = validation.start_distribution(start, self.state_space, self.terminal)
        if terminal is None and (goals := arrays.absorbing(rows, self.rewards)).size:
            self.terminal[goals if start is None else goals[self.start[goals] == 0]] = True
            self.start = validation.start_distribution(start, self.state_space, self.terminal)
        self.ends = self.reward_noise = self.observed = None
        self._freeze()

    @classmethod
    def from_action_matrices(cls, P: Any, R: Any, **settings: Any) -> Self:
        """Build a model from pymdptoolbox's layout. The settings are those of `MDP`.

        P is (A, S, S), or a list of one (S, S) matrix for each action, dense or sparse.
        R is (S, A), (S,), or laid out as P is.
        """
        if arrays.holds_sparse(R) or validation.numbers("R", R).ndim == 3:
            R = arrays.interleave("R", R)
        return cls(arrays.interleave("P", P), R, **settings)

    @staticmethod
    def from_function(
        start: Any, actions: Any, outcomes: Callable[[Any, Any], Iterable[Any]], **settings: Any
    ) -> "MDP":
        """Explore the states that can be reached from `start`.

        `actions(state)` lists what can be done, and `outcomes(state, action)` what may follow.
        The settings are gamma, max_states, max_episode_steps and name.
        """
        from tdlab.problems.explore import explore

        return explore(start, actions, outcomes, **settings)

    @staticmethod
    def from_csv(path: str | os.PathLike[str], **settings: Any) -> "MDP":
        """Read the columns state, action, next_state, probability, reward and, if it is there, terminated.

        The settings are gamma and start.
        """
        from tdlab.problems.model_csv import read_model

        return read_model(path, **settings)

    @staticmethod
    def from_map(source: str | os.PathLike[str], **settings: Any) -> "MDP":
        """Read a grid from a map's text or its file. The settings are gamma and slip."""
        from tdlab.problems.maps import read_map

        return read_map(source, **settings)

    @classmethod
    def from_outcomes(
        cls,
        state: ArrayLike,
        action: ArrayLike,
        next_state: ArrayLike,
        probability: ArrayLike,
        reward: ArrayLike,
        terminated: ArrayLike = False,
        *,
        states: Sequence[Any],
        actions: Sequence[Any],
        gamma: float,
        terminal: ArrayLike | None = None,
        start: ArrayLike | None = None,
        reward_noise: ArrayLike | None = None,
        observed: ArrayLike | None = None,
        max_episode_steps: int | None = None,
        grid: Grid | None = None,
        name: str = "MDP",
        lines: ArrayLike | None = None,
    ) -> Self:
        """Build a model from one row for each outcome. States and actions are indices into the labels.

        An action is available where it has an outcome. `terminal` is a mask and `start` a distribution,
        by default uniform over the states that are not terminal. Errors name an outcome's entry in `lines`.
        """
        self = cls.__new__(cls)
        S, A = len(states), len(actions)
        self._describe(states, S, actions, A, gamma, max_episode_steps, grid, name)
        self.terminal = np.zeros(S, bool)
        if terminal is not None:
            self.terminal = validation.mask("terminal", terminal, (S,), "states")
        columns = np.broadcast_arrays(state, action, next_state, probability, reward, terminated)
        s, a, s_next, p, r, ends = map(np.ravel, columns)
        for column, indices, count in ("state", s, S), ("action", a, A), ("next_state", s_next, S):
            validation.check_indices(column, indices, count)
        rows = s.astype(np.int64) * A + a
        order: Any = slice(None)
        if (rows[1:] < rows[:-1]).any() or self.terminal[s].any():
            order = np.argsort(rows, kind="stable")
            order = order[~self.terminal[s[order]]]

        def arrange(order: Any) -> Names:
            pointers = np.concatenate([[0], np.bincount(rows[order], minlength=S * A).cumsum()])
            self.pointers = pointers.astype(index_type(pointers[-1]))
            places = None if lines is None else np.ravel(lines)[order]
            return Names(self.state_space, self.action_space, self.pointers, places)

        names = arrange(order)
        self.probabilities = p[order].astype(np.float64)
        if not validation.normalise(self.probabilities, names):
            possible = self.probabilities > 0
            order, self.probabilities = np.arange(len(rows))[order][possible], self.probabilities[possible]
            names = arrange(order)
        self.successors = s_next[order].astype(np.int32)
        self.ends = ends[order].astype(bool) if ends[order].any() else None
        self._pay(r[order].astype(np.float64), names)
        self._allow(np.diff(self.pointers).reshape(S, A) > 0)
        self.start = validation.start_distribution(start, self.state_space, self.terminal)
        self.reward_noise = None if reward_noise is None else validation.deviations(reward_noise, S, A)
        self.observed = None if observed is None else validation.shown_states(observed, S)
        self._freeze()
        return self

    def _describe(
        self,
        states: Any,
        S: int,
        actions: Any,
        A: int,
        gamma: float,
        limit: Any,
        grid: Grid | None,
        name: str,
    ) -> None:
        self.state_space = validation.labelled(states, S, "state")
        self.action_space = validation.labelled(actions, A, "action")
        self.gamma = checks.number("gamma", gamma, 0, 1)
        self.max_episode_steps = None if limit is None else checks.whole("max_episode_steps", limit)
        self.grid, self.name = grid, name

    def _allow(self, available: NDArray[np.bool_]) -> None:
        everywhere = np.count_nonzero(available) == np.count_nonzero(~self.terminal) * available.shape[1]
        self.available = None if everywhere else available
        if not everywhere:
            validation.check_actions(available, self.terminal, self.state_space)

    def _pay(self, outcome_rewards: NDArray[np.float64], names: Names) -> None:
        validation.check_rewards(outcome_rewards, names)
        self.outcome_rewards = outcome_rewards
        self.rewards = arrays.expectation(self.rows.sparse, outcome_rewards).reshape(-1, len(self.actions))

    def _freeze(self) -> None:
        for value in *vars(self).values(), *vars(self.rows).values():
            if isinstance(value, np.ndarray):
                value.setflags(write=False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._freeze()

    @functools.cached_property
    def rows(self) -> Rows | DenseRows:
        """The transitions. A model sets either this or the next three, and the rest follows."""
        return Rows(self.pointers, self.successors, self.probabilities)

    @functools.cached_property
    def pointers(self) -> NDArray[np.integer]:
        return self.rows.sparse.pointers

    @functools.cached_property
    def successors(self) -> NDArray[np.int32]:
        return self.rows.sparse.successors

    @functools.cached_property
    def probabilities(self) -> NDArray[np.float64]:
        return self.rows.sparse.probabilities

    @property
    def states(self) -> Sequence[Any]:
        return self.state_space.labels

    @property
    def actions(self) -> Sequence[Any]:
        return self.action_space.labels

    @functools.cached_property
    def continuing(self) -> bool:
        """Whether nothing ends an episode. A wall is a terminal state that nothing enters."""
        if self.ends is not None:
            return False
        if not np.count_nonzero(self.terminal):
            return True
        A = len(self.actions)
        if isinstance(self.rows, DenseRows):
            return not self.rows.matrix.dot(self.terminal).reshape(-1, A)[~self.terminal].any()
        live = np.repeat(~self.terminal, np.diff(self.pointers[::A]))
        return not self.terminal[self.successors[live]].any()

    @property
    def P(self) -> "sparse.csr_array":
        """p(s' | s, a) as a new sparse (S*A, S) array, with row s*A + a."""
        from scipy import sparse

        entries = self.probabilities, self.successors, self.pointers
        matrix = sparse.csr_array(entries, shape=(self.rewards.size, len(self.states)), copy=True)
        matrix.sum_duplicates()
        return matrix

    def p(self, state: Any, action: Any) -> dict[Any, float]:
        """p(s' | state, action) for each s' that may follow."""
        row = self._row(state, action)
        chances: dict[Any, float] = {}
        for outcome in range(self.pointers[row], self.pointers[row + 1]):
            label = self.states[self.successors[outcome]]
            chances[label] = chances.get(label, 0.0) + float(self.probabilities[outcome])
        return chances

    def r(self, state: Any, action: Any) -> float:
        """The expected reward."""
        return float(self.rewards.flat[self._row(state, action)])

    def _row(self, state: Any, action: Any) -> int:
        s, a = self.state_space.index(state), self.action_space.index(action)
        if self.terminal[s]:
            raise ValueError(f"state {state!r} is terminal, so it has no actions")
        if self.available is not None and not self.available[s, a]:
            raise ValueError(f"action {action!r} is not available in state {state!r}")
        return s * len(self.actions) + a

    def to_gymnasium(self) -> "gymnasium.Env[Any, Any]":
        """A Gymnasium environment that samples this model."""
        from tdlab.problems.gym_env import ProblemEnv

        return ProblemEnv(self)

    def __repr__(self) -> str:
        sizes = (
            f"{len(self.states):,} states, {len(self.actions):,} actions, {len(self.successors):,} outcomes"
        )
        return f"<{self.name}: {sizes}, gamma={self.gamma:g}>"
