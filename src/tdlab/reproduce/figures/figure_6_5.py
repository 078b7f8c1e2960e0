"""Figure 6.5: maximization bias in Q-learning and Double Q-learning.

The book does not say how many actions B has; ten fits its curves.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

import tdlab
from tdlab.reproduce import check, lines, panels


def draw(runs: int = 10_000) -> Figure:
    def left_share(agent: tdlab.Agent) -> np.ndarray:
        result = tdlab.train("maximization-bias", agent, episodes=300, runs=runs)
        return 100 * (result.lengths == 2).mean(axis=0)  # Only going left takes a second step.

    single, double = left_share(tdlab.QLearning(alpha=0.1)), left_share(tdlab.DoubleQLearning(alpha=0.1))
    check("Q-learning: % left at the peak", single.max(), 94, 2, "simulated")
    for episode, of_single, of_double in [(100, 46, 9), (300, 12, 7)]:
        check(f"Q-learning: % left at episode {episode}", single[episode - 1], of_single, 2, "simulated")
        check(
            f"Double Q-learning: % left at episode {episode}", double[episode - 1], of_double, 2, "simulated"
        )

    figure, (ax,) = panels(size=(6.4, 4))
    ax.axhline(5, color="0.35", linestyle="--", linewidth=1, label="The least with ε = 0.1")
    curves = {"Q-learning": single, "Double Q-learning": double}
    lines(ax, curves, labels=("Episodes", "Left from A (%)"), ylim=(0, 100))
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
