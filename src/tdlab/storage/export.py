"""Curves and policies as tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tdlab import checks
from tdlab.policy import StepPolicy
from tdlab.problems.spaces import Finite
from tdlab.storage.archive import PathLike
from tdlab.storage.policies import action_chances
from tdlab.tables.write import write_csv

Columns = dict[str, Any]


def curve_columns(result: Any, by: str | None = None) -> Columns:
    """A row for each run and episode, or each run and bin of steps. By default, bins only on a continuing problem."""
    first_run = result.outcome.runs.start
    if by is None:
        by = "step" if result.problem.time_limit is None else "episode"
    if checks.one_of("by", by, ["episode", "step"]) == "step":
        if result.budget.unit != "steps":
            raise ValueError(
                'by="step" needs a budget of steps=: the rows by="episode" have a column of steps'
            )
        rewards = result.rewards
        run, place = np.nonzero(~np.isnan(rewards))
        return {"run": run + first_run, "step": result.bin_ends[place], "reward": rewards[run, place]}
    reached = ~np.isnan(result.lengths)
    run, place = np.nonzero(reached)
    return {
        "run": run + first_run,
        "episode": place + 1,
        "return": result.returns[reached],
        "length": result.lengths[reached].astype(np.int64),
        "step": result.lengths.cumsum(axis=1)[reached].astype(np.int64),
        "truncated": result.truncated[reached],
    }


def _labelled_columns(results: Sequence[Any], labels: Sequence[str]) -> Columns:
    parts = [curve_columns(result) for result in results]
    agents = np.repeat(np.array(labels, object), [len(part["run"]) for part in parts])
    return {"agent": agents} | {
        name: np.concatenate([part.pop(name) for part in parts]) for name in [*parts[0]]
    }


def data_frame(columns: Columns) -> Any:
    try:
        import pandas
    except ImportError:
        raise ImportError("to_pandas needs pandas: pip install pandas") from None
    return pandas.DataFrame(columns)


def curves_to_csv(results: Sequence[Any], labels: Sequence[str], path: PathLike) -> None:
    write_csv(path, _labelled_columns(results, labels))


def curves_to_pandas(results: Sequence[Any], labels: Sequence[str]) -> Any:
    return data_frame(_labelled_columns(results, labels))


def policy_columns(policy: Any) -> Columns:
    """A row for each state. A stochastic policy has one for each action that it may take, with its probability."""
    states, actions = policy.observations, policy.actions
    if not (isinstance(states, Finite) and isinstance(actions, Finite)):
        raise ValueError("a lookup table needs finite states and actions: keep this policy with policy.save")
    before: Columns = {}
    after: Columns = {}
    if isinstance(policy, StepPolicy):
        before["step"], state = np.divmod(np.arange(policy.choices.size), len(states))
        action = policy.choices.ravel()
    else:
        table = action_chances(policy)
        if hasattr(policy, "learned") and policy.learned.problem.shows_masks:
            policy.learned.require_masks(None, "keep this policy with policy.save")
            table = table * (policy.learned.weights["allowed"][0] > 0).any(axis=1, keepdims=True)
        # One more action, which is no action, stands where a policy has had no data, or has seen no mask.
        table = np.column_stack([table, np.where(table.any(axis=1), 0, np.nan)])
        state, action = np.nonzero(table)
        if len(state) > len(states):
            after["probability"] = table[state, action]
    state_labels, action_labels = list(states.labels), [*actions.labels, None]
    labelled = {
        "state": map(state_labels.__getitem__, state.tolist()),
        "action": map(action_labels.__getitem__, action.tolist()),
    }
    return before | labelled | after


def policy_to_csv(policy: Any, path: PathLike) -> None:
    write_csv(path, policy_columns(policy))
