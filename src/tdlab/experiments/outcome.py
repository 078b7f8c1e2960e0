"""All that some runs have yielded, as plain arrays: what a worker sends back and what a file holds."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from tdlab.compiler.batch import Batch
from tdlab.engine.driver import Budget
from tdlab.engine.loop import Run

Arrays = dict[str, np.ndarray]

# For each value of `keep=`, the arrays and the groups of arrays that it drops.
DROPPED = {
    "all": (),
    "curves": ("state", "weights"),
    "scores": ("state", "weights", "history", "returns", "lengths", "truncated", "reward_totals"),
}


@dataclass(frozen=True)
class Outcome:
    """Each array has a first axis of runs. Names such as "weights/Q" form groups; docs/saving.md lists them."""

    runs: range
    budget: Budget
    arrays: Arrays
    bin_width: int = 1
    history_at: list[int] = field(default_factory=list)
    # Paths of the engine's state that are one of the other arrays, and so are not in the group "state".
    aliases: dict[str, str] = field(default_factory=dict)
    seconds: float = 0.0
    interrupted: bool = False
    keep: str = "all"

    def group(self, name: str) -> Arrays:
        prefix = f"{name}/"
        return {key[len(prefix) :]: array for key, array in self.arrays.items() if key.startswith(prefix)}

    def state(self) -> Arrays:
        """The `Batch.state()` from which the runs go on. It is empty if it was not kept."""
        return self.group("state") | {path: self.arrays[name] for path, name in self.aliases.items()}

    @property
    def nbytes(self) -> int:
        return sum(array.nbytes for array in self.arrays.values())

    def without(self, names: Iterable[str]) -> Self:
        arrays = {key: array for key, array in self.arrays.items() if key.partition("/")[0] not in names}
        return dataclasses.replace(self, arrays=arrays, aliases={} if "state" in names else self.aliases)

    def part(self, runs: range) -> Self:
        """Some of the runs, by their numbers."""
        if runs == self.runs:
            return self
        rows = slice(runs.start - self.runs.start, runs.stop - self.runs.start)
        arrays = {name: array[rows] for name, array in self.arrays.items()}
        return dataclasses.replace(
            self, runs=runs, arrays=arrays, seconds=self.seconds * len(runs) / len(self.runs)
        )


def grouped(name: str, arrays: Arrays) -> Arrays:
    return {f"{name}/{key}": array for key, array in arrays.items()}


def missing(array: np.ndarray) -> Any:
    """What stands where a run did not reach."""
    return {"f": np.nan, "i": -1}.get(array.dtype.kind, 0)


def padded(column: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Mark, in place, what lies past each run's count of rows."""
    if counts.min() == column.shape[1]:
        return column
    mark, begun = missing(column), int(np.flatnonzero(counts).max(initial=-1)) + 1
    column[begun:] = mark
    for run in np.flatnonzero(counts[:begun] < column.shape[1]).tolist():
        column[run, counts[run] :] = mark
    return column


def written(runs: Batch[Run], budget: Budget) -> Outcome:
    """The curves that the runs have written down."""
    every: Any = runs.all
    log = every.episodes
    finished = budget.used(runs) >= budget.amount
    width = budget.amount if budget.unit == "episodes" and finished.any() else int(log.count.max())
    arrays = {}
    for name in log.columns:
        if getattr(log, name).shape[1] < width:
            runs.resize(f"episodes.{name}", width)
        runs.trim(f"episodes.{name}", width)
        arrays[name] = padded(getattr(log, name), log.count)
    arrays["steps"] = every.clock.steps.copy()
    arrays["cut"] = arrays["truncated"].sum(axis=1, dtype=np.int64)
    arrays["finished"] = finished
    if budget.unit == "episodes":
        return Outcome(runs.runs, budget, arrays)
    arrays["reward_totals"] = padded(every.rewards.totals, every.rewards.count)
    arrays["total_reward"] = every.earlier_returns + every.episode_return
    return Outcome(runs.runs, budget, arrays, int(every.bin_width[0]))


def with_state(outcome: Outcome, runs: Batch[Run]) -> Outcome:
    """Add what the runs need to go on. No array is held twice."""
    names = {_memory(array): name for name, array in outcome.arrays.items() if array.ndim > 1}
    state, aliases = runs.state(), {}
    for path, array in runs.arrays.items():
        if path in state and (name := names.get(_memory(array))):
            aliases[path] = name
            del state[path]
    return dataclasses.replace(outcome, arrays=outcome.arrays | grouped("state", state), aliases=aliases)


def _memory(array: np.ndarray) -> tuple[Any, ...]:
    return array.ctypes.data, array.shape, array.strides, array.dtype


def joined(parts: list[Outcome]) -> Outcome:
    """One outcome from those of consecutive runs, which are emptied as they are copied."""
    if len(parts) == 1:
        return parts[0]
    parts = sorted(parts, key=lambda part: part.runs.start)
    arrays = {
        name: _stacked([part.arrays.pop(name) for part in parts], name.startswith("state/"))
        for name in list(parts[0].arrays)
    }
    return dataclasses.replace(
        parts[0],
        runs=range(parts[0].runs.start, parts[-1].runs.stop),
        arrays=arrays,
        seconds=sum(part.seconds for part in parts),
        interrupted=any(part.interrupted for part in parts),
    )


def _stacked(arrays: list[np.ndarray], is_state: bool) -> np.ndarray:
    if len({array.shape[1:] for array in arrays}) == 1:
        return np.concatenate(arrays)
    first, width = arrays[0], max(array.shape[1] for array in arrays)
    whole = np.empty((sum(map(len, arrays)), width, *first.shape[2:]), first.dtype)
    start = 0
    for array in arrays:
        rows = whole[start : start + len(array)]
        rows[:, : array.shape[1]], rows[:, array.shape[1] :] = array, 0 if is_state else missing(first)
        start += len(array)
    return whole
