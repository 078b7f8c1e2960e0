"""Paired differences between agents, and how they read in plain words."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from tdlab.experiments.statistics import paired_difference
from tdlab.experiments.summary import counted, number


@dataclass(frozen=True)
class Difference:
    """first − second, paired by seed. The interval and the p-value allow for all the study's comparisons."""

    first: str
    second: str
    score: str
    mean: float
    low: float
    high: float
    p_value: float
    pairs: int
    left_out: int  # Seeds on which either diverged or has no score.

    def __str__(self) -> str:
        seeds = counted(self.left_out, "seeds")
        note = f" This leaves out {seeds} on which one diverged or has no score." if self.left_out else ""
        if self.pairs < 2:
            return f"{self.first} and {self.second} have too few runs to compare.{note}"
        if self.low <= 0 <= self.high:
            return (
                f"{self.first} and {self.second} do not clearly differ in {self.score} "
                f"(95% interval {number(self.low)} to {number(self.high)}).{note}"
            )
        higher, lower = (self.first, self.second) if self.mean > 0 else (self.second, self.first)
        low, high = sorted([abs(self.low), abs(self.high)])
        return (
            f"{higher} has a higher {self.score} than {lower}, by {number(abs(self.mean))} "
            f"(95% interval {number(low)} to {number(high)}).{note}"
        )

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


def differences(scores: dict[str, np.ndarray], score_name: str) -> list[Difference]:
    """Between each two agents, given each one's score on the same seeds."""
    pairs, found = list(itertools.combinations(scores, 2)), []
    for first, second in pairs:
        a, b = scores[first], scores[second]
        both = ~np.isnan(a - b)
        gap, chance = paired_difference(a[both], b[both], len(pairs))
        mean, low, high, p_value = map(float, (*gap, chance))
        count = int(both.sum())
        found.append(Difference(first, second, score_name, mean, low, high, p_value, count, len(a) - count))
    return found
