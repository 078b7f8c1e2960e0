"""Figure 4.3: value iteration on the gambler's problem.

Most states have several best stakes. The book draws the smallest.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

import tdlab
from tdlab.reproduce import check, lines, panels


def draw() -> Figure:
    best = tdlab.solve("gambler", method="value-iteration", in_place=True, keep_sweeps=True, tol=1e-11)
    stakes = {capital: best.optimal_actions(capital) for capital in range(1, 100)}
    for capital, value in {1: 0.002066, 25: 0.16, 50: 0.4, 51: 0.403098, 75: 0.64, 99: 0.964333}.items():
        check(f"v*({capital})", best.v(capital), value, 5e-7)
    check("states with several best stakes", sum(len(tied) > 1 for tied in stakes.values()), 72, 0)
    for capital, stake in {25: 25, 50: 50, 51: 1, 64: 11, 75: 25}.items():
        check(f"smallest best stake at {capital}", min(stakes[capital]), stake, 0)

    assert best.v_sweeps is not None
    figure, (left, right) = panels(2)
    sweeps = {f"Sweep {k}": best.v_sweeps[k, 1:100] for k in (1, 2, 3)} | {"Final": best.v_table[1:100]}
    lines(left, sweeps, labels=("Capital", "Value"))
    ties = [(capital, stake) for capital, tied in stakes.items() for stake in tied[1:]]
    right.plot(*np.transpose(ties), ".", color="0.6", markersize=3, label="Equally good")
    lines(
        right, {"Smallest best stake": [min(tied) for tied in stakes.values()]}, labels=("Capital", "Stake")
    )
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
