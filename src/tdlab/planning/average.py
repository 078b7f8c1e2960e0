"""The average reward per step, and differential values."""

import dataclasses
from typing import NamedTuple

import numpy as np

from tdlab.planning import auto, policies
from tdlab.planning.bounds import advantages
from tdlab.planning.chains import LongRun
from tdlab.planning.dynamics import EPS, Dynamics, Indices, Mask, Values, largest
from tdlab.planning.graphs import Graph
from tdlab.planning.watch import Watch


class Rate(NamedTuple):
    gains: Values  # The reward per step from each state.
    values: Values
    choices: Indices
    run: LongRun


def rate_of(dynamics: Dynamics, choices: Indices) -> Rate:
    run = LongRun(dynamics.keeping(choices))
    gains = run.average(run.chain.rewards)
    return Rate(gains, run.differential(gains), choices, run)


def best_rate(dynamics: Dynamics, watch: Watch) -> Rate:
    """Howard's policy iteration for any finite model (Puterman, section 9.2). `dynamics` is undiscounted."""
    choices, seen = _warm_start(dynamics, watch), set()
    while (key := hash(choices.tobytes())) not in seen:
        seen.add(key)
        rate = rate_of(dynamics, choices)
        # First head for a class that earns more. Only among rows that tie on that do the values decide.
        margin = 1e-11 * largest(rate.gains)
        heading = dynamics.greedy(dynamics.matrix @ rate.gains)
        better = heading.values > heading.q[choices] + margin
        if not better.any():
            ties = heading.q >= heading.values.repeat(dynamics.counts) - margin
            heading = dynamics.greedy(np.where(ties, dynamics.q(rate.values), -np.inf))
            margin = 4 * policies.noise(dynamics, abs(rate.values) + abs(rate.gains))
            better = heading.values > heading.q[choices] + margin
        watch.tick(float((heading.values - heading.q[choices]).max()), margin)
        choices = np.where(better, heading.choices, choices)
    return rate


def _warm_start(dynamics: Dynamics, watch: Watch) -> Indices:
    """The best policy under a slight discount is nearly right, and its equations are never singular."""
    discounted = dataclasses.replace(dynamics, gamma=1 - 1e-6)
    return discounted.backup(auto.optimise(discounted, 1e-6 * largest(dynamics.rewards), watch)).choices


def bound(dynamics: Dynamics, rate: Rate, gain: float) -> float:
    """How far `gain` is from the best of any policy, and the gain and values from those of the chosen one.

    For any v, every gain of a policy lies between the least and the greatest of its advantages (Odoni).
    An error ε in the equations moves the values by at most 2ε for each step to an anchor.
    """
    gaps, errors = advantages(dynamics, rate.values)
    gaps[dynamics.terminal.repeat(dynamics.counts)] = gain  # Walls, which nothing enters.
    off = float((abs(gaps - gain) + errors)[rate.choices].max()) + EPS * abs(gain)
    gain_error = max(off, float((gaps + errors).max()) - gain + EPS * abs(gain))
    run = rate.run
    steps = 1.01 * np.where(run.anchors, 0.0, run.steps)
    timed = run.chain.paying(np.ones(dynamics.size))
    if np.add(*advantages(timed, steps))[~run.anchors].max(initial=0) > 0:
        return np.inf
    # The values should average zero. That average is a gain too, with the values as rewards.
    valued = run.chain.paying(rate.values)
    drift, drift_errors = advantages(valued, np.where(run.anchors, 0.0, run.until_anchor(rate.values)))
    offset = float((abs(drift) + drift_errors)[run.classes >= 0].max())
    return max(gain_error, 4 * off * float(steps.max()) + offset)


def best_loop(dynamics: Dynamics, states: Mask, watch: Watch) -> tuple[int, bool] | None:
    """A paying row on an endless loop among `states` that does not lose, and whether that loop gains."""
    graph = Graph(dynamics)
    _, within = graph.end_components(states[graph.owner])
    if not (dynamics.rewards[within] > 0).any():
        return None
    # A state on no loop keeps its rows, unpaid. They cannot lead back to it from a loop.
    rows = np.flatnonzero(
        within | (np.bincount(graph.owner[within], minlength=dynamics.size) == 0)[graph.owner]
    )
    loops = dynamics.paying(np.where(within, dynamics.rewards, 0.0)).keeping(rows)
    rate = best_rate(loops, watch)
    signs = np.where((rate.run.classes >= 0) & (rate.run.chain.rewards > 0), rate.run.signs(), -1)
    return (rows[rate.choices[signs.argmax()]], signs.max() > 0) if signs.max() >= 0 else None
