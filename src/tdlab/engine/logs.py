"""What a run writes down as it goes."""

from typing import Any

import numpy as np

from tdlab.compiler.component import Component


class Log(Component):
    """Columns that grow. The loop returns before one overflows, and Python makes room."""

    def __init__(self, margin: int = 1, **columns: np.ndarray) -> None:
        """Each column is an array with no rows yet. `margin` is the most rows that one step can add."""
        self.count, self.capacity, self.margin = 0, 0, margin
        self.columns = list(columns)
        vars(self).update(columns)

    def add(self) -> int:
        """The index of a new row."""
        self.count += 1
        return self.count - 1

    def room(self) -> int:
        """How many steps are sure to fit."""
        return (self.capacity - self.count) // self.margin


class EpisodeLog(Log):
    returns: np.ndarray
    lengths: np.ndarray
    truncated: np.ndarray

    def __init__(self) -> None:
        super().__init__(returns=np.zeros(0), lengths=np.zeros(0), truncated=np.zeros(0, bool))


class RewardLog(Log):
    """The total reward so far, at the end of each bin of steps."""

    totals: np.ndarray

    def __init__(self) -> None:
        super().__init__(totals=np.zeros(0))


class Recorder(Component):
    """Sees each step before the agent does. This one ignores them, and so compiles to nothing."""

    def begin(self, observation: Any) -> None:
        pass

    def step(self, action: Any, reward: float, observation: Any, terminated: bool, truncated: bool) -> None:
        pass

    def room(self) -> int:
        """How many more steps it can hold."""
        return 2**62
