"""The offline λ-return algorithm (Sutton & Barto, section 12.1), which is `TD(lam=..., offline=True)`."""

from typing import Any

import numpy as np

from tdlab.agents.prediction import Prediction
from tdlab.agents.rule import Rule
from tdlab.compiler.component import Component, Integers, Mask, per_step
from tdlab.compiler.functions import outline
from tdlab.problems.simulator import blank
from tdlab.task import Task
from tdlab.values.function import WHOLE_EPISODE, ValueFunction
from tdlab.values.table import TableFunction
from tdlab.values.traces import lifetime

ENDLESS = 2**60  # More steps than any episode has. A `Learner`'s may outlast the time limit.


class LambdaReturnRule(Rule):
    """When the episode ends, for t = 0, ..., T − 1: w ← w + α [Gₜ^λ − v(Sₜ)] ∇v(Sₜ).

    Each λ-return uses the weights as that pass has left them so far, as the book's Figure 12.3 does.
    """

    def __init__(self, agent: Prediction, task: Task, lam: float) -> None:
        if task.problem.time_limit is None:
            raise ValueError(
                f"offline=True learns when an episode ends, and {task.problem.name} never does: "
                "leave it out, or pass max_episode_steps="
            )
        self.V = agent.state_values(task, remember=WHOLE_EPISODE)
        self.alpha = agent.step_size(task, self.V)
        self.policy = agent.following(task)
        self.gamma, self.lam = task.gamma, lam
        self.later = (TableOutlook if isinstance(self.V, TableFunction) else Outlook)(task, self.V, lam)
        self.S, self.R = per_step(dtype=np.int64), per_step()  # Sₜ and Rₜ₊₁
        self.T, self.A = 0, blank(task.problem.actions)

    def begin(self, observation: Any, mask: Mask) -> Any:
        self.V.encoder.forget()
        self.T = 0
        self.S[0], self.A = self.V.encode(observation), self.policy.act(observation, mask)
        return self.A

    def step(self, R: float, observation: Any, mask: Mask, terminated: bool, truncated: bool) -> Any:
        self.R[self.T] = R
        self.T += 1
        self.S[self.T] = self.V.encode(observation)
        if terminated or truncated:
            self.learn(terminated)
        else:
            self.A = self.policy.act(observation, mask)
        return self.A

    @outline
    def learn(self, terminated: bool) -> None:
        # Gₜ^λ = Rₜ₊₁ + γ (1 − λ) v(Sₜ₊₁) + γλ Gₜ₊₁^λ. Its rewards are summed once, and its values for each t.
        V, T, gamma, lam = self.V, self.T, self.gamma, self.lam
        for t in range(T - 2, -1, -1):
            self.R[t] += gamma * lam * self.R[t + 1]
        for t in range(T):
            S, G = self.S[t], self.R[t]
            if lam < 1:
                G += gamma * (1 - lam) * self.later.values(self.S, t, T)
            if not terminated and T - 1 - t < self.later.horizon:
                G += gamma * (gamma * lam) ** (T - 1 - t) * V.value(self.S[T], 0)
            self.later.learn(S, G, self.alpha.visit(S, 0))  # w ← w + α [G − v(S)] ∇v(S)


class Outlook(Component):
    """The values that lie ahead of each time in an episode, as they stand when that time is learned from."""

    def __init__(self, task: Task, V: ValueFunction, lam: float) -> None:
        self.V, self.decay = V, task.gamma * lam
        self.horizon = 1 + int(min(lifetime(self.decay), ENDLESS))  # Values further ahead are negligible.

    def values(self, S: Integers, t: int, T: int) -> float:
        """v(Sₜ₊₁) + γλ v(Sₜ₊₂) + ..., for the states before time T. Ask for t = 0, 1, ... in turn."""
        total = 0.0
        for k in range(min(T - 1, t + self.horizon), t, -1):
            total = self.V.value(S[k], 0) + self.decay * total
        return total

    def learn(self, S: int, G: float, alpha: float) -> None:
        self.V.learn(S, 0, G, alpha)


class TableOutlook(Outlook):
    """Keeps the sum, as Σₛ shares[s] V(s) / unit: a step takes one term out of it, and an update changes one value.

    Rounding errors grow as `unit` falls, so the sum is taken afresh after each stretch of steps.
    """

    def __init__(self, task: Task, V: ValueFunction, lam: float) -> None:
        super().__init__(task, V, lam)
        self.stretch = 1 + int(min(lifetime(self.decay, 2.0**-10), self.horizon))
        self.shares = np.zeros(len(task.problem.observations))
        self.total, self.unit, self.renewal = 0.0, 1.0, 0

    def values(self, S: Integers, t: int, T: int) -> float:
        if t == 0 or t == self.renewal:
            self.renew(S[t : min(T, t + self.stretch + self.horizon)])
            self.renewal = t + self.stretch
        else:
            self.shares[S[t]] -= self.unit
            self.total -= self.unit * self.V.value(S[t], 0)
            self.unit *= self.decay
        return self.total / self.unit

    def renew(self, states: Integers) -> None:
        """The first of the states is the present one, which has no term."""
        for s in states:
            self.shares[s] = 0.0
        total, weight = 0.0, 1.0
        for s in states[1:]:
            self.shares[s] += weight
            total += weight * self.V.value(s, 0)
            weight *= self.decay
        self.total, self.unit = total, 1.0

    def learn(self, S: int, G: float, alpha: float) -> None:
        self.total += self.shares[S] * alpha * (G - self.V.value(S, 0))
        self.V.learn(S, 0, G, alpha)
