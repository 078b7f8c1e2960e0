"""Figure 4.2: policy iteration on Jack's car rental.

The book's value axis ends at 612, which is the value of the first policy at (20, 20) and not of the best.
"""

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

import tdlab
from tdlab.reproduce import check, heat, panels


def draw() -> Figure:
    never_move = [0] * 441
    best = tdlab.solve("car-rental", method="policy-iteration", initial_policy=never_move, keep_sweeps=True)
    assert best.policy_sweeps is not None
    moves, v = best.policy_sweeps.reshape(-1, 21, 21)[:5] - 5, best.v_table.reshape(21, 21)
    for k, changed in enumerate([318, 272, 79, 8], 1):
        check(f"states changed by improvement {k}", (moves[k] != moves[k - 1]).sum(), changed, 0)
    for cars, value in [((0, 0), 421.414), ((10, 10), 574.948), ((20, 20), 636.990)]:
        check(f"v*{cars}", v[cars], value, 5e-4)
    for cars, moved in [((20, 0), 5), ((10, 0), 4), ((10, 10), 0), ((0, 20), -4)]:
        check(f"cars moved at {cars}", moves[-1][cars], moved, 0)
    check("v(20, 20) without moves", tdlab.evaluate("car-rental", never_move).v(440), 611.403, 5e-4)

    figure, axes = panels(3, 2, size=(3.5, 2.8))
    sites = "Cars at the second site", "Cars at the first site"
    for k, table in enumerate(moves):
        heat(axes[k], table, (0, 0), sites, f"Policy {k}: cars moved", cmap="RdBu", vmin=-5, vmax=5)
    heat(axes[5], v, (0, 0), sites, "Optimal values")
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
