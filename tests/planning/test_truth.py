"""The quick figures that judge learned policies agree with `solve` and `evaluate`."""

import numpy as np
import pytest

import tdlab
from tdlab.planning import truth
from tdlab.policy import policy_table
from tdlab.problems.resolve import resolve


def policies(problem, stochastic):
    """The best policy, and some that stray from it more and more."""
    rng, uniform = np.random.default_rng(0), policy_table(None, problem)
    best = tdlab.solve(problem, gamma=0.9).policy.table
    weights = np.array(
        [best + stray * rng.random(best.shape) * (uniform > 0) for stray in (0, 0, 0.5, 1.2, 9)]
    )
    return weights / weights.sum(axis=2, keepdims=True) if stochastic else weights.argmax(axis=2)


def as_table(policy, problem):
    return policy if policy.ndim == 2 else np.eye(len(problem.actions))[policy]


@pytest.mark.parametrize("stochastic", [False, True])
@pytest.mark.parametrize("name", ["cliff", "FrozenLake-v1", "Taxi-v4", "blackjack", "gambler", "dyna-maze"])
def test_episodic(name, stochastic):
    problem = resolve(name, max_episode_steps=37)
    tables = policies(problem, stochastic)
    found = truth.policy_returns(problem, tables)
    tables = [as_table(table, problem) for table in tables]
    limited = [tdlab.evaluate(problem, table, gamma=1, horizon=37).start_value for table in tables]
    np.testing.assert_allclose(found.returns, limited, atol=1e-9)
    np.testing.assert_allclose(
        found.start_values, [tdlab.evaluate(problem, t).start_value for t in tables], atol=1e-6
    )
    assert truth.optimal_return(problem) == pytest.approx(
        tdlab.solve(problem, gamma=1, horizon=37).start_value
    )


@pytest.mark.parametrize("stochastic", [False, True])
@pytest.mark.parametrize("name", ["access-control", "recycling-robot", "inventory"])
def test_continuing(name, stochastic):
    problem = resolve(name)
    tables = policies(problem, stochastic)
    gains = [tdlab.evaluate(problem, as_table(table, problem), criterion="average").gain for table in tables]
    np.testing.assert_allclose(truth.policy_returns(problem, tables).returns, gains, atol=1e-9)
    assert truth.optimal_return(problem) == pytest.approx(tdlab.solve(problem, criterion="average").gain)


def test_a_looping_policy_under_the_default_limit():
    cliff = resolve("cliff")
    found = truth.policy_returns(cliff, [tdlab.solve(cliff).decisions, np.zeros(48, int)])
    assert np.array(found).tolist() == [[-13, -100_000], [1, 0], [-13, -np.inf]]
    assert truth.optimal_return(cliff) == truth.optimal_start_value(cliff) == -13


def test_finishing_within_the_limit():
    coin = tdlab.MDP([[[0.5, 0.5]], [[0, 1]]], [[1], [0]], gamma=1, max_episode_steps=3)
    assert np.ravel(truth.policy_returns(resolve(coin), [[0, 0]])) == pytest.approx([1.75, 0.875, 2])


def test_a_large_chain_under_the_default_limit():
    walk = resolve("random-walk-1000")
    found = truth.policy_returns(walk, np.zeros((1, len(walk.observations)), int))
    value = tdlab.evaluate(walk).start_value
    assert np.ravel(found) == pytest.approx([value, 1, value], abs=1e-9)


def test_frozen_lake_is_judged_within_its_limit():
    lake = resolve("FrozenLake-v1")
    assert truth.optimal_return(lake) == pytest.approx(0.744190, abs=5e-7)
    assert truth.optimal_start_value(lake) == pytest.approx(0.542026, abs=5e-7)


def test_no_model_no_figures():
    assert truth.optimal_return(resolve("mountain-car")) is None


@pytest.mark.parametrize("stochastic", [False, True])
def test_dense_models(stochastic):
    rng, S = np.random.default_rng(0), 160
    P = rng.dirichlet(np.ones(S), (S, 2))
    P[:5] = np.eye(S)[4]  # Nothing leaves these, so at γ=0.9 their values differ from the rest.
    R = rng.random((S, 2))
    for settings in {"terminal": [S - 1], "max_episode_steps": 37}, {}:
        problem = resolve(tdlab.MDP(P, R, gamma=0.9, start=9, **settings))
        tables = policies(problem, stochastic)
        found = truth.policy_returns(problem, tables)
        for run, policy in enumerate(tables):
            table = as_table(policy, problem) * ~problem.model.terminal[:, None]
            chain, rewards = np.einsum("sa,sat->st", table, P), (table * R).sum(axis=1)
            assert found.start_values[run] == pytest.approx(
                np.linalg.solve(np.eye(S) - 0.9 * chain, rewards)[9]
            )
            within = sum(np.linalg.matrix_power(chain, t)[9] @ rewards for t in range(37))
            assert found.returns[run] == pytest.approx(within if settings else rewards[4])
