"""Bandit methods (Sutton & Barto, chapter 2). With several states, each is a bandit of its own (section 2.9)."""

import math
from typing import Any

import numpy as np

from tdlab import checks
from tdlab.agents.agent import Agent, Control
from tdlab.agents.episode import require_table
from tdlab.agents.exploration import Behaviour
from tdlab.agents.learned import Learned
from tdlab.agents.parameterized import SoftmaxDistribution
from tdlab.agents.policy_gradient import ascend
from tdlab.agents.rule import Rule
from tdlab.agents.schedules import Rate, VisitCount
from tdlab.agents.stochastic import LearnedSoftmax
from tdlab.compiler.component import Floats, Mask, filled, fixed
from tdlab.compiler.elementary import next_log
from tdlab.compiler.rows import draw_best
from tdlab.problems.problem import Problem
from tdlab.task import Task
from tdlab.values.function import ValueFunction
from tdlab.values.table import TableFunction

TINY = 1e-300  # It keeps an untried action's bound infinite where c √(ln t) is 0.


def _step_size(agent: Agent, task: Task, function: ValueFunction) -> Rate:
    """Without `alpha`, a table holds sample averages."""
    is_average = agent.alpha is None and isinstance(function, TableFunction)
    return (agent.replace(alpha=VisitCount()) if is_average else agent).step_size(task, function)


class Myopic(Agent):
    def discounts(self, problem: Problem) -> bool:
        return problem.gamma == 0


class Bandit(Myopic, Control):
    """ε-greedy on each action's mean reward. It looks no further than the next reward.

    Q(A) ← Q(A) + α [R − Q(A)]

    Without `alpha`, Q is the sample average. `Bandit(epsilon=0, initial=5, alpha=0.1)` explores by optimism.
    """

    name = "bandit"

    def rule(self, task: Task) -> Rule:
        Q = self.action_values(task)
        return BanditRule(Q, _step_size(self, task, Q), self.behaviour(task, Q))


class UCB(Myopic):
    """Takes the action with the highest upper confidence bound on its mean reward, and untried ones first.

    A = argmax [Q(a) + c √(ln t / N(a))]

    Args:
        c: How much to explore. It has the unit of the rewards: about their standard deviation suits.
    """

    name = "ucb"

    c: float = 1.0

    def check(self) -> None:
        self.keep("c", checks.number("c", self.c, 0))

    def adapt(self, problem: Problem) -> Problem:
        require_table(self, problem, "UCB counts the tries in each state", "use Bandit")
        return super().adapt(problem)

    def rule(self, task: Task) -> Rule:
        return UCBRule(self, task)


class BanditRule(Rule):
    def __init__(self, Q: ValueFunction, alpha: Rate, policy: Behaviour) -> None:
        self.Q, self.alpha, self.policy = Q, alpha, policy
        self.S = self.A = 0

    def begin(self, observation: Any, mask: Mask) -> int:
        S = self.Q.encode(observation)
        self.S, self.A = S, self.policy.choose(S, self.Q.values(S), mask)
        return self.A

    def step(self, R: float, observation: Any, mask: Mask, terminated: bool, truncated: bool) -> int:
        self.Q.learn(self.S, self.A, R, self.alpha.visit(self.S, self.A))
        return 0 if terminated or truncated else self.begin(observation, mask)


class UCBRule(Rule):
    def __init__(self, agent: UCB, task: Task) -> None:
        self.Q = agent.action_values(task)
        self.alpha = _step_size(agent, task, self.Q)
        self.c, self.random = agent.c, task.random
        shape = len(task.problem.observations), task.action_count
        self.t, self.N = np.ones(shape[0], np.int64), fixed(filled(shape, 0))
        # ln t and 1 / √N are worked out when they change, so that no choice waits for them.
        self.ln_t, self.spreads = filled(shape[:1], 0), fixed(filled(shape, np.inf))
        self.bounds = fixed(np.zeros(task.action_count))
        self.S = self.A = 0

    def begin(self, S: int, mask: Mask) -> int:
        Q, scale, spreads = self.Q.values(S), self.c * math.sqrt(self.ln_t[S]) + TINY, self.spreads[S]
        for a in range(len(self.bounds)):
            self.bounds[a] = Q[a] + scale * spreads[a]  # Q(a) + c √(ln t / N(a))
        self.S, self.A = S, draw_best(self.bounds, mask, self.random.below(2**32), False)
        return self.A

    def step(self, R: float, S_next: int, mask: Mask, terminated: bool, truncated: bool) -> int:
        S, A = self.S, self.A
        self.t[S] += 1
        self.ln_t[S] = next_log(self.t[S], self.ln_t[S])
        self.N[S, A] += 1
        self.spreads[S, A] = 1 / math.sqrt(self.N[S, A])
        self.Q.learn(S, A, R, self.alpha.visit(S, A))
        return 0 if terminated or truncated else self.begin(S_next, mask)


class GradientBandit(Myopic):
    """Learns a preference H for each action, and chooses by their softmax π.

    H(a) ← H(a) + α (R − R̄) [1(a = A) − π(a)]

    Args:
        baseline: Whether R̄ is the average reward so far, or 0. Either way, `result.v` is that average.
    """

    name = "gradient-bandit"

    baseline: bool = True

    def check(self) -> None:
        self.keep("baseline", checks.flag("baseline", self.baseline))

    def rule(self, task: Task) -> Rule:
        return GradientBanditRule(self, task)

    def learned(self, problem: Problem, weights: dict[str, Any]) -> Learned:
        return LearnedSoftmax(problem, self.representation(problem), weights)


class GradientBanditRule(Rule):
    def __init__(self, agent: GradientBandit, task: Task) -> None:
        encoder = agent.representation(task.problem).encoder(task)
        self.V = encoder.value_function(task, 1, agent.initial)
        self.H = encoder.value_function(task, task.action_count)
        self.alpha = agent.step_size(task, self.V)
        self.averaging = _step_size(agent.replace(alpha=None), task, self.V)
        self.policy = SoftmaxDistribution(task)
        self.baseline = agent.baseline
        self.S = self.A = 0

    def begin(self, observation: Any, mask: Mask) -> int:
        self.S = self.V.encode(observation)
        self.policy.at(self.H.values(self.S), mask)
        self.A = self.policy.sample()
        return self.A

    def step(self, R: float, observation: Any, mask: Mask, terminated: bool, truncated: bool) -> int:
        S = self.S
        self.V.learn(S, 0, R, self.averaging.visit(S, 0))  # R̄ includes R, as in the book's figures.
        advantage = R - self.V.value(S, 0) if self.baseline else R
        ascend(self.H, S, self.policy.score(self.A), self.alpha.visit(S, 0) * advantage)
        return 0 if terminated or truncated else self.begin(observation, mask)

    def weights(self) -> dict[str, Floats]:
        return {"policy": self.H.w, "V": self.V.w}
