"""Example 6.5: Sarsa in the windy gridworld.

The book shows one run, whose greedy policy is optimal by step 8,000. Most runs' policies are not.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

import tdlab
from tdlab.plots import plot_grid
from tdlab.reproduce import check, lines, panels


def draw(runs: int = 1000) -> Figure:
    best = tdlab.solve("windy")
    greedy = np.isclose(best.q_table, best.v_table[:, None])
    soft = 0.9 * greedy / greedy.sum(axis=1, keepdims=True) + 0.1 / 4
    check("shortest path", -best.start_value, 15, 1e-6)
    check("steps of ε-greedy on the optimal values", -tdlab.evaluate("windy", soft).start_value, 17.05, 0.005)

    result = tdlab.train("windy", tdlab.Sarsa(alpha=0.5, epsilon=0.1), steps=8000, runs=runs)
    ends, steps = result.lengths.cumsum(axis=1), np.arange(0, 8001, 100)
    low, median, high = np.percentile([(ends <= step).sum(axis=1) for step in steps], [2.5, 50, 97.5], axis=1)
    check("episodes by step 8,000: median", median[-1], 160, 5, "simulated")
    check("episodes by step 8,000: the book's run", median[-1], 170, None, "book")
    is_optimal = result.greedy.regrets == 0
    check("% of runs whose greedy policy is optimal", 100 * is_optimal.mean(), 17, 6, "simulated")

    figure, (left, right) = panels(2)
    left.fill_between(steps, low, high, alpha=0.2, linewidth=0)
    lines(
        left, {"Sarsa": median}, steps, labels=("Steps", "Episodes"), title="The median run, and 95% of runs"
    )
    plot_grid(best.problem, best.v_table, greedy, right, "Optimal values and actions")
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
