"""Drive a batch of runs up to a budget, in chunks short enough to report progress and to be interrupted."""

import math
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tdlab import checks
from tdlab.compiler.batch import Batch
from tdlab.engine.logs import Log
from tdlab.engine.loop import NEVER, Run, advance

CHUNK_SECONDS = 0.04
SPARE_ROWS = 2


class Budget(NamedTuple):
    """How far each run goes, counted from its very start."""

    amount: int
    unit: str  # "episodes" or "steps"

    def used(self, runs: Batch[Run]) -> np.ndarray:
        return np.where(runs.all.diverged, self.amount, getattr(runs.all.clock, self.unit))


def lanes(runs: Batch[Run]) -> int:
    """Four runs keep a core busy. More only help to wait for memory, when not even one fits the cache."""
    return 8 if runs.layout.bytes_per_run > 2**21 else 4


def compile_loop(runs: Batch[Run]) -> None:
    advance(runs, np.arange(0), 1, 1)


def drive(runs: Batch[Run], budget: Budget, report: Callable[[np.ndarray], None]) -> None:
    """`report` is told what each run has used of the budget, and may raise to stop them all."""
    every: Any = runs.all
    every.episode_budget = budget.amount if budget.unit == "episodes" else NEVER
    every.step_budget = budget.amount if budget.unit == "steps" else NEVER
    rounds, width = 256, lanes(runs)
    while True:
        used = budget.used(runs)
        report(used)
        queue = (used < budget.amount).nonzero()[0]
        if not len(queue):
            return
        make_room(runs, budget)
        start = time.perf_counter()
        done = rounds - advance(runs, queue, width, rounds)
        pace = done / (time.perf_counter() - start + 1e-6)
        rounds = max(1, min(int(pace * CHUNK_SECONDS), 64 * rounds))


def make_room(runs: Batch[Run], budget: Budget) -> None:
    """Grow whatever stopped a run, or would stop it soon."""
    every: Any = runs.all
    if not (paths := runs.layout.per_step):
        every.episode_room = NEVER
    elif (longest := int(every.clock.time().max())) >= every.episode_room.min():
        room = min(max(256, 4 * longest), runs[0].time_limit)
        _grow(runs, paths, room + SPARE_ROWS, "one episode", "lower max_episode_steps")
        every.episode_room = room

    for prefix, component in runs.layout.parts(Log):
        log = runs.view(component)
        rows = _rows_wanted(log, prefix, every, budget)
        if rows and rows > log.capacity.min():
            _grow(runs, [prefix + name for name in component.columns], rows, "the curves", "ask for less")
            log.capacity = rows


def _rows_wanted(log: Any, prefix: str, every: Any, budget: Budget) -> int:
    if prefix == "rewards.":
        return budget.amount // int(every.bin_width[0]) if budget.unit == "steps" else 0
    if prefix == "episodes." and budget.unit == "episodes":
        return budget.amount
    if log.room().min() > 0:
        return 0
    count, margin = int(log.count.max()), int(log.margin[0])
    if budget.unit != "steps":
        return 2 * count + 256 * margin
    if not count:
        return min(budget.amount // 16, 2**16) + 64 * margin
    expected = int((log.count * (budget.amount / np.maximum(every.clock.steps, 1))).max() * 1.25)
    return max(min(expected, 16 * count), count + count // 4) + margin


def _grow(runs: Batch[Run], paths: list[str], rows: int, what: str, mend: str) -> None:
    row_size = sum(runs.arrays[p].itemsize * math.prod(runs.arrays[p].shape[2:]) for p in paths)
    checks.fits_in_memory(f"keeping {what}", float(row_size) * rows * len(runs), mend)
    for path in paths:
        runs.resize(path, max(rows, runs.arrays[path].shape[1]))


def trim_logs(runs: Batch[Run]) -> None:
    """Let the logs end at their last row."""
    for prefix, component in runs.layout.parts(Log):
        log = runs.view(component)
        log.capacity, rows = log.count, int(log.count.max())
        for name in component.columns:
            runs.trim(prefix + name, rows)
