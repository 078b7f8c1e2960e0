"""One run of a compiled problem, stepped from Python."""

from typing import Any

from tdlab.compiler.batch import Batch, cell
from tdlab.compiler.functions import kernel
from tdlab.problems.problem import Problem
from tdlab.problems.simulator import Simulator


@kernel
def _reset(simulators: Batch[Simulator]) -> None:
    simulators[0].reset()


@kernel
def _step(simulators: Batch[Simulator], action: Any) -> tuple[float, bool, bool]:
    return simulators[0].step(action)


class SingleRun:
    """`observation` and `allowed` are views of the simulator's own. Nothing here checks an action."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self._simulators = Batch(problem.simulator(), range(1), seed)
        self.simulator = self._simulators[0]
        self.is_masked = self.simulator.is_masked
        self.observation, self.allowed = cell(self.simulator, "observation"), cell(self.simulator, "allowed")

    def reset(self) -> None:
        _reset(self._simulators)

    def step(self, action: Any) -> tuple[float, bool, bool]:
        return _step(self._simulators, action)
