"""The speed of users' own code on one core: python benchmarks/own_code.py

Name some of simulators, rules, learner and stepping to run only those.
"""

import math
import sys
import time

import gymnasium
import numpy as np

import tdlab

REPEATS = 9


@tdlab.simulator(states=(4, 12), actions=4, gamma=1)
class Cliff:
    def reset(self, rng):
        self.row, self.column = 3, 0
        return self.row, self.column

    def step(self, action, rng):
        self.row = min(max(self.row + (action == 2) - (action == 0), 0), 3)
        self.column = min(max(self.column + (action == 1) - (action == 3), 0), 11)
        if self.row == 3 and 0 < self.column < 11:
            return self.reset(rng), -100.0, False
        return (self.row, self.column), -1.0, self.row == 3 and self.column == 11


@tdlab.simulator(states=[(-1.2, 0.5), (-0.07, 0.07)], actions=3, gamma=1)
class MountainCar:
    def reset(self, rng):
        self.x, self.v = rng.uniform(-0.6, -0.4), 0.0
        return self.x, self.v

    def step(self, action, rng):
        self.v = min(max(self.v + 0.001 * (action - 1) - 0.0025 * math.cos(3 * self.x), -0.07), 0.07)
        self.x = min(max(self.x + self.v, -1.2), 0.5)
        if self.x == -1.2:
            self.v = 0.0
        return (self.x, self.v), -1.0, self.x == 0.5


class OwnQLearning(tdlab.Control):
    def rule(self, task):
        return OwnRule(self, task)


class OwnRule(tdlab.Rule):
    def __init__(self, agent, task):
        self.Q = agent.action_values(task)
        self.alpha = agent.step_size(task, self.Q)
        self.policy = agent.behaviour(task, self.Q)
        self.gamma, self.S, self.A = task.gamma, 0, 0

    def begin(self, observation, mask):
        return self.act(self.Q.encode(observation), mask)

    def step(self, R, observation, mask, terminated, truncated):
        S = self.Q.encode(observation)
        rest = 0.0 if terminated else tdlab.maximum(self.Q.values(S), mask)
        self.Q.learn(self.S, self.A, R + self.gamma * rest, self.alpha.visit(self.S, self.A))
        return 0 if terminated or truncated else self.act(S, mask)

    def act(self, S, mask):
        self.S, self.A = S, self.policy.choose(S, self.Q.values(S), mask)
        return self.A


def best(*jobs):
    """The most steps per second of each job, which take turns so that a busy moment favours none."""
    return np.max([[job() for job in jobs] for _ in range(REPEATS)], axis=0)


def training(problem, agent, steps, runs=8):
    def job():
        result = tdlab.train(problem, agent, steps=steps, runs=runs, workers=1, progress=False)
        return result.steps / result.seconds

    return job


def show(name, own, reference, of):
    print(f"{name:34} {own:13,.0f} steps/s  {own / reference:5.2f} of {of} ({reference:,.0f})")


def simulators():
    for own, name, agent, steps in [
        (Cliff, "cliff", tdlab.QLearning(), 10**6),
        (MountainCar, "mountain-car", tdlab.Sarsa(), 200_000),
    ]:
        show(f"own {name}", *best(training(own, agent, steps), training(name, agent, steps)), "the built-in")


def rules():
    for name, steps in [("cliff", 10**6), ("mountain-car", 200_000)]:
        speeds = best(training(name, OwnQLearning(), steps), training(name, tdlab.QLearning(), steps))
        show(f"own Q-learning on {name}", *speeds, "the built-in")


def learner():
    rng = np.random.default_rng(0)
    masks = np.ones(4, np.int8)
    for name, space, states, mask in [
        ("a table of 48 states", 48, rng.integers(48, size=20_000).tolist(), None),
        ("a table of 10^6 states", 10**6, None, None),
        ("a table, with masks", 48, rng.integers(48, size=20_000).tolist(), masks),
        ("tiles", [(0, 1), (0, 1)], list(rng.random((20_000, 2))), None),
    ]:

        def job(space=space, states=states, mask=mask):
            states = states or rng.integers(space, size=20_000).tolist()
            agent, state = tdlab.Learner(tdlab.Sarsa(), space, 4), states[0]
            start = time.perf_counter()
            for following in states:
                agent.act(state, mask)
                agent.observe(-1.0, following, False, False, mask)
                state = following
            return len(states) / (time.perf_counter() - start)

        print(f"Learner with {name:24} {1e6 / best(job)[0]:5.2f} µs a step")


def stepping():
    for name in ("FrozenLake-v1", "CartPole-v1", "Blackjack-v1"):
        env, steps = gymnasium.Wrapper(gymnasium.make(name)), 20_000
        taken = tdlab.train(env, tdlab.Sarsa(), steps=steps, record="actions").history["actions"][0].tolist()
        seed = env.unwrapped.np_random_seed

        def alone(env=env, taken=taken, seed=seed):
            """The very same episodes, without learning."""
            start = time.perf_counter()
            env.reset(seed=seed)
            for action in taken:
                _, _, terminated, truncated, _ = env.step(action)
                if terminated or truncated:
                    env.reset()
            return len(taken) / (time.perf_counter() - start)

        show(
            f"Sarsa on a stepped {name}",
            *best(training(env, tdlab.Sarsa(), steps, 1), alone),
            "stepping alone",
        )


if __name__ == "__main__":
    for part in sys.argv[1:] or ["simulators", "rules", "learner", "stepping"]:
        globals()[part]()
