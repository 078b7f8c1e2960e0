"""Dyna-Q and Dyna-Q+ (Sutton & Barto, sections 8.2 and 8.3)."""

import math

import numpy as np

from tdlab import checks
from tdlab.agents.learned_model import END, Model, Planning
from tdlab.agents.rule import Rule
from tdlab.compiler.component import Mask, fixed
from tdlab.compiler.members import copy_member
from tdlab.compiler.rows import maximum
from tdlab.task import Task


class DynaQ(Planning):
    """Q-learning on each real step, and then on steps drawn from a learned model.

    Args:
        kappa: Above 0, this is Dyna-Q+: in planning, an action that was last tried τ steps ago earns a bonus of
            κ√τ, and one that was never tried is taken to stay put for no reward.
    """

    name = "dyna-q"

    kappa: float = 0.0

    def check(self) -> None:
        self.keep("kappa", checks.number("kappa", self.kappa, 0))

    def rule(self, task: Task) -> Rule:
        return DynaQRule(self, task)


class DynaQRule(Rule):
    def __init__(self, agent: DynaQ, task: Task) -> None:
        self.Q = agent.action_values(task)
        self.alpha = agent.step_size(task, self.Q)
        self.policy = agent.behaviour(task, self.Q)
        self.model = Model(task, self.Q, agent.outcomes_kept(task.problem))
        self.clock, self.random = task.clock, task.random
        self.gamma, self.n, self.kappa = task.gamma, agent.planning_steps, agent.kappa
        self.state = self.A = 0
        # What planning draws from: the first `state_count` states, and the first `action_count[s]` actions of each.
        shape = len(task.problem.observations), task.action_count
        self.states, self.state_count = np.zeros(shape[0], np.int64), 0
        self.actions, self.action_count = fixed(np.zeros(shape, np.int32)), np.zeros(shape[0], np.int64)
        self.last_tried = fixed(np.zeros(shape, np.int64))

    def begin(self, observation: int, mask: Mask) -> int:
        S = self.Q.encode(observation)
        self.state, self.A = observation, self.policy.choose(S, self.Q.values(S), mask)
        if self.kappa > 0 and self.action_count[observation] == 0:
            self.imagine_staying(observation, mask)
        return self.A

    def step(self, R: float, observation: int, mask: Mask, terminated: bool, truncated: bool) -> int:
        Q, model, state, A = self.Q, self.model, self.state, self.A
        target = R if terminated else R + self.gamma * maximum(Q.values(Q.encode(observation)), mask)
        self.learn(state, A, target)

        if model.counts[model.pair(state, A)] == 0:
            self.add_to_planning(state, A)
        model.store(model.pair(state, A), R, END if terminated else observation, mask)
        self.last_tried[state, A] = self.clock.steps

        for _ in range(self.n):
            state = self.states[self.random.below(self.state_count)]
            A = self.actions[state, self.random.below(self.action_count[state])]
            self.learn(state, A, model.sampled_target(model.pair(state, A)) + self.bonus(state, A))
        return 0 if terminated or truncated else self.begin(observation, mask)

    def learn(self, state: int, A: int, target: float) -> None:
        S = self.Q.encode(state)
        self.Q.learn(S, A, target, self.alpha.visit(S, A))

    def bonus(self, state: int, A: int) -> float:
        return self.kappa * math.sqrt(self.clock.steps - self.last_tried[state, A]) if self.kappa > 0 else 0.0

    def add_to_planning(self, state: int, A: int) -> None:
        for k in range(self.action_count[state]):
            if self.actions[state, k] == A:
                return
        if self.action_count[state] == 0:
            self.states[self.state_count] = state
            self.state_count += 1
        self.actions[state, self.action_count[state]] = A
        self.action_count[state] += 1

    def imagine_staying(self, state: int, mask: Mask) -> None:
        """Fill the slot that each action's first real outcome will take."""
        model = self.model
        copy_member(model.allowed, state, mask)
        for A in range(len(mask)):
            if mask[A]:
                self.add_to_planning(state, A)
                model.successors[model.next_slot(model.pair(state, A))] = state
