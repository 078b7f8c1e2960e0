"""Q-learning (Sutton & Barto, section 6.5)."""

from typing import Any

from tdlab.agents.agent import Control
from tdlab.agents.rule import Rule
from tdlab.compiler.component import Mask
from tdlab.compiler.rows import maximum
from tdlab.task import Task


class QLearning(Control):
    """Off-policy TD control: learns the optimal values while it explores.

    Q(S, A) ← Q(S, A) + α [R + γ max Q(S′, ·) − Q(S, A)]
    """

    name = "q-learning"

    def rule(self, task: Task) -> Rule:
        return QLearningRule(self, task)


class QLearningRule(Rule):
    def __init__(self, agent: QLearning, task: Task) -> None:
        self.Q = agent.action_values(task)
        self.alpha = agent.step_size(task, self.Q)
        self.policy = agent.behaviour(task, self.Q)
        self.gamma = task.gamma
        self.S = self.A = 0

    def begin(self, observation: Any, mask: Mask) -> int:
        return self.act(self.Q.encode(observation), mask)

    def step(self, R: float, observation: Any, mask: Mask, terminated: bool, truncated: bool) -> int:
        Q, S, A = self.Q, self.S, self.A
        S_next = Q.encode(observation)
        target = R if terminated else R + self.gamma * maximum(Q.values(S_next), mask)
        Q.learn(S, A, target, self.alpha.visit(S, A))
        return 0 if terminated or truncated else self.act(S_next, mask)

    def act(self, S: int, mask: Mask) -> int:
        self.S, self.A = S, self.policy.choose(S, self.Q.values(S), mask)
        return self.A
