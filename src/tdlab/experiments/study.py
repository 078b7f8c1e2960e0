"""What `compare` returns: several agents' results on common seeds, and what can be concluded from them."""

import functools
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab.experiments.differences import Difference, differences
from tdlab.experiments.execution import Execution
from tdlab.experiments.naming import families, varied
from tdlab.experiments.result import Result
from tdlab.experiments.scores import optimal_return, random_return, rewards_only_speed
from tdlab.experiments.summary import (
    LOWER_IS_BETTER,
    Table,
    counted,
    default_score,
    number,
    run_scores,
    score_name,
    score_together,
    summarise,
)
from tdlab.settings import shown

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FEW = 8  # Up to this many settings are all plotted. Of more, only each agent's best are.
MOST_SHOWN = 50  # A notebook shows the table of up to this many settings.
FRESH_RUNS_START = 2**40  # Runs from here on are never used to choose a setting.
# A best value at one of these limits cannot be improved on by widening the range.
NATURAL_LIMITS = {"epsilon": (0, 1), "lam": (0, 1), "n": (1,), "planning_steps": (0,)}


@dataclass(frozen=True)
class Best:
    """The best setting of one class of agent."""

    label: str
    agent: Any
    result: Result  # On fresh seeds, so that having been chosen does not flatter it.
    edges: tuple[str, ...]  # Settings whose best value is the least or the greatest that was tried.


