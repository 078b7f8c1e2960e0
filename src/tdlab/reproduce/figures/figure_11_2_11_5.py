"""Figures 11.2 and 11.5: on Baird's counterexample, off-policy TD diverges and TDC does not.

The right panels make the expected update in all states at once, which is a few lines of NumPy.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

import tdlab
from tdlab.problems.builtin.small import BAIRD_BEHAVIOUR, BAIRD_FEATURES, BAIRD_TARGET, BAIRD_WEIGHTS
from tdlab.reproduce import check, lines, panels


def expected_updates(alpha: float, beta: float) -> np.ndarray:
    """TDC's weights after each sweep. With β = 0 it is semi-gradient DP."""
    X, x_next = BAIRD_FEATURES, BAIRD_FEATURES[6]  # The target policy always goes to the last state.
    w, v, history = BAIRD_WEIGHTS, np.zeros(8), []
    for _ in range(1000):
        delta, xv = 0.99 * x_next @ w - X @ w, X @ v
        w, v = w + alpha * (delta @ X / 7 - 0.99 * x_next * xv.mean()), v + beta * (delta - xv) @ X / 7
        history.append(w)
    return np.array(history)


def sampled_updates(agent: tdlab.Agent) -> np.ndarray:
    features = tdlab.FeatureMatrix(matrix=BAIRD_FEATURES, weights=BAIRD_WEIGHTS)
    agent = agent.replace(policy=BAIRD_TARGET, behaviour=BAIRD_BEHAVIOUR, features=features)
    return tdlab.train("baird", agent, steps=1000, record="weights", every=1).history["weights"][0, :, :, 0]


def draw() -> Figure:
    dp, tdc = expected_updates(0.01, 0), expected_updates(0.005, 0.05)
    for i, of_dp, of_tdc in [(1, 114.4337, 2.1353), (7, 6.85, 6.6281), (8, 335.0012, -2.338)]:
        check(f"semi-gradient DP: w{i}", dp[-1, i - 1], of_dp, 5e-5)
        check(f"expected TDC: w{i}", tdc[-1, i - 1], of_tdc, 5e-5)
    histories = {
        "Semi-gradient off-policy TD": sampled_updates(tdlab.TD(alpha=0.01)),
        "Semi-gradient DP": dp,
        "TDC": sampled_updates(tdlab.TDC(alpha=0.005, beta=0.05)),
        "Expected TDC": tdc,
    }
    errors = {name: np.sqrt(((w @ BAIRD_FEATURES.T) ** 2).mean(axis=1)) for name, w in histories.items()}
    check("expected TDC: √VE", errors["Expected TDC"][-1], 1.9355, 5e-5)
    check("one run of TDC: √VE", errors["TDC"][-1], 1.9355, None)

    figure, axes = panels(2, 2, size=(4.8, 3))
    for ax, (name, w) in zip(axes, histories.items(), strict=True):
        ax.plot(range(1, 1001), w[:, 1:6], color="#0072B2", linewidth=0.8)
        curves = {"w₁ to w₆": w[:, 0], "w₇": w[:, 6], "w₈": w[:, 7]} | (
            {"√VE": errors[name]} if "TDC" in name else {}
        )
        lines(ax, curves, labels=("Sweeps" if w is dp or w is tdc else "Steps", ""), title=name)
        ax.margins(y=0.2 if "TDC" in name else 0.05)
        ax.legend(frameon=False, fontsize="small", ncols=4, loc="upper left")
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
