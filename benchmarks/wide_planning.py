"""Planning, beside QuantEcon."""

import functools

import planning
import planning_models as models
from wide_cases import Case, M, call

import tdlab


def beside_quantecon(name, size, model):
    make = functools.lru_cache(2)(model)
    theirs = call(lambda *arrays: planning.quantecon(*arrays, 5), make)
    return Case(f"solve: {name}", size, call(planning.ours, make), "QuantEcon", theirs)


def random_arrays(states):
    return [tdlab.MDP(*models.random_sparse(states, 4, 3)[:2], gamma=0.99)]


# fmt: off
CASES = [
    beside_quantecon("{} states", M, lambda S: models.random_sparse(S, 2, 3)),
    beside_quantecon("{} states, 200 actions", 5000, lambda S: models.random_sparse(S, 200, 3)),
    beside_quantecon("5,000 states, {} successors", 1000, lambda n: models.random_sparse(5000, 2, n)),
    Case("evaluate: {} states", 300_000, call(tdlab.evaluate, random_arrays),
         "solve", call(tdlab.solve, random_arrays)),
]
# fmt: on
