"""Sarsa, one-step and n-step (Sutton & Barto, sections 6.4, 7.2, 10.1 and 10.2)."""

from typing import Any

from tdlab import checks
from tdlab.agents.agent import Control
from tdlab.agents.rule import Rule
from tdlab.agents.window import MAX_N, Window
from tdlab.compiler.component import Mask
from tdlab.task import Task


class Sarsa(Control):
    """On-policy TD control: learns the values of the policy that it follows, exploration included.

    Q(S, A) ← Q(S, A) + α [R + γ Q(S′, A′) − Q(S, A)]

    Args:
        n: How many rewards the target holds before it bootstraps.
    """

    name = "sarsa"

    n: int = 1

    def check(self) -> None:
        self.keep("n", checks.whole("n", self.n, high=MAX_N))

    def rule(self, task: Task) -> Rule:
        return SarsaRule(self, task)


class SarsaRule(Rule):
    def __init__(self, agent: Sarsa, task: Task) -> None:
        self.Q = agent.action_values(task, remember=agent.n + 1)
        self.alpha = agent.step_size(task, self.Q)
        self.policy = agent.behaviour(task, self.Q)
        self.window = Window(agent.n)
        self.gamma, self.n = task.gamma, agent.n
        self.t = 0

    def begin(self, observation: Any, mask: Mask) -> int:
        S = self.Q.encode(observation)
        A = self.policy.choose(S, self.Q.values(S), mask)
        self.t = 0
        self.window.store(0, 0.0, S, A)
        return A

    def step(self, R: float, observation: Any, mask: Mask, terminated: bool, truncated: bool) -> int:
        Q = self.Q
        t = self.t = self.t + 1
        S, A, rest = 0, 0, 0.0
        if not terminated:
            S = Q.encode(observation)
            values = Q.values(S)
            A = self.policy.choose(S, values, mask)
            rest = values[A]
        self.window.store(t, R, S, A)

        # τ is the time whose estimate is updated. When the episode ends, all that still wait are.
        tau = t - self.n
        if tau >= 0:
            self.update(tau, t, rest)
        if terminated or truncated:
            for waiting in range(tau + 1 if tau >= 0 else 0, t):
                self.update(waiting, t, rest)
        return A

    def update(self, tau: int, t: int, rest: float) -> None:
        S, A = self.window.S(tau), self.window.A(tau)
        G = self.window.discounted_return(tau, t, self.gamma, rest)
        self.Q.learn(S, A, G, self.alpha.visit(S, A))
