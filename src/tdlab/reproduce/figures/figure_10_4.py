"""Figure 10.4: the effect of α and n on early learning in the mountain car."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

import tdlab
from tdlab.reproduce import check, lines, panels

LEAST_STEPS = {1: 230, 2: 227, 4: 222, 8: 227, 16: 234}
ALPHAS = {1: (0.4, 1.7), 2: (0.3, 1.6), 4: (0.2, 1.4), 8: (0.15, 1.0), 16: (0.1, 0.65)}


def draw(runs: int = 100) -> Figure:
    def steps(n: int, alpha: float) -> float:
        agent = tdlab.Sarsa(n=n, alpha=alpha, epsilon=0)
        return tdlab.train("mountain-car", agent, episodes=50, runs=runs).lengths.mean()

    curves = {}
    for n, least in LEAST_STEPS.items():
        curve = curves[f"n = {n}"] = {alpha: steps(n, alpha) for alpha in np.linspace(*ALPHAS[n], 10)}
        check(f"n = {n}: fewest steps per episode", min(curve.values()), least, 10, "book")

    figure, (ax,) = panels(size=(6.4, 4))
    lines(ax, curves, labels=("α", "Steps per episode, over the first 50"), ylim=(210, 300), xlim=(0, 1.8))
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
