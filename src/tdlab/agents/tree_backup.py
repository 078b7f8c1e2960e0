"""The n-step tree backup algorithm (Sutton & Barto, section 7.5)."""

from typing import Any

import numpy as np

from tdlab.agents.agent import Control
from tdlab.agents.bootstrapping import WithSteps
from tdlab.agents.rule import Rule
from tdlab.agents.window import Window
from tdlab.compiler.component import Mask, fixed
from tdlab.compiler.members import copy_member
from tdlab.compiler.memory import sized_like
from tdlab.compiler.rows import count_best, maximum
from tdlab.task import Task


class TreeBackup(WithSteps, Control):
    """Off-policy n-step control without importance sampling. Its target policy π is greedy, and even among ties.

    Gₜ = Rₜ₊₁ + γ Σ_{a ≠ Aₜ₊₁} π(a | Sₜ₊₁) Q(Sₜ₊₁, a) + γ π(Aₜ₊₁ | Sₜ₊₁) Gₜ₊₁

    Args:
        n: The depth of the tree. With 1 this is Q-learning.
    """

    name = "tree-backup"

    n: int = 4

    def rule(self, task: Task) -> Rule:
        return TreeBackupRule(self, task)


class TreeBackupRule(Rule):
    def __init__(self, agent: TreeBackup, task: Task) -> None:
        self.Q = agent.action_values(task, remember=agent.n + 1)
        self.alpha = agent.step_size(task, self.Q)
        self.policy = agent.behaviour(task, self.Q)
        self.window = Window(agent.n)
        self.masks = fixed(np.zeros((self.window.size, task.action_count), bool))
        self.gamma, self.n = task.gamma, agent.n
        self.S = self.A = 0

    def begin(self, observation: Any, mask: Mask) -> int:
        self.window.t = 0
        return self.act(self.Q.encode(observation), mask)

    def step(self, R: float, observation: Any, mask: Mask, terminated: bool, truncated: bool) -> int:
        window = self.window
        window.add(self.S, self.A, R)
        S_next = self.Q.encode(observation)
        # τ is the time whose estimate is updated. When the episode ends, all that still wait are.
        first = window.t - self.n
        for tau in range(first if first > 0 else 0, window.t if terminated or truncated else first + 1):
            rest = 0.0 if terminated else maximum(self.Q.values(S_next), mask)
            S, A = window.S[window.at(tau)], window.A[window.at(tau)]
            self.Q.learn(S, A, self.tree_return(tau, rest), self.alpha.visit(S, A))
        return 0 if terminated or truncated else self.act(S_next, mask)

    def tree_return(self, tau: int, rest: float) -> float:
        """The book's recursion, as a sum from the top that can stop at an action that π never takes.

        Each level puts R + γ max Q(S′, ·) in place of the Q(S, A) that the level above took for it. So where
        the two agree, nothing is rounded, and ties stay ties.
        """
        window = self.window
        G, weight, R, Q = 0.0, 1.0, window.R[window.at(tau)], 0.0
        for k in range(tau + 1, window.t):
            i = window.at(k)
            values, mask = self.Q.values(window.S[i]), sized_like(self.masks[i], self.policy.pi)
            best, ties = maximum(values, mask), count_best(values, mask)
            G += weight * (R + self.gamma * best - Q)
            if values[window.A[i]] < best:
                return G
            weight *= self.gamma / ties if ties > 1 else self.gamma  # γ π(Aₖ | Sₖ)
            R, Q = window.R[i], best
        return G + weight * (R + self.gamma * rest - Q)

    def act(self, S: int, mask: Mask) -> int:
        copy_member(self.masks, self.window.at(self.window.t), mask)
        self.S, self.A = S, self.policy.choose(S, self.Q.values(S), mask)
        return self.A
