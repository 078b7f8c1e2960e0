"""The policy to evaluate, as probabilities over the log's states and actions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdlab.offline.log import Log
from tdlab.policy import Policy, policy_table, read_policy_file
from tdlab.problems.problem import Problem
from tdlab.problems.spaces import Finite, as_label
from tdlab.tables.labels import with_own_labels


def target_table(policy: Any, log: Log, also: NDArray[np.bool_] | None = None) -> NDArray[np.float64]:
    """π(a | s) for each point, or for each finite state that the log acts in or `also` marks; elsewhere zeros."""
    if not isinstance(log.states, Finite):
        assert log.points is not None
        return target_at(policy, log.points, log.actions)
    needed = log.visited if also is None else log.visited | also
    labels = [log.states.labels[s] for s in np.flatnonzero(needed).tolist()]
    if (read := read_policy_file(policy)) is not policy:
        policy = with_own_labels(read, labels, log.actions.labels)
    if isinstance(policy, Policy):
        policy = _by_label(policy)
    elif isinstance(policy, Mapping):  # It may know of more states than the log does.
        known = {as_label(state): choice for state, choice in policy.items()}
        policy = {state: _possible(known[state]) for state in labels if state in known}
    elif isinstance(policy, list | tuple | np.ndarray):
        if len(policy) != len(needed):
            raise ValueError(
                f"policy must have an entry for each of the log's {len(needed):,} states: see states="
            )
        policy = [policy[s] for s in np.flatnonzero(needed)]
    table = np.zeros(log.shape)
    table[needed] = _tabulated(policy, labels, log.actions)
    return table


def target_at(policy: Any, points: NDArray[np.float64], actions: Finite) -> NDArray[np.float64]:
    """π(a | s) for each row of `points`."""
    if isinstance(policy, str) and policy == "random":
        return np.full((len(points), len(actions)), 1 / len(actions))
    if not callable(policy):
        raise TypeError(f"for continuous states, policy must be a function or 'random', not {policy!r:.60}")
    choose = _by_label(policy) if isinstance(policy, Policy) else policy
    states = points if points.shape[1] > 1 else points[:, 0].tolist()
    return _tabulated(lambda place: choose(states[place]), range(len(points)), actions)


def _tabulated(policy: Any, states: Sequence[Any], actions: Finite) -> NDArray[np.float64]:
    return policy_table(policy, Problem("the log", Finite(states), actions, 1.0, None))  # type: ignore[arg-type]


def _possible(choice: Any) -> Any:
    return {action: p for action, p in choice.items() if p != 0} if isinstance(choice, Mapping) else choice


def _by_label(policy: Policy) -> Any:
    if not isinstance(actions := policy.actions, Finite):
        raise ValueError("policy must choose among finitely many actions")
    return lambda state: _possible(dict(zip(actions.labels, policy.probabilities(state), strict=True)))
