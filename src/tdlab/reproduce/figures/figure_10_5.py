"""Figure 10.5: differential Sarsa on the access-control task.

The book's learned average reward, 2.31, is far below what its own plotted policy earns. States with
eight or more free servers are so rare that little is learned about them, here as in the book.
"""

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

import tdlab
from tdlab.reproduce import check, lines, panels


def draw() -> Figure:
    agent = tdlab.DifferentialSarsa(alpha=0.01, beta=0.01, epsilon=0.1)
    result = tdlab.train("access-control", agent, steps=2_000_000)
    plotted = [int(free >= least) for free in range(11) for least in (6, 4, 2, 1)]
    check("optimal reward per step", tdlab.solve("access-control", criterion="average").gain, 2.747642, 5e-7)
    rate = tdlab.evaluate("access-control", plotted, criterion="average").gain
    check("reward per step of the book's plotted policy", rate, 2.743948, 5e-7)
    check("reward per step while learning", result.rewards.mean(), 2.64, 0.01, "simulated")
    check("the learned average reward", result.learned.weights["average_reward"].item(), 2.31, None, "book")

    q, pays = result.q_table[0].reshape(11, 4, 2), ["1", "2", "4", "8"]
    figure, (left, right) = panels(2)
    left.pcolormesh(range(1, 11), range(4), q[1:].argmax(axis=2).T, cmap="Blues", vmin=-0.3, vmax=2)
    left.set(xlabel="Free servers", ylabel="Priority", yticks=range(4), yticklabels=pays)
    left.set_title("The learned policy accepts in the dark cells", size="medium")
    values = {f"Priority {pay}": q[:, k].max(axis=1) for k, pay in enumerate(pays)}
    lines(right, values, range(11), labels=("Free servers", "Differential value of the best action"))
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
