"""A compiled problem as a Gymnasium environment."""

from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from tdlab.problems.problem import Problem
from tdlab.problems.spaces import Finite, Space


class CompiledEnv(gymnasium.Env[Any, Any]):
    """It shows labels and action sets as `ModelEnv` does. A seeded `reset` starts a new run of the problem."""

    def __init__(self, problem: Problem) -> None:
        if problem.stepped:
            raise ValueError(f"{problem.name} is a Gymnasium environment already")
        self.problem = problem
        self.observation_space, self.action_space = _shown(problem.observations), _shown(problem.actions)
        self._run: Any = None
        self._steps = 0

    def as_problem(self) -> Problem | None:
        """The problem, if its labels are what this environment shows."""
        pairs = (self.problem.observations, self.observation_space), (self.problem.actions, self.action_space)
        for ours, theirs in pairs:
            if theirs != _shown(ours) or (isinstance(ours, Finite) and not _counts_up(ours)):
                return None
        return self.problem

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        # Finding out what an environment is needs no compiler.
        from tdlab.problems.single_run import SingleRun

        super().reset(seed=seed)
        if seed is not None or self._run is None:
            self._run = SingleRun(self.problem, int(self.np_random.integers(2**63)))
        self._run.reset()
        self._steps = 0
        return self._observed()

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        run, actions, taken = self._run, self.problem.actions, {}
        if run is None:
            raise gymnasium.error.ResetNeeded("call reset() before step()")
        if isinstance(actions, Finite):
            if not self.action_space.contains(action):
                raise ValueError(f"action must be an integer in {self.action_space}, not {action!r}")
            first = self.action_space.start  # type: ignore[attr-defined]
            action = int(action - first)
            if run.is_masked:
                action = action if run.allowed[action] else int(run.allowed.argmax())
                taken = {"action": int(action + first)}
        else:
            action = np.clip(actions.vector(action), actions.low, actions.high)
        reward, terminated, truncated = run.step(action)
        self._steps += 1
        truncated = truncated or self._steps >= (self.problem.max_episode_steps or np.inf)
        observation, info = self._observed()
        return observation, float(reward), bool(terminated), bool(truncated), info | taken

    def _observed(self) -> tuple[Any, dict[str, Any]]:
        run, space = self._run, self.observation_space
        info = {"action_mask": run.allowed.astype(np.int8)} if run.is_masked else {}
        if isinstance(space, Discrete):
            return int(space.start + run.observation[0]), info
        return run.observation.astype(space.dtype).reshape(space.shape), info


def _counts_up(space: Finite) -> bool:
    first = _first_number(space.labels)
    return list(space.labels) == list(range(first, first + len(space)))


def _shown(space: Space) -> Discrete | Box:
    if isinstance(space, Finite):
        return Discrete(len(space), start=_first_number(space.labels))
    low, high = space.shown(space.low), space.shown(space.high)
    return Box(low, high, dtype=low.dtype.type)


def _first_number(labels: Sequence[Any]) -> int:
    """The first label if they count upwards from it, and otherwise 0."""
    first = labels[0]
    if not isinstance(first, int | np.integer):
        return 0
    return int(first) if all(label == number for number, label in enumerate(labels, int(first))) else 0
