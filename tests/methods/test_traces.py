"""A sparse trace, which puts its updates off, against the plain definition in NumPy."""

import numpy as np
import pytest

import tdlab
from tdlab.compiler.batch import Batch
from tdlab.compiler.functions import kernel
from tdlab.problems.problem import Problem
from tdlab.problems.spaces import Finite
from tdlab.task import Task, Watcher
from tdlab.values.traces import DenseTraced, traced

ACTIONS = 3


def make(features, states, decay, dense=False, watcher=None):
    task = Task(Problem("line", Finite(range(states)), Finite(range(ACTIONS)), 1.0, None), watcher)
    function = features.encoder(task).value_function(task, ACTIONS, 0.5)
    return Batch(DenseTraced(task, function) if dense else traced(task, function, decay), range(1))


@kernel
def follow(batch, states, actions, steps, factors, replacing, seen):
    Q = batch[0]
    for t in range(len(states)):
        S, A = states[t], actions[t]
        seen[t, 0], seen[t, 1] = Q.value(S, A), Q.dot(S, A)
        if replacing:
            Q.replace(S, A, True)
        else:
            Q.accumulate(S, A, 2.0)
        Q.move(steps[t])
        Q.decay(factors[t])
        seen[t, 2] = Q.values(S)[A]


@pytest.mark.parametrize("decay", [0.0, 0.3, 0.9, 1.0])
@pytest.mark.parametrize(
    ("features", "dense", "replacing"),
    [
        (tdlab.Table(), False, False),
        (tdlab.Table(), False, True),
        (tdlab.TileCoding(tilings=4, tiles=100), False, False),
        (tdlab.TileCoding(tilings=4, tiles=100), False, True),
        (tdlab.Table(), True, False),
    ],
)
def test_traces_follow_their_definition(features, dense, replacing, decay):
    rng, count = np.random.default_rng(0), 1500
    batch = make(features, 500, decay, dense)
    states = np.cumsum(rng.integers(-3, 6, count)) % 500
    actions, steps = rng.integers(ACTIONS, size=count), rng.normal(size=count)
    factors = np.where(rng.random(count) < 0.003, 0.0, decay)
    Q = batch[0]
    w, z, expected = Q.w.copy(), np.zeros(Q.w.shape), []
    for S, A, step, factor in zip(states, actions, steps, factors, strict=True):
        x = Q.encoder.active(S).copy()
        before = w[x, A].sum(), z[x, A].sum()
        if replacing:
            z[x] = np.arange(ACTIONS) == A
        else:
            z[x, A] += 2
        w += step / len(x) * z
        z *= factor
        expected.append([*before, w[x, A].sum()])

    seen = np.zeros((count, 3))
    follow(batch, states, actions, steps, factors, replacing, seen)
    np.testing.assert_allclose(seen, expected, atol=1e-8)
    np.testing.assert_allclose(Q.w, w, atol=1e-8)
    np.testing.assert_allclose(batch.all.w[0], w, atol=1e-8)
    np.testing.assert_allclose(Q.traces(), z, atol=1e-8)


@pytest.mark.parametrize("decay", [0.0, 1e-9, 2**-16, 0.25, 0.5, 0.9])
def test_slots_suffice_when_every_state_is_new(decay):
    Q = make(tdlab.Table(), 1000, decay)[0]  # Uncompiled, so an index out of bounds raises.
    for S in range(1000):
        Q.accumulate(S, 0, 1.0)
        Q.decay(decay)
    assert Q.live < len(Q.u) < 400


def test_memory_beside_a_million_states_is_one_index_each():
    layout = make(tdlab.Table(), 10**6, 0.9).layout
    assert layout.bytes_per_run < 10**6 * (8 * ACTIONS + 4.1)


def test_several_outputs_at_once():
    for dense in (False, True):
        Q = make(tdlab.Table(), 2, 0.5, dense)[0]
        Q.accumulate_all(1, np.array([1.0, -2.0, 0.0]))
        Q.decay(0.5)
        Q.accumulate_all(1, np.array([1.0, 0.0, 4.0]))
        Q.move(2.0)
        assert Q.values(1).tolist() == [3.5, -1.5, 8.5]


def test_a_watcher_sees_the_finished_update():
    told = []

    class Listener(Watcher):
        def update(self, weights, *rest):
            told.append((weights[:, 0].tolist(), *rest))

    Q = make(tdlab.Table(), 2, 0.5, watcher=Listener())[0]
    for S in (0, 1):
        Q.accumulate(S, 0, 1.0)
        Q.learn(S, 0, 2.5, 0.5)
        Q.decay(0.5)
    assert told == [([1.5, 0.5], 0, 0, 0.5, 2.5, 0.5), ([2.0, 1.5], 1, 0, 0.5, 2.5, 0.5)]
