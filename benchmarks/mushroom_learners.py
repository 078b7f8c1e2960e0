"""MushroomRL's steps per second on the cliff and the mountain car, as JSON. `agents.py` runs this.

MushroomRL needs an old NumPy, so it lives in an environment of its own. The problems are as cheap as Python allows.
"""

import json
import math
import time

import numpy as np
from mushroom_rl.algorithms import value
from mushroom_rl.approximators.parametric import LinearApproximator
from mushroom_rl.core import Core, Environment, MDPInfo
from mushroom_rl.features import Features
from mushroom_rl.features.tiles import Tiles
from mushroom_rl.policy import EpsGreedy
from mushroom_rl.utils.parameters import Parameter
from mushroom_rl.utils.spaces import Box, Discrete

MOVES = [(-1, 0), (0, 1), (1, 0), (0, -1)]
LOW, HIGH = np.array([-1.2, -0.07]), np.array([0.5, 0.07])


class Cliff(Environment):
    def __init__(self):
        super().__init__(MDPInfo(Discrete(48), Discrete(4), 1.0, 100_000))

    def reset(self, state=None):
        self.row, self.column = 3, 0
        return np.array([36])

    def step(self, action):
        down, right = MOVES[action[0]]
        self.row, self.column = min(max(self.row + down, 0), 3), min(max(self.column + right, 0), 11)
        if self.row == 3 and 0 < self.column < 11:
            return self.reset(), -100.0, False, {}
        state = 12 * self.row + self.column
        return np.array([state]), -1.0, state == 47, {}


class Car(Environment):
    def __init__(self):
        super().__init__(MDPInfo(Box(LOW, HIGH), Discrete(3), 1.0, 100_000))

    def reset(self, state=None):
        self.x, self.v = np.random.uniform(-0.6, -0.4), 0.0
        return np.array([self.x, self.v])

    def step(self, action):
        v = min(max(self.v + 0.001 * (int(action[0]) - 1) - 0.0025 * math.cos(3 * self.x), -0.07), 0.07)
        self.x = min(max(self.x + v, -1.2), 0.5)
        self.v = 0.0 if self.x == -1.2 else v
        return np.array([self.x, self.v]), -1.0, self.x == 0.5, {}


def rate(environment, method, alpha, steps, **settings):
    agent = method(environment.info, EpsGreedy(Parameter(0.1)), learning_rate=Parameter(alpha), **settings)
    core, seconds = Core(agent, environment), []
    for _ in range(3):
        start = time.perf_counter()
        core.learn(n_steps=steps, n_steps_per_fit=1, quiet=True)
        seconds.append(time.perf_counter() - start)
    return steps / min(seconds)


def on_cliff(method, **settings):
    return rate(Cliff(), method, 0.1, 5000, **settings)


def on_car(method, **settings):
    features = Features(tilings=Tiles.generate(8, [8, 8], LOW, HIGH))
    shapes = {"input_shape": (features.size,), "output_shape": (3,), "n_actions": 3}
    return rate(
        Car(),
        method,
        0.03 / 8,
        1000,
        lambda_coeff=0.9,
        features=features,
        approximator_params=shapes,
        **settings,
    )


if __name__ == "__main__":
    rates = {
        "QLearning": on_cliff(value.QLearning),
        "SARSA": on_cliff(value.SARSA),
        "ExpectedSARSA": on_cliff(value.ExpectedSARSA),
        "DoubleQLearning": on_cliff(value.DoubleQLearning),
        "SARSALambda": on_cliff(value.SARSALambda, lambda_coeff=0.9),
        "QLambda": on_cliff(value.QLambda, lambda_coeff=0.9),
        "SARSALambdaContinuous": on_car(value.SARSALambdaContinuous, approximator=LinearApproximator),
        "TrueOnlineSARSALambda": on_car(value.TrueOnlineSARSALambda),
    }
    print(json.dumps(rates))
