"""Figure 10.1: the cost to go on the mountain car, during one run.

The book's run is in fact Sarsa(λ), with settings that it does not state, so only the shapes compare.
"""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

import tdlab
from tdlab.plots import plot_surface
from tdlab.reproduce import check, panels


def draw() -> Figure:
    agent = tdlab.Sarsa(lam=0.9, alpha=0.1, epsilon=0)
    figure, axes = panels(3, 2, size=(3.9, 3.1), projection="3d")
    stages = [("steps", 428, 4), ("episodes", 12, 27), ("episodes", 104, 46)]
    stages += [("episodes", 1000, 104), ("episodes", 9000, 120)]
    states = [(x, v) for x in np.linspace(-1.2, 0.5, 20) for v in np.linspace(-0.07, 0.07, 20)]
    for ax, (unit, amount, highest) in zip(axes, stages, strict=False):
        budget: dict[str, Any] = {unit: amount}
        result = tdlab.train("mountain-car", agent, **budget)  # Each is the start of the next.
        cost = max(-result.v(state)[0] for state in states)
        check(f"highest cost after {amount:,} {unit}", cost, highest, None, "book")
        plot_surface(result.learned, ax, f"After {amount:,} {unit}")
    axes[-1].remove()
    figure.get_layout_engine().set(h_pad=0.2, w_pad=0.2)
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
