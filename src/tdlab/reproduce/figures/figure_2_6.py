"""Figure 2.6: a parameter study of four bandit methods."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

import tdlab
from tdlab.reproduce import check, lines, panels


def draw(runs: int = 2000) -> Figure:
    def sweep(agent: tdlab.Agent, setting: str, lowest: int, highest: int) -> dict[float, float]:
        return {
            value: tdlab.train(
                "testbed", agent.replace(**{setting: value}), steps=1000, runs=runs
            ).rewards.mean()
            for value in 2.0 ** np.arange(lowest, highest + 1)
        }

    curves = {
        "ε-greedy (ε)": sweep(tdlab.Bandit(), "epsilon", -7, -2),
        "Gradient bandit (α)": sweep(tdlab.GradientBandit(), "alpha", -5, 2),
        "Optimistic greedy (Q₀)": sweep(tdlab.Bandit(epsilon=0, alpha=0.1), "initial", -2, 2),
        "UCB (c)": sweep(tdlab.UCB(), "c", -4, 2),
    }
    for (label, curve), peak in zip(curves.items(), [1.32, 1.38, 1.44, 1.47], strict=True):
        check(f"{label}: best average reward", max(curve.values()), peak, 0.05, "book")

    figure, (ax,) = panels(size=(6.4, 4))
    lines(ax, curves, labels=("ε, α, Q₀ or c", "Average reward over 1,000 steps"), ylim=(1, 1.55))
    ax.set_xscale("log", base=2)
    ax.legend(frameon=False, fontsize="small", loc="upper left")
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
