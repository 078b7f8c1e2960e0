"""What policy-gradient runs have learned: stochastic policies, read back from their weights."""

import copy
import functools
import zlib
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from tdlab.agents.actors import Actor
from tdlab.agents.learned import Learned, LearnedPolicy
from tdlab.agents.parameterized import (
    NARROWEST,
    WIDEST,
    Distribution,
    GaussianDistribution,
    SoftmaxDistribution,
    first_gaussian,
    log_odds,
)
from tdlab.compiler.component import Floats, Mask, fixed
from tdlab.problems.problem import Problem
from tdlab.problems.spaces import Continuous, Finite
from tdlab.task import Task
from tdlab.values.function import Features, ValueFunction


class LearnedStochastic(Learned):
    """The weights "policy" are θ. `actions` are the most likely ones, and all else is of the stochastic policy."""

    is_greedy = False  # Whether the policy always takes its most likely action instead.

    def greedy(self) -> Self:
        twin = copy.copy(self)
        twin.is_greedy = True
        return twin

    def v(self, observations: np.ndarray | None = None) -> Floats:
        if "V" not in self.weights:
            raise ValueError("this agent learns no values: pass baseline=True, or use tdlab.evaluate")
        return super().v(observations)

    def policy(self) -> "StochasticPolicy":
        return StochasticPolicy(self)

    @property
    def has_policy(self) -> bool:
        return True


class LearnedSoftmax(LearnedStochastic):
    def __init__(
        self,
        problem: Problem,
        features: Features,
        weights: dict[str, Floats],
        initial_policy: Sequence[float] | None,
    ) -> None:
        super().__init__(problem, features, weights)
        self.initial_policy = initial_policy

    def preferences(self, observations: np.ndarray | None, mask: Mask | None) -> Floats:
        h = self.evaluate("policy", observations) + log_odds(self.initial_policy, len(self.problem.actions))
        for allowed in (self.allowed(observations), mask):
            h = h if allowed is None else np.where(allowed, h, -np.inf)
        return h

    def actions(self, observations: np.ndarray | None = None, mask: Mask | None = None) -> np.ndarray:
        return self.preferences(observations, mask).argmax(axis=2)

    def probabilities(self, observations: np.ndarray | None = None, mask: Mask | None = None) -> Floats:
        if self.is_greedy:
            return super().probabilities(observations, mask)
        h = self.preferences(observations, mask)
        odds = np.exp(h - h.max(axis=2, keepdims=True))
        return odds / odds.sum(axis=2, keepdims=True)

    def policy_tables(self) -> np.ndarray:
        return self.actions() if self.is_greedy else self.probabilities()

    def actor(self, task: Task) -> Actor:
        distribution = SoftmaxDistribution(task, self.initial_policy)
        return SoftmaxActor(task, self.function("policy"), distribution, self.is_greedy)


class LearnedGaussian(LearnedStochastic):
    def __init__(self, problem: Problem, features: Features, weights: dict[str, Floats], sigma: float) -> None:
        super().__init__(problem, features, weights)
        assert isinstance(problem.actions, Continuous)
        self.box, self.sigma = problem.actions, sigma
        self.centre, self.spread = first_gaussian(self.box, sigma)

    def outputs(self, name: str) -> int:
        return 1 if name == "V" else 2 * len(self.box)

    def gaussians(self, observations: np.ndarray | None) -> tuple[Floats, Floats]:
        """μ and σ, each as (runs, observations, numbers in an action)."""
        h, n = self.evaluate("policy", observations), len(self.box)
        spread = 0.0 if self.is_greedy else self.spread
        return self.centre + h[..., :n], spread * np.exp(h[..., n:].clip(NARROWEST, WIDEST))

    def actions(self, observations: np.ndarray | None = None, mask: Mask | None = None) -> np.ndarray:
        return self.gaussians(observations)[0].clip(self.box.low, self.box.high)

    def probabilities(self, observations: np.ndarray | None = None, mask: Mask | None = None) -> Floats:
        raise ValueError(
            f"{self.problem.name}'s actions are continuous, so none has a probability: use policy.gaussian(state)"
        )

    def actor(self, task: Task) -> Actor:
        distribution = GaussianDistribution(task, self.sigma, False, False)
        distribution.centre, distribution.spread = fixed(self.centre), fixed(self.spread)
        return DistributionActor(task, self.function("policy"), distribution, self.is_greedy)


class StochasticPolicy(LearnedPolicy):
    """`policy(observation)` samples an action, and `policy.greedy(observation)` is the most likely one."""

    learned: LearnedStochastic

    @functools.cached_property
    def rng(self) -> np.random.Generator:
        """Where samples come from; it may be replaced. Equal policies start alike, so scripts repeat exactly."""
        return np.random.default_rng(zlib.crc32(np.ascontiguousarray(self.learned.weights["policy"]).data))

    @functools.cached_property
    def greedy(self) -> "StochasticPolicy":
        """The deterministic policy that always takes this one's most likely action."""
        return self.learned.greedy().policy()

    def __call__(self, observation: Any, mask: Any = None) -> Any:
        if isinstance(self.actions, Finite):
            totals = self.probabilities(observation, mask).cumsum()
            return self.actions.labels[int(totals.searchsorted(self.rng.random() * totals[-1], "right"))]
        mu, sigma = self.gaussian(observation)
        return self.actions.shown(mu + sigma * self.rng.standard_normal(len(mu)))

    def gaussian(self, observation: Any) -> tuple[Floats, Floats]:
        """The mean and the standard deviation of each number in a continuous action, before it is clipped."""
        if not isinstance(self.learned, LearnedGaussian):
            raise ValueError(f"{self.learned.problem.name}'s actions are discrete: use policy.probabilities(state)")
        mu, sigma = self.learned.gaussians(self.learned.internal(observation))
        return mu[0, 0], sigma[0, 0]

    def __repr__(self) -> str:
        kind = "greedy" if self.learned.is_greedy else "stochastic"
        return f"<{kind} policy learned on {self.learned.problem.name}>"


class DistributionActor(Actor):
    def __init__(self, task: Task, h: ValueFunction, distribution: Distribution, is_greedy: bool) -> None:
        super().__init__(task)
        self.h, self.distribution, self.is_greedy = h, distribution, is_greedy

    def act(self, observation: Any, mask: Mask) -> Any:
        pi = self.distribution
        pi.at(self.h.values(self.h.encode(observation)), mask)
        return pi.bounded(pi.mode(mask) if self.is_greedy else pi.sample())


class SoftmaxActor(DistributionActor):
    distribution: SoftmaxDistribution

    def probabilities(self, observation: Any, mask: Mask) -> Floats:
        self.distribution.at(self.h.values(self.h.encode(observation)), mask)
        best = self.distribution.mode(mask)
        for a in range(len(self.pi)):
            self.pi[a] = (a == best) * 1.0 if self.is_greedy else self.distribution.pi[a]
        return self.pi
