"""Faults that planners are known for."""

from fractions import Fraction

import numpy as np
import pytest

import tdlab
from tdlab.planning.solve import METHODS


def ring(rewards, exits=None):
    """Action 0 goes round a ring. Action 1, if there are `exits`, ends the episode."""
    n = len(rewards)
    P = np.zeros((n + 1, 2, n + 1))
    P[np.arange(n), 0, (np.arange(n) + 1) % n] = P[:, 1, n] = 1
    R = np.column_stack([[*rewards, 0], [*(exits or [-np.inf] * n), 0]])
    return tdlab.MDP(P, R, gamma=1, terminal=[n])


@pytest.mark.parametrize("method", METHODS)
def test_values_are_right_and_not_only_the_policy(method):
    wait, cut = [[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3
    forest = tdlab.MDP.from_action_matrices([wait, cut], [[0, 0], [0, 1], [4, 2]], gamma=0.9)
    assert tdlab.solve(forest, method=method).v(0) == pytest.approx(26.244, abs=1e-6)


def test_the_sweep_limit_is_not_silent():
    with pytest.raises(ValueError, match=r"max_sweeps=10: the last sweep changed the values by \d"):
        tdlab.solve("grid-5x5", method="value-iteration", max_sweeps=10)


def test_policy_iteration_ends_on_ties():
    P = np.random.default_rng(0).dirichlet(np.ones(30), (30, 3))
    solution = tdlab.solve(tdlab.MDP(P, np.ones((30, 3)), gamma=0.99), method="policy-iteration")
    assert solution.v(0) == pytest.approx(100)
    assert solution.optimal_actions(0) == [0, 1, 2]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("exits", [None, [5, 5]])
def test_loops_at_gamma_one(method, exits):
    with pytest.raises(ValueError, match=r"unbounded: state 1, action 0 .*criterion='average'"):
        tdlab.solve(ring([-1, 1.001], exits), method=method)
    with pytest.raises(ValueError, match=r"no limit: state [01], action 0 .* cancel"):
        tdlab.solve(ring([-1, 1], exits), method=method)


@pytest.mark.parametrize("method", METHODS)
def test_a_loop_that_pays_but_loses_on_the_whole_is_left(method):
    solution = tdlab.solve(ring([-1, 0.9], [5, 0]), method=method)
    assert list(solution.v_table) == pytest.approx([5, 5.9, 0])


def test_an_endless_policy_is_an_answer():
    assert tdlab.evaluate("cliff", [0] * 48).v(36) == -np.inf
    assert tdlab.evaluate(ring([-1, 2]), [0, 0, 0]).v(0) == np.inf
    assert tdlab.evaluate(ring([0, 0]), [0, 0, 0]).v(0) == 0
    with pytest.raises(ValueError, match="no limit"):
        tdlab.evaluate(ring([-1, 1]), [0, 0, 0])


def test_a_fair_bet_is_not_made_endless_profit_by_rounding():
    bet = tdlab.MDP.from_outcomes(0, 0, 0, [0.3, 0.7], [7 / 3, -1], states=[0], actions=[0], gamma=1)
    assert tdlab.solve(bet).v(0) == 0


def test_a_periodic_chain_has_an_average():
    solution = tdlab.solve(ring([3, 0, 0]), criterion="average")
    assert solution.gain == pytest.approx(1)
    assert list(solution.v_table[:3]) == pytest.approx([1, -1, 0])


def test_tol_is_met_or_the_call_raises():
    rich = tdlab.MDP([[[1.0]]], [[1e12]], gamma=0.99)
    solution = tdlab.solve(rich)
    assert abs(Fraction(solution.v(0)) - 10**12 / (1 - Fraction(0.99))) <= solution.error_bound < 1
    with pytest.raises(ValueError, match="tol=1e-06 cannot be guaranteed"):
        tdlab.solve(rich, tol=1e-6)
    assert tdlab.solve("grid-5x5", tol=3e-13).error_bound <= 3e-13 < tdlab.solve("grid-5x5").error_bound
    assert tdlab.evaluate("cliff", "random").error_bound <= 1e-6


@pytest.mark.parametrize("settings", [{}, {"horizon": 5}, {"method": "value-iteration"}])
def test_overflow_is_an_error(settings):
    with pytest.raises(ValueError, match="too large for floating point"):
        tdlab.solve(tdlab.MDP([[[1.0]]], [[1e308]], gamma=0.99), **settings)


def test_the_answer_says_whether_it_is_time_limited():
    assert "no time limit (sampled episodes are cut at 100" in tdlab.solve("FrozenLake-v1").criterion
    assert "within 100 steps" in tdlab.solve("FrozenLake-v1", horizon=100).criterion


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "value_iteration"}, "did you mean 'value-iteration'"),
        ({"gamma": 1.5}, "gamma"),
        ({"tol": 0}, "tol"),
        ({"horizon": 0}, "horizon"),
        ({"horizon": 10**15}, "memory"),
        ({"criterion": "average"}, "never ends"),
        ({"keep_sweeps": True}, "textbook method"),
        ({"method": "policy-iteration", "initial_policy": "random"}, "deterministic"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        tdlab.solve("cliff", **settings)


def test_no_model():
    with pytest.raises(ValueError, match="cannot plan on mountain-car"):
        tdlab.solve("mountain-car")
