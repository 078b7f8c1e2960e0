"""What training returns."""

import functools
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from tdlab.agents.learned import Policies
from tdlab.compiler.batch import Batch
from tdlab.engine.driver import Budget
from tdlab.engine.loop import Run
from tdlab.engine.threads import worker_count
from tdlab.experiments.job import Job
from tdlab.experiments.recording import PER_STEP
from tdlab.experiments.running import Curves
from tdlab.experiments.scores import Scores, policy_scores
from tdlab.problems.spaces import Finite

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Result(Curves):
    """The runs of one agent on one problem.

    Attributes:
        returns: (runs, episodes), undiscounted. Episodes that a run did not reach are NaN.
        lengths: (runs, episodes), likewise.
        truncated: (runs, episodes): whether a time limit ended the episode. `cut` is their number.
        steps: Environment steps over all runs.
        diverged: (runs,). A run stops when its values run away, and summaries count it and leave it out.
        history: What `record=` asked for, by name, each with a first axis of runs.
        history_at: The episodes or steps after which the snapshots in `history` were taken.
        seconds: The time spent learning, without compilation.
    """

    def __init__(
        self,
        job: Job,
        runs: Batch[Run],
        budget: Budget,
        snapshots: dict[str, np.ndarray],
        history_at: list[int],
        seconds: float,
    ) -> None:
        super().__init__(runs, budget)
        self.job, self.problem, self.agent, self.seed = job, job.problem, job.agent, job.seed
        self.seconds, self.history_at = seconds, np.array(history_at, int)
        self.history = snapshots | {name: self._step_history(name) for name in job.record if name in PER_STEP}
        with np.errstate(all="ignore"):
            self.learned = job.learned(runs)
        self.diverged: np.ndarray = np.array(runs.all.diverged)
        limit = runs.all.divergence_limit()
        for weights in self.learned.weights.values():
            self.diverged |= ~((weights.max(axis=(1, 2)) < limit) & (weights.min(axis=(1, 2)) > -limit))

    def _step_history(self, name: str) -> np.ndarray:
        log = self._runs.all.recorder.log  # type: ignore[attr-defined]
        column = getattr(log, name)
        for run, count in enumerate(log.count):
            column[run, count:] = -1 if column.dtype.kind == "i" else np.nan
        return column

    @property
    def runs(self) -> int:
        return len(self.diverged)

    @property
    def compiled(self) -> bool:
        """Whether the problem ran as compiled code. If not, its Python environment was stepped."""
        return not self.problem.stepped

    @property
    def states(self) -> Any:
        """The states of a finite problem, in the order of the tables."""
        if not isinstance(self.problem.observations, Finite):
            raise ValueError(f"{self.problem.name} has continuous states, which cannot be listed")
        return self.problem.observations.labels

    @property
    def weights(self) -> np.ndarray:
        """(runs, features, outputs): the weights of the action values or, without those, of the state values."""
        return next(iter(self.learned.weights.values()))

    def q(self, state: Any) -> np.ndarray:
        """(runs, actions): the learned action values of a state."""
        return self.learned.q(self.learned.internal(state))[:, 0]

    def v(self, state: Any) -> np.ndarray:
        """(runs,): the learned value of a state. For an agent that learns only action values, the greatest."""
        return self.learned.v(self.learned.internal(state))[:, 0]

    @functools.cached_property
    def q_table(self) -> np.ndarray:
        """(runs, states, actions). Unavailable actions have the value −inf."""
        return self.learned.q()

    @functools.cached_property
    def v_table(self) -> np.ndarray:
        """(runs, states)"""
        return self.learned.v()

    @functools.cached_property
    def policies(self) -> Policies:
        """Each run's greedy policy: `policy(observation)` is an action."""
        return Policies(self.learned, self.diverged)

    @functools.cached_property
    def greedy(self) -> Scores:
        """How each run's policy does when it is frozen and does not explore."""
        self.policies  # noqa: B018  Refuses an agent that learns none.
        return policy_scores(self.learned, self._runs.runs, self.seed, self.diverged, worker_count(None))

    def plot(self, ax: "Axes | None" = None, **options: Any) -> "Axes":
        """The learning curve, with a 95% confidence band."""
        from tdlab.plots.curves import plot_curves

        return plot_curves([self], ax=ax, **options)

    def warn(self) -> None:
        self.warn_of_cuts(self.problem)
        if count := int(self.diverged.sum()):
            warnings.warn(
                f"{count} of {self.runs} runs of {self.agent} diverged (see result.diverged): lower alpha",
                RuntimeWarning,
                stacklevel=3,
            )

    def __repr__(self) -> str:
        notes = ["compiled" if self.compiled else "stepped"]
        notes += [f"{self.cut:,} episodes cut"] * (self.cut > 0)
        notes += [f"{self.diverged.sum()} diverged"] * bool(self.diverged.any())
        size = f"{self.runs:,} runs of {self.budget.amount:,} {self.budget.unit}"
        return f"<{self.agent} on {self.problem.name}: {size}, {', '.join(notes)}>"
