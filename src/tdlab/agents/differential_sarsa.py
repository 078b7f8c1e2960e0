"""Differential semi-gradient Sarsa, for continuing problems (Sutton & Barto, section 10.3)."""

from typing import Any

from tdlab.agents.agent import Control
from tdlab.agents.rule import Rule
from tdlab.agents.schedules import Schedule, VisitCount, checked_rate, rate
from tdlab.compiler.component import Floats, Mask
from tdlab.problems.problem import Problem
from tdlab.task import Task


class DifferentialSarsa(Control):
    """Maximises the reward per step, without discounting: γ is not used. Values are relative to that average.

    δ = R − R̄ + Q(S′, A′) − Q(S, A);  R̄ ← R̄ + β δ;  Q(S, A) ← Q(S, A) + α δ

    Each run's R̄ is `result.learned.weights["average_reward"]`.

    Args:
        beta: The step size of the average reward R̄.
    """

    name = "differential-sarsa"

    beta: float | Schedule = 0.01

    def check(self) -> None:
        self.keep("beta", checked_rate("beta", self.beta, 1))
        if isinstance(self.beta, VisitCount):
            raise ValueError(
                f"beta={self.beta} counts visits to states, and R̄ is one number: use Exponential"
            )

    def discounts(self, problem: Problem) -> bool:
        return False

    def adapt(self, problem: Problem) -> Problem:
        # Without a model, only a termination can show that there are episodes.
        if problem.model is not None and not problem.continuing:
            raise ValueError(
                f"{self} maximises the average reward of a problem that never ends, and {problem.name} "
                "has episodes: use Sarsa"
            )
        return super().adapt(problem)

    def rule(self, task: Task) -> Rule:
        return DifferentialSarsaRule(self, task)


class DifferentialSarsaRule(Rule):
    def __init__(self, agent: DifferentialSarsa, task: Task) -> None:
        self.Q = agent.action_values(task)
        self.alpha, self.beta = agent.step_size(task, self.Q), rate(agent.beta, task, self.Q)
        self.policy = agent.behaviour(task, self.Q)
        self.average_reward = 0.0
        self.S = self.A = 0

    def begin(self, observation: Any, mask: Mask) -> int:
        self.S = self.Q.encode(observation)
        self.A = self.policy.choose(self.S, self.Q.values(self.S), mask)
        return self.A

    def step(self, R: float, observation: Any, mask: Mask, terminated: bool, truncated: bool) -> int:
        if terminated:
            raise ValueError(
                "DifferentialSarsa is for problems that never end, and an episode terminated: use Sarsa"
            )
        Q, S, A = self.Q, self.S, self.A
        S_next = Q.encode(observation)
        values = Q.values(S_next)
        A_next = self.policy.choose(S_next, values, mask)
        target = R - self.average_reward + values[A_next]
        self.average_reward += self.beta.visit(S, 0) * (target - Q.value(S, A))
        Q.learn(S, A, target, self.alpha.visit(S, A))
        self.S, self.A = S_next, A_next
        return A_next

    def weights(self) -> dict[str, Floats]:
        return {"Q": self.Q.w, "average_reward": self.average_reward[..., None, None]}  # type: ignore[index]
