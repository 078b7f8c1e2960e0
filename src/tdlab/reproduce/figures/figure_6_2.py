"""Figure 6.2: batch TD and batch Monte Carlo on the five-state random walk."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

import tdlab
from tdlab.reproduce import check, lines, panels

EPISODES = [1, 2, 4, 7, 12, 18, 25, 35, 50, 75, 100]


def draw(runs: int = 100) -> Figure:
    true = tdlab.evaluate("random-walk").v_table
    walks = tdlab.train(
        "random-walk", tdlab.TD(), episodes=100, runs=runs, record=["observations", "rewards"]
    )

    def error(method: str, run: int, episodes: int) -> float:
        ends = walks.lengths[run, :episodes].cumsum().astype(int)
        states, rewards = (walks.history[name][run, : ends[-1]] for name in ("observations", "rewards"))
        log = {"state": states, "action": 0 * states, "reward": rewards, "next_state": np.roll(states, -1)}
        log["terminated"] = np.isin(np.arange(1, len(states) + 1), ends)
        v = tdlab.fit(log, method, gamma=1, states=range(5)).v_table
        v = np.nan_to_num(v, nan=0.5)  # A state not yet seen keeps its first estimate.
        return np.sqrt(np.mean((v - true) ** 2))

    curves = {}
    for label, method, book in [
        ("TD", "td", [0.075, 0.047, 0.035]),
        ("MC", "monte-carlo", [0.11, 0.078, 0.053]),
    ]:
        curves[label] = {n: np.mean([error(method, run, n) for run in range(runs)]) for n in EPISODES}
        for n, reference in zip([25, 50, 100], book, strict=True):
            check(f"batch {label}: RMS error at episode {n}", curves[label][n], reference, 0.015, "book")

    figure, (ax,) = panels(size=(6.4, 4))
    lines(ax, curves, labels=("Episodes", "RMS error"), title="Batch training", ylim=(0, 0.25))
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
