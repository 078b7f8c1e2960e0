"""Deep Q-networks (Mnih et al., 2015; Sutton & Barto, section 16.5)."""

from typing import Any

import numpy as np

from tdlab import checks
from tdlab.agents.adam import Adam
from tdlab.agents.agent import Control
from tdlab.agents.bootstrapping import Bootstrapping
from tdlab.agents.replay import TERMINAL, Replay
from tdlab.agents.rule import Rule
from tdlab.agents.schedules import Linear, Schedule, rate
from tdlab.compiler.component import Floats, Mask, fixed
from tdlab.compiler.functions import outline
from tdlab.compiler.rows import argmax
from tdlab.compiler.simd import load, store
from tdlab.problems.problem import Problem
from tdlab.problems.spaces import Finite
from tdlab.task import Task
from tdlab.values.mlp import MLP
from tdlab.values.network import Network

ALPHA = Linear(start=2e-3, end=5e-5, steps=150_000)
ENOUGH_STATES = 100  # To tell the usual size of each input.


class DQN(Bootstrapping, Control):
    """Q-learning with a network, on minibatches of remembered transitions and towards a frozen copy of itself.

    Adam lowers the mean of [R + γ q(S′, argmax q(S′, ·, w), w⁻) − q(S, A, w)]².

    Args:
        alpha: Adam's step size, a number or a schedule: by default from 0.002 to 0.00005 in 150,000 steps.
        features: The network: by default `MLP(hidden=(64, 64))`.
        buffer: How many of the latest transitions are remembered.
        batch: The transitions in a minibatch.
        warmup: The steps before the first update. If they are at least 100, continuous inputs are standardised
            by the states that they met.
        update_every: The steps between updates.
        target_every: The steps between copies of w into the target network w⁻.
        double: Whether w picks the action that w⁻ values (van Hasselt et al., 2016). If not, w⁻ does both.
    """

    name = "dqn"

    epsilon: float | Schedule = Linear(start=1.0, end=0.05, steps=10_000)
    buffer: int = 50_000
    batch: int = 32
    warmup: int = 1000
    update_every: int = 4
    target_every: int = 500
    double: bool = True

    def check(self) -> None:
        if not isinstance(self.features, MLP | None):
            raise ValueError(
                f"DQN trains a network, not {self.features}: give features=MLP(), or use QLearning"
            )
        self.keep("buffer", checks.whole("buffer", self.buffer, high=10**9))
        self.keep("batch", checks.whole("batch", self.batch, high=2**16))
        self.keep("warmup", checks.whole("warmup", self.warmup, 0))
        self.keep("update_every", checks.whole("update_every", self.update_every))
        self.keep("target_every", checks.whole("target_every", self.target_every))
        self.keep("double", checks.flag("double", self.double))

    def representation(self, problem: Problem) -> MLP:
        return self.features if isinstance(self.features, MLP) else MLP()

    def rule(self, task: Task) -> Rule:
        return DQNRule(self, task)


class DQNRule(Rule):
    def __init__(self, agent: DQN, task: Task) -> None:
        problem = task.problem
        row_bytes = (
            32
            + task.action_count
            + (0 if isinstance(problem.observations, Finite) else 16 * len(problem.observations))
        )
        checks.fits_in_memory(f"buffer={agent.buffer:,}", agent.buffer * row_bytes, "lower it")
        encoder = agent.representation(problem).encoder(task, remember=2 * agent.buffer + 1)
        self.Q = Network(task, encoder, task.action_count, agent.initial, np.float32)
        self.frozen = fixed(np.zeros(self.Q.shape, np.float32))  # w⁻
        self.frozen_values = fixed(np.zeros(task.action_count))
        self.memory, self.optimiser = Replay(task, agent.buffer), Adam(self.Q.shape)
        self.alpha = rate(ALPHA if agent.alpha is None else agent.alpha, task, self.Q)
        self.policy = agent.behaviour(task, self.Q)
        self.drawn, self.targets = np.zeros(agent.batch, np.int64), np.zeros(agent.batch)
        self.clock, self.gamma, self.is_double = task.clock, task.gamma, agent.double
        self.update_every, self.target_every = agent.update_every, agent.target_every
        self.next_update, self.next_copy = agent.warmup, 0
        self.S = self.A = 0

    def begin(self, observation: Any, mask: Mask) -> int:
        return self.act(self.Q.encode(observation), mask)

    def step(self, R: float, observation: Any, mask: Mask, terminated: bool, truncated: bool) -> int:
        S_next = TERMINAL if terminated else self.Q.encode(observation)
        self.memory.add(self.S, self.A, R, S_next, mask)
        if self.clock.steps >= self.next_update:
            self.next_update = self.clock.steps + self.update_every
            self.update()
        return 0 if terminated or truncated else self.act(S_next, mask)

    def act(self, S: int, mask: Mask) -> int:
        self.S, self.A = S, self.policy.choose(S, self.Q.values(S), mask)
        return self.A

    @outline
    def update(self) -> None:
        Q, memory, size = self.Q, self.memory, len(self.drawn)
        if self.next_copy == 0 and memory.count >= ENOUGH_STATES:
            # Before the first update all values are `initial`, so this changes none.
            Q.encoder.standardise(memory.moves[: memory.count, 0])
        if self.clock.steps >= self.next_copy:
            self.next_copy = self.clock.steps + self.target_every
            for row in range(len(Q.w)):
                store(self.frozen, row, load(Q.w, row))
        for k in range(size):
            self.drawn[k] = memory.draw()
        for k in range(size):
            self.targets[k] = self.target(self.drawn[k])
        errors = 0.0
        for k in range(size):
            S, A = memory.moves[self.drawn[k], 0], memory.moves[self.drawn[k], 1]
            error = self.targets[k] - Q.value(S, A)
            Q.backward(self.optimiser.gradient, S, A, error / size)
            errors += abs(error)
        self.optimiser.ascend(Q.w, self.alpha.visit(0, 0))
        self.clock.last_error = errors / size

    def target(self, j: int) -> float:
        R, S_next, mask = self.memory.rewards[j], self.memory.moves[j, 2], self.memory.masks[j]
        if S_next == TERMINAL:
            return R
        self.Q.forward(self.frozen, S_next, self.frozen_values)
        chooser = self.Q.values(S_next) if self.is_double else self.frozen_values
        return R + self.gamma * self.frozen_values[argmax(chooser, mask)]

    def weights(self) -> dict[str, Floats]:
        return {"Q": self.Q.portable_weights()}
