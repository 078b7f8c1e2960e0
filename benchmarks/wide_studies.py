"""Sweeps, statistics, plots and saved results."""

import io

import numpy as np
import scipy.stats
from matplotlib import pyplot
from matplotlib.figure import Figure
from wide_cases import Case, call, learn, made, on, pair

import tdlab
from tdlab import Sarsa


def drive(runs):
    return tdlab.train("mountain-car", Sarsa(), episodes=100, runs=runs)


def sweep(settings):
    agents = tdlab.grid(Sarsa, alpha=np.linspace(0.3, 0.7, settings).tolist())
    return tdlab.compare("cliff", agents, episodes=200, runs=10)


def saved(runs):
    made(learn, runs).save("result.npz")
    return ["result.npz"]


def plot(curves):
    """The mean of each (runs, episodes) array with its standard error, as a PNG."""
    ax = Figure().add_subplot()
    for rows in curves:
        mean, error = rows.mean(axis=0), rows.std(axis=0) / len(rows) ** 0.5
        ax.plot(mean)
        ax.fill_between(range(len(mean)), mean - error, mean + error)
    ax.figure.savefig(io.BytesIO())


def png(ax):
    ax.figure.savefig(io.BytesIO())
    pyplot.close(ax.figure)


def bootstrap(study):
    for result in study.results:
        scipy.stats.bootstrap([result.returns.mean(axis=1)], np.median, n_resamples=2000, method="percentile")


TRAINING = "their training"
# fmt: off
CASES = [
    Case("sweep: {} settings of 10 runs", 1000, call(sweep),
         "one setting, as many runs", lambda n: call(learn)(10 * n)),
    Case("table: {} settings", 1000, on(sweep, str), TRAINING, call(sweep)),
    Case("report: {} settings", 1000, on(sweep, lambda s: s.report("report.html")), TRAINING, call(sweep)),
    Case("table: 2 agents, {} runs", 10_000, on(pair, str), TRAINING, call(pair)),
    Case("report: 2 agents, {} runs", 10_000, on(pair, lambda s: s.report("report.html")), TRAINING, call(pair)),
    Case("table of medians: {} runs", 10_000, on(pair, lambda s: s.table(statistic="median")),
         "SciPy's bootstrap", on(pair, bootstrap)),
    Case("plot: {} runs", 10_000, on(learn, lambda r: png(r.plot())),
         "Matplotlib", on(learn, lambda r: plot([r.returns]))),
    Case("plot by steps: {} runs", 10_000, on(learn, lambda r: png(r.plot(x="steps"))),
         "Matplotlib", on(learn, lambda r: plot([r.returns]))),
    Case("plot of medians: {} runs", 1000, on(learn, lambda r: png(r.plot(statistic="median"))),
         "Matplotlib", on(learn, lambda r: plot([r.returns]))),
    Case("`q_table`: {} runs", 10_000, on(learn, lambda r: r.q_table),
         "a copy", on(learn, lambda r: r.weights.copy())),
    Case("`greedy`: {} runs", 10_000, on(learn, lambda r: r.greedy), TRAINING, call(learn)),
    Case("`greedy`, sampled on mountain-car: {} runs", 400, on(drive, lambda r: r.greedy), TRAINING, call(drive)),
    Case("100 snapshots of `greedy_return`: {} runs", 1000,
         call(lambda runs: learn(runs, record="greedy_return", every=2)), "no snapshots", call(learn)),
    Case("save: {} runs", 10_000, on(learn, lambda r: r.save("result.npz")),
         "`np.savez`", on(learn, lambda r: np.savez("plain.npz", **r.outcome.arrays))),
    Case("load: {} runs", 10_000, call(tdlab.load, saved), "`np.load`", call(lambda p: dict(np.load(p)), saved)),
    Case("resume: {} runs", 10_000, on(learn, lambda r: r.resume(episodes=200)), TRAINING, call(learn)),
]
# fmt: on
