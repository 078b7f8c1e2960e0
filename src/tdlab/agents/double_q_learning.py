"""Double Q-learning (Sutton & Barto, section 6.7)."""

from typing import Any

import numpy as np

from tdlab.agents.agent import Control
from tdlab.agents.bootstrapping import Bootstrapping
from tdlab.agents.rule import Rule
from tdlab.agents.schedules import Rate
from tdlab.compiler.component import Floats, Mask, fixed
from tdlab.compiler.rows import draw_at_least, maximum
from tdlab.task import Task
from tdlab.values.function import ValueFunction


class DoubleQLearning(Bootstrapping, Control):
    """Q-learning without maximization bias: one estimate picks the best action, and another says what it is worth.

    Q₁(S, A) ← Q₁(S, A) + α [R + γ Q₂(S′, argmax Q₁(S′, ·)) − Q₁(S, A)], or with probability ½ the reverse.

    It acts by the mean of the two, which is also what results show. Networks cannot be averaged, so for an MLP
    results show Q₁.
    """

    name = "double-q-learning"

    def rule(self, task: Task) -> Rule:
        return DoubleQLearningRule(self, task)


class DoubleQLearningRule(Rule):
    def __init__(self, agent: DoubleQLearning, task: Task) -> None:
        self.Q1 = agent.action_values(task)
        self.Q2 = self.Q1.encoder.value_function(task, task.action_count, agent.initial)
        self.alpha1, self.alpha2 = agent.step_size(task, self.Q1), agent.step_size(task, self.Q2)
        self.policy = agent.behaviour(task, self.Q1)
        self.gamma, self.random = task.gamma, task.random
        self.mean = fixed(np.zeros(task.action_count))
        self.S = self.A = 0

    def begin(self, observation: Any, mask: Mask) -> int:
        return self.act(self.Q1.encode(observation), mask)

    def step(self, R: float, observation: Any, mask: Mask, terminated: bool, truncated: bool) -> int:
        S_next = self.Q1.encode(observation)
        bits = self.random.below(2**33)  # One is the coin, and the others break ties.
        if bits & 1:
            self.update(self.Q1, self.Q2, self.alpha1, R, S_next, mask, terminated, bits >> 1)
        else:
            self.update(self.Q2, self.Q1, self.alpha2, R, S_next, mask, terminated, bits >> 1)
        return 0 if terminated or truncated else self.act(S_next, mask)

    def update(
        self,
        Q: ValueFunction,
        other: ValueFunction,
        alpha: Rate,
        R: float,
        S_next: int,
        mask: Mask,
        terminated: bool,
        bits: int,
    ) -> None:
        target = R
        if not terminated:
            values = Q.values(S_next)
            best = draw_at_least(values, mask, maximum(values, mask), bits)
            target += self.gamma * other.value(S_next, best)
        Q.learn(self.S, self.A, target, alpha.visit(self.S, self.A))

    def act(self, S: int, mask: Mask) -> int:
        first, second = self.Q1.values(S), self.Q2.values(S)
        for a in range(len(self.mean)):
            self.mean[a] = (first[a] + second[a]) / 2
        self.S, self.A = S, self.policy.choose(S, self.mean, mask)
        return self.A

    def weights(self) -> dict[str, Floats]:
        return {"Q": (self.Q1.w + self.Q2.w) / 2 if self.Q1.is_linear else self.Q1.w}
