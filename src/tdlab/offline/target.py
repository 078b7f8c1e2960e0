"""The policy to evaluate, as probabilities over the log's states and actions."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdlab.offline.log import Log
from tdlab.policy import Policy, policy_table
from tdlab.problems.problem import Problem
from tdlab.problems.spaces import Finite, as_label
from tdlab.tables.header import Columns
from tdlab.tables.read import read_table

POLICY_COLUMNS = Columns(("state", "action"), ("probability",), vectors=("state",))


def target_table(policy: Any, log: Log) -> NDArray[np.float64]:
    """π(a | s) for each state, or point, that the log acts in or passes through; zeros elsewhere."""
    S, A = log.shape
    needed = log.counts.any(axis=1)
    labels: Any
    if isinstance(log.states, Finite):
        labels = [log.states.labels[s] for s in np.flatnonzero(needed)]
    else:
        assert log.points is not None
        needed[:] = True
        labels = range(S)

    if isinstance(policy, os.PathLike) or (isinstance(policy, str) and policy != "random"):
        policy = _read_policy(policy)
    if isinstance(policy, Policy):
        policy = _by_label(policy)
    if isinstance(policy, Mapping):  # It may know of more states than the log does.
        known = {as_label(state): choice for state, choice in policy.items()}
        policy = {state: _possible(known[state]) for state in labels if state in known}
    elif callable(policy):
        policy = policy if log.points is None else _at_points(policy, log.points)
    elif not isinstance(policy, str):
        if np.shape(policy)[:1] != (S,):
            raise ValueError(f"policy must have an entry for each of the log's {S:,} states; see states=")
        policy = np.asarray(policy)[needed]
    problem = Problem(log.table.name, Finite(labels), log.actions, 1.0, None)  # type: ignore[arg-type]
    table = np.zeros((S, A))
    table[needed] = policy_table(policy, problem)
    return table


def _at_points(policy: Any, points: NDArray[np.float64]) -> Any:
    return lambda place: policy(points[place] if points.shape[1] > 1 else points[place, 0])


def _possible(choice: Any) -> Any:
    return {action: p for action, p in choice.items() if p != 0} if isinstance(choice, Mapping) else choice


def _by_label(policy: Policy) -> Any:
    if not isinstance(actions := policy.actions, Finite):
        raise ValueError("policy must choose among finitely many actions")
    return lambda state: _possible(dict(zip(actions.labels, policy.probabilities(state), strict=True)))


def _read_policy(path: str | os.PathLike[str]) -> dict[Any, dict[Any, float]]:
    table = read_table(path, POLICY_COLUMNS)
    (states, (s,)), (actions, (a,)) = table.labels("state"), table.labels("action")
    table.refuse(s < 0, "state", "given in every row")
    chances = table.numbers("probability", unless=a < 0) if "probability" in table else np.ones(len(table))
    policy: dict[Any, dict[Any, float]] = {}
    for row in np.flatnonzero(a >= 0):
        choice = policy.setdefault(states[s[row]], {})
        choice[actions[a[row]]] = choice.get(actions[a[row]], 0.0) + chances[row]
    return policy
