"""The cases of wide.py. Each side of a case takes a size, prepares its input, and returns the job to time."""

import copy
import functools
import io
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import own_code
import pandas as pd
import planning
import planning_models as models
import scipy.stats
import tables
import wide_peers as peers
from matplotlib import pyplot

import tdlab
from tdlab import TD, QLearning, Sarsa


class Case(NamedTuple):
    name: str
    size: int | None  # Without one, the sides take no argument, and nothing is warmed up.
    ours: Callable
    baseline: str
    theirs: Callable


def call(function, make=lambda size: (size,)):
    """The side that calls `function` on the arguments that `make` prepares."""
    return lambda size: functools.partial(function, *make(size))


def at(size, side):
    return lambda *_: side(size)


@functools.lru_cache(1)
def random_model(S, A, outcomes, ends):
    rng = np.random.default_rng(0)
    successors, rewards = rng.integers(S, size=(S, A, outcomes), dtype=np.int32), rng.random((S, A))
    states, actions, _ = np.ogrid[:S, :A, :1]
    columns = states, actions, successors, 1 / outcomes, rewards[..., None], ends
    return (
        tdlab.MDP.from_outcomes(*columns, states=range(S), actions=range(A), gamma=0.9),
        successors,
        rewards,
    )


def training(problem, agent, runs=4):
    return call(lambda steps: tdlab.train(problem, agent, steps=steps // runs, runs=runs, workers=1))


def beside_numba(name, steps, S, A, outcomes=2, ends=False, runs=4):
    def model():
        return random_model(S, A, outcomes, ends)

    return Case(
        f"train, {{}} steps: {name}",
        steps,
        lambda size: training(model()[0], QLearning(), min(runs, size))(size),
        "a Numba loop",
        call(peers.q_learning, lambda size: (*model()[1:], ends, max(size // runs, 1), runs)),
    )


def beside_agent(steps, problem, agent, plain, name=None):
    name = f"train, {{}} steps: {name or agent} on {problem}"
    return Case(name, steps, training(problem, agent), str(plain), training(problem, plain))


def drive_learner(states):
    learner, state = tdlab.Learner(QLearning(), 48, 4, gamma=0.9), 0
    for after in states:
        learner.act(state)
        learner.observe(-1.0, state := after)


def some_states(count):
    return [np.random.default_rng(0).integers(48, size=count).tolist()]


def short_calls(count):
    for seed in range(count):
        tdlab.train("cliff", QLearning(), steps=10_000, seed=seed)


def beside_quantecon(name, size, model):
    make = functools.lru_cache(2)(model)
    theirs = call(lambda *arrays: planning.quantecon(*arrays, 5), make)
    return Case(f"solve: {name}", size, call(planning.ours, make), "QuantEcon", theirs)


def random_arrays(states):
    return [tdlab.MDP(*models.random_sparse(states, 4, 3)[:2], gamma=0.99)]


@functools.cache
def log_file(rows):
    """A long log repeats its rows, since making them up takes longer than reading them."""
    path, written = Path(f"log{rows}.csv"), max(min(rows, 500_000), 1000)
    tables.write_log(path, written)
    header, _, body = path.read_bytes().partition(b"\n")
    path.write_bytes(header + b"\n" + body * (rows // written or 1))
    return [path]


@functools.cache
def model_file(rows):
    _, successors, rewards = random_model(max(rows // 20, 1), 4, 5, False)
    state, action, _ = np.indices(successors.shape).reshape(3, -1)
    columns = {"state": state, "action": action, "next_state": successors.ravel(), "probability": 0.2}
    pd.DataFrame(columns | {"reward": rewards.repeat(5).round(2)}).to_csv(f"model{rows}.csv", index=False)
    return [Path(f"model{rows}.csv")]


def map_text(cells):
    side = round(cells**0.5)
    floor = np.random.default_rng(0).choice(list("....#"), (side, side))
    floor[0], floor[:, -1], floor[0, 0], floor[-1, -1] = ".", ".", "S", "G"
    return ["slip: 0.2\n" + "\n".join(map("".join, floor))]


def thermostat_log(rows):
    rng = np.random.default_rng(0)
    degrees, heat = rng.uniform(14, 26, rows), rng.integers(2, size=rows)
    later = (degrees + 1.5 * heat - 0.7 + rng.normal(0, 0.1, rows)).clip(14, 26)
    return [{"state": degrees, "action": heat, "reward": -((later - 20) ** 2), "next_state": later}]


def learn(runs, **options):
    return tdlab.train("cliff", Sarsa(alpha=0.5), episodes=200, runs=runs, **options)


def drive(runs):
    return tdlab.train("mountain-car", Sarsa(), episodes=100, runs=runs)


def sweep(settings):
    agents = tdlab.grid(Sarsa, alpha=np.linspace(0.3, 0.7, settings).tolist())
    return tdlab.compare("cliff", agents, episodes=200, runs=10)


def pair(runs):
    return tdlab.compare("cliff", [Sarsa(alpha=0.5), QLearning(alpha=0.5)], episodes=200, runs=runs)


def on(make, function):
    """The side that calls `function` on what `make` made, without what an earlier call has cached in it."""

    def afresh(made):
        fresh = copy.copy(made)
        if isinstance(made, tdlab.Study):
            fresh.results, fresh.fresh = list(map(copy.copy, made.results)), {}
        return function(fresh)

    return call(afresh, lambda size: [_made(make, size)])


@functools.lru_cache(6)
def _made(make, size):
    return make(size)


def saved(runs):
    _made(learn, runs).save("result.npz")
    return ["result.npz"]


def png(ax):
    ax.figure.savefig(io.BytesIO())
    pyplot.close(ax.figure)


def bootstrap(study):
    for result in study.results:
        scipy.stats.bootstrap([result.returns.mean(axis=1)], np.median, n_resamples=2000, method="percentile")


def python(*arguments, cold=False):
    def run():
        with tempfile.TemporaryDirectory() as empty:
            environment = os.environ | ({"TDLAB_CACHE": empty} if cold else {})
            subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)

    def prepare():
        if not cold:
            run()
        return run

    return prepare


def command(line, cold=False):
    def prepare():
        log_file(1000), log_file(M), model_file(1000), saved(100)
        return python("-m", "tdlab", *line.split(), cold=cold)()

    libraries = "numba, matplotlib.figure" if "--plot" in line or "--report" in line else "numba"
    name = f"`tdlab {line}`" + ", cold" * cold
    return Case(name, None, prepare, f"`import {libraries}`", python("-c", f"import {libraries}", cold=True))


M, CAR, WALK, PANDAS, TRAINING = (
    10**6,
    "mountain-car",
    "random-walk-19",
    "pandas reading it",
    "their training",
)
CLIFF = training("cliff", QLearning())
# fmt: off
GROUPS = {
    "train": [
        beside_numba("2 actions", 10 * M, 1000, 2),
        beside_numba("2 actions, one run", 10 * M, 1000, 2, runs=1),
        beside_numba("2 actions, 10,000 runs", 20 * M, 100, 2, runs=10_000),
        beside_numba("200 actions", M, 100, 200),
        beside_numba("10⁶ states", 4 * M, M, 2),
        beside_numba("1,000 successors", 4 * M, 1000, 2, 1000),
        beside_numba("one-step episodes", 10 * M, 1000, 2, ends=True),
        Case("train: {} calls of 10,000 steps", 100, call(short_calls), "one call", lambda n: CLIFF(10_000 * n)),
        beside_agent(4 * M, "cliff", Sarsa(n=64), Sarsa()),
        beside_agent(4 * M, "cliff", Sarsa(lam=0.9), Sarsa()),
        beside_agent(4 * M, "cliff", tdlab.MonteCarloControl(), Sarsa()),
        beside_agent(M, "cliff", tdlab.DynaQ(planning_steps=10), Sarsa()),
        beside_agent(4 * M, "cliff", tdlab.ActorCritic(), Sarsa()),
        beside_agent(M, WALK, TD(lam=0.9, offline=True), TD(lam=0.9)),
        beside_agent(4 * M, "testbed", tdlab.UCB(), tdlab.Bandit()),
        beside_agent(4 * M, "testbed", tdlab.GradientBandit(), tdlab.Bandit()),
        beside_agent(M, CAR, Sarsa(features=tdlab.Fourier(3)), Sarsa()),
        beside_agent(100_000, CAR, tdlab.DQN(), Sarsa()),
        Case("train, {} steps: six-dimensional tiles on Acrobot-v1", M, training("Acrobot-v1", Sarsa()),
             "two-dimensional, on mountain-car", training(CAR, Sarsa())),
        Case("train, {} steps: own simulator", 10 * M, training(own_code.Cliff, QLearning()), "the built-in", CLIFF),
        Case("`Learner`, {} steps", 100_000, call(drive_learner, some_states),
             "lists in Python", call(peers.python_q_learning, some_states)),
        Case("simulate, {} steps", 10 * M, call(lambda n: tdlab.simulate("cliff", steps=n)), "Q-learning", CLIFF),
        Case("watch, {} episodes", 5000, call(lambda n: tdlab.watch("cliff", Sarsa(), episodes=n, out="page.html")),
             "its training", call(lambda n: tdlab.train("cliff", Sarsa(), episodes=n))),
    ],
    "planning": [
        beside_quantecon("{} states", M, lambda S: models.random_sparse(S, 2, 3)),
        beside_quantecon("{} states, 200 actions", 5000, lambda S: models.random_sparse(S, 200, 3)),
        beside_quantecon("5,000 states, {} successors", 1000, lambda n: models.random_sparse(5000, 2, n)),
        Case("evaluate: {} states", 300_000, call(tdlab.evaluate, random_arrays),
             "solve", call(tdlab.solve, random_arrays)),
    ],
    "files": [
        Case("fit: a log of 1,000 lines", None, at(1000, call(tdlab.fit, log_file)),
             PANDAS, at(1000, call(tables.with_pandas, log_file))),
        Case("fit: a log of {} lines", 10 * M, call(tdlab.fit, log_file), PANDAS, call(tables.with_pandas, log_file)),
        Case("fit: LSPI on {} rows", 200_000, call(lambda log: tdlab.fit(log, "lspi", gamma=0.9), thermostat_log),
             "LSTD", call(lambda log: tdlab.fit(log, "lstd", gamma=0.9), thermostat_log)),
        Case("a model file of {} lines", M, call(tdlab.MDP.from_csv, model_file),
             PANDAS, call(tables.with_pandas, model_file)),
        Case("a map of {} cells", 250_000, call(tdlab.MDP.from_map, map_text),
             "such a grid from arrays", call(lambda cells: tdlab.MDP(*models.grid(round(cells**0.5))[:2], gamma=1))),
        Case("save: {} runs", 10_000, on(learn, lambda r: r.save("result.npz")),
             "`np.savez`", on(learn, lambda r: np.savez("plain.npz", **r.outcome.arrays))),
        Case("load: {} runs", 10_000, call(tdlab.load, saved), "`np.load`", call(lambda p: dict(np.load(p)), saved)),
        Case("resume: {} runs", 10_000, on(learn, lambda r: r.resume(episodes=200)), TRAINING, call(learn)),
        Case("`to_csv`: 2 agents, {} runs", 1000, on(pair, lambda s: s.to_csv("curves.csv")),
             "pandas", on(pair, lambda s: s.to_pandas().to_csv("curves.csv", index=False))),
    ],
    "studies": [
        Case("sweep: {} settings of 10 runs", 1000, call(sweep),
             "one setting, as many runs", lambda n: call(learn)(10 * n)),
        Case("table: {} settings", 1000, on(sweep, str), TRAINING, call(sweep)),
        Case("report: {} settings", 1000, on(sweep, lambda s: s.report("report.html")), TRAINING, call(sweep)),
        Case("table: 2 agents, {} runs", 10_000, on(pair, str), TRAINING, call(pair)),
        Case("report: 2 agents, {} runs", 10_000, on(pair, lambda s: s.report("report.html")), TRAINING, call(pair)),
        Case("table of medians: {} runs", 10_000, on(pair, lambda s: s.table(statistic="median")),
             "SciPy's bootstrap", on(pair, bootstrap)),
        Case("plot: {} runs", 10_000, on(learn, lambda r: png(r.plot())),
             "Matplotlib", on(learn, lambda r: peers.plot([r.returns]))),
        Case("plot by steps: {} runs", 10_000, on(learn, lambda r: png(r.plot(x="steps"))),
             "Matplotlib", on(learn, lambda r: peers.plot([r.returns]))),
        Case("plot of medians: {} runs", 1000, on(learn, lambda r: png(r.plot(statistic="median"))),
             "Matplotlib", on(learn, lambda r: peers.plot([r.returns]))),
        Case("`q_table`: {} runs", 10_000, on(learn, lambda r: r.q_table),
             "a copy", on(learn, lambda r: r.weights.copy())),
        Case("`greedy`: {} runs", 10_000, on(learn, lambda r: r.greedy), TRAINING, call(learn)),
        Case("`greedy`, sampled on mountain-car: {} runs", 400, on(drive, lambda r: r.greedy), TRAINING, call(drive)),
        Case("100 snapshots of `greedy_return`: {} runs", 1000,
             call(lambda runs: learn(runs, record="greedy_return", every=2)), "no snapshots", call(learn)),
    ],
    "command": [
        command("compare cliff sarsa q-learning", cold=True),
        command("compare cliff sarsa q-learning"),
        command("compare Taxi-v4 sarsa --runs 20 --plot taxi.png"),
        command("sweep cliff sarsa --alpha 0.1,0.5,0.9 --report sweep.html"),
        command("solve model1000.csv", cold=True),
        command("solve model1000.csv"),
        command("fit log1000.csv"),
        command("fit log1000000.csv"),
        command("show result.npz"),
        command("watch cliff sarsa --out page.html"),
        command("list"),
    ],
}
# fmt: on
