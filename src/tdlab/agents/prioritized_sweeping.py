"""Prioritized sweeping (Sutton & Barto, section 8.4)."""

import numpy as np

from tdlab import checks
from tdlab.agents.episode import require_table
from tdlab.agents.learned_model import END, Model, Planning
from tdlab.agents.priority_queue import PriorityQueue
from tdlab.agents.rule import Rule
from tdlab.agents.schedules import Rate
from tdlab.compiler.component import Component, Mask
from tdlab.problems.problem import Problem
from tdlab.task import Task


class PrioritizedSweeping(Planning):
    """Plans backwards from the states whose values changed, largest change first.

    Each update is the expectation over the outcomes that the model keeps, so `alpha` is 1 by default.

    Args:
        theta: A pair is queued if its value would change by more than this.
    """

    name = "prioritized-sweeping"

    theta: float = 0.0

    def check(self) -> None:
        self.keep("theta", checks.number("theta", self.theta, 0))
        checks.whole("planning_steps", self.planning_steps)  # All of its learning is planning.

    def adapt(self, problem: Problem) -> Problem:
        problem = super().adapt(problem)
        require_table(self, problem, "prioritized sweeping traces each change to one state", "use DynaQ")
        return problem

    def rule(self, task: Task) -> Rule:
        return SweepingRule(self, task)


class SweepingRule(Rule):
    def __init__(self, agent: PrioritizedSweeping, task: Task) -> None:
        self.Q = agent.action_values(task)
        self.alpha = Rate(1.0) if agent.alpha is None else agent.step_size(task, self.Q)
        self.policy = agent.behaviour(task, self.Q)
        self.model = Model(task, self.Q, agent.outcomes_kept(task.problem))
        self.arrivals = Arrivals(len(task.problem.observations), self.model.slots)
        self.queue = PriorityQueue(len(self.model.counts))
        self.n, self.theta = agent.planning_steps, agent.theta
        self.S = self.A = 0
        # A pair with several slots that lead to one state is considered once for each update.
        self.updates, self.considered = 0, np.zeros(len(self.model.counts), np.int64)

    def begin(self, S: int, mask: Mask) -> int:
        self.S, self.A = S, self.policy.choose(S, self.Q.values(S), mask)
        return self.A

    def step(self, R: float, S_next: int, mask: Mask, terminated: bool, truncated: bool) -> int:
        pair = self.model.pair(self.S, self.A)
        self.store(pair, R, END if terminated else S_next, mask)
        self.consider(pair)
        for _ in range(self.n):
            if self.queue.count == 0:
                break
            pair = self.queue.pop()
            S, A = self.model.split(pair)
            before, alpha = self.model.value(S), self.alpha.visit(S, A)
            self.Q.learn(S, A, self.model.expected_target(pair), alpha)
            # After a full step that leaves S's value as it was, all that has an error is queued already.
            if alpha != 1 or self.model.value(S) != before:
                self.consider_predecessors(S)
        return 0 if terminated or truncated else self.begin(S_next, mask)

    def store(self, pair: int, R: float, S_next: int, mask: Mask) -> None:
        model, slot = self.model, self.model.next_slot(pair)
        if model.counts[pair] >= model.memory and model.successors[slot] != END:
            self.arrivals.remove(slot)
        if S_next != END:
            self.arrivals.add(slot, S_next)
        model.store(pair, R, S_next, mask)

    def consider(self, pair: int) -> None:
        S, A = self.model.split(pair)
        P = abs(self.model.expected_target(pair) - self.Q.value(S, A))
        if not self.theta >= P:  # Also if P is not a number, which the update then reports.
            self.queue.insert(pair, P)

    def consider_predecessors(self, S: int) -> None:
        self.updates += 1
        slot = self.arrivals.first(S)
        while slot < self.model.slots:
            pair = self.model.pair_of(slot)
            if self.considered[pair] != self.updates:
                self.considered[pair] = self.updates
                self.consider(pair)
            slot = self.arrivals.following[slot]


class Arrivals(Component):
    """For each state, a circular list of the model's slots that lead to it. Its head is node `slots + state`."""

    def __init__(self, states: int, slots: int) -> None:
        self.slots = slots
        self.following = np.arange(slots + states, dtype=np.int32)
        self.preceding = self.following.copy()

    def first(self, S: int) -> int:
        return self.following[self.slots + S]

    def add(self, slot: int, S: int) -> None:
        head, first = self.slots + S, self.first(S)
        self.preceding[slot], self.following[slot] = head, first
        self.following[head] = self.preceding[first] = slot

    def remove(self, slot: int) -> None:
        before, after = self.preceding[slot], self.following[slot]
        self.following[before], self.preceding[after] = after, before
