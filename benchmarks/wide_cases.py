"""What the cases of wide.py share. A side of a case takes a size, prepares its input, and returns the job to time."""

import copy
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import tdlab
from tdlab import QLearning, Sarsa

M = 10**6


class Case(NamedTuple):
    name: str
    size: int | None  # Without one, the sides take no argument, and nothing is warmed up.
    ours: Callable
    baseline: str
    theirs: Callable


def call(function, make=lambda size: (size,)):
    """The side that calls `function` on the arguments that `make` prepares."""
    return lambda size: functools.partial(function, *make(size))


def at(size, side):
    return lambda *_: side(size)


@functools.lru_cache(1)
def random_model(S, A, outcomes, ends):
    rng = np.random.default_rng(0)
    successors, rewards = rng.integers(S, size=(S, A, outcomes), dtype=np.int32), rng.random((S, A))
    states, actions, _ = np.ogrid[:S, :A, :1]
    columns = states, actions, successors, 1 / outcomes, rewards[..., None], ends
    return (
        tdlab.MDP.from_outcomes(*columns, states=range(S), actions=range(A), gamma=0.9),
        successors,
        rewards,
    )


def learn(runs, **options):
    return tdlab.train("cliff", Sarsa(alpha=0.5), episodes=200, runs=runs, **options)


def pair(runs):
    return tdlab.compare("cliff", [Sarsa(alpha=0.5), QLearning(alpha=0.5)], episodes=200, runs=runs)


def on(make, function):
    """The side that calls `function` on what `make` made, without what an earlier call has cached in it."""

    def afresh(made):
        fresh = copy.copy(made)
        if isinstance(made, tdlab.Study):
            fresh.results, fresh.fresh = list(map(copy.copy, made.results)), {}
        return function(fresh)

    return call(afresh, lambda size: [made(make, size)])


@functools.lru_cache(6)
def made(make, size):
    return make(size)
