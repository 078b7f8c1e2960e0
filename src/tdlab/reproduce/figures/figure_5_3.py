"""Figure 5.3: ordinary and weighted importance sampling of one blackjack state.

The book's true value, −0.27726, is itself a sample estimate.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

import tdlab
from tdlab.problems.builtin.blackjack import blackjack_state
from tdlab.problems.restart import starting_at
from tdlab.reproduce import check, lines, panels


def draw(runs: int = 100) -> Figure:
    state = blackjack_state(13, 2, usable_ace=True)
    game = starting_at(tdlab.problem("blackjack"), state)
    policy = (np.arange(200) < blackjack_state(20, 1, False)).astype(int)  # Hit below 20.
    true = tdlab.evaluate(game, policy).v(state)

    def errors(importance: str) -> dict[int, float]:
        agent = tdlab.MonteCarlo(policy=policy, behaviour="random", importance=importance)
        # A shorter run is the start of a longer one, so these are points of one curve.
        budgets = [k * 10**power for power in range(4) for k in (1, 2, 3, 5, 7)] + [10_000]
        estimates = {n: tdlab.train(game, agent, episodes=n, runs=runs, every=n).v(state) for n in budgets}
        return {n: ((v - true) ** 2).mean() for n, v in estimates.items()}

    ordinary, weighted = errors("ordinary"), errors("weighted")
    check("true value", true, -0.277204, 5e-7)
    check("ordinary: squared error × episodes, at 10,000", ordinary[10_000] * 10_000, 10.156, 4.1)
    for n, error in {1: 0.25, 7: 0.6, 100: 0.1}.items():
        check(f"weighted: squared error at episode {n}", weighted[n], error, 0.4 * error, "book")

    figure, (ax,) = panels(size=(6.4, 4))
    curves = {"Ordinary importance sampling": ordinary, "Weighted importance sampling": weighted}
    lines(ax, curves, labels=("Episodes", "Mean squared error"), xscale="log", ylim=(-0.1, 5))
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
