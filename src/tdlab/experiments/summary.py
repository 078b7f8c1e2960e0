"""A study's tidy table, and how it reads as text."""

import math
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tdlab import checks
from tdlab.experiments.result import Result
from tdlab.experiments.scores import rewards_only_speed
from tdlab.experiments.statistics import interval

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


def _of_known(reduce: Callable[[np.ndarray], Any], values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(reduce(known)) if len(known) else math.nan


def summarise(result: Result, score: str, statistic: str, bootstrap: bool) -> dict[str, Any]:
    scores = run_scores(result, score)
    estimate, low, high = map(float, interval(scores[~np.isnan(scores)], statistic, bootstrap))

    def of_greedy(reduce: Callable[[np.ndarray], Any], name: str) -> float:
        return (
            _of_known(reduce, getattr(result.greedy, name)[result.finished])
            if result.has_policy
            else math.nan
        )

    final = run_scores(result, "final")
    if score == "length":
        final = np.where(np.isnan(scores), np.nan, result.online["final_length"])
    elif score == "value_error":
        errors = result.history[score]
        final = np.where(np.isnan(scores), np.nan, errors[:, errors.shape[1] * 9 // 10 :].mean(axis=1))
    return {
        "runs": result.runs,
        "diverged": int(result.diverged.sum()),
        "unscored": int(np.count_nonzero(np.isnan(scores) & ~result.diverged)),
        "score": estimate,
        "low": low,
        "high": high,
        "final": _of_known(np.mean, final),
        "greedy_median": of_greedy(np.median, "returns"),
        "greedy_finishes": of_greedy(np.mean, "finishes"),
        "greedy_regret": of_greedy(np.median, "regrets"),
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
