"""Figure 4.1: iterative policy evaluation on the 4×4 grid.

The sweeps are synchronous. The book prints −1.75 as −1.7.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

import tdlab
from tdlab.plots import plot_grid
from tdlab.reproduce import check, panels


def draw() -> Figure:
    grid = tdlab.problem("grid-4x4")
    random = tdlab.evaluate(grid, "random", method="iterative", keep_sweeps=True)
    assert random.v_sweeps is not None and grid.model is not None
    for state, after_three, limit in [(1, -2.4375, -14), (2, -2.9375, -20), (3, -3, -22)]:
        check(f"v({state}) after 3 sweeps", random.v_sweeps[3, state], after_three, 1e-9)
        check(f"v({state}) in the limit", random.v(state), limit, 1e-6)

    figure, axes = panels(3, 2, size=(2.8, 2.9))
    for ax, k in zip(axes, [0, 1, 2, 3, 10, -1], strict=True):
        v = random.v_sweeps[k]
        q = (grid.model.P @ v).reshape(16, 4) - 1
        greedy = np.isclose(q, q.max(axis=1, keepdims=True))
        plot_grid(grid, v, greedy, ax, f"k = {k if k >= 0 else '∞'}")
        ax.images[0].colorbar.remove()
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
