"""A finite model as a Gymnasium environment."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from tdlab.problems.mdp import MDP


class ModelEnv(gymnasium.Env[Any, Any]):
    """Observations and actions are positions in `model.states` and `model.actions`.

    Where the model has action sets, `info["action_mask"]` marks the available actions. Gymnasium lets a
    caller take any action of the space, so an unavailable one is carried out as the first that is available,
    and `info["action"]` tells which was taken.
    """

    def __init__(self, model: MDP) -> None:
        self.model = model
        visible = len(model.states) if model.observed is None else int(model.observed.max()) + 1
        self.observation_space, self.action_space = Discrete(visible), Discrete(len(model.actions))
        self._starts = np.cumsum(model.start)
        self._state: int | None = None
        self._steps = 0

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
            raise ValueError(
                f"action must be a whole number from 0 to {len(model.actions) - 1}, not {action!r}"
            )
        a = int(action)
        if model.available is not None and not model.available[s, a]:
            a = int(model.available[s].argmax())
        reward, terminated = 0.0, True
        if not model.terminal[s]:
            self._state, reward, terminated = self._sample(s, a)
        self._steps += 1
        truncated = model.max_episode_steps is not None and self._steps >= model.max_episode_steps
        observation, info = self._shown(s if self._state is None else self._state)
        return observation, reward, terminated, truncated, info | ({"action": a} if info else {})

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
        info = {} if model.available is None else {"action_mask": model.available[s].astype(np.int8)}
        return (s if model.observed is None else int(model.observed[s])), info
