"""REINFORCE, with and without a baseline (Sutton & Barto, sections 13.3 and 13.4)."""

from typing import Any

import numpy as np

from tdlab import checks
from tdlab.agents.policy_gradient import Normalizer, PolicyGradient, ascend, decayed
from tdlab.agents.rule import Rule
from tdlab.compiler.component import Floats, Mask, fixed, per_step
from tdlab.compiler.functions import outline
from tdlab.compiler.members import copy_member
from tdlab.problems.problem import Problem
from tdlab.problems.spaces import Finite
from tdlab.task import Task
from tdlab.values.function import WHOLE_EPISODE


class Reinforce(PolicyGradient):
    """Monte Carlo policy gradient: after each episode, makes each of its actions more likely by its return.

    θ ← θ + α γ^t [G − v(S)] ∇ln π(A | S, θ)

    Args:
        baseline: Whether to learn state values v and subtract them, which lowers the variance. At a time limit
            they also stand for the rest of the return. Without them, the return so far is all there is.
    """

    name = "reinforce"

    baseline: bool = False

    def check(self) -> None:
        self.keep("baseline", checks.flag("baseline", self.baseline))
        for name in ("value_alpha", "initial"):
            if name in self.changed_settings() and not self.baseline:
                raise ValueError(
                    f"{name}={getattr(self, name)} is a setting of the baseline: add baseline=True"
                )

    def adapt(self, problem: Problem) -> Problem:
        if problem.time_limit is None:
            raise ValueError(
                f"{self} learns when an episode ends, and {problem.name} is a continuing problem: "
                "use ActorCritic, or give max_episode_steps="
            )
        if self.baseline and problem.continuing and problem.gamma == 1:
            raise ValueError(
                f"{problem.name} never ends, so with gamma=1 a baseline has no limit: "
                "pass a gamma below 1, or use ActorCritic for the average reward"
            )
        return super().adapt(problem)

    def rule(self, task: Task) -> Rule:
        return ReinforceRule(self, task)


class ReinforceRule(Rule):
    def __init__(self, agent: Reinforce, task: Task) -> None:
        encoder = agent.representation(task.problem).encoder(task, remember=WHOLE_EPISODE)
        self.pi = agent.distribution(task)
        self.h = encoder.value_function(task, self.pi.outputs)
        self.V = encoder.value_function(task, 1, agent.initial) if agent.baseline else self.h  # Then unused.
        share = 0.2 if agent.baseline else 0.03  # Whole returns are noisier than their errors.
        self.alpha_theta, self.alpha_w = agent.step_sizes(task, self.V, policy=share, values=0.3)
        self.normalizer = Normalizer(agent.normalize)
        self.gamma, self.has_baseline = task.gamma, fixed(agent.baseline)
        self.discount = task.gamma if agent.discount else 1.0
        # The episode: S, A and the allowed actions of time t are in row t, and so are R(t+1) and later G(t).
        n, is_discrete = task.action_count, isinstance(task.problem.actions, Finite)
        self.states, self.returns = per_step(dtype=np.int64), per_step()
        self.actions = per_step(dtype=np.int64) if is_discrete else fixed(per_step(n))
        self.masks = fixed(per_step(n, dtype=bool))
        self.T = 0

    def begin(self, observation: Any, mask: Mask) -> Any:
        self.h.encoder.forget()
        self.T = 0
        return self.act(self.h.encode(observation), mask)

    def act(self, S: int, mask: Mask) -> Any:
        self.pi.at(self.h.values(S), mask)
        A = self.pi.sample()
        self.states[self.T] = S
        copy_member(self.actions, self.T, A)
        copy_member(self.masks, self.T, mask)
        return self.pi.bounded(A)

    def step(self, R: float, observation: Any, mask: Mask, terminated: bool, truncated: bool) -> Any:
        self.returns[self.T] = R
        self.T += 1
        S = self.h.encode(observation)
        if terminated or truncated:
            self.learn(self.V.value(S, 0) if truncated and self.has_baseline else 0.0)
            return self.pi.bounded(self.actions[0])
        return self.act(S, mask)

    @outline
    def learn(self, G: float) -> None:
        """Learn from the episode, after whose end a return of G was still to come."""
        for t in range(self.T - 1, -1, -1):
            G = self.returns[t] = self.returns[t] + self.gamma * G

        V, h, gamma_t = self.V, self.h, 1.0
        for t in range(self.T):
            S, A, G = self.states[t], self.actions[t], self.returns[t]
            delta = G
            if self.has_baseline:
                delta = G - V.value(S, 0)
                V.learn(S, 0, G, self.alpha_w.visit(S, 0))  # w ← w + α δ ∇v(S)
            self.pi.at(h.values(S), self.masks[t])
            step = self.alpha_theta.visit(S, 0) * gamma_t * self.normalizer.scaled(delta)
            ascend(h, S, self.pi.score(A), step)  # θ ← θ + α γ^t δ ∇ln π(A | S)
            gamma_t = decayed(gamma_t, self.discount)

    def weights(self) -> dict[str, Floats]:
        return {"policy": self.h.w} | ({"V": self.V.w} if self.has_baseline else {})
