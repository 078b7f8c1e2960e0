"""Figures 3.2 and 3.5: the values of the random and the optimal policy on the 5×5 grid."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

import tdlab
from tdlab.plots import plot_grid
from tdlab.reproduce import check, panels


def draw() -> Figure:
    random, best = tdlab.evaluate("grid-5x5", "random"), tdlab.solve("grid-5x5")
    for cell, state, of_random, of_best in [
        ("top left", 0, 3.309, 21.977),
        ("A", 1, 8.789, 24.419),
        ("B", 3, 5.322, 19.419),
        ("centre", 12, 0.673, 17.802),
        ("bottom right", 24, -1.975, 11.680),
    ]:
        check(f"{cell}: random policy", random.v(state), of_random, 5e-4)
        check(f"{cell}: optimal", best.v(state), of_best, 5e-4)

    figure, (left, right) = panels(2, size=(4.4, 3.8))
    plot_grid(random.problem, random.v_table, ax=left, title="The random policy's values")
    greedy = np.isclose(best.q_table, best.v_table[:, None])
    plot_grid(best.problem, best.v_table, greedy, right, "Optimal values and actions")
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
