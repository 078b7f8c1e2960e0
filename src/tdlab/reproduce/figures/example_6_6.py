"""Example 6.6: Sarsa and Q-learning on the cliff.

The book does not state α; 0.5 fits its curves.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

import tdlab
from tdlab.plots.grids import plot_paths
from tdlab.reproduce import check, lines, panels


def draw(runs: int = 500) -> Figure:
    best = tdlab.solve("cliff")
    greedy = np.isclose(best.q_table, best.v_table[:, None])
    soft = 0.9 * greedy / greedy.sum(axis=1, keepdims=True) + 0.1 / 4
    check("optimal return", best.start_value, -13, 1e-6)
    check("return of ε-greedy on the optimal values", tdlab.evaluate("cliff", soft).start_value, -50.8, 5e-4)

    agents = {"Sarsa": tdlab.Sarsa(alpha=0.5), "Q-learning": tdlab.QLearning(alpha=0.5)}
    results = dict(zip(agents, tdlab.compare("cliff", agents, episodes=500, runs=runs).results, strict=True))
    for (name, result), late in zip(results.items(), [-26, -47], strict=True):
        check(f"{name}: return of the last 100 episodes", result.returns[:, -100:].mean(), late, 5, "book")

    figure, (top, bottom) = panels(1, 2, size=(6.4, 2.9))
    curves = {name: result.returns.mean(axis=0) for name, result in results.items()}
    lines(top, curves, labels=("Episodes", "Return"), ylim=(-100, -10))
    typical = {name: r.policies[np.argsort(r.greedy.returns)[runs // 2]].table for name, r in results.items()}
    plot_paths(best.problem, typical, bottom, "The greedy path of the median run")
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
