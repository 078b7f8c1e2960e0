"""Figures 10.2 and 10.3: one-step and 8-step semi-gradient Sarsa on the mountain car.

The curves need ε = 0. With eight tilings, our α = 0.5 is the book's 0.5/8.
"""

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

import tdlab
from tdlab.reproduce import check, lines, panels

REFERENCE = {(1, 0.1): (204, 137), (1, 0.2): (170, 125), (1, 0.5): (141, 117), (8, 0.3): (116, 109)}


def draw(runs: int = 100) -> Figure:
    curves = {}
    for (n, alpha), (early, late) in REFERENCE.items():
        result = tdlab.train(
            "mountain-car", tdlab.Sarsa(n=n, alpha=alpha, epsilon=0), episodes=500, runs=runs
        )
        label = f"n = {n}, α = {alpha}"
        steps = curves[label] = result.lengths.mean(axis=0)
        check(f"{label}: steps around episode 100", steps[90:110].mean(), early, 10, "simulated")
        check(f"{label}: steps of the last 50 episodes", steps[-50:].mean(), late, 10, "simulated")

    figure, axes = panels(2)
    for ax, shown in zip(axes, [list(curves)[:3], list(curves)[2:]], strict=True):
        some = {label: curves[label] for label in shown}
        lines(ax, some, labels=("Episodes", "Steps per episode"), yscale="log", ylim=(100, 1000))
        ax.set_yticks([100, 200, 400, 1000], ["100", "200", "400", "1000"])
        ax.minorticks_off()
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
