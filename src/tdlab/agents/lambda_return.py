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
from tdlab.values.traces import NEGLIGIBLE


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
        V, T, decay = self.V, self.T, self.gamma * self.lam
        for t in range(T - 2, -1, -1):
            self.R[t] += decay * self.R[t + 1]
        for t in range(T):
            G, weight, k = self.R[t], self.gamma * (1 - self.lam), t + 1
            while k < T and weight > NEGLIGIBLE * (1 - self.lam):
                G += weight * V.value(self.S[k], 0)
                weight, k = weight * decay, k + 1
            if not terminated:
                G += self.gamma * decay ** (T - 1 - t) * V.value(self.S[T], 0)
            V.learn(self.S[t], 0, G, self.alpha.visit(self.S[t], 0))
