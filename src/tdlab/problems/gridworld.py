"""The dynamics that all grid worlds share."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from tdlab.problems.grid import Cell, Grid
from tdlab.problems.mdp import MDP


def gridworld(
    grid: Grid,
    *,
    name: str,
    gamma: float,
    step: float = -1.0,
    rewards: Mapping[Cell, float] | None = None,
    bump: float | None = None,
    slip: float = 0.0,
    wind: Sequence[int] | None = None,
    cliffs: Iterable[Cell] = (),
    jumps: Mapping[Cell, tuple[Cell, float]] | None = None,
    actions: Sequence[object] | None = None,
) -> MDP:
    """The model of moving about `grid`. Its goals end the episode, and so do its pits, but for `cliffs`.

    A move pays `step`, or `rewards[cell]` if it enters that cell, or `bump` if it is blocked. With
    probability `slip` it goes sideways, each side alike. `wind[column]` adds that many rows upwards.
    A cliff sends the agent to a start. Any action in a cell of `jumps` leads to its (cell, reward).
    """
    size, count = grid.height * grid.width, len(grid.moves)

    def states_of(cells: Iterable[Cell]) -> NDArray[np.int64]:
        return np.array([row * grid.width + column for row, column in cells], np.int64)

    terminal = np.zeros(size, bool)
    terminal[states_of(grid.walls | grid.goals | grid.pits)] = True
    starts = np.sort(states_of(grid.starts)) if grid.starts else np.flatnonzero(~terminal)
    pay = np.full(size, float(step))
    pay[states_of(rewards or {})] = list((rewards or {}).values())

    # The axes are state, action, and way: as intended, to the left, to the right.
    ways = np.array([[(down, right), (-right, down), (right, -down)] for down, right in grid.moves])
    chances = np.array([1 - slip, slip / 2, slip / 2])
    ways, chances = ways[:, chances > 0], chances[chances > 0]
    here = np.flatnonzero(~terminal)[:, None, None]
    row, column = np.divmod(here, grid.width)
    lift = 0 if wind is None else np.asarray(wind)[column]
    row = np.clip(row + ways[..., 0] - lift, 0, grid.height - 1)
    there = row * grid.width + np.clip(column + ways[..., 1], 0, grid.width - 1)
    there = np.where(np.isin(there, states_of(grid.walls)), here, there)
    reward = np.where(there == here, step if bump is None else bump, pay[there])
    for origin, (target, prize) in (jumps or {}).items():
        jumping = here.ravel() == states_of([origin])
        there[jumping], reward[jumping] = states_of([target]), prize

    outcomes = np.broadcast_arrays(here, np.arange(count)[:, None], there, chances, reward)
    fell = np.isin(there, states_of(cliffs)).ravel()
    s, a, s_next, p, r = (np.repeat(x.ravel(), np.where(fell, len(starts), 1)) for x in outcomes)
    fell = np.repeat(fell, np.where(fell, len(starts), 1))
    s_next[fell] = np.resize(starts, fell.sum())
    p[fell] /= len(starts)
    return MDP.from_outcomes(
        s,
        a,
        s_next,
        p,
        r,
        states=range(size),
        actions=actions or range(count),
        gamma=gamma,
        terminal=terminal,
        start=np.bincount(starts, minlength=size) / len(starts),
        grid=grid,
        name=name,
    )
