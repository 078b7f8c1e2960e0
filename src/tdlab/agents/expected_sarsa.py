"""Expected Sarsa, one-step and n-step (Sutton & Barto, sections 6.6 and 7.2)."""

from typing import Any

from tdlab.agents.bootstrapping import OnPolicyControl, WithSteps
from tdlab.agents.rule import Rule
from tdlab.compiler.component import Mask
from tdlab.task import Task


class ExpectedSarsa(WithSteps, OnPolicyControl):
    """Sarsa without the noise of drawing A′: the target averages over the policy.

    Q(S, A) ← Q(S, A) + α [R + γ Σₐ π(a | S′) Q(S′, a) − Q(S, A)]

    Args:
        n: How many rewards the target holds before it bootstraps.
        policy: Follow this fixed policy, such as "random", and estimate its action values.
    """

    name = "expected-sarsa"

    def rule(self, task: Task) -> Rule:
        return ExpectedSarsaRule(self, task)


class ExpectedSarsaRule(Rule):
    def __init__(self, agent: ExpectedSarsa, task: Task) -> None:
        self.Q = agent.action_values(task, remember=agent.n + 1)
        self.backup = agent.n_step(task, self.Q)
        self.policy = agent.behaviour(task, self.Q)
        self.S = self.A = 0

    def begin(self, observation: Any, mask: Mask) -> int:
        self.backup.restart()
        return self.act(observation, self.Q.encode(observation), mask)

    def step(self, R: float, observation: Any, mask: Mask, terminated: bool, truncated: bool) -> int:
        S_next = self.Q.encode(observation)
        rest = 0.0 if terminated else self.policy.expected(observation, S_next, self.Q.values(S_next), mask)
        # Q(S, A) ← Q(S, A) + α [R + γ Σₐ π(a | S′) Q(S′, a) − Q(S, A)]
        self.backup.step(self.S, self.A, R, rest, terminated or truncated, 1.0)
        return 0 if terminated or truncated else self.act(observation, S_next, mask)

    def act(self, observation: Any, S: int, mask: Mask) -> int:
        self.S, self.A = S, self.policy.act(observation, S, self.Q.values(S), mask)
        return self.A
