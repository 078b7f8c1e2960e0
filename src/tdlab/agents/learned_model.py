"""The model that Dyna-Q and prioritized sweeping learn from experience."""

import numpy as np

from tdlab import checks
from tdlab.agents.agent import Control
from tdlab.agents.bootstrapping import Bootstrapping
from tdlab.compiler.component import Component, Mask, fixed
from tdlab.compiler.members import copy_member
from tdlab.compiler.rows import maximum
from tdlab.problems.problem import Problem
from tdlab.problems.spaces import Finite
from tdlab.task import Task
from tdlab.values.function import ValueFunction

END = -1  # The successor of a step that terminates.
STOCHASTIC_MEMORY = 64
DEFAULT_SLOTS = 2**24


class Planning(Bootstrapping, Control):
    """An agent that learns a model, and plans with it after each step.

    Args:
        planning_steps: The updates from the model for each real step: the book's n.
        memory: How many of its latest outcomes the model keeps for each state and action. The book's model keeps
            one, which is the default where the problem is known to be deterministic. Otherwise it is up to 64.
    """

    planning_steps: int = 10
    memory: int | None = None

    def check(self) -> None:
        self.keep("planning_steps", checks.whole("planning_steps", self.planning_steps, 0, 100_000))
        if self.memory is not None:
            self.keep("memory", checks.whole("memory", self.memory, high=100_000))

    def adapt(self, problem: Problem) -> Problem:
        problem = super().adapt(problem)
        if not isinstance(problem.observations, Finite):
            raise ValueError(
                f"{self} keeps its model in a table, and {problem.name} has continuous states: use QLearning or DQN"
            )
        return problem

    def outcomes_kept(self, problem: Problem) -> int:
        if self.memory is not None:
            return self.memory
        model, pairs = problem.model, len(problem.observations) * len(problem.actions)
        if model is not None and model.reward_noise is None and np.diff(model.pointers).max() == 1:
            return 1
        return max(1, min(STOCHASTIC_MEMORY, DEFAULT_SLOTS // pairs))


class Model(Component):
    """Model(S, A) → R, S′. Each pair has `memory` slots, and a new outcome takes the place of the oldest."""

    def __init__(self, task: Task, Q: ValueFunction, memory: int) -> None:
        states, actions = len(task.problem.observations), task.action_count
        self.slots = states * actions * memory
        if self.slots > 2**30:
            raise ValueError(
                f"memory={memory} would keep {self.slots:,} outcomes of {task.problem.name}: lower it"
            )
        checks.fits_in_memory("the learned model", 24.0 * self.slots, "lower memory")
        self.Q, self.gamma, self.random = Q, task.gamma, task.random
        self.actions, self.memory = fixed(actions), memory
        self.counts = np.zeros(states * actions, np.int64)  # Of all the outcomes that each pair has had.
        self.rewards, self.successors = np.zeros(self.slots), np.zeros(self.slots, np.int32)
        self.allowed = fixed(np.zeros((states, actions), bool))

    def pair(self, S: int, A: int) -> int:
        return S * self.actions + A

    def split(self, pair: int) -> tuple[int, int]:
        return pair // self.actions, pair % self.actions

    def pair_of(self, slot: int) -> int:
        return slot if self.memory == 1 else slot // self.memory

    def next_slot(self, pair: int) -> int:
        return pair if self.memory == 1 else pair * self.memory + self.counts[pair] % self.memory

    def kept(self, pair: int) -> int:
        return self.counts[pair] if self.counts[pair] < self.memory else self.memory

    def store(self, pair: int, R: float, S_next: int, mask: Mask) -> None:
        slot = self.next_slot(pair)
        self.rewards[slot], self.successors[slot] = R, S_next
        self.counts[pair] += 1
        if S_next != END:
            copy_member(self.allowed, S_next, mask)

    def value(self, S: int) -> float:
        return maximum(self.Q.values(self.Q.encode(S)), self.allowed[S])

    def target(self, slot: int) -> float:
        """R + γ max Q(S′, ·) for one outcome."""
        R, S_next = self.rewards[slot], self.successors[slot]
        return R if S_next == END else R + self.gamma * self.value(S_next)

    def sampled_target(self, pair: int) -> float:
        return self.target(
            pair if self.memory == 1 else pair * self.memory + self.random.below(self.kept(pair))
        )

    def expected_target(self, pair: int) -> float:
        if self.memory == 1:
            return self.target(pair)
        total = 0.0
        for k in range(self.kept(pair)):
            total += self.target(pair * self.memory + k)
        return total / self.kept(pair)
