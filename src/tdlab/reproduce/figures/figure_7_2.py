"""Figure 7.2: n-step TD on the 19-state random walk."""

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

import tdlab
from tdlab.reproduce import check, lines, panels

ALPHAS = [0.0, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]


def draw(runs: int = 100) -> Figure:
    walk = tdlab.problem("random-walk-19")

    def error(agent: tdlab.Agent) -> float:
        return tdlab.train(walk, agent, episodes=10, runs=runs, every=1).history["value_error"].mean()

    curves = {
        f"n = {n}": {a: error(tdlab.TD(n=n, alpha=a)) for a in ALPHAS} for n in [2**k for k in range(10)]
    }
    check("α = 0", curves["n = 1"][0], 0.5477, 5e-5)
    for n, least in {1: 0.347, 2: 0.280, 4: 0.267, 8: 0.279, 16: 0.313}.items():
        check(f"n = {n}: least error", min(curves[f"n = {n}"].values()), least, 0.015, "book")

    figure, (ax,) = panels(size=(6.8, 4))
    lines(ax, curves, labels=("α", "RMS error over the first 10 episodes"), ylim=(0.25, 0.56))
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
