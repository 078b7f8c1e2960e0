"""Figures 9.1 and 9.2: state aggregation on the 1000-state random walk, by Monte Carlo and by TD.

The book does not state the step size of TD in the middle panel.
"""

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

import tdlab
from tdlab.reproduce import check, lines, panels

MC_LIMIT = [-0.830, -0.652, -0.466, -0.279, -0.087, 0.093, 0.279, 0.466, 0.652, 0.830]
TD_LIMIT = [-0.693, -0.481, -0.303, -0.146, -0.001, 0.122, 0.250, 0.388, 0.544, 0.731]


def draw(runs: int = 100) -> Figure:
    walk, ten = tdlab.problem("random-walk-1000"), tdlab.StateAggregation(groups=10)
    true = tdlab.evaluate(walk).v_table
    check("v(1000)", true[-1], 0.9220, 5e-5)
    figure, axes = panels(3, size=(4.2, 3.6))
    for ax, name, agent, limit, error in [
        (axes[0], "Gradient Monte Carlo", tdlab.MonteCarlo(alpha=2e-5, features=ten), MC_LIMIT, 0.0544),
        (axes[1], "Semi-gradient TD", tdlab.TD(alpha=2e-4, features=ten), TD_LIMIT, 0.1167),
    ]:
        result = tdlab.train(walk, agent, episodes=100_000, record="weighted_value_error")
        check(f"{name}: √VE", result.history["weighted_value_error"][0, -1], error, 0.01)
        check(f"{name}: largest distance from the limit", abs(result.weights[0, :, 0] - limit).max(), 0, 0.04)
        lines(ax, {"True value": true, name: result.v_table[0]}, labels=("State", "Value"))

    def error_of(n: int, alpha: float) -> float:
        agent = tdlab.TD(n=n, alpha=alpha, features=tdlab.StateAggregation(groups=20))
        return tdlab.train(walk, agent, episodes=10, runs=runs, every=1).history["value_error"].mean()

    alphas = [0.0, 0.05, 0.1, 0.15, 0.25, 0.4, 0.5, 0.6, 0.8, 1.0]
    curves = {f"n = {n}": {alpha: error_of(n, alpha) for alpha in alphas} for n in (1, 2, 4, 8, 16, 32, 64)}
    for n, least in {1: 0.35, 2: 0.30, 4: 0.29, 8: 0.30}.items():
        check(f"20 groups, n = {n}: least error", min(curves[f"n = {n}"].values()), least, 0.02, "book")
    lines(axes[2], curves, labels=("α", "RMS error over the first 10 episodes"), ylim=(0.25, 0.56))
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
