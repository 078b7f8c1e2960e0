"""Sampled returns of a fixed policy."""

import math
from typing import Any

import numpy as np

from tdlab import checks
from tdlab.agents.actors import Actor, Follow, actor
from tdlab.compiler.batch import Batch
from tdlab.compiler.component import Mask, fixed
from tdlab.engine.driver import Budget
from tdlab.engine.logs import Log, Recorder
from tdlab.engine.loop import Run
from tdlab.experiments.guarantees import Interval, checked_bounds, hoeffding_margin, student_margin
from tdlab.experiments.running import Curves, carry_out, checked_budget, checked_seed, new_runs, reseed
from tdlab.problems.problem import Problem
from tdlab.problems.resolve import resolve
from tdlab.problems.restart import starting_at
from tdlab.problems.sampling import rewards_and_ends
from tdlab.problems.spaces import Finite
from tdlab.progress import Progress
from tdlab.task import Task

NEGLIGIBLE = 1e-15  # A discount below this leaves nothing of what a time limit cut off.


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
    task: Task,
    policy: Actor,
    runs: range,
    seed: int,
    budget: Budget,
    workers: int = 1,
    progress: bool = True,
    *,
    problem_seed: int | None = None,
    first_action: Any = None,
    gives_up: bool = False,
) -> Batch[Run]:
    """Run a fixed policy, or one for each run. A problem that differs between runs is drawn by `problem_seed`."""
    rule = Follow(task, policy) if first_action is None else FollowAfter(task, policy, first_action)
    template = Run(task, rule, DiscountedReturns(task.gamma))
    template.gives_up = gives_up
    batch = new_runs(template, task.problem, runs, seed if problem_seed is None else problem_seed, budget)
    reseed(batch, seed, runs)
    with Progress(f"Simulating {task.problem.name}", progress) as bar:
        carry_out(batch, task.problem, seed, [budget], workers, bar.update)
    return batch


class FollowAfter(Follow):
    """Takes a given action first."""

    def __init__(self, task: Task, policy: Actor, first: Any) -> None:
        super().__init__(task, policy)
        self.first = first

    def begin(self, observation: Any, mask: Mask) -> Any:
        self.action = self.first
        return self.action

    def step(self, reward: float, observation: Any, mask: Mask, terminated: bool, truncated: bool) -> Any:
        if not (terminated or truncated):
            self.action = self.policy.act(observation, mask)
        return self.action


class Simulation:
    """Each array has an entry for each episode that ended, except `rewards`, the mean per step by bin."""

    def __init__(self, problem: Problem, curves: Curves, discounted_returns: np.ndarray) -> None:
        self.problem, self.discounted_returns, self.budget = problem, discounted_returns, curves.budget
        self.returns, self.lengths, self.truncated = curves.returns[0], curves.lengths[0], curves.truncated[0]
        self.rewards, self.steps, self.cut = curves.rewards[0], curves.steps, curves.cut

    def interval(
        self, confidence: float = 0.95, *, method: str = "t", bounds: Any = None, within_limit: bool = False
    ) -> Interval:
        """A confidence interval (low, high) for the value: the expected discounted return, with no time limit.

        An episode that was cut lacks the rest of its return, so the interval widens by all that it could be.

        Args:
            confidence: The probability that such an interval holds the value.
            method: "t" is Student's interval, which needs enough episodes to have seen the rare returns too.
                "hoeffding" is wider, and guaranteed for any number.
            bounds: The lowest and highest discounted return from any state. They follow from a model's rewards,
                if gamma is below 1 or only the last step pays.
            within_limit: Count only the rewards up to the time limit, as `evaluate(horizon=...)` does.
        """
        checks.one_of("method", method, ["t", "hoeffding"])
        if self.budget.unit == "steps":
            raise ValueError(
                "a budget of steps favours short episodes: for an interval, simulate with episodes="
            )
        bounds = return_bounds(self.problem) if bounds is None else checked_bounds(bounds)
        lows = highs = self.discounted_returns
        missing = self.problem.gamma**self.lengths * (
            self.truncated & (not checks.flag("within_limit", within_limit))
        )
        if bounds is not None:
            lows, highs = lows + missing * bounds.low, highs + missing * bounds.high
            _check_within(bounds, lows, highs)
        elif missing.max() > NEGLIGIBLE:
            raise ValueError(
                f"the time limit cut {self.cut:,} of {len(lows):,} episodes, so their returns are unknown: raise "
                "max_episode_steps, give the return's bounds=(low, high), or pass within_limit=True"
            )
        if method == "t":
            below, above = student_margin(lows, confidence), student_margin(highs, confidence)
        elif bounds is None:
            raise ValueError(
                "method='hoeffding' needs the lowest and highest possible return: give bounds=(low, high)"
            )
        else:
            below = above = hoeffding_margin(len(lows), bounds.high - bounds.low, confidence)
        low, high = bounds or (-math.inf, math.inf)
        return Interval(max(low, float(lows.mean()) - below), min(high, float(highs.mean()) + above))

    def __repr__(self) -> str:
        mean = f", mean return {self.returns.mean():.4g}" if len(self.returns) else ""
        return f"<simulation of {self.problem.name}: {len(self.returns):,} episodes, {self.cut:,} cut{mean}>"


