"""A study's tidy table, and how it reads as text."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tdlab import checks
from tdlab.experiments.result import Result
from tdlab.experiments.scores import exact_scores, rewards_only_speed
from tdlab.experiments.statistics import interval, statistic_of

SCORES = ("mean", "final", "greedy", "length", "value_error")
LOWER_IS_BETTER = ("length", "value_error")


def default_score(results: Sequence[Result]) -> str:
    predicts = all(not r.has_policy and "value_error" in r.history for r in results)
    return "value_error" if predicts else "length" if rewards_only_speed(results[0].problem) else "mean"


def score_name(result: Result, score: str) -> str:
    quantity = "reward per step" if result.problem.time_limit is None else "return"
    return f"mean {score.replace('_', ' ')}" if score in LOWER_IS_BETTER else f"{score} {quantity}"


def run_scores(result: Result, score: str) -> np.ndarray:
    """One number for each run, NaN where it has none."""
    if checks.one_of("score", score, SCORES) == "greedy":
        scores = result.greedy.returns
    elif score == "length" and result.problem.time_limit is None:
        raise ValueError(f"{result.problem.name} has no episodes to take the length of: use score='mean'")
    elif score != "value_error":
        scores = result.online[score]
    elif score in result.history:
        scores = result.history[score].mean(axis=1)
    else:
        raise ValueError("value_error was not recorded: pass record=['value_error']")
    return np.where(result.finished & ~result.diverged, scores, np.nan)


def score_together(results: Iterable[Result]) -> None:
    """Give results their `greedy` in one go, where it is exact: one by one, a sweep's take ten times as long."""
    waiting = [
        result
        for result in results
        if "greedy" not in vars(result) and result.keep == "all" and result.has_policy
        if not (result.interrupted or result.diverged.any() or result.outcome.group("greedy"))
    ]
    if len(waiting) > 1:
        for result, scores in zip(waiting, exact_scores([result.learned for result in waiting]), strict=True):
            if scores is not None:
                result.greedy = scores


def _of_known(statistic: str, values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(statistic_of(known, statistic)) if len(known) else math.nan


def summarise(result: Result, score: str, statistic: str, bootstrap: bool) -> dict[str, Any]:
    scores = run_scores(result, score)
    is_scored = ~np.isnan(scores)
    estimate, low, high = map(float, interval(scores[is_scored], statistic, bootstrap))
    greedy = result.greedy if result.has_policy else None

    def of_greedy(statistic: str, name: str) -> float:
        return _of_known(statistic, getattr(greedy, name)[result.finished]) if greedy else math.nan

    if score == "length":
        final = result.online["final_length"][is_scored]
    elif score == "value_error":
        errors = result.history[score]
        final = errors[is_scored, errors.shape[1] * 9 // 10 :].mean(axis=1)
    else:
        final = run_scores(result, "final")
    return {
        "runs": result.runs,
        "diverged": int(np.count_nonzero(result.diverged)),
        "unscored": int(np.count_nonzero(~(is_scored | result.diverged))),
        "score": estimate,
        "low": low,
        "high": high,
        "final": _of_known("mean", final),
        "greedy_median": of_greedy("median", "returns"),
        "greedy_finishes": of_greedy("mean", "finishes"),
        "greedy_regret": of_greedy("median", "regrets"),
        "cut": result.cut,
        "steps_per_second": result.steps / result.seconds if result.seconds else math.nan,
    }


def number(value: float) -> str:
    """Four significant digits, without an exponent where people would not write one."""
    if math.isnan(value):
        return "-"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e12 else f"{value + 0.0:.4g}"


def counted(count: int, plural: str) -> str:
    return f"{count:,} {plural[:-1] if count == 1 else plural}"


def _rate(value: float) -> str:
    if math.isnan(value):
        return "-"
    return f"{value / 1e6:.3g}M" if value >= 999_500 else f"{value / 1e3:.3g}k"


class Table(list[dict[str, Any]]):
    """A list of rows, each a dict, that prints as a table."""

    def __init__(self, rows: Sequence[dict[str, Any]], score_heading: str, continuing: bool) -> None:
        super().__init__(rows)
        self._score_heading, self._continuing = score_heading, continuing

    def columns(self) -> dict[str, list[Any]]:
        names = dict.fromkeys(name for row in self for name in row)
        return {name: [row.get(name) for row in self] for name in names}

    def to_pandas(self) -> Any:
        import pandas

        return pandas.DataFrame(self.columns())

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        from tdlab.tables.write import write_csv

        write_csv(path, self.columns())

    def cells(self) -> dict[str, list[str]]:
        """The columns that people read, without those that have nothing to say."""
        shown: dict[str, Callable[[dict[str, Any]], str]] = {
            "agent": lambda row: row["label"],
            self._score_heading: lambda row: number(row["score"]),
            "95% interval": lambda row: (
                "-" if math.isnan(row["low"]) else f"{number(row['low'])} to {number(row['high'])}"
            ),
            "last 10%": lambda row: number(row["final"]),
            "greedy median": lambda row: number(row["greedy_median"]),
            "finish": lambda row: (
                "-"
                if self._continuing or math.isnan(row["greedy_finishes"])
                else f"{row['greedy_finishes']:.0%}"
            ),
            "below optimum": lambda row: number(row["greedy_regret"]),
            "diverged": lambda row: str(row["diverged"]),
            "no score": lambda row: str(row["unscored"] or "-"),
            "steps/s": lambda row: _rate(row["steps_per_second"]),
        }
        cells = {heading: [show(row) for row in self] for heading, show in shown.items()}
        return {
            heading: column
            for heading, column in cells.items()
            if set(column) != {"-"} or heading == self._score_heading
        }

    def __repr__(self) -> str:
        cells = self.cells()
        columns = []
        for place, (heading, column) in enumerate(cells.items()):
            first, _, second = heading.rpartition(" ")
            lines = [first, second, "", *column]
            width = max(map(len, lines))
            lines[2] = "-" * width
            columns.append([line.rjust(width) if place else line.ljust(width) for line in lines])
        return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))
