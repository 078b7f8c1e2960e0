"""Figure 5.2: the best blackjack policy, by Monte Carlo with exploring starts.

Two decisions are nearly ties, which sampling easily flips: hard 12 against 4, and hard 16 against 10.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

import tdlab
from tdlab.reproduce import check, heat, panels

LOWEST_STICK = [[17, 13, 13, 12, 12, 12, 17, 17, 17, 17], [19, 18, 18, 18, 18, 18, 18, 18, 19, 19]]


def draw() -> Figure:
    agent = tdlab.MonteCarloControl(exploring_starts=True, epsilon=0)
    result, best = tdlab.train("blackjack", agent, episodes=10_000_000), tdlab.solve("blackjack")
    # Tables are by sum, dealer's card and usable ace.
    book = np.arange(12, 22)[:, None, None] < np.transpose(LOWEST_STICK)
    hits, exact_hits = (q.argmax(axis=1).reshape(10, 10, 2) for q in (result.q_table[0], best.q_table))
    check("decisions unlike the book's: from the model", (exact_hits != book).sum(), 0, 0, "book")
    check("decisions unlike the book's: learned", (hits != book).sum(), 0, 2, "book")
    check("the whole game: optimal", best.start_value, -0.043113, 5e-7)
    check("the whole game: learned policy", result.greedy.returns[0], -0.043113, 5e-4)

    figure, axes = panels(2, 2, size=(4.2, 3))
    v, labels = result.v_table[0].reshape(10, 10, 2), ("Dealer showing", "Player sum")
    for policy, values, ace, hand in [
        (axes[0], axes[1], 1, "Usable ace"),
        (axes[2], axes[3], 0, "No usable ace"),
    ]:
        policy.pcolormesh(range(1, 11), range(12, 22), hits[:, :, ace], cmap="Blues", vmin=-0.3, vmax=2)
        policy.set(xlabel=labels[0], ylabel=labels[1])
        policy.set_title(f"{hand}: learned policy", size="medium")
        policy.text(5.5, 20, "Stick", ha="center")
        policy.text(8.5, 14, "Hit", ha="center")
        heat(values, v[:, :, ace], (1, 12), labels, f"{hand}: learned values", vmin=-1, vmax=1)
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
