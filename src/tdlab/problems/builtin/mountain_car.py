"""The book's mountain car."""

import numpy as np

from tdlab.compiler.functions import clip
from tdlab.compiler.trig import near_cos
from tdlab.problems.builtin import builtin
from tdlab.problems.problem import Problem
from tdlab.problems.simulator import Simulator
from tdlab.problems.spaces import Continuous, Finite

STATES = Continuous(np.array([-1.2, -0.07]), np.array([0.5, 0.07]), ("position", "velocity"))
THROTTLES = Finite(range(3), "action")


class MountainCar(Simulator):
    def __init__(self) -> None:
        super().__init__(STATES, THROTTLES)

    def reset(self) -> None:
        self.observation[0] = -0.6 + 0.2 * self.random.uniform()
        self.observation[1] = 0.0

    def step(self, action: int) -> tuple[float, bool, bool]:
        position, velocity = self.observation[0], self.observation[1]
        velocity += 0.001 * (action - 1) - 0.0025 * near_cos(3 * position)
        velocity = clip(velocity, -0.07, 0.07)
        position = clip(position + velocity, -1.2, 0.5)
        self.observation[0] = position
        self.observation[1] = 0.0 if position == -1.2 else velocity
        return -1.0, position == 0.5, False


@builtin("mountain-car")
def mountain_car() -> Problem:
    """An underpowered car must rock back and forth to climb out of a valley.

    States: position in [−1.2, 0.5] and velocity in [−0.07, 0.07]. Episodes start at rest in [−0.6, −0.4).
    Actions: 0 reverse, 1 coast, 2 forward.
    Rewards: −1 for each step, until the position reaches 0.5.
    Source: Sutton & Barto, Example 10.1.
    """
    return Problem("mountain-car", STATES, THROTTLES, 1.0, MountainCar)
