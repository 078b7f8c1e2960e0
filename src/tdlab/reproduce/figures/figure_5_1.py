"""Figure 5.1: Monte Carlo values of the blackjack policy that sticks on 20 or 21."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

import tdlab
from tdlab.problems.builtin.blackjack import blackjack_state
from tdlab.reproduce import check, panels


def draw() -> Figure:
    hits = np.arange(200) < blackjack_state(20, 1, False)
    policy = hits.astype(int)
    exact = tdlab.evaluate("blackjack", policy)
    early, late = (
        tdlab.train("blackjack", tdlab.MonteCarlo(policy=policy), episodes=n) for n in (10_000, 500_000)
    )
    check("the whole game", exact.start_value, -0.350111, 5e-7)
    for total, dealer, value, error in [
        (20, 10, 0.434958, 0.02),
        (21, 10, 0.888576, 0.01),
        (12, 1, -0.640166, 0.04),
    ]:
        state = blackjack_state(total, dealer, False)
        check(f"hard {total} against {dealer}: from the model", exact.v(state), value, 5e-7)
        check(f"hard {total} against {dealer}: after 500,000 episodes", late.v(state)[0], value, error)

    figure, axes = panels(2, 2, size=(4.2, 3.2), projection="3d")
    dealers, totals = np.meshgrid(range(1, 11), range(12, 22))
    for ax, (ace, result) in zip(axes, [(1, early), (1, late), (0, early), (0, late)], strict=True):
        v = result.v_table[0].reshape(10, 10, 2)[:, :, ace]
        ax.plot_surface(dealers, totals, v, cmap="viridis", vmin=-1, vmax=1, edgecolor="white", linewidth=0.3)
        ax.set(
            xlabel="Dealer showing",
            ylabel="Player sum",
            zlim=(-1, 1),
            zticks=[-1, 0, 1],
            yticks=[12, 15, 18, 21],
        )
        ax.set_title(
            f"{'Usable' if ace else 'No usable'} ace, {result.budget.amount:,} episodes", size="medium"
        )
        ax.set_box_aspect((1, 1, 0.5))
    figure.get_layout_engine().set(h_pad=0.15)
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
