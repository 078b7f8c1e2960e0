"""Figures 12.3, 12.6 and 12.8: the offline λ-return, TD(λ) and true online TD(λ) on the 19-state walk."""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

import tdlab
from tdlab.reproduce import check, lines, panels

ALPHAS = [0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
METHODS = {
    "Offline λ-return": (tdlab.TD(lam=0, offline=True), [0.347, 0.277, 0.262, 0.286]),
    "TD(λ)": (tdlab.TD(lam=0, trace="accumulating"), [0.347, 0.277, 0.265, 0.292]),
    "True online TD(λ)": (tdlab.TD(lam=0, trace="dutch"), [0.347, 0.277, 0.259, 0.280]),
}


def draw(runs: int = 100) -> Figure:
    walk = tdlab.problem("random-walk-19")

    def error(agent: tdlab.Agent) -> float:
        # Accumulating traces diverge if α and λ are both large.
        with warnings.catch_warnings(action="ignore"):
            errors = tdlab.train(walk, agent, episodes=10, runs=runs, every=1).history["value_error"]
        return np.fmin(errors.mean(), 10)  # Off the plot.

    figure, axes = panels(3, size=(4.2, 3.8))
    for ax, (name, (agent, least)) in zip(axes, METHODS.items(), strict=True):
        curves = {
            f"λ = {lam}": {alpha: error(agent.replace(lam=lam, alpha=alpha)) for alpha in ALPHAS}
            for lam in (0, 0.4, 0.8, 0.9, 0.95, 0.99, 1)
        }
        for label, reference in zip(curves, least, strict=False):
            check(f"{name}, {label}: least error", min(curves[label].values()), reference, 0.015, "book")
        lines(ax, curves, labels=("α", "RMS error over the first 10 episodes"), title=name, ylim=(0.25, 0.56))
        if name != "Offline λ-return":
            reference = 0.62 if name == "TD(λ)" else 0.34
            check(f"{name}, λ = 0.9, α = 0.6", curves["λ = 0.9"][0.6], reference, None, "simulated")
    for ax in axes[:2]:
        ax.get_legend().remove()
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
