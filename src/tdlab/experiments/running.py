"""What training and simulating share: a budget, a new batch of runs, and carrying it out."""

import contextlib
import itertools
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tdlab import checks
from tdlab.compiler.batch import Batch
from tdlab.compiler.layout import Layout
from tdlab.compiler.random import Random, run_keys
from tdlab.engine.driver import Budget, drive
from tdlab.engine.loop import Run
from tdlab.engine.threads import Report, split, spread
from tdlab.experiments.outcome import Outcome, written
from tdlab.problems.problem import DEFAULT_TIME_LIMIT, Problem

EPISODE_BYTES = 17
MOST_BINS = 400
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


def spacing(amount: int, most: int) -> int:
    """The least of 1, 5, 10, 50, 100, ... that cuts `amount` into at most `most` stretches.

    Each divides the next, so what was noted under a smaller budget can be thinned to suit a larger one.
    """
    width, factors = 1, itertools.cycle([5, 2])
    while amount > width * most:
        width *= next(factors)
    return width


def default_bin_width(steps: int) -> int:
    return 1 if steps <= 1000 else spacing(steps, MOST_BINS)


def curve_bytes(problem: Problem, budget: Budget, bin_width: int | None = None) -> int:
    """The least that the curves of a finished run take."""
    if budget.unit == "episodes":
        return EPISODE_BYTES * budget.amount
    episodes = budget.amount // problem.time_limit if problem.time_limit else 0
    return EPISODE_BYTES * episodes + 8 * (budget.amount // (bin_width or default_bin_width(budget.amount)))


def blank_curves(runs: int, episodes: int) -> dict[str, np.ndarray]:
    """The columns of an `EpisodeLog`."""
    returns, lengths = np.zeros((2, runs, episodes))
    return {"returns": returns, "lengths": lengths, "truncated": np.zeros((runs, episodes), bool)}


def new_runs(
    template: Run,
    problem: Problem,
    runs: range,
    seed: int,
    budget: Budget,
    bin_width: int | None = None,
    curves: dict[str, np.ndarray] | None = None,
) -> Batch[Run]:
    """Under a budget of episodes, `curves` may give the memory for them: see `blank_curves`."""
    layout = Layout(template)
    size = len(runs) * (layout.bytes_per_run + curve_bytes(problem, budget, bin_width))
    checks.fits_in_memory(
        f"{len(runs):,} runs of {budget.amount:,} {budget.unit}", size, "ask for fewer, or use fewer weights"
    )
    batch: Batch[Run] = Batch(layout, runs, seed)
    every = batch.all
    if budget.unit == "steps":
        every.bin_width = every.bin_end = bin_width or default_bin_width(budget.amount)
    else:  # Their number is known, so the threads can write straight into the result.
        for column, array in (curves or blank_curves(len(runs), budget.amount)).items():
            batch.bind(f"episodes.{column}", array)
    return batch


def reseed(batch: Batch[Run], seed: int, runs: range) -> None:
    """Change the random streams, and keep whatever the problem drew for each run."""
    for _, stream in batch.layout.parts(Random):
        batch.view(stream).prepare(seed, runs)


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
    progress: Report,
    at_stop: Callable[[Batch[Run], int], None] = lambda part, number: None,
) -> None:
    """Advance the runs from stop to stop. `at_stop` is shown each part of them at each, with its number."""
    final = stops[-1]

    def work(part: Batch[Run], report: Report) -> None:
        with connected(part, problem, seed):
            for number, stop in enumerate(stops):
                drive(part, stop, lambda used: report(int(used.sum()) / (len(used) * final.amount)))
                at_stop(part, number)

    if problem.stepped:
        spread(runs, split(len(runs), 1, most=1), work, 1, progress)
        return
    growing = EPISODE_BYTES * final.amount // 8 if final.unit == "steps" else 0
    most = min(max(4, PART_BYTES // (growing + min(runs.layout.bytes_per_run, 8192))), 4096)
    spread(runs, split(len(runs), workers, most), work, workers, progress)


class Curves:
    """What runs have written down. Entries that a run did not reach are NaN."""

    def __init__(self, runs: Batch[Run] | Outcome, budget: Budget) -> None:
        self.outcome = runs if isinstance(runs, Outcome) else written(runs, budget)
        self.budget = budget

    def _kept(self, name: str) -> np.ndarray:
        if name not in self.outcome.arrays:
            raise ValueError(f'keep="{self.outcome.keep}" dropped the curves: run again with keep="curves"')
        return self.outcome.arrays[name]

    @property
    def returns(self) -> np.ndarray:
        return self._kept("returns")

    @property
    def lengths(self) -> np.ndarray:
        return self._kept("lengths")

    @property
    def truncated(self) -> np.ndarray:
        return self._kept("truncated")

    @property
    def steps(self) -> int:
        return int(self.outcome.arrays["steps"].sum())

    @property
    def cut(self) -> int:
        """How many episodes a time limit ended, over all runs."""
        return int(self.outcome.arrays["cut"].sum())

    @property
    def bin_ends(self) -> np.ndarray:
        """Where each bin of `rewards` ends, in the budget's unit."""
        if self.budget.unit == "episodes":
            return np.arange(1, self.returns.shape[1] + 1)
        width = self.outcome.bin_width
        return np.minimum(np.arange(width, self.budget.amount + width, width), self.budget.amount)

    @property
    def rewards(self) -> np.ndarray:
        """(runs, bins): the mean reward per step. A bin is an episode or, under `steps=`, a stretch of steps."""
        if self.budget.unit == "episodes":
            return self.returns / self.lengths
        ends, whole_bins = self.bin_ends, self._kept("reward_totals")
        totals = np.empty((len(whole_bins), len(ends)))
        totals[:, : whole_bins.shape[1]] = whole_bins
        totals[:, -1] = self.outcome.arrays["total_reward"]
        totals[ends > self.outcome.arrays["steps"][:, None]] = np.nan
        return np.diff(totals, prepend=0) / np.diff(ends, prepend=0)

    def warn_of_cuts(self, problem: Problem) -> None:
        if problem.max_episode_steps is not None or not self.cut:
            return
        lengths = self.outcome.arrays.get("lengths")
        if endless := self.cut if lengths is None else np.count_nonzero(lengths == DEFAULT_TIME_LIMIT):
            warnings.warn(
                f"{endless:,} episodes had not ended after {DEFAULT_TIME_LIMIT:,} steps and were cut: "
                "max_episode_steps= sets this limit",
                RuntimeWarning,
                stacklevel=3,
            )
