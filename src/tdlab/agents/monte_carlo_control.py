"""Monte Carlo control (Sutton & Barto, sections 5.3, 5.4 and 5.7)."""

from typing import Any

from tdlab import checks
from tdlab.agents.actors import UniformActor
from tdlab.agents.agent import Control
from tdlab.agents.episode import Episode, averaging_step, checked_first_visit, require_episodes, require_table
from tdlab.agents.rule import Rule
from tdlab.compiler.component import Mask, filled, fixed, per_step
from tdlab.compiler.functions import clip
from tdlab.compiler.members import copy_member
from tdlab.compiler.rows import argmax, maximum
from tdlab.problems.problem import Problem
from tdlab.problems.restart import starting_among
from tdlab.task import Task
from tdlab.values.function import WHOLE_EPISODE

FORGETFUL = 0.8  # The power of the visit count in the default step size.
HEAVIEST = 1e280  # A weight stops here, so that sums of weights stay finite.


class MonteCarloControl(Control):
    """Improves an ε-soft policy by the returns of whole episodes.

    Q(S, A) ← Q(S, A) + α [G − Q(S, A)]

    `alpha=VisitCount()` is the book's average of all returns, and the default with `exploring_starts`. Otherwise
    a table's default is 1 / n^0.8, which forgets the returns of the first, poor policies: an average never
    learns the cliff. Features get a step that falls with the episodes. An episode that a time limit cuts is
    completed by the current estimate.

    Args:
        first_visit: Count only an episode's first visit to a state and action. By default true for a table.
        exploring_starts: Start each episode with a random state and action, which needs a finite model. With
            `epsilon=0` this is the book's Monte Carlo ES.
        off_policy: Learn the greedy policy's values, by weighted importance sampling. It learns only from the
            greedy tail of each episode, so it suits short ones.
    """

    name = "monte-carlo-control"

    first_visit: bool | None = None
    exploring_starts: bool = False
    off_policy: bool = False

    def check(self) -> None:
        self.keep("first_visit", checked_first_visit(self.first_visit))
        self.keep("exploring_starts", checks.flag("exploring_starts", self.exploring_starts))
        self.keep("off_policy", checks.flag("off_policy", self.off_policy))
        if not self.off_policy:
            return
        if self.alpha is not None or self.first_visit or self.exploring_starts:
            raise ValueError(
                "off_policy=True is a weighted average over every visit: "
                "leave out alpha, first_visit and exploring_starts"
            )
        if self.epsilon == 0:
            raise ValueError(
                "off_policy=True needs a behaviour that tries every action: give an epsilon above 0"
            )

    def adapt(self, problem: Problem) -> Problem:
        problem = super().adapt(problem)
        require_episodes(self, problem, self.first_visit)
        if self.off_policy:
            require_table(self, problem, "off_policy=True sums the weights of each state", "use QLearning")
        return _starting_anywhere(problem) if self.exploring_starts else problem

    def rule(self, task: Task) -> Rule:
        return OffPolicyRule(self, task) if self.off_policy else OnPolicyRule(self, task)


def _starting_anywhere(problem: Problem) -> Problem:
    if problem.model is None:
        raise ValueError(
            f"exploring_starts=True must choose the first state of {problem.name}, but {problem.no_model}: "
            "explore by epsilon instead"
        )
    return starting_among(problem, ~problem.model.terminal[: len(problem.observations)])


class OnPolicyRule(Rule):
    def __init__(self, agent: MonteCarloControl, task: Task) -> None:
        self.Q = agent.action_values(task, WHOLE_EPISODE)
        power = 1.0 if agent.exploring_starts else FORGETFUL
        self.alpha = averaging_step(agent, task, self.Q, power, share=1.0)
        self.policy = agent.behaviour(task, self.Q)
        self.episode = Episode(task, self.Q, agent.first_visit)
        self.exploring_starts, self.uniform = agent.exploring_starts, UniformActor(task)
        self.gamma = task.gamma

    def begin(self, observation: Any, mask: Mask) -> int:
        self.episode.clear()
        S = self.Q.encode(observation)
        if self.exploring_starts:
            A = self.uniform.act(observation, mask)
        else:
            A = self.policy.choose(S, self.Q.values(S), mask)
        self.episode.add_choice(S, A)
        return A

    def step(self, R: float, observation: Any, mask: Mask, terminated: bool, truncated: bool) -> int:
        self.episode.add_reward(R)
        if terminated:
            self.update(0.0)
            return 0
        S = self.Q.encode(observation)
        values = self.Q.values(S)
        A = self.policy.choose(S, values, mask)
        self.episode.add_choice(S, A)
        if truncated:
            self.update(values[A])
        return A

    def update(self, rest: float) -> None:
        episode = self.episode
        episode.sum_returns(self.gamma, rest)
        for t in range(episode.T):
            S, A = episode.S[t], episode.A[t]
            if episode.visit(S, A):
                self.Q.learn(S, A, episode.G[t], self.alpha.visit(S, A))


class OffPolicyRule(Rule):
    def __init__(self, agent: MonteCarloControl, task: Task) -> None:
        self.Q = agent.action_values(task, WHOLE_EPISODE)
        self.C = fixed(filled((len(task.problem.observations), task.action_count), 0))
        self.behaviour = agent.behaviour(task, self.Q)
        self.episode = Episode(task, self.Q, first_visit=False)
        self.b = per_step()  # b(Aₜ | Sₜ)
        self.masks = fixed(per_step(task.action_count, dtype=bool))
        self.gamma = task.gamma

    def begin(self, observation: Any, mask: Mask) -> int:
        self.episode.clear()
        return self.act(self.Q.encode(observation), mask)

    def step(self, R: float, observation: Any, mask: Mask, terminated: bool, truncated: bool) -> int:
        self.episode.add_reward(R)
        S = self.Q.encode(observation)
        if not (terminated or truncated):
            return self.act(S, mask)
        self.update(0.0 if terminated else maximum(self.Q.values(S), mask))
        return 0

    def act(self, S: int, mask: Mask) -> int:
        t, values = self.episode.T, self.Q.values(S)
        b = self.behaviour.probabilities(S, values, mask)
        A = self.behaviour.choose(S, values, mask)
        self.episode.add_choice(S, A)
        self.b[t] = b[A]
        copy_member(self.masks, t, mask)
        return A

    def update(self, rest: float) -> None:
        Q, C, episode = self.Q, self.C, self.episode
        G, W = rest, 1.0
        for t in range(episode.T - 1, -1, -1):
            S, A, mask = episode.S[t], episode.A[t], self.masks[t]
            G = self.gamma * G + episode.R[t + 1]
            C[S, A] += W
            Q.learn(S, A, G, W / C[S, A])
            greedy = argmax(Q.values(S), mask)
            if greedy != A:
                break
            W = clip(W / self.b[t], 0.0, HEAVIEST)
