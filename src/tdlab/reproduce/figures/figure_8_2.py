"""Figure 8.2: Dyna-Q in a maze, with 0, 5 and 50 planning steps.

The book says that the first episode takes about 1,700 steps. Its expected length is half of that.
"""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.figure import Figure

import tdlab
from tdlab.reproduce import check, lines, panels


def draw(runs: int = 30) -> Figure:
    maze = tdlab.problem("dyna-maze").model
    assert maze is not None
    counting = tdlab.MDP(maze.P, np.ones(54), gamma=1, terminal=maze.terminal, start=maze.start)
    check("expected steps of the first episode", tdlab.evaluate(counting, "random").start_value, 868.7, 0.05)

    curves = {}
    for n, second in {0: 710, 5: 151, 50: 40}.items():
        result = tdlab.train(maze, tdlab.DynaQ(planning_steps=n, alpha=0.1), episodes=50, runs=runs)
        steps = curves[f"{n} planning steps"] = result.lengths.mean(axis=0)
        # Early lengths vary widely: this is three standard errors of 30 runs, if each varies by its mean.
        check(f"n = {n}: steps of episode 2", steps[1], second, 0.55 * second, "simulated")
        check(f"n = {n}: steps of the last 10 episodes", steps[-10:].mean(), 17.5, 1.5, "simulated")

    figure, (ax,) = panels(size=(6.4, 4))
    later = {label: steps[1:] for label, steps in curves.items()}
    lines(ax, later, range(2, 51), labels=("Episodes", "Steps per episode"), ylim=(0, 850))
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
