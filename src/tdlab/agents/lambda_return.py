"""The offline λ-return algorithm (Sutton & Barto, section 12.1), which is `TD(lam=..., offline=True)`."""

from typing import Any

import numpy as np

from tdlab.agents.prediction import Prediction
from tdlab.agents.rule import Rule
from tdlab.compiler.component import Mask, per_step
from tdlab.compiler.functions import outline
from tdlab.problems.simulator import blank
from tdlab.task import Task
from tdlab.values.function import WHOLE_EPISODE
from tdlab.values.traces import lifetime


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
        self.horizon = (
            int(min(lifetime(task.gamma * lam), task.problem.time_limit)) + 1
        )  # Later values do not count.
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
            G, sees_end = self.R[t], T - 1 - t < self.horizon
            if lam < 1:
                G += gamma * (1 - lam) * self.decayed_values(t + 1, T if sees_end else t + 1 + self.horizon)
            if sees_end and not terminated:
                G += gamma * (gamma * lam) ** (T - 1 - t) * V.value(self.S[T], 0)
            V.learn(self.S[t], 0, G, self.alpha.visit(self.S[t], 0))

    def decayed_values(self, start: int, stop: int) -> float:
        """v(S[start]) + γλ v(S[start + 1]) + ..., up to `stop`. Four terms at a time do not wait for each other."""
        total, k, d = 0.0, stop, self.gamma * self.lam
        while k - 4 >= start:
            k -= 4
            four = (self.v(k) + d * self.v(k + 1)) + d * d * (self.v(k + 2) + d * self.v(k + 3))
            total = four + d * d * d * d * total
        while k > start:
            k -= 1
            total = self.v(k) + d * total
        return total

    def v(self, t: int) -> float:
        return self.V.value(self.S[t], 0)
