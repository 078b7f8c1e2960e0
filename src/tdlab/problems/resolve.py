"""The one function that turns whatever a user calls a problem into a `Problem`."""

import dataclasses
from typing import Any

from tdlab import checks
from tdlab.problems.builtin import makers
from tdlab.problems.mdp import MDP
from tdlab.problems.problem import Problem


def resolve(problem: Any, gamma: float | None = None, max_episode_steps: int | None = None) -> Problem:
    changes: dict[str, Any] = {} if isinstance(problem, Problem) else {"source": problem}
    if gamma is not None:
        changes["gamma"] = checks.number("gamma", gamma, 0, 1)
    if max_episode_steps is not None:
        changes["max_episode_steps"] = checks.whole("max_episode_steps", max_episode_steps)
    return dataclasses.replace(_find(problem), **changes)


def _find(problem: Any) -> Problem:
    if isinstance(problem, Problem):
        return problem
    if isinstance(problem, MDP):
        return Problem.from_model(problem)
    name = checks.one_of("problem", problem, makers())
    return dataclasses.replace(_find(makers()[name]()), name=name)
