"""Figure 12.10: Sarsa(λ) with replacing traces on the mountain car.

At λ = 0.99 a mean of 100 runs has a standard error of 3 steps, so the numbers use ten times the plot's runs.
"""

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

import tdlab
from tdlab.reproduce import check, lines, panels

AT_ONE = {0: 235, 0.68: 211, 0.84: 196, 0.92: 183, 0.99: 198}


def draw(runs: int = 100) -> Figure:
    def steps(lam: float, alpha: float, runs: int) -> float:
        agent = tdlab.Sarsa(lam=lam, trace="replacing", alpha=alpha, epsilon=0)
        return tdlab.train("mountain-car", agent, episodes=50, runs=runs).lengths.mean()

    curves = {}
    for lam, reference in AT_ONE.items():
        curves[f"λ = {lam}"] = {alpha: steps(lam, alpha, runs) for alpha in (0.4, 0.6, 0.8, 1, 1.2, 1.4, 1.6)}
        check(f"λ = {lam}, α = 1: steps per episode", steps(lam, 1, 10 * runs), reference, 8, "book")

    figure, (ax,) = panels(size=(6.4, 4))
    lines(ax, curves, labels=("α", "Steps per episode, over the first 50"), ylim=(170, 300))
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
