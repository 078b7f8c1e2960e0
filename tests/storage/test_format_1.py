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


NETWORK = tdlab.MLP(hidden=[4])
CONTROL = (
    tdlab.Sarsa,
    tdlab.ExpectedSarsa,
    tdlab.QLearning,
    tdlab.DoubleQLearning,
    tdlab.TreeBackup,
    tdlab.DynaQ,
)
OTHERS = (
    tdlab.PrioritizedSweeping,
    tdlab.MonteCarlo,
    tdlab.MonteCarloControl,
    tdlab.TD,
    tdlab.TDC,
    tdlab.Reinforce,
)
BANDITS = tdlab.Bandit, tdlab.UCB, tdlab.GradientBandit
BASES = (
    tdlab.TileCoding(tilings=2, tiles=2),
    tdlab.Fourier(1),
    tdlab.Polynomial(1),
    tdlab.RadialBasis(2),
    NETWORK,
)
EVERY_KIND = {
    "grid-4x4": [
        *(kind() for kind in (*CONTROL, *OTHERS, tdlab.ActorCritic)),
        *(kind(lam=0.5) for kind in (tdlab.Sarsa, tdlab.QLearning, tdlab.TD)),
        tdlab.Sarsa(lam=0.5, trace="dutch"),
        tdlab.Sarsa(temperature=1, alpha=tdlab.VisitCount()),
        tdlab.Sarsa(epsilon=tdlab.Linear(1, 0, steps=9)),
        tdlab.TD(lam=0.5, offline=True),
        tdlab.MonteCarloControl(off_policy=True),
    ],
    "access-control": [tdlab.DifferentialSarsa(), tdlab.ActorCritic()],
    "testbed": [kind() for kind in BANDITS],
    "mountain-car": [
        *(tdlab.Sarsa(features=features) for features in BASES),
        tdlab.DQN(features=NETWORK, buffer=64),
    ],
    "Pendulum-v1": [tdlab.ActorCritic(features=tdlab.Fourier(1))],
}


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


@pytest.mark.parametrize("problem", EVERY_KIND)
def test_every_kind_of_agent_opens_and_goes_on(problem):
    results = tdlab.load(FOLDER / f"agents-{problem}.npz").results
    assert [result.agent for result in results] == EVERY_KIND[problem]
    with np.load(FOLDER / f"agents-{problem}.npz") as stored, tdlab.uncompiled():
        for number, result in enumerate(results):
            for name, weights in result.batch().all.agent.weights().items():
                np.testing.assert_array_equal(weights, stored[f"results/{number}/weights/{name}"])
            later = result.resume(steps=20)
            assert later.steps == 40 and np.array_equal(later.rewards[:, :2], result.rewards)


if __name__ == "__main__":
    for problem, agents in EVERY_KIND.items():
        tdlab.compare(problem, agents, steps=20, runs=1, every=10).save(FOLDER / f"agents-{problem}.npz")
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
