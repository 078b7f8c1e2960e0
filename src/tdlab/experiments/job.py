"""One agent on one problem: all that determines its runs, apart from their numbers and their budget."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tdlab import checks
from tdlab.agents.agent import Agent
from tdlab.agents.learned import Learned
from tdlab.compiler.batch import Batch
from tdlab.engine.driver import Budget
from tdlab.engine.logs import Recorder
from tdlab.engine.loop import Run
from tdlab.experiments.recording import PER_STEP, SNAPSHOTS, StepRecorder, checked_names
from tdlab.experiments.running import carry_out, checked_seed, new_runs
from tdlab.problems.problem import Problem
from tdlab.progress import Progress
from tdlab.task import Task

DEFAULT_SNAPSHOTS = 100


@dataclass(frozen=True)
class Job:
    problem: Problem
    agent: Agent
    seed: int
    record: tuple[str, ...] = ()
    every: int | None = None

    @classmethod
    def checked(cls, problem: Problem, agent: Any, seed: Any, record: Any, every: Any) -> "Job":
        if not isinstance(agent, Agent):
            mend = f"call it, as in {agent.__name__}()" if isinstance(agent, type) else "try tdlab.Sarsa()"
            raise TypeError(f"agent must be an agent's settings, not {agent!r}: {mend}")
        every = None if every is None else checks.whole("every", every)
        return cls(problem, agent, checked_seed(seed), checked_names(record), every)

    def template(self) -> Run:
        task = Task(self.agent.adapt(self.problem))
        recorder = StepRecorder(task.problem) if set(self.record) & set(PER_STEP) else Recorder()
        return Run(task, self.agent.rule(task), recorder, 1 + abs(self.agent.initial))

    def start(self, runs: range, budget: Budget) -> Batch[Run]:
        """These runs, before their first step."""
        return new_runs(self.template(), self.problem, runs, self.seed, budget, self.every)

    def learned(self, runs: Batch[Run]) -> Learned:
        return self.agent.learned(self.problem, runs.all.agent.weights())

    def snapshot_points(self, budget: Budget, after: int = 0) -> list[int]:
        """When histories are taken, in the budget's unit."""
        if not set(self.record) & set(SNAPSHOTS):
            return []
        every = self.every or -(-budget.amount // DEFAULT_SNAPSHOTS)
        return [*range((after // every + 1) * every, budget.amount, every), budget.amount]

    def advance(
        self, runs: Batch[Run], budget: Budget, workers: int, progress: Progress, after: int = 0
    ) -> dict[str, np.ndarray]:
        """Take the runs, which have used `after` of the budget, to its end. Return the snapshots on the way."""
        measures = {
            name: SNAPSHOTS[name](self.problem, self.agent) for name in self.record if name in SNAPSHOTS
        }
        points = self.snapshot_points(budget, after)

        def take(part: Batch[Run]) -> dict[str, np.ndarray]:
            learned = self.learned(part) if measures else None
            with np.errstate(all="ignore"):
                taken = {name: measure(learned, part.runs, self.seed) for name, measure in measures.items()}  # type: ignore[arg-type]
            for values in taken.values():
                values[part.all.diverged] = np.nan
            return taken

        if measures:
            size = sum(values.nbytes for values in take(runs.part(0, 1)).values()) * len(points) * len(runs)
            checks.fits_in_memory(
                f"{len(points):,} snapshots of {', '.join(measures)}", 2 * size, "raise every="
            )
        stops = [Budget(point, budget.unit) for point in points or [budget.amount]]
        parts = carry_out(runs, self.problem, self.seed, stops, workers, progress, take)
        return {
            name: np.concatenate([np.stack([taken.pop(name) for taken in part], axis=1) for part in parts])
            for name in measures
        }
