"""Example 6.2: TD and constant-α Monte Carlo on the five-state random walk.

The book's curves are those of every-visit Monte Carlo.
"""

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

import tdlab
from tdlab.reproduce import check, lines, panels


def draw(runs: int = 100) -> Figure:
    td, mc = tdlab.TD(initial=0.5), tdlab.MonteCarlo(initial=0.5, first_visit=False)
    errors = {}
    for name, agent, final_errors in [
        ("TD", td, {0.05: 0.035, 0.1: 0.056, 0.15: 0.069}),
        ("MC", mc, {0.01: 0.098, 0.02: 0.083, 0.03: 0.095, 0.04: 0.107}),
    ]:
        for alpha, final in final_errors.items():
            result = tdlab.train("random-walk", agent.replace(alpha=alpha), episodes=100, runs=runs, every=1)
            error = errors[f"{name}, α = {alpha}"] = result.history["value_error"].mean(axis=0)
            check(f"{name}, α = {alpha}: RMS error at episode 100", error[-1], final, 0.02, "simulated")

    v = tdlab.train("random-walk", td.replace(alpha=0.1), episodes=100, record="v", every=1).history["v"][0]
    figure, (left, right) = panels(2, size=(5.4, 3.8))
    left.plot(list("ABCDE"), tdlab.evaluate("random-walk").v_table, "k--", linewidth=1, label="True values")
    estimates = {f"After {n}": v[n - 1] for n in (1, 10, 100)}
    lines(
        left,
        estimates,
        list("ABCDE"),
        labels=("State", "Estimated value"),
        title="One run of TD, by episodes",
    )
    lines(right, errors, labels=("Episodes", "RMS error"), ylim=(0, 0.25))
    colours = *plt.get_cmap("Blues")([0.5, 0.7, 0.95]), *plt.get_cmap("Oranges")([0.4, 0.55, 0.7, 0.95])
    for line, colour in zip(right.lines, colours, strict=True):
        line.set_color(colour)
    right.legend(frameon=False, fontsize="small", ncols=2)
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
