"""Files of format 1 must open whole, and go on, in every later release.

If a test here fails, teach the reader the old form: do not write the files again. They were made by running this
module as a script.
"""

from pathlib import Path

import numpy as np
import pytest

import tdlab

FOLDER = Path(__file__).with_name("format-1")
SARSA = tdlab.Sarsa(alpha=0.5, epsilon=0.1, n=3)
TILED = tdlab.Sarsa(alpha=0.5, lam=0.9, features=tdlab.TileCoding(tilings=2, tiles=3))


def cliff(episodes):
    return tdlab.train("cliff", SARSA, episodes=episodes, runs=2, seed=7, record="v", every=10)


def car(steps):
    return tdlab.train("mountain-car", TILED, steps=steps, every=100)


def test_a_result_opens_whole():
    result = tdlab.load(FOLDER / "cliff.npz")
    assert (result.agent, result.seed, result.runs, result.budget) == (SARSA, 7, 2, (20, "episodes"))
    assert (result.problem.name, result.problem.gamma, list(result.states)) == ("cliff", 1, list(range(48)))
    with np.load(FOLDER / "cliff.npz") as stored:
        np.testing.assert_array_equal(result.returns, stored["returns"])
        np.testing.assert_array_equal(result.history["v"], stored["history/v"])
        np.testing.assert_array_equal(result.q(36), stored["weights/Q"][:, 36])
        assert result.policies[1](36) == stored["weights/Q"][1, 36].argmax()
    assert tdlab.solve(result.problem).v(36) == pytest.approx(-13)


@pytest.mark.parametrize(
    ("name", "train", "unit", "more"), [("cliff", cliff, "episodes", 20), ("car", car, "steps", 250)]
)
def test_a_result_goes_on_bit_for_bit(name, train, unit, more):
    from alike import assert_same_result

    assert_same_result(tdlab.load(FOLDER / f"{name}.npz").resume(**{unit: more}), train(2 * more))


def test_a_policy_acts_as_it_did():
    points = np.random.default_rng(0).uniform([-1.2, -0.07], [0.5, 0.07], (100, 2))
    assert list(map(tdlab.load(FOLDER / "policy.npz"), points)) == list(map(car(250).policies[0], points))


def test_a_solution_opens_whole():
    solution = tdlab.load(FOLDER / "solution.npz")
    assert solution.v("young") == pytest.approx(26.244) and solution.policy("old") == "wait"
    assert solution.problem.model.p("old", "wait") == pytest.approx({"young": 0.1, "old": 0.9})


def test_a_study_opens_whole():
    study = tdlab.load(FOLDER / "study.npz")
    with np.load(FOLDER / "study.npz") as stored:
        means = [stored[f"results/{k}/returns"].mean() for k in range(2)]
    assert {row["label"]: row["score"] for row in study.table()} == pytest.approx(
        {"a": means[0], "b": means[1]}
    )


if __name__ == "__main__":
    cliff(20).save(FOLDER / "cliff.npz")
    car(250).save(FOLDER / "car.npz")
    car(250).policies[0].save(FOLDER / "policy.npz")
    wait, cut = [[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3
    labels = {"states": ["young", "grown", "old"], "actions": ["wait", "cut"]}
    forest = tdlab.MDP.from_action_matrices([wait, cut], [[0, 0], [0, 1], [4, 2]], gamma=0.9, **labels)
    tdlab.solve(forest).save(FOLDER / "solution.npz")
    agents = {"a": SARSA, "b": SARSA.replace(alpha=0.1)}
    tdlab.compare(forest, agents, episodes=3, runs=2, max_episode_steps=5, keep="curves").save(
        FOLDER / "study.npz"
    )
