"""A result's learning curves as one row for each run, on a common axis."""

from typing import NamedTuple

import numpy as np

from tdlab import checks
from tdlab.experiments.result import Result
from tdlab.experiments.scores import rewards_only_speed

POINTS = 100
NAMES = {
    "return": "Return per episode",
    "length": "Steps per episode",
    "reward": "Reward per step",
    "greedy_return": "Return of the frozen policy",
    "value_error": "RMS error of the values",
}


class Series(NamedTuple):
    x: np.ndarray
    rows: np.ndarray  # (runs, points), without the runs that diverged or have nothing to show.
    unit: str
    window: int = 1  # How many episodes each point averages.


def default_quantity(result: Result) -> str:
    if not result.has_policy and "value_error" in result.history:
        return "value_error"
    if rewards_only_speed(result.problem):
        return "length"
    return "reward" if result.problem.time_limit is None else "return"


def series(result: Result, y: str, x: str | None = None, window: int | None = None) -> Series:
    """`y` names a quantity or a recorded number, and `x` is "episodes" or "steps"."""
    recorded = [
        name
        for name, values in result.history.items()
        if values.shape == (result.runs, len(result.history_at))
    ]
    checks.one_of("y", y, [*NAMES, *recorded])
    unit = checks.one_of("x", x or result.budget.unit, ["episodes", "steps"])
    healthy = ~result.diverged
    if y not in ("return", "length", "reward"):
        if y not in recorded:
            raise ValueError(f"{y} was not recorded: train with record=[{y!r}]")
        if unit != result.budget.unit:
            raise ValueError(f"{y} was recorded by {result.budget.unit}, so x cannot be {unit!r}")
        return Series(result.history_at, result.history[y][healthy], unit)
    if y == "reward" and unit == result.budget.unit == "steps":
        return Series(result.bin_ends, result.rewards[healthy], unit)

    lengths = result.lengths
    values = {"return": result.returns, "length": lengths}[y] if y != "reward" else result.returns / lengths
    counts = np.count_nonzero(~np.isnan(lengths), axis=1)
    runs = np.flatnonzero(healthy & (counts > 0))
    if not len(runs):
        return Series(np.zeros(0), np.zeros((0, 0)), unit)
    if unit == "steps":
        taken = (
            result.outcome.arrays["steps"] if result.budget.unit == "steps" else np.nansum(lengths, axis=1)
        )
        edges = np.unique(np.linspace(0, taken[runs].min(), POINTS + 1).round())  # As far as all have come.
        rows = [_by_step(values[run, : counts[run]], lengths[run, : counts[run]], edges) for run in runs]
        return Series(edges[1:], np.array(rows), unit)
    reached = int(counts[runs].min())  # Later episodes would show only the runs with short ones.
    window = -(-reached // POINTS) if window is None else checks.whole("window", window)
    starts = np.arange(0, reached, window)
    sizes = np.diff(starts, append=reached)
    means = np.add.reduceat(values[:, :reached], starts, axis=1)[runs] / sizes
    return Series(starts + (sizes + 1) / 2, means, unit, window)


def _by_step(values: np.ndarray, lengths: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The mean over the episodes under way between two edges. After the last one that ended, its own value."""
    ends, totals = np.cumsum(lengths), np.concatenate([[0], np.cumsum(values)])
    first = np.minimum(np.searchsorted(ends, edges[:-1], "right"), len(ends) - 1)
    stop = np.minimum(np.searchsorted(ends, edges[1:], "left"), len(ends) - 1) + 1
    return (totals[stop] - totals[first]) / (stop - first)