def return_bounds(problem: Problem) -> Interval | None:
    """What no discounted return can pass, where the model's rewards say so.

    A return is a weighted mean of its last reward and of the earlier ones divided by 1 − γ.
    """
    model = problem.model
    if model is None or model.reward_noise is not None:
        return None
    rewards, ends = rewards_and_ends(model)
    if problem.gamma < 1:
        rewards = np.where(ends, rewards, rewards / (1 - problem.gamma))
    elif rewards[~ends].any():
        return None
    return Interval(float(rewards.min(initial=0)), float(rewards.max(initial=0)))


def _check_within(bounds: Interval, lows: np.ndarray, highs: np.ndarray) -> None:
    slack = 1e-9 * max(map(abs, bounds))
    for outlier in (*lows[lows > bounds.high + slack][:1], *highs[highs < bounds.low - slack][:1]):
        raise ValueError(f"an episode returned {outlier:g}, outside bounds={tuple(bounds)}: widen them")


def _first_step(problem: Problem, state: Any, action: Any) -> tuple[Problem, Any]:
    """The problem with `state` as its start, and the action as the compiled code knows it."""
    if state is not None:
        problem = starting_at(problem, state)
    if action is None:
        return problem, None
    if state is None:
        raise ValueError(f"action={action!r} is the first action in a given state: add state=")
    if problem.model is not None:
        problem.model.r(state, action)  # Refuses one that is not available there.
    actions = problem.actions
    if isinstance(actions, Finite):
        return problem, actions.index(action)
    return problem, fixed(actions.vector(action).clip(actions.low, actions.high))


def simulate(
    problem: Any,
    policy: Any = None,
    *,
    episodes: int | None = None,
    steps: int | None = None,
    state: Any = None,
    action: Any = None,
    seed: int = 0,
    gamma: float | None = None,
    max_episode_steps: int | None = None,
    progress: bool = True,
) -> Simulation:
    """Follow a policy without learning: by default, the uniformly random one for 100 episodes.

    Args:
        state: Start each episode here, so that `.interval()` is for v(state).
        action: With `state`, take this action first, so that it is for q(state, action).
    """
    found, first = _first_step(resolve(problem, gamma, max_episode_steps), state, action)
    budget = checked_budget(found, 100 if episodes is None and steps is None else episodes, steps)
    task = Task(found)
    followed = actor(policy, task)
    runs = follow(task, followed, range(1), checked_seed(seed), budget, progress=progress, first_action=first)
    curves = Curves(runs, budget)
    curves.warn_of_cuts(found)
    return Simulation(found, curves, runs[0].recorder.log.returns)  # type: ignore[attr-defined]
