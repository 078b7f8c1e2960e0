"""Figures 13.1 and 13.2: REINFORCE on the short corridor, without and with a baseline.

The book does not state the first policy; going right with probability 0.05 fits its curves. With large step sizes
a few runs collapse to a policy that never finishes. The curves count them and leave them out.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

import tdlab
from tdlab.problems.builtin.walks import CORRIDOR_FEATURES
from tdlab.reproduce import check, lines, panels


def draw(runs: int = 100) -> Figure:
    features = tdlab.FeatureMatrix(
        matrix=CORRIDOR_FEATURES, weights=[0, np.log(19)], state_features=np.ones((3, 1))
    )
    plain = tdlab.Reinforce(features=features, normalize=False, discount=True, baseline=False)
    agents = {
        "α = 2⁻¹²": (plain.replace(alpha=2**-12), -11.8),
        "α = 2⁻¹³": (plain.replace(alpha=2**-13), -12.3),
        "α = 2⁻¹⁴": (plain.replace(alpha=2**-14), -14.9),
        "Baseline, α = 2⁻⁹ and 2⁻⁶": (plain.replace(baseline=True, alpha=2**-9, value_alpha=2**-6), -11.9),
    }
    curves = {}
    for label, (agent, late) in agents.items():
        returns = tdlab.train(
            "short-corridor", agent, episodes=1000, runs=runs, max_episode_steps=1000
        ).returns
        final = returns[:, -100:].mean(axis=1)
        check(f"{label}: median run, last 100 episodes", np.median(final), late, 0.7, "simulated")
        collapsed = final < -500
        note = f" ({collapsed.sum()} of {runs} collapsed, left out)" if collapsed.any() else ""
        curves[label + note] = returns[~collapsed].mean(axis=0)

    figure, axes = panels(2)
    for ax, shown in zip(axes, [list(curves)[:3], list(curves)[1::2]], strict=True):
        ax.axhline(-11.657, color="0.35", linestyle="--", linewidth=1, label="The best policy")
        lines(
            ax, {label: curves[label] for label in shown}, labels=("Episodes", "Mean return"), ylim=(-90, -5)
        )
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
