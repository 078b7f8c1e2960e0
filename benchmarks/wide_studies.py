"""Sweeps, statistics, plots and saved results."""

import io
import os

import numpy as np
import scipy.stats
from matplotlib import pyplot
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


def plot(x, centre, low, high):
    """The picture that `Result.plot` makes, by hand."""
    _, ax = pyplot.subplots(figsize=(6.4, 4), layout="constrained")
    ax.plot(x, centre, label="Sarsa(alpha=0.5)")
    ax.fill_between(x, low, high, alpha=0.2, linewidth=0)
    ax.axhline(-13, color="0.35", linestyle="--", label="optimal policy: -13")
    ax.set(xlabel="Episodes (points average 2)", ylabel="Return per episode", ylim=(-100, 0))
    ax.set_title("cliff: mean of 10,000 runs, 95% confidence", loc="left", fontsize="medium")
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="y", alpha=0.25)
    ax.legend(frameon=False, fontsize="small", loc="lower right")
    png(ax)


def plot_means(x, rows):
    mean, half = rows.mean(axis=0), 1.96 * rows.std(axis=0, ddof=1) / len(rows) ** 0.5
    plot(x, mean, mean - half, mean + half)


def smoothed(result):
    return np.arange(1.5, 200, 2), result.returns.reshape(result.runs, 100, 2).mean(axis=2)


def by_steps(result):
    """One call for each run, which interpolates where tdlab averages."""
    ends = result.lengths.cumsum(axis=1)
    x = np.linspace(0, ends[:, -1].min(), 100)
    return x, np.array([np.interp(x, *run) for run in zip(ends, result.returns, strict=True)])


def plot_medians(x, rows):
    """With the interval from order statistics, which needs no resampling."""
    ordered, reach = np.sort(rows, axis=0), round(0.98 * len(rows) ** 0.5)
    plot(x, *ordered.take(len(rows) // 2 + np.array([0, -reach, reach]), axis=0, mode="clip"))


def q_table(result):
    values = result.weights.copy()
    values[:, result.problem.model.terminal] = 0
    return values


def save_safely(result):
    """As `save` does, so that a crash leaves the old file or the new."""
    with open("draft.npz", "wb") as file:
        np.savez(file, **result.outcome.arrays)
        file.flush()
        os.fsync(file.fileno())
    os.replace("draft.npz", "plain.npz")


def png(ax):
    ax.figure.savefig(io.BytesIO())
    pyplot.close(ax.figure)


def bootstrap(study):
    for result in study.results:
        scipy.stats.bootstrap([result.returns.mean(axis=1)], np.median, n_resamples=2000, method="percentile")


TRAINING, BY_HAND = "their training", "the same by hand"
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
         BY_HAND, on(learn, lambda r: plot_means(*smoothed(r)))),
    Case("plot by steps: {} runs", 10_000, on(learn, lambda r: png(r.plot(x="steps"))),
         BY_HAND, on(learn, lambda r: plot_means(*by_steps(r)))),
    Case("plot of medians: {} runs", 1000, on(learn, lambda r: png(r.plot(statistic="median"))),
         BY_HAND, on(learn, lambda r: plot_medians(*smoothed(r)))),
    Case("`q_table`: {} runs", 10_000, on(learn, lambda r: r.q_table),
         BY_HAND, on(learn, q_table)),
    Case("`greedy`: {} runs", 10_000, on(learn, lambda r: r.greedy), TRAINING, call(learn)),
    Case("`greedy`, sampled on mountain-car: {} runs", 400, on(drive, lambda r: r.greedy), TRAINING, call(drive)),
    Case("100 snapshots of `greedy_return`: {} runs", 1000,
         call(lambda runs: learn(runs, record="greedy_return", every=2)), "no snapshots", call(learn)),
    Case("save: {} runs", 10_000, on(learn, lambda r: r.save("result.npz")),
         "`np.savez` and `fsync`", on(learn, save_safely)),
    Case("load: {} runs", 10_000, call(tdlab.load, saved), "`np.load`", call(lambda p: dict(np.load(p)), saved)),
    Case("resume: {} runs", 10_000, on(learn, lambda r: r.resume(episodes=200)), TRAINING, call(learn)),
]
# fmt: on
