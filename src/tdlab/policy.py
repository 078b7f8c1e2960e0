"""Policies, as users call them and as planners and learners read them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdlab.problems.problem import Problem
from tdlab.problems.spaces import Finite, Space


class Policy:
    """`policy(observation)` is an action that the environment accepts."""

    observations: Space
    actions: Space

    def __call__(self, observation: Any) -> Any:
        raise NotImplementedError

    def probabilities(self, observation: Any) -> NDArray[np.float64]:
        """π(a | observation) for each action."""
        raise NotImplementedError

    @property
    def table(self) -> NDArray[np.float64]:
        """π(a | s) as a (states, actions) array, where both are finite."""
        raise NotImplementedError


class TablePolicy(Policy):
    """A deterministic policy: the index of an action for each state."""

    observations: Finite
    actions: Finite

    def __init__(self, observations: Finite, actions: Finite, choices: NDArray[np.integer]) -> None:
        self.observations, self.actions, self.choices = observations, actions, choices

    def __call__(self, observation: Any) -> Any:
        return self.actions.labels[self.choices[self.observations.index(observation)]]

    def probabilities(self, observation: Any) -> NDArray[np.float64]:
        return (np.arange(len(self.actions)) == self.choices[self.observations.index(observation)]) * 1.0

    @property
    def table(self) -> NDArray[np.float64]:
        return (np.arange(len(self.actions)) == self.choices[:, None]) * 1.0


def policy_table(policy: Any, problem: Problem, name: str = "policy") -> NDArray[np.float64]:
    """π(a | s) as a checked (observations, actions) array, from any way of stating a finite policy."""
    assert isinstance(problem.observations, Finite) and isinstance(problem.actions, Finite)
    if isinstance(policy, Policy):
        return policy.table
    if isinstance(policy, Mapping):
        raise NotImplementedError
    return np.asarray(policy, np.float64)
