"""Figures 9.5 and 9.10: polynomials, the Fourier basis and tile coding on the 1000-state random walk."""

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

import tdlab
from tdlab.reproduce import check, lines, panels

# The features, the step size, and the book's final error.
BASES = {
    f"{basis.__name__}, order {order}": (basis(order, bounds=[(0, 1000)]), alpha, final)
    for basis, alpha, final in [(tdlab.Polynomial, 1e-4, 0.13), (tdlab.Fourier, 5e-5, 0.06)]
    for order in (5, 10, 20)
}
TILINGS = {  # Each tile is 200 states wide.
    "One tiling": (tdlab.TileCoding(tilings=1, tiles=5, bounds=[(1, 1001)]), 1e-4, 0.115),
    "Fifty tilings": (tdlab.TileCoding(tilings=50, tiles=5, bounds=[(1, 1001)]), 1e-4, 0.075),
}


def draw(runs: int = 30) -> Figure:
    walk, error = tdlab.problem("random-walk-1000"), "weighted_value_error"
    figure, (left, right) = panels(2)
    for ax, methods, within in [(left, BASES, 0.025), (right, TILINGS, 0.015)]:
        curves = {}
        for label, (features, alpha, final) in methods.items():
            agent = tdlab.MonteCarlo(alpha=alpha, features=features)
            result = tdlab.train(walk, agent, episodes=5000, runs=runs, record=error, every=100)
            curves[label] = result.history[error].mean(axis=0)
            check(f"{label}: final √VE", curves[label][-1], final, within, "book")
        lines(ax, curves, result.history_at, labels=("Episodes", "√VE"), ylim=(0, 0.42))
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
