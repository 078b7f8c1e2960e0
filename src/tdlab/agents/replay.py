"""A memory of the latest transitions."""

import numpy as np

from tdlab.compiler.component import Component, Mask, fixed
from tdlab.compiler.members import copy_member
from tdlab.task import Task

TERMINAL = -1  # In place of a next state.


class Replay(Component):
    """States are encodings, so their encoder must remember two for each transition: an episode may be one step."""

    def __init__(self, task: Task, capacity: int) -> None:
        self.random = task.random
        self.moves = fixed(np.zeros((capacity, 3), np.int64))  # S, A and S′.
        self.rewards = np.zeros(capacity)
        self.masks = fixed(np.zeros((capacity, task.action_count), bool))  # The actions allowed in S′.
        self.count = self.free = 0

    def add(self, S: int, A: int, R: float, S_next: int, mask: Mask) -> None:
        j = self.free
        self.moves[j, 0], self.moves[j, 1], self.moves[j, 2], self.rewards[j] = S, A, S_next, R
        copy_member(self.masks, j, mask)
        self.count = max(self.count, j + 1)
        self.free = j + 1 if len(self.rewards) > j + 1 else 0

    def draw(self) -> int:
        return self.random.below(self.count)
