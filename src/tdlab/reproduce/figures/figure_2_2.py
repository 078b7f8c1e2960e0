"""Figure 2.2: greedy and ε-greedy action selection on the 10-armed testbed."""

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

import tdlab
from tdlab.reproduce import check, lines, panels


def draw(runs: int = 2000) -> Figure:
    rewards, optimal = {}, {}
    for epsilon, late_reward, late_share in [(0, 1.05, 36), (0.01, 1.31, 54), (0.1, 1.41, 82)]:
        result = tdlab.train(
            "testbed", tdlab.Bandit(epsilon=epsilon), steps=1000, runs=runs, record="optimal"
        )
        label = f"ε = {epsilon}"
        rewards[label] = result.rewards.mean(axis=0)
        optimal[label] = 100 * result.history["optimal"].mean(axis=0)
        check(f"{label}: reward, last 50 steps", rewards[label][-50:].mean(), late_reward, 0.07, "book")
        check(f"{label}: % optimal action, last 50 steps", optimal[label][-50:].mean(), late_share, 8, "book")

    figure, (left, right) = panels(2)
    lines(left, rewards, labels=("Steps", "Average reward"), ylim=(0, 1.6))
    lines(right, optimal, labels=("Steps", "Optimal action (%)"), ylim=(0, 100))
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
