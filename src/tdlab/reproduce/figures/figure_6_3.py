"""Figure 6.3: interim and asymptotic performance of TD control on the cliff."""

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

import tdlab
from tdlab.reproduce import check, lines, panels

ALPHAS = [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
METHODS: dict[str, tuple[type[tdlab.Agent], dict[float, float], dict[float, float]]] = {
    "Sarsa": (tdlab.Sarsa, {0.1: -139, 0.5: -71, 1: -72}, {0.1: -22.0, 0.5: -26.9}),
    "Q-learning": (tdlab.QLearning, {0.1: -150, 0.5: -80, 1: -75}, {0.1: -50.6, 0.5: -50.7}),
    "Expected Sarsa": (tdlab.ExpectedSarsa, {0.1: -134, 0.5: -56, 1: -44}, {0.1: -20.9, 0.5: -20.8}),
}


def draw(runs: int = 50_000, long_runs: int = 10) -> Figure:
    def sweep(method: type[tdlab.Agent], episodes: int, runs: int) -> dict[float, float]:
        return {
            a: tdlab.train("cliff", method(alpha=a), episodes=episodes, runs=runs).returns.mean()
            for a in ALPHAS
        }

    interim, asymptotic = {}, {}
    for name, (method, early, late) in METHODS.items():
        interim[name], asymptotic[name] = sweep(method, 100, runs), sweep(method, 100_000, long_runs)
        for alpha, reference in early.items():
            check(f"{name}, α = {alpha}: interim", interim[name][alpha], reference, 2, "simulated")
        for alpha, reference in late.items():
            check(f"{name}, α = {alpha}: asymptotic", asymptotic[name][alpha], reference, 2, "simulated")

    figure, (left, right) = panels(2)
    labels = "α", "Return per episode"
    lines(left, interim, labels=labels, title="Interim: the first 100 episodes", ylim=(-160, 0))
    lines(right, asymptotic, labels=labels, title="Asymptotic: 100,000 episodes", ylim=(-160, 0))
    return figure


if __name__ == "__main__":
    draw()
    plt.show()
