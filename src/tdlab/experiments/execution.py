"""Carrying out the jobs of a study."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tdlab.engine.driver import Budget
from tdlab.engine.threads import worker_count
from tdlab.experiments.job import Job
from tdlab.experiments.result import Result
from tdlab.experiments.train import run_job


@dataclass(frozen=True)
class Execution:
    """Where and how work is done. None of it changes a result."""

    workers: int | None = None
    executor: Any = None
    checkpoint: Any = None
    keep: str = "all"
    progress: bool = True

    def run(self, jobs: Sequence[Job], runs: range, budget: Budget) -> list[Result]:
        return [run_job(job, runs, budget, worker_count(self.workers), self.progress) for job in jobs]
