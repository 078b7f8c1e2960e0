"""Sampled returns of a fixed policy."""

from typing import Any

import numpy as np

from tdlab.agents.actors import Actor, Follow, actor
from tdlab.compiler.batch import Batch
from tdlab.engine.driver import Budget
from tdlab.engine.logs import Log, Recorder
from tdlab.engine.loop import Run
from tdlab.experiments.running import Curves, carry_out, checked_budget, checked_seed, new_runs
from tdlab.problems.problem import Problem
from tdlab.problems.resolve import resolve
from tdlab.progress import Progress
from tdlab.task import Task


class DiscountedReturns(Recorder):
    def __init__(self, gamma: float) -> None:
        self.log: Any = Log(returns=np.zeros(0))
        self.gamma, self.weight, self.total = gamma, 1.0, 0.0

    def begin(self, observation: Any) -> None:
        self.weight, self.total = 1.0, 0.0

    def step(self, action: Any, reward: float, observation: Any, terminated: bool, truncated: bool) -> None:
        self.total += self.weight * reward
        # Subnormal numbers are very slow, and add nothing.
        self.weight = self.weight * self.gamma if self.weight > 1e-200 else 0.0
        if terminated or truncated:
            self.log.returns[self.log.add()] = self.total

    def room(self) -> int:
        return 2**62 if self.log.room() > 0 else 0


def follow(
    task: Task, policy: Actor, runs: range, seed: int, budget: Budget, workers: int = 1, progress: bool = True
) -> Batch[Run]:
    """Run a fixed policy, or one for each run."""
    template = Run(task, Follow(task, policy), DiscountedReturns(task.gamma))
    batch = new_runs(template, task.problem, runs, seed, budget)
    with Progress(f"Simulating {task.problem.name}", progress) as bar:
        carry_out(batch, task.problem, seed, [budget], workers, bar)
    return batch


class Simulation:
    """Each attribute has an entry for each episode that ended, except `rewards`, the mean per step by bin."""

    def __init__(self, problem: Problem, curves: Curves, discounted_returns: np.ndarray) -> None:
        self.problem, self.discounted_returns = problem, discounted_returns
        self.returns, self.lengths, self.truncated = curves.returns[0], curves.lengths[0], curves.truncated[0]
        self.rewards, self.steps, self.cut = curves.rewards[0], curves.steps, curves.cut

    def __repr__(self) -> str:
        mean = f", mean return {self.returns.mean():.4g}" if len(self.returns) else ""
        return f"<simulation of {self.problem.name}: {len(self.returns):,} episodes, {self.cut:,} cut{mean}>"


def simulate(
    problem: Any,
    policy: Any = None,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    seed: int = 0,
    gamma: float | None = None,
    max_episode_steps: int | None = None,
    progress: bool = True,
) -> Simulation:
    """Follow a policy without learning: by default, the uniformly random one for 100 episodes."""
    found = resolve(problem, gamma, max_episode_steps)
    budget = checked_budget(found, 100 if episodes is None and steps is None else episodes, steps)
    task = Task(found)
    runs = follow(task, actor(policy, task), range(1), checked_seed(seed), budget, progress=progress)
    curves = Curves(runs, budget)
    curves.warn_of_cuts(found)
    return Simulation(found, curves, runs[0].recorder.log.returns)  # type: ignore[attr-defined]
