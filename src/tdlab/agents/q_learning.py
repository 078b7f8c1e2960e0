"""Q-learning and Watkins's Q(λ) (Sutton & Barto, sections 6.5 and 12.10)."""

from typing import Any

from tdlab.agents.agent import Control
from tdlab.agents.backups import OneStep
from tdlab.agents.bootstrapping import WithTraces
from tdlab.agents.rule import Rule
from tdlab.compiler.component import Mask
from tdlab.compiler.rows import maximum
from tdlab.task import Task


class QLearning(WithTraces, Control):
    """Off-policy TD control: learns the optimal values while it explores.

    Q(S, A) ← Q(S, A) + α [R + γ max Q(S′, ·) − Q(S, A)]

    Args:
        lam: λ, for Watkins's Q(λ), whose traces are cut at each action that is not greedy.
        trace: "replacing" (the default for tables and binary features), "accumulating" (the default
            otherwise) or "clearing".
    """

    name = "q-learning"

    def check(self) -> None:
        if self.trace == "dutch":
            raise ValueError("trace='dutch' is for on-policy methods: use Sarsa, or trace='replacing'")

    def rule(self, task: Task) -> Rule:
        return QLearningRule(self, task) if self.lam is None else WatkinsRule(self, task)


class QLearningRule(Rule):
    def __init__(self, agent: QLearning, task: Task) -> None:
        Q = agent.action_values(task)
        self.backup = (
            OneStep(task, Q, agent.step_size(task, Q)) if agent.lam is None else agent.traces(task, Q)
        )
        self.Q = self.backup.Q
        self.policy = agent.behaviour(task, Q)
        self.S = self.A = 0

    def begin(self, observation: Any, mask: Mask) -> int:
        self.backup.restart()
        return self.act(self.Q.encode(observation), mask)

    def step(self, R: float, observation: Any, mask: Mask, terminated: bool, truncated: bool) -> int:
        S_next = self.Q.encode(observation)
        rest = 0.0 if terminated else maximum(self.Q.values(S_next), mask)
        # Q(S, A) ← Q(S, A) + α [R + γ max Q(S′, ·) − Q(S, A)]
        self.backup.step(self.S, self.A, R, rest, terminated or truncated, 1.0)
        return 0 if terminated or truncated else self.act(S_next, mask)

    def act(self, S: int, mask: Mask) -> int:
        self.S, self.A = S, self.policy.choose(S, self.Q.values(S), mask)
        return self.A


class WatkinsRule(QLearningRule):
    def act(self, S: int, mask: Mask) -> int:
        values = self.Q.values(S)
        self.S, self.A = S, self.policy.choose(S, values, mask)
        if values[self.A] < maximum(values, mask):
            self.backup.restart()  # z ← 0: what follows says nothing about the greedy policy before it.
        return self.A
