"""How good the learned policies are: exactly where a small model exists, and otherwise by sampling."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from tdlab.agents.learned import Learned
from tdlab.compiler.random import run_keys
from tdlab.engine.driver import Budget
from tdlab.experiments.running import Curves
from tdlab.experiments.simulate import follow
from tdlab.problems.problem import Problem
from tdlab.task import Task

EPISODES = 10
CONTINUING_STEPS = 10_000
STEPPED_LIMIT = 2_000


@dataclass(frozen=True)
class Scores:
    """One entry for each run's frozen policy, NaN where the run diverged."""

    returns: np.ndarray  # Undiscounted, within the time limit. On a continuing problem, the reward per step.
    finishes: np.ndarray  # The probability that an episode terminates within the time limit.
    values: np.ndarray  # The discounted value of the start.
    exact: bool  # Whether these come from the model, or from sampled episodes.


def sampled_scores(
    learned: Learned, runs: range, seed: int, workers: int = 1, episodes: int = EPISODES
) -> Scores:
    problem: Problem = learned.problem
    if problem.stepped and problem.max_episode_steps is None:  # A policy that loops would take minutes.
        problem = dataclasses.replace(problem, max_episode_steps=STEPPED_LIMIT)
    budget = Budget(episodes, "episodes") if problem.time_limit else Budget(CONTINUING_STEPS, "steps")
    task = Task(problem)
    own_seed = int(run_keys(seed, range(1), "evaluation")[0])  # Not the streams that were learned from.
    batch = follow(task, learned.actor(task), runs, own_seed, budget, workers, progress=len(runs) > 1)
    curves, recorder = Curves(batch, budget), batch.all.recorder
    if budget.unit == "steps":
        return Scores(curves.rewards.mean(axis=1), np.zeros(len(runs)), recorder.total.copy(), False)  # type: ignore[attr-defined]
    values = recorder.log.returns.mean(axis=1)  # type: ignore[attr-defined]
    return Scores(curves.returns.mean(axis=1), 1 - curves.truncated.mean(axis=1), values, False)


def policy_scores(learned: Learned, runs: range, seed: int, diverged: np.ndarray, workers: int = 1) -> Scores:
    scores = sampled_scores(learned, runs, seed, workers)
    for column in (scores.returns, scores.finishes, scores.values):
        column[diverged] = np.nan
    return scores
