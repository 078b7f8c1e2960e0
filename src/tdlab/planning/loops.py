"""The loops that NumPy cannot express. Small models run them as they are, and large ones compiled.

States own rows `first[s]` to `first[s + 1]`, and rows own entries `pointers[row]` to `pointers[row + 1]`.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Loop = TypeVar("Loop", bound=Callable[..., Any])


@functools.cache
def _compiled(loop: Loop) -> Loop:
    from tdlab.compiler.functions import kernel

    return kernel(loop)


def compiled(loop: Loop, worthwhile: bool = True) -> Loop:
    return _compiled(loop) if worthwhile else loop  # type: ignore[return-value]


def improve(
    model: tuple[Array, ...],
    gamma: float,
    values: Array,
    rise: float,
    q: Array,
    best: Array,
    choices: Array,
    begin: int,
    end: int,
) -> None:
    """Find each state's best row. A row that cannot win, even if its old q rose by `rise`, is passed over."""
    first, pointers, successors, probabilities, rewards = model
    for s in range(np.uint64(begin), np.uint64(end)):
        choice = choices[s]
        bar = -np.inf
        if rise < np.inf:
            expected = 0.0
            for i in range(pointers[choice], pointers[choice + 1]):
                expected += probabilities[i] * values[successors[i]]
            bar = rewards[choice] + gamma * expected
            q[choice] = -np.inf
        held = choice
        for row in range(first[s], first[s + 1]):
            if q[row] + rise < bar:
                q[row] += rise
                continue
            expected = 0.0
            for i in range(pointers[row], pointers[row + 1]):
                expected += probabilities[i] * values[successors[i]]
            q[row] = value = rewards[row] + gamma * expected
            choice = row if value > bar else choice
            bar = max(bar, value)
        if q[held] == -np.inf:
            q[held] = bar
        best[s], choices[s] = bar, choice


def follow(
    model: tuple[Array, ...], gamma: float, values: Array, choices: Array, new: Array, begin: int, end: int
) -> None:
    """One sweep of policy evaluation, which is in place if `new` is `values`."""
    _, pointers, successors, probabilities, rewards = model
    for s in range(np.uint64(begin), np.uint64(end)):
        row = choices[s]
        expected = 0.0
        for i in range(pointers[row], pointers[row + 1]):
            expected += probabilities[i] * values[successors[i]]
        new[s] = rewards[row] + gamma * expected


def sweep(model: tuple[Array, ...], gamma: float, values: Array, choices: Array, backward: bool) -> float:
    """One sweep of value iteration in place. Returns the largest change."""
    first, pointers, successors, probabilities, rewards = model
    change = 0.0
    for place in range(len(values)):
        s = np.uint32(len(values) - 1 - place if backward else place)
        best, choice = -np.inf, first[s]
        for row in range(first[s], first[s + 1]):
            expected = 0.0
            for i in range(pointers[row], pointers[row + 1]):
                expected += probabilities[i] * values[successors[i]]
            value = rewards[row] + gamma * expected
            choice = row if value > best else choice
            best = max(best, value)
        change = max(change, abs(best - values[s]))
        values[s], choices[s] = best, choice
    return change


def renumber(
    model: tuple[Array, ...], gamma: float, order: Array, place: Array, new: tuple[Array, ...]
) -> None:
    """Write an undiscounted model with the same values, its states in `order`, and self-loops solved out."""
    first, pointers, successors, probabilities, rewards = model
    new_first, new_pointers, new_successors, new_probabilities, new_rewards = new
    rows = entries = 0
    for k in range(len(order)):
        s = order[k]
        for row in range(first[s], first[s + 1]):
            leave = 1.0
            for i in range(pointers[row], pointers[row + 1]):
                leave -= gamma * probabilities[i] if successors[i] == s else 0.0
            solvable = leave > 1e-9
            scale = 1 / leave if solvable else 1.0
            for i in range(pointers[row], pointers[row + 1]):
                if successors[i] != s or not solvable:
                    new_successors[entries] = place[successors[i]]
                    new_probabilities[entries] = gamma * probabilities[i] * scale
                    entries += 1
            new_rewards[rows] = rewards[row] * scale
            rows += 1
            new_pointers[rows] = entries
        new_first[k + 1] = rows


def transpose(pointers: Array, successors: Array, starts: Array, rows: Array) -> None:
    """List the rows that lead to each state. `starts` holds two zeros more than there are states."""
    for i in range(len(successors)):
        starts[successors[i] + 2] += 1
    for s in range(2, len(starts)):
        starts[s] += starts[s - 1]
    for row in range(len(pointers) - 1):
        for i in range(pointers[row], pointers[row + 1]):
            rows[starts[successors[i] + 1]] = row
            starts[successors[i] + 1] += 1


def spread(
    starts: Array,
    rows: Array,
    owner: Array,
    unhit: Array,
    need: Array,
    distance: Array,
    order: Array,
    found: int,
) -> int:
    """Search backward from `order[:found]`. A state is found once `need` of its rows lead to found states."""
    done = 0
    while done < found:
        target = order[done]
        done += 1
        for i in range(starts[target], starts[target + 1]):
            row = rows[i]
            if unhit[row]:
                unhit[row] = False
                s = owner[row]
                need[s] -= 1
                if need[s] == 0 and distance[s] < 0:
                    distance[s], order[found] = distance[target] + 1, s
                    found += 1
    return found
