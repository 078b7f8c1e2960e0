"""Dyna-Q and Dyna-Q+ (Sutton & Barto, sections 8.2 and 8.3)."""

import math

import numpy as np

from tdlab import checks
from tdlab.agents.learned_model import END, Experience, Model, Planning
from tdlab.agents.rule import Rule
from tdlab.compiler.component import Mask, fixed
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
        self.experience = Experience(task, self.model, agent.planning_steps)
        self.clock, self.gamma, self.kappa = task.clock, task.gamma, agent.kappa
        self.last_tried = fixed(np.zeros((len(task.problem.observations), task.action_count), np.int64))
        self.state = self.A = 0

    def begin(self, observation: int, mask: Mask) -> int:
        S = self.Q.encode(observation)
        self.state, self.A = observation, self.policy.choose(S, self.Q.values(S), mask)
        if self.kappa > 0 and not self.experience.has_state(observation):
            self.imagine_staying(observation, mask)
        return self.A

    def step(self, R: float, observation: int, mask: Mask, terminated: bool, truncated: bool) -> int:
        Q, model, state, A = self.Q, self.model, self.state, self.A
        target = R if terminated else R + self.gamma * maximum(Q.values(Q.encode(observation)), mask)
        self.learn(state, A, target)  # Q(S, A) ← Q(S, A) + α [R + γ max Q(S′, ·) − Q(S, A)]

        # Model(S, A) ← R, S′
        if model.counts[model.pair(state, A)] == 0:
            self.experience.add(state, A)
        model.store(model.pair(state, A), R, END if terminated else observation, mask)
        self.last_tried[state, A] = self.clock.steps

        # Repeat n times: a state that was observed, an action that was taken in it, and the model's outcome.
        drawn = self.experience.draw()
        for k in range(len(drawn)):
            state, A, slot = drawn[k, 0], drawn[k, 1], drawn[k, 2]
            self.learn(state, A, model.target(slot) + self.bonus(state, A))
        return 0 if terminated or truncated else self.begin(observation, mask)

    def learn(self, state: int, A: int, target: float) -> None:
        S = self.Q.encode(state)
        self.Q.learn(S, A, target, self.alpha.visit(S, A))

    def bonus(self, state: int, A: int) -> float:
        """κ √τ, where τ steps have passed since A was last tried in this state."""
        return self.kappa * math.sqrt(self.clock.steps - self.last_tried[state, A]) if self.kappa > 0 else 0.0

    def imagine_staying(self, state: int, mask: Mask) -> None:
        """Fill the slot that each action's first real outcome will take."""
        model = self.model
        model.note_actions(state, mask)
        for A in range(len(mask)):
            if mask[A]:
                self.experience.add(state, A)
                model.successors[model.next_slot(model.pair(state, A))] = state