class Study:
    """Methods that take `score=` judge a run by its "mean" online return (the default), its "final" one over the
    last tenth, its frozen policy's return ("greedy"), its episodes' mean "length" (the default where only the
    discount tells policies apart), or its mean "value_error" (the default for prediction)."""

    def __init__(
        self, results: Sequence[Result], labels: Sequence[str], execution: Execution, command: str
    ) -> None:
        self.results, self.labels = list(results), list(labels)
        self.execution, self.command = execution, command
        self.fresh: dict[int, Result] = {}
        self.problem, self.budget = results[0].problem, results[0].budget

    @functools.cached_property
    def optimal_return(self) -> float | None:
        """The best expected return within the time limit, where a small model exists."""
        return optimal_return(self.problem)

    @functools.cached_property
    def random_return(self) -> float:
        return random_return(self.problem)

    @functools.cached_property
    def families(self) -> dict[str, list[int]]:
        """The places in `results` of each class of agent."""
        return families([result.agent for result in self.results])

    @functools.cached_property
    def swept(self) -> dict[str, dict[str, list[Any]]]:
        """For each class of agent, the settings that vary, with their value in each of its results."""
        return {
            name: varied([self.results[p].agent for p in places]) for name, places in self.families.items()
        }

    @property
    def is_sweep(self) -> bool:
        return len(self.results) > 2 and any(self.swept.values())

    def table(self, score: str | None = None, statistic: str = "mean", bootstrap: bool = False) -> Table:
        """A row for each setting. `statistic` over runs is "mean", "median" or "iqm" (the interquartile mean)."""
        return self._table(dict(enumerate(self.results)), score, statistic, bootstrap)

    def best_table(self, score: str | None = None, statistic: str = "mean", bootstrap: bool = False) -> Table:
        """A row for each agent's best setting, on fresh seeds."""
        return self._table(self._winners(score), score, statistic, bootstrap)

    def _table(self, results: dict[int, Result], score: str | None, statistic: str, bootstrap: bool) -> Table:
        score = score or default_score(self.results)
        names = dict.fromkeys(name for settings in self.swept.values() for name in settings)
        score_together(results.values())
        rows = []
        for place, result in results.items():
            settings = {name: _plain(_setting(result.agent, name)) for name in names}
            row = {"label": self.labels[place], "agent": type(result.agent).__name__, **settings}
            rows.append(row | summarise(result, score, statistic, bootstrap))
        heading = score_name(self.results[0], score) + ("" if statistic == "mean" else f" ({statistic})")
        return Table(rows, heading, self.problem.time_limit is None)

    def _winners(self, score: str | None) -> dict[int, Result]:
        score = score or default_score(self.results)
        if score == "greedy":
            score_together(self.results)

        def rank(place: int) -> tuple[int, float]:
            # The survivors of a setting that fails are no fair sample, so failing less comes first.
            scores = run_scores(self.results[place], score) * (-1 if score in LOWER_IS_BETTER else 1)
            known = scores[~np.isnan(scores)]
            return len(known), float(known.mean()) if len(known) else -math.inf

        places = [max(places, key=rank) for places in self.families.values()]
        if missing := [place for place in places if place not in self.fresh]:
            runs = range(FRESH_RUNS_START, FRESH_RUNS_START + self.results[0].runs)
            results = self.execution.run([self.results[place].job for place in missing], runs, self.budget)
            self.fresh |= dict(zip(missing, results, strict=True))
        return {place: self.fresh[place] for place in places}

    def best(self, score: str | None = None) -> dict[str, Best]:
        """The best setting of each class of agent, which is run again on fresh seeds."""
        found = {}
        for name, (place, result) in zip(self.families, self._winners(score).items(), strict=True):
            position = self.families[name].index(place)
            edges = [
                key for key, values in self.swept[name].items() if _is_edge(key, values[position], values)
            ]
            found[name] = Best(self.labels[place], result.agent, result, tuple(edges))
        return found

    def edge_notes(self, score: str | None = None) -> list[str]:
        return [
            f"The best {name} has {key}={shown(_setting(best.agent, key))}, at the edge of its range: try beyond it."
            for name, best in self.best(score).items()
            for key in best.edges
        ]

    def contenders(self, score: str | None = None) -> dict[str, Result]:
        """All results if they are few, and otherwise each agent's best on fresh seeds."""
        return self._labelled(score, len(self.results) > FEW)

    def _labelled(self, score: str | None, only_best: bool) -> dict[str, Result]:
        results = self._winners(score) if only_best else dict(enumerate(self.results))
        return {self.labels[place]: result for place, result in results.items()}

    @property
    def compares_best(self) -> bool:
        """Whether `differences` are between the agents' best settings, since all pairs would be too many."""
        return len(self.results) > (5 if self.is_sweep and len(self.families) > 1 else FEW)

    def differences(self, score: str | None = None) -> list[Difference]:
        """Between each two results or, in a sweep of more than five, each two agents' best on fresh seeds."""
        score = score or default_score(self.results)
        contenders, scores = self._labelled(score, self.compares_best), {}
        # After an interruption, agents may hold different runs, which are paired by their numbers.
        first = min(result.outcome.runs.start for result in contenders.values())
        stop = max(result.outcome.runs.stop for result in contenders.values())
        for label, result in contenders.items():
            absent = result.outcome.runs.start - first, stop - result.outcome.runs.stop
            scores[label] = np.pad(run_scores(result, score), absent, constant_values=np.nan)
        return differences(scores, score_name(self.results[0], score))

    def plot(self, kind: str = "curve", ax: "Axes | None" = None, **options: Any) -> "Axes":
        """Plot the "curve"s, the agents' "path"s on a grid, or the "sensitivity" to a swept setting."""
        from tdlab.plots.kinds import plot_study

        return plot_study(self, kind, ax, **options)

    def report(self, path: str | os.PathLike[str], score: str | None = None, statistic: str = "mean") -> None:
        """Write one self-contained HTML page."""
        from tdlab.plots.report import write_report

        write_report(self, path, score, statistic)

    def save(self, path: str | os.PathLike[str]) -> None:
        from tdlab.storage.files import save

        save(self, path)

    def to_csv(self, path: str | os.PathLike[str]) -> None:
        """Write the curves. `table().to_csv` writes the summary."""
        from tdlab.storage.export import curves_to_csv

        curves_to_csv(self.results, self.labels, path)

    def to_pandas(self) -> Any:
        """The curves. `table().to_pandas()` is the summary."""
        from tdlab.storage.export import curves_to_pandas

        return curves_to_pandas(self.results, self.labels)

    def heading(self) -> str:
        problem, first = self.problem, self.results[0]
        limit = f", at most {problem.time_limit:,} steps an episode" if problem.time_limit else ""
        how = "stepped in Python" if problem.stepped else "compiled"
        size = f"{counted(first.runs, 'runs')} of {counted(self.budget.amount, self.budget.unit)}"
        settings = problem.source[1] if isinstance(problem.source, tuple) else {}
        name = ", ".join([problem.name, *(f"{key}={shown(value):.40}" for key, value in settings.items())])
        return f"{name} ({how}, gamma {problem.gamma:g}{limit}): {size}"

    def notes(self) -> list[str]:
        """What a reader of the table needs to know."""
        score_together(self.results)
        quantity = "reward per step" if self.problem.time_limit is None else "return"
        baselines = {"optimal": self.optimal_return, "random": self.random_return}
        about = "about " * (self.optimal_return is None)  # Then the random policy was sampled.
        known = [
            f"{name} policy {about}{number(x)}"
            for name, x in baselines.items()
            if x is not None and not math.isnan(x)
        ]
        notes = [f"Expected {quantity}: {', '.join(known)}."] if known else []
        if rewards_only_speed(self.problem):
            notes.append("Here only the discount tells policies apart: shorter episodes are better.")
        if scored := next((result for result in self.results if result.has_policy), None):
            how = "exactly" if scored.greedy.exact else "by sampling"
            finish = " Finish: its episodes that end within the time limit." * bool(self.problem.time_limit)
            notes.append(f"Greedy: each run's final policy, frozen and evaluated {how}.{finish}")
        if self.problem.time_limit and not self.problem.max_episode_steps:
            greedy = [result.greedy for result in self.results if result.has_policy]
            if any(np.mean(scores.finishes < 0.5) >= 0.5 for scores in greedy):
                notes.append("Many greedy policies go in circles until the time limit: train for longer.")
        if unfinished := sum(int((~result.finished).sum()) for result in self.results):
            notes.append(f"Interrupted: {unfinished:,} runs did not finish, and have no score.")
        if cut := sum(result.cut for result in self.results):
            notes.append(f"The time limit cut {counted(cut, 'episodes')}.")
        if diverged := sum(int(result.diverged.sum()) for result in self.results):
            notes.append(
                f"{counted(diverged, 'runs')} diverged, which the other columns leave out: lower alpha."
            )
        return notes

    def __str__(self) -> str:
        return "\n\n".join([self.heading(), repr(self.table()), "\n".join(self.notes())]).strip()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self) if len(self.results) <= MOST_SHOWN else repr(self))

    def __repr__(self) -> str:
        return f"<study of {len(self.results):,} settings on {self.heading()}>"


def _setting(agent: Any, name: str) -> Any:
    return functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), agent)


def _plain(value: Any) -> Any:
    return value if isinstance(value, int | float | str | None) else shown(value)


def _is_edge(name: str, value: Any, values: list[Any]) -> bool:
    tried = [other for other in values if isinstance(other, Real) and not isinstance(other, bool)]
    is_extreme = len(set(tried)) > 1 and value in (min(tried), max(tried))
    return is_extreme and value not in NATURAL_LIMITS.get(name, ())
