"""Sarsa: one-step, n-step and with traces (Sutton & Barto, sections 6.4, 7.2, 10.1, 10.2 and 12.7)."""

from typing import Any

from tdlab.agents.bootstrapping import OnPolicyControl, WithSteps, WithTraces
from tdlab.agents.rule import Rule
from tdlab.compiler.component import Mask
from tdlab.task import Task


class Sarsa(WithTraces, WithSteps, OnPolicyControl):
    """On-policy TD control: learns the values of the policy that it follows, exploration included.

    Q(S, A) ← Q(S, A) + α [R + γ Q(S′, A′) − Q(S, A)]

    Args:
        n: How many rewards the target holds before it bootstraps.
        lam: λ, for Sarsa(λ).
        trace: "replacing" (the default for tables and binary features), "accumulating" (the default
            otherwise), "clearing", or "dutch" for true online Sarsa(λ).
        policy: Follow this fixed policy, such as "random", and estimate its action values.
    """

    name = "sarsa"

    def rule(self, task: Task) -> Rule:
        return SarsaRule(self, task)


class SarsaRule(Rule):
    def __init__(self, agent: Sarsa, task: Task) -> None:
        Q = agent.action_values(task, remember=agent.n + 1)
        self.backup = agent.n_step(task, Q) if agent.lam is None else agent.traces(task, Q)
        self.Q = self.backup.Q
        self.policy = agent.behaviour(task, Q)
        self.S = self.A = 0

    def begin(self, observation: Any, mask: Mask) -> int:
        self.backup.restart()
        self.S = self.Q.encode(observation)
        self.A = self.policy.act(observation, self.S, self.Q.values(self.S), mask)
        return self.A

    def step(self, R: float, observation: Any, mask: Mask, terminated: bool, truncated: bool) -> int:
        S_next, A_next, rest = 0, 0, 0.0
        if not terminated:
            S_next = self.Q.encode(observation)
            values = self.Q.values(S_next)
            A_next = self.policy.act(observation, S_next, values, mask)
            rest = values[A_next]
        # Q(S, A) ← Q(S, A) + α [R + γ Q(S′, A′) − Q(S, A)]
        self.backup.step(self.S, self.A, R, rest, terminated or truncated, 1.0)
        self.S, self.A = S_next, A_next
        return A_next
