"""`record=[...]`: histories of a run, taken every so often or at each step."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tdlab import checks
from tdlab.agents.learned import Learned
from tdlab.compiler.members import copy_member
from tdlab.engine.logs import Log, Recorder
from tdlab.experiments.scores import policy_scores
from tdlab.problems.problem import Problem
from tdlab.problems.spaces import Finite, Space

# Given what some runs have learned, their numbers and the seed: an array with a first axis of runs.
Measure = Callable[[Learned, range, int], np.ndarray]


def _greedy_return(problem: Problem, agent: Any) -> Measure:
    if problem.shares_environment:
        raise ValueError("recording greedy_return needs an environment of its own: pass an id or a factory")
    return lambda learned, runs, seed: policy_scores(learned, runs, seed, np.zeros(len(runs), bool)).returns


# Each makes its measure for a problem and an agent, or refuses them before any work.
SNAPSHOTS: dict[str, Callable[[Problem, Any], Measure]] = {
    "weights": lambda problem, agent: lambda learned, *_: next(iter(learned.weights.values())).copy(),
    "v": lambda problem, agent: lambda learned, *_: learned.v(),
    "q": lambda problem, agent: lambda learned, *_: learned.q(),
    "greedy_return": _greedy_return,
}
PER_STEP = ("observations", "actions", "rewards")


def checked_names(record: str | Sequence[str]) -> tuple[str, ...]:
    names = [record] if isinstance(record, str) else record
    return tuple(dict.fromkeys(checks.one_of("record", name, [*SNAPSHOTS, *PER_STEP]) for name in names))


def _column(space: Space) -> np.ndarray:
    return np.zeros(0, np.int32) if isinstance(space, Finite) else np.zeros((0, len(space)))


class StepRecorder(Recorder):
    """Sₜ, Aₜ and Rₜ₊₁ of every step."""

    def __init__(self, problem: Problem) -> None:
        self.log: Any = Log(
            margin=2,
            observations=_column(problem.observations),
            actions=_column(problem.actions),
            rewards=np.zeros(0),
        )

    def begin(self, observation: Any) -> None:
        copy_member(self.log.observations, self.log.count, observation)

    def step(self, action: Any, reward: float, observation: Any, terminated: bool, truncated: bool) -> None:
        row = self.log.add()
        copy_member(self.log.actions, row, action)
        self.log.rewards[row] = reward
        self.begin(observation)

    def room(self) -> int:
        return self.log.room()
