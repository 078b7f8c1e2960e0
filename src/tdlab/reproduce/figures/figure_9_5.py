"""Figure 9.5: the Fourier basis and polynomials on the 1000-state random walk."""

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

import tdlab
from tdlab.reproduce import check, lines, panels


def draw(runs: int = 30) -> Figure:
    walk, curves = tdlab.problem("random-walk-1000"), {}
    for basis, alpha, final in [(tdlab.Polynomial, 1e-4, 0.13), (tdlab.Fourier, 5e-5, 0.06)]:
        for order in (5, 10, 20):
            agent = tdlab.MonteCarlo(alpha=alpha, features=basis(order, bounds=[(0, 1000)]))
            result = tdlab.train(
                walk, agent, episodes=5000, runs=runs, record="weighted_value_error", every=100
            )
            label = f"{basis.__name__}, order {order}"
            curves[label] = result.history["weighted_value_error"].mean(axis=0)
            check(f"{label}: final √VE", curves[label][-1], final, 0.025, "book")

    figure, (ax,) = panels(size=(6.4, 4))
    lines(ax, curves, result.history_at, labels=("Episodes", "√VE"), ylim=(0, 0.42))
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
