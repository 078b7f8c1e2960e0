"""What training and simulating share: a budget, a new batch of runs, and carrying it out."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tdlab import checks
from tdlab.compiler.batch import Batch
from tdlab.compiler.layout import Layout
from tdlab.compiler.random import run_keys
from tdlab.engine.driver import Budget, drive
from tdlab.engine.loop import Run
from tdlab.engine.threads import Report, split, spread
from tdlab.problems.problem import DEFAULT_TIME_LIMIT, Problem
from tdlab.progress import Progress

EPISODE_BYTES = 17
PART_BYTES = 2**25  # Curves are copied while they grow, so a thread works on this much of them at a time.


def checked_budget(problem: Problem, episodes: Any, steps: Any) -> Budget:
    if (episodes is None) == (steps is None):
        raise ValueError("give a budget for each run, as either episodes= or steps=")
    if steps is not None:
        return Budget(checks.whole("steps", steps), "steps")
    if problem.time_limit is None:
        raise ValueError(
            f"{problem.name} is a continuing problem: give steps=, or max_episode_steps= to cut it up"
        )
    return Budget(checks.whole("episodes", episodes), "episodes")


def checked_seed(seed: Any) -> int:
    return checks.whole("seed", seed, 0, 2**128)


def bytes_per_run(layout: Layout, problem: Problem, budget: Budget) -> int:
    """The least that a finished run takes."""
    episodes = (
        budget.amount // (problem.time_limit or budget.amount) if budget.unit == "steps" else budget.amount
    )
    return layout.bytes_per_run + EPISODE_BYTES * episodes


def new_runs(
    template: Run, problem: Problem, runs: range, seed: int, budget: Budget, bin_width: int | None = None
) -> Batch[Run]:
    if budget.unit == "steps":
        template.bin_width = template.bin_end = bin_width or (
            1 if budget.amount <= 1000 else -(-budget.amount // 200)
        )
    layout = Layout(template)
    size = len(runs) * (bytes_per_run(layout, problem, budget) + 8 * (budget.amount // template.bin_width))
    checks.fits_in_memory(
        f"{len(runs):,} runs of {budget.amount:,} {budget.unit}", size, "ask for fewer, or use fewer weights"
    )
    batch: Batch[Run] = Batch(layout, runs, seed)
    if budget.unit == "episodes":  # Their number is known, so the threads can write straight into the result.
        for column in template.episodes.columns:
            batch.resize(f"episodes.{column}", budget.amount)
    return batch


@contextlib.contextmanager
def connected(part: Batch[Run], problem: Problem, seed: int) -> Iterator[None]:
    """Give a stepped problem's one run its environment. An episode that was left halfway cannot go on."""
    if not problem.stepped:
        yield
        return
    run = part[0]
    run.leave_episode()
    with run.problem.connected(int(run_keys(seed, part.runs, f"environment at {run.clock.steps}")[0] >> 33)):
        yield


def carry_out(
    runs: Batch[Run],
    problem: Problem,
    seed: int,
    stops: list[Budget],
    workers: int,
    progress: Progress,
    at_stop: Callable[[Batch[Run]], Any] = lambda part: None,
) -> list[list[Any]]:
    """Advance the runs from stop to stop. Return, for each part of them, what `at_stop` said at each."""
    final = stops[-1]

    def work(part: Batch[Run], report: Report) -> list[Any]:
        answers = []
        with connected(part, problem, seed):
            for stop in stops:
                drive(part, stop, lambda used: report(float(used.mean()) / final.amount))
                answers.append(at_stop(part))
        return answers

    if problem.stepped:
        return spread(runs, split(len(runs), 1, most=1), work, 1, progress)
    growing = EPISODE_BYTES * final.amount // 4 if final.unit == "steps" else 0
    most = int(np.clip(PART_BYTES // (growing + min(runs.layout.bytes_per_run, 8192)), 4, 4096))
    return spread(runs, split(len(runs), workers, most), work, workers, progress)


class Curves:
    """What runs have written down. Entries that a run did not reach are NaN."""

    def __init__(self, runs: Batch[Run], budget: Budget) -> None:
        every: Any = runs.all
        log = every.episodes
        if budget.unit == "episodes" and log.returns.shape[1] < budget.amount and every.diverged.all():
            for column in log.columns:
                runs.resize(f"episodes.{column}", budget.amount)
        for run in np.flatnonzero(log.count < log.returns.shape[1]).tolist():
            start = log.count[run]
            runs.arrays["episodes.returns"][run, start:] = runs.arrays["episodes.lengths"][run, start:] = (
                np.nan
            )
        self.budget = budget
        self.returns: np.ndarray = log.returns
        self.lengths: np.ndarray = log.lengths
        self.truncated: np.ndarray = log.truncated
        self.steps = int(every.clock.steps.sum())
        self._runs = runs

    @property
    def cut(self) -> int:
        """How many episodes a time limit ended, over all runs."""
        return int(np.count_nonzero(self.truncated))

    @property
    def bin_ends(self) -> np.ndarray:
        """Where each bin of `rewards` ends, in the budget's unit."""
        width = int(self._runs[0].bin_width) if self.budget.unit == "steps" else 1
        return np.minimum(np.arange(width, self.budget.amount + width, width), self.budget.amount)

    @property
    def rewards(self) -> np.ndarray:
        """(runs, bins): the mean reward per step. A bin is an episode or, under `steps=`, a stretch of steps."""
        if self.budget.unit == "episodes":
            return self.returns / self.lengths
        every: Any = self._runs.all
        ends, log = self.bin_ends, every.rewards
        totals = np.empty((len(self._runs), len(ends)))
        totals[:, : log.totals.shape[1]] = log.totals
        totals[:, -1] = every.earlier_returns + every.episode_return
        totals[ends > every.clock.steps[:, None]] = np.nan
        return np.diff(totals, prepend=0) / np.diff(ends, prepend=0)

    def warn_of_cuts(self, problem: Problem) -> None:
        if problem.max_episode_steps is None and (
            endless := np.count_nonzero(self.lengths == DEFAULT_TIME_LIMIT)
        ):
            warnings.warn(
                f"{endless:,} episodes had not ended after {DEFAULT_TIME_LIMIT:,} steps and were cut: "
                "max_episode_steps= sets this limit",
                RuntimeWarning,
                stacklevel=3,
            )
