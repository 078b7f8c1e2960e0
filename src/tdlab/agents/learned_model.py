"""The model that Dyna-Q and prioritized sweeping learn from experience."""

import numpy as np

from tdlab import checks
from tdlab.agents.agent import Control
from tdlab.agents.bootstrapping import Bootstrapping
from tdlab.compiler.component import Component, Integers, Mask, fixed, shared
from tdlab.compiler.members import copy_member
from tdlab.compiler.memory import CACHED, prefetch, sized_like
from tdlab.compiler.rows import count_allowed, maximum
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
        self.everything = fixed(shared(np.ones(actions, bool)))
        self.is_restricted = False  # Whether any state has forbidden an action yet.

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
            self.note_actions(S_next, mask)

    def note_actions(self, S: int, mask: Mask) -> None:
        copy_member(self.allowed, S, mask)
        self.is_restricted |= count_allowed(mask) < len(mask)

    def value(self, S: int) -> float:
        values = self.Q.values(self.Q.encode(S))
        if self.is_restricted:
            return maximum(values, sized_like(self.allowed[S], self.everything))
        return maximum(values, self.everything)

    def target(self, slot: int) -> float:
        """R + γ max Q(S′, ·) for one outcome."""
        R, S_next = self.rewards[slot], self.successors[slot]
        return R if S_next == END else R + self.gamma * self.value(S_next)

    def sampled_slot(self, pair: int) -> int:
        return pair if self.memory == 1 else pair * self.memory + self.random.below(self.kept(pair))

    def expected_target(self, pair: int) -> float:
        """The mean target, by way of the first: equal ones then give exactly theirs, and ties stay ties."""
        first, excess = self.target(pair * self.memory), 0.0
        if self.memory == 1:
            return first
        for k in range(1, self.kept(pair)):
            excess += self.target(pair * self.memory + k) - first
        return first + excess / self.kept(pair)


class Experience(Component):
    """The states that were observed, and the actions that were taken in each, to draw from."""

    def __init__(self, task: Task, model: Model, draws: int) -> None:
        self.model, self.random = model, task.random
        states = len(task.problem.observations)
        # A row for each state in the order of their coming: the state, how many actions it has, and those.
        self.rows, self.count = fixed(np.zeros((states, 2 + task.action_count), np.int32)), 0
        self.row_after = np.zeros(states, np.int32)  # 1 + the row of each state, or 0 if it has none.
        self.drawn = fixed(np.zeros((draws, 3), np.int64))

    def has_state(self, state: int) -> bool:
        return self.row_after[state] > 0

    def add(self, state: int, A: int) -> None:
        if not self.has_state(state):
            self.rows[self.count, 0] = state
            self.count += 1
            self.row_after[state] = self.count
        row = self.rows[self.row_after[state] - 1]
        for k in range(row[1]):
            if row[2 + k] == A:
                return
        row[2 + row[1]] = A
        row[1] += 1

    def draw(self) -> Integers:
        """Rows of a state, an action and a slot of the model. Drawn together, they wait for memory together."""
        model, drawn, is_large = self.model, self.drawn, self.count * self.model.actions > CACHED
        for k in range(len(drawn)):
            drawn[k, 0] = self.random.below(self.count)
            prefetch(self.rows, drawn[k, 0])
        for k in range(len(drawn)):
            row = self.rows[drawn[k, 0]]
            state, A = row[0], row[2 + self.random.below(row[1])]
            drawn[k, 0], drawn[k, 1], drawn[k, 2] = state, A, model.sampled_slot(model.pair(state, A))
        if is_large:  # The rest only fetches what the updates will read.
            for k in range(len(drawn)):
                prefetch(model.successors, drawn[k, 2])
                prefetch(model.rewards, drawn[k, 2])
                model.Q.anticipate(drawn[k, 0])
            for k in range(len(drawn)):
                if model.successors[drawn[k, 2]] != END:
                    model.Q.anticipate(model.successors[drawn[k, 2]])
        return drawn
