"""Figure 12.11: kinds of trace for Sarsa(λ) on the mountain car.

The book does not state λ. With 0.9 the order of the methods agrees with its plot, and the levels do not.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

import tdlab
from tdlab.reproduce import check, lines, panels

TRACES = {
    "dutch": "True online",
    "accumulating": "Accumulating",
    "replacing": "Replacing",
    "clearing": "Replacing and clearing",
}


def draw(runs: int = 100) -> Figure:
    def mean_return(trace: str, alpha: float) -> float:
        agent = tdlab.Sarsa(lam=0.9, trace=trace, alpha=alpha, epsilon=0)
        return tdlab.train("mountain-car", agent, episodes=20, runs=runs).returns.mean()

    curves = {}
    for trace, name in TRACES.items():
        # Accumulating traces diverge beyond 0.4.
        alphas = [0.2, 0.3, 0.4] if trace == "accumulating" else np.arange(2, 19, 2) / 10
        curves[name] = {alpha: mean_return(trace, alpha) for alpha in alphas}
    for (name, curve), book in zip(curves.items(), [-189, -250, -207, -234], strict=True):
        alpha = 1.4 if 1.4 in curve else 0.4
        check(f"{name}, α = {alpha}: return", curve[alpha], book, None, "book")
    returns = [curve[0.4] for curve in curves.values()]
    check("neighbours out of the book's order at α = 0.4", (np.diff(returns) > 0).sum(), 0, 0, "book")

    figure, (ax,) = panels(size=(6.4, 4))
    lines(ax, curves, labels=("α", "Return per episode, over the first 20"), ylim=(-550, -150))
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
