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
    return _compiled(loop) if worthwhile else loop


def improve(
    model: tuple[Array, ...],
    gamma: float,
    values: Array,
    q: Array,
    best: Array,
    choices: Array,
    begin: int,
    end: int,
) -> None:
    """Find each row's q and each state's best row, in place if `best` is `values`."""
    first, pointers, successors, probabilities, rewards = model
    for s in range(np.uint64(begin), np.uint64(end)):
        top, choice = -np.inf, first[s]
        for row in range(first[s], first[s + 1]):
            expected = 0.0
            for i in range(pointers[row], pointers[row + 1]):
                expected += probabilities[i] * values[successors[i]]
            q[row] = value = rewards[row] + gamma * expected
            choice = row if value > top else choice
            top = max(top, value)
        best[s], choices[s] = top, choice


def challenge(
    model: tuple[Array, ...],
    gamma: float,
    values: Array,
    rise: float,
    backup: tuple[Array, Array, Array],
    room: Array,
    begin: int,
    end: int,
) -> None:
    """Replace the held choices by better rows, reading only those that could win if their q rose by `rise`.

    `backup` holds an older bound on each q, the present q of each state's choice, and the choices.
    """
    first, pointers, successors, probabilities, rewards = model
    q, best, choices = backup
    # Listing the challengers first, without a branch, lets the processor fetch many of them at once.
    listed = np.uint64(0)
    for s in range(np.uint64(begin), np.uint64(end)):
        bar, held = best[s], choices[s]
        for row in range(first[s], first[s + 1]):
            q[row] = bound = q[row] + rise
            room[listed, 0], room[listed, 1] = s, row
            listed += np.uint64((bound > bar) & (row != held))
        q[held] = bar
    for k in range(listed):
        row = room[k, 1]
        expected = 0.0
        for i in range(pointers[row], pointers[row + 1]):
            expected += probabilities[i] * values[successors[i]]
        q[row] = rewards[row] + gamma * expected
    for k in range(listed):
        state, row = room[k, 0], room[k, 1]
        choices[state] = row if q[row] > best[state] else choices[state]
        best[state] = max(best[state], q[row])


def copy_rows(
    model: tuple[Array, ...], choices: Array, held: Array, chain: tuple[Array, ...], begin: int, end: int
) -> None:
    """Bring each state's slot in `chain` from the row that it `held` to its choice, padded with zeros."""
    _, pointers, successors, probabilities, rewards = model
    _, slots, chain_successors, chain_probabilities, chain_rewards = chain
    for s in range(np.uint64(begin), np.uint64(end)):
        row = choices[s]
        if row != held[s]:
            held[s], chain_rewards[s] = row, rewards[row]
            place = np.uint64(slots[s])
            for i in range(pointers[row], pointers[row + 1]):
                chain_successors[place], chain_probabilities[place] = successors[i], probabilities[i]
                place += np.uint64(1)
            for i in range(place, np.uint64(slots[s + np.uint64(1)])):
                chain_probabilities[i] = 0.0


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
