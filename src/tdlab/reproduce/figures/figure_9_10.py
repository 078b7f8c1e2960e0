"""Figure 9.10: one tiling and fifty on the 1000-state random walk."""

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

import tdlab
from tdlab.reproduce import check, lines, panels


def draw(runs: int = 30) -> Figure:
    walk, curves = tdlab.problem("random-walk-1000"), {}
    for label, tilings, final in [("One tiling", 1, 0.115), ("Fifty tilings", 50, 0.075)]:
        tiles = tdlab.TileCoding(tilings=tilings, tiles=5, bounds=[(1, 1001)])  # Each is 200 states wide.
        agent = tdlab.MonteCarlo(alpha=1e-4, features=tiles)
        result = tdlab.train(walk, agent, episodes=5000, runs=runs, record="weighted_value_error", every=100)
        curves[label] = result.history["weighted_value_error"].mean(axis=0)
        check(f"{label}: final √VE", curves[label][-1], final, 0.015, "book")

    figure, (ax,) = panels(size=(6.4, 4))
    lines(ax, curves, result.history_at, labels=("Episodes", "√VE"), ylim=(0, 0.42))
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
