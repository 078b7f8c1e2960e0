"""The one finite model, which planners solve and learners sample."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tdlab.problems.grid import Grid
from tdlab.problems.spaces import Finite


class MDP:
    """A finite Markov decision process: p(s', r | s, a), held sparsely.

    The outcomes of action `a` in state `s` are entries `pointers[s*A + a]` to `pointers[s*A + a + 1]` of
    `successors`, `probabilities`, `outcome_rewards` and `ends`. A successor may be listed twice.
    Rows of terminal states and of unavailable actions are never read. All arrays are read-only.
    """

    pointers: NDArray[np.integer]  # (S*A + 1,)
    successors: NDArray[np.int32]  # (outcomes,)
    probabilities: NDArray[np.float64]  # (outcomes,)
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
    ) -> Self:
        """Build a model from one row for each outcome. States and actions are indices into the labels.

        An action is available where it has an outcome. `terminal` is a mask and `start` a distribution,
        by default uniform over the states that are not terminal.
        """
        s, a, s_next, p, r, ends = (
            np.ravel(x) for x in np.broadcast_arrays(state, action, next_state, probability, reward, terminated)
        )
        S, A = len(states), len(actions)
        rows = s.astype(np.int64) * A + a
        order = np.argsort(rows, kind="stable")
        order = order[p[order] != 0]
        counts = np.bincount(rows[order], minlength=S * A)
        self = cls.__new__(cls)
        self.pointers = np.concatenate([[0], np.cumsum(counts)])
        self.successors = s_next[order].astype(np.int32)
        self.probabilities = p[order].astype(np.float64)
        self.outcome_rewards = r[order].astype(np.float64)
        self.ends = ends[order].astype(bool) if ends.any() else None
        self.rewards = np.bincount(rows, p * r, S * A).reshape(S, A)
        self.reward_noise = None if reward_noise is None else np.array(reward_noise, np.float64)
        self.terminal = np.zeros(S, bool) if terminal is None else np.array(terminal, bool)
        available = counts.reshape(S, A) > 0
        self.available = None if available[~self.terminal].all() else available
        self.start = ~self.terminal / (~self.terminal).sum() if start is None else np.array(start, np.float64)
        self.observed = None if observed is None else np.array(observed, np.int64)
        self.state_space, self.action_space = Finite(states), Finite(actions, "action")
        self.gamma, self.max_episode_steps, self.grid, self.name = gamma, max_episode_steps, grid, name
        return self

    @property
    def states(self) -> Sequence[Any]:
        return self.state_space.labels

    @property
    def actions(self) -> Sequence[Any]:
        return self.action_space.labels

    @property
    def continuing(self) -> bool:
        """Whether nothing ends an episode."""
        return self.ends is None and not self.terminal.any()
