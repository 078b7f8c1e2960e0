"""Double Q-learning (Sutton & Barto, section 6.7)."""

from typing import Any

import numpy as np

from tdlab.agents.agent import Control
from tdlab.agents.bootstrapping import Bootstrapping
from tdlab.agents.rule import Rule
from tdlab.compiler.component import Floats, Mask, fixed
from tdlab.compiler.formulas import row_formula
from tdlab.compiler.rows import draw_best
from tdlab.task import Task


class DoubleQLearning(Bootstrapping, Control):
    """Q-learning without maximization bias: one estimate picks the best action, and another says what it is worth.

    Q₁(S, A) ← Q₁(S, A) + α [R + γ Q₂(S′, argmax Q₁(S′, ·)) − Q₁(S, A)], or with probability ½ the reverse.

    It acts by the mean of the two, which is also what results show. Networks cannot be averaged, so for an MLP
    results show Q₁.
    """

    name = "double-q-learning"

    def rule(self, task: Task) -> Rule:
        return DoubleQLearningRule(self, task)


@row_formula
def _mean(first: Any, second: Any) -> Any:
    return (first + second) * 0.5


class DoubleQLearningRule(Rule):
    def __init__(self, agent: DoubleQLearning, task: Task) -> None:
        Q1 = agent.action_values(task)
        # What the two share comes first, so that they compile to one type and can swap roles without a branch.
        self.encoder, self.clock = Q1.encoder, task.clock
        self.watcher, self.random = task.watcher, task.random
        self.Q1, self.Q2 = Q1, Q1.encoder.value_function(task, task.action_count, agent.initial)
        self.alpha1, self.alpha2 = agent.step_size(task, self.Q1), agent.step_size(task, self.Q2)
        self.policy = agent.behaviour(task, self.Q1)
        self.gamma = task.gamma
        self.mean = fixed(np.zeros(task.action_count))
        self.S = self.A = 0

    def begin(self, observation: Any, mask: Mask) -> int:
        return self.act(self.encoder.encode(observation), mask)

    def step(self, R: float, observation: Any, mask: Mask, terminated: bool, truncated: bool) -> int:
        S, A, S_next = self.S, self.A, self.encoder.encode(observation)
        bits = self.random.below(2**33)  # One is the coin, and the others break ties.
        Q, other, alpha = (self.Q1, self.Q2, self.alpha1) if bits & 1 else (self.Q2, self.Q1, self.alpha2)
        target = R
        if not terminated:
            values = Q.values(S_next)
            best = draw_best(values, mask, bits >> 1, False)  # argmax Q(S′, ·)
            target += self.gamma * other.value(S_next, best)
        Q.learn(S, A, target, alpha.visit(S, A))
        return 0 if terminated or truncated else self.act(S_next, mask)

    def act(self, S: int, mask: Mask) -> int:
        _mean(self.mean, self.Q1.values(S), self.Q2.values(S))
        self.S, self.A = S, self.policy.choose(S, self.mean, mask)
        return self.A

    def weights(self) -> dict[str, Floats]:
        return {"Q": (self.Q1.w + self.Q2.w) / 2 if self.Q1.is_linear else self.Q1.w}
