"""Example 13.1: the best policy of the short corridor is random, when all its states look alike."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

import tdlab
from tdlab.reproduce import check, lines, panels


def start_value(right: float) -> float:
    return tdlab.evaluate("short-corridor", [[1 - right, right]] * 3).start_value


def draw() -> Figure:
    chances = np.linspace(0.02, 0.98, 97)
    values = np.array([start_value(p) for p in chances])
    check("best probability of going right", chances[values.argmax()], 0.585786, 0.005)

    figure, (ax,) = panels(size=(6.4, 4))
    lines(
        ax,
        {"J": values},
        chances,
        labels=("Probability of going right", "Value of the start"),
        ylim=(-100, -5),
    )
    for name, p, value in [
        ("ε-greedy left", 0.05, -82.1053),
        ("optimal", 2 - 2**0.5, -11.65685),
        ("ε-greedy right", 0.95, -44.2105),
    ]:
        check(f"{name}: value of the start", start_value(p), value, 5e-5)
        ax.plot(p, value, "ko", markersize=4)
        ax.annotate(name, (p, value), (6 if p < 0.9 else -78, -12), textcoords="offset points")
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
