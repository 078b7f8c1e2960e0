"""A finite model as a Gymnasium environment."""

import copy
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from tdlab.problems.mdp import MDP
from tdlab.problems.spaces import Finite


class ModelEnv(gymnasium.Env[Any, Any]):
    """Observations and actions are the model's labels where those are consecutive integers in any order, and otherwise
    positions in `model.states` and `model.actions`.

    Where the model has action sets, `info["action_mask"]` marks the available actions. Gymnasium lets a
    caller take any action of the space, so an unavailable one is carried out as the first that is available,
    and `info["action"]` tells which was taken.
    """

    def __init__(self, model: MDP) -> None:
        self.model = model
        visible = len(model.states) if model.observed is None else int(model.observed.max()) + 1
        self._states, self._actions = _numbers(model.states), _numbers(model.actions)
        self._action_order = np.argsort(self._actions)
        self.observation_space = Discrete(visible, start=min(self._states))
        self._first_action = min(self._actions)
        self.action_space = Discrete(len(model.actions), start=self._first_action)
        self._starts = np.cumsum(model.start)
        self._state: int | None = None
        self._steps = 0

    def as_model(self) -> MDP:
        """The model, labelled as this environment shows it, so that its policies can act here."""
        model = copy.copy(self.model)
        if list(model.states) != list(self._states):
            model.state_space = Finite(self._states)
        if list(model.actions) != list(self._actions):
            model.action_space = Finite(self._actions, "action")
        return model

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._state, self._steps = self._draw(self._starts), 0
        return self._shown(self._state)

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        model, s = self.model, self._state
        if s is None:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        if not self.action_space.contains(action):
            raise ValueError(f"action must be an integer in {self.action_space}, not {action!r}")
        a = int(self._action_order[int(action) - self._first_action])
        if model.available is not None and not model.available[s, a]:
            a = int(model.available[s].argmax())
        reward, terminated = 0.0, True
        if not model.terminal[s]:
            self._state, reward, terminated = self._sample(s, a)
        self._steps += 1
        truncated = model.max_episode_steps is not None and self._steps >= model.max_episode_steps
        observation, info = self._shown(s if self._state is None else self._state)
        return (
            observation,
            reward,
            terminated,
            truncated,
            info | ({"action": self._actions[a]} if info else {}),
        )

    def _sample(self, s: int, a: int) -> tuple[int, float, bool]:
        model = self.model
        row = s * len(model.actions) + a
        first, last = model.pointers[row : row + 2]
        outcome = first + self._draw(model.probabilities[first:last].cumsum())
        s_next = int(model.successors[outcome])
        reward = model.rewards[s, a] if model.outcome_rewards is None else model.outcome_rewards[outcome]
        if model.reward_noise is not None:
            reward += self.np_random.normal(0, model.reward_noise[s, a])
        ends = model.terminal[s_next] or (model.ends is not None and model.ends[outcome])
        return s_next, float(reward), bool(ends)

    def _draw(self, cumulative: Any) -> int:
        return int(cumulative.searchsorted(self.np_random.random() * cumulative[-1], side="right"))

    def _shown(self, s: int) -> tuple[int, dict[str, Any]]:
        model = self.model
        info = (
            {}
            if model.available is None
            else {"action_mask": model.available[s, self._action_order].astype(np.int8)}
        )
        return self._states[s if model.observed is None else int(model.observed[s])], info


def _numbers(labels: Sequence[Any]) -> Sequence[int]:
    """What the environment calls each state or action."""
    if not all(isinstance(label, int | np.integer) for label in labels):
        return range(len(labels))
    numbers = [int(label) for label in labels]
    return numbers if max(numbers) - min(numbers) == len(numbers) - 1 else range(len(labels))
