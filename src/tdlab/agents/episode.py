"""What the Monte Carlo methods share: the record of an episode, first visits, and averaging."""

import math

import numpy as np

from tdlab import checks
from tdlab.agents.agent import Agent
from tdlab.agents.schedules import Rate, VisitCount
from tdlab.compiler.component import Component, filled, fixed, per_step
from tdlab.problems.problem import Problem
from tdlab.task import Task
from tdlab.values.function import ValueFunction
from tdlab.values.table import Table, TableFunction


class Episode(Component):
    """S[t] and A[t] for t < T, and the reward R[t + 1] that followed. Indices are the book's."""

    def __init__(self, task: Task, function: ValueFunction, first_visit: bool | None) -> None:
        self.encoder = function.encoder
        self.S, self.A = per_step(dtype=np.int64), per_step(dtype=np.int64)
        self.R, self.G = per_step(), per_step()
        self.T = 0
        self.number = 0
        self.first_visit = isinstance(function, TableFunction) if first_visit is None else first_visit
        states = len(task.problem.observations) if self.first_visit else 1
        self.last_seen = fixed(filled((states, function.outputs), 0))  # In which episode.

    def clear(self) -> None:
        self.encoder.forget()
        self.T = 0
        self.number += 1

    def add_choice(self, S: int, A: int) -> None:
        self.S[self.T], self.A[self.T] = S, A

    def add_reward(self, R: float) -> None:
        self.T += 1
        self.R[self.T] = R

    def sum_returns(self, gamma: float, rest: float) -> None:
        """Set each G[t]. `rest` is the value of what a time limit cut off."""
        G = rest
        for t in range(self.T - 1, -1, -1):
            G = gamma * G + self.R[t + 1]
            self.G[t] = G

    def visit(self, S: int, A: int) -> bool:
        """Whether this visit counts. Ask once for each, in the order of time."""
        if not self.first_visit:
            return True
        is_first = self.last_seen[S, A] != self.number
        self.last_seen[S, A] = self.number
        return is_first


class _Settling(Rate):
    """start / √(episodes so far). A whole episode pulls features one way, so a constant step never settles."""

    def __init__(self, start: float, task: Task) -> None:
        super().__init__(start)
        self.clock = task.clock

    def at(self, S: int, A: int) -> float:
        return self.start / math.sqrt(1.0 + self.clock.episodes)


def averaging_step(agent: Agent, task: Task, function: ValueFunction, power: float, share: float) -> Rate:
    """The agent's `alpha`. Without one, 1 / n^power for a table, and for features a step that falls from this
    share of their usual one."""
    if agent.alpha is not None:
        return agent.step_size(task, function)
    if isinstance(function, TableFunction):
        return VisitCount(power=power).rate(task, function, function.outputs)
    share = share if function.is_linear else 5.0  # A network's usual step is too small to fall from.
    return _Settling(share * agent.representation(task.problem).default_alpha(task.problem), task)


def checked_first_visit(first_visit: bool | None) -> bool | None:
    return None if first_visit is None else checks.flag("first_visit", first_visit)


def require_table(agent: Agent, problem: Problem, reason: str, mend: str) -> None:
    features = agent.representation(problem)
    if not isinstance(features, Table):
        raise ValueError(f"{reason}, which needs a table and not {features} on {problem.name}: {mend}")


def require_episodes(agent: Agent, problem: Problem, first_visit: bool | None) -> None:
    if problem.time_limit is None:
        raise ValueError(
            f"{agent} learns when an episode ends, and {problem.name} never does: "
            "cut it up with max_episode_steps=, or use TD or Sarsa"
        )
    if problem.continuing and problem.gamma == 1:
        raise ValueError(
            f"{problem.name} never ends, so with gamma=1 its returns have no limit: "
            "pass a gamma below 1, or use DifferentialSarsa for the average reward"
        )
    if first_visit:
        require_table(agent, problem, "first_visit=True tells visits apart by state", "leave it out")
