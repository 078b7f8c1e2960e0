"""The speed of every agent on one core: python benchmarks/agents.py

Name some of table, traces and peer to run only those. `peer` needs MushroomRL: install it into a virtual
environment of its own, and set MUSHROOM_PYTHON to that environment's Python.
"""

import functools
import json
import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np

import tdlab
from tdlab.agents import by_name
from tdlab.compiler.layout import Layout
from tdlab.experiments.job import Job
from tdlab.problems.resolve import resolve

RUNS, SECONDS = 4, 0.1
LONG = 1_500_000  # Steps that outweigh the first touch of a large table's memory.
VARIANTS = [
    tdlab.Sarsa(n=8),
    tdlab.Sarsa(lam=0.9),
    tdlab.Sarsa(lam=0.9, trace="dutch"),
    tdlab.QLearning(lam=0.9),
    tdlab.TD(n=8),
    tdlab.TD(lam=0.9),
    tdlab.TD(lam=0.9, offline=True),
]
PEERS = {
    "QLearning": ("cliff", tdlab.QLearning()),
    "SARSA": ("cliff", tdlab.Sarsa()),
    "ExpectedSARSA": ("cliff", tdlab.ExpectedSarsa()),
    "DoubleQLearning": ("cliff", tdlab.DoubleQLearning()),
    "SARSALambda": ("cliff", tdlab.Sarsa(lam=0.9)),
    "QLambda": ("cliff", tdlab.QLearning(lam=0.9)),
    "SARSALambdaContinuous": ("mountain-car", tdlab.Sarsa(alpha=0.03, lam=0.9, trace="accumulating")),
    "TrueOnlineSARSALambda": ("mountain-car", tdlab.Sarsa(alpha=0.03, lam=0.9, trace="dutch")),
}


@functools.cache
def torus(side, continuing):
    """A grid that wraps around. Episodes start anywhere, so the whole table is in use."""
    states = np.arange(side * side)[:, None]
    row, column = np.divmod(states, side)
    after = (row + np.array([-1, 0, 1, 0])) % side * side + (column + np.array([0, 1, 0, -1])) % side
    return tdlab.MDP.from_outcomes(
        states,
        np.arange(4),
        after,
        1.0,
        np.where(after == 0, 10.0, -1.0),
        (after == 0) & (not continuing),
        states=range(side * side),
        actions=range(4),
        gamma=0.99,
        max_episode_steps=1000,
        name="torus",
    )


def rate(problem, agent, steps=2000):
    """Steps per second of learning, the best of two runs that are long enough to time."""

    def timed(steps):
        result = tdlab.train(problem, agent, steps=steps, runs=RUNS, workers=1, progress=False)
        return result.steps / result.seconds

    while steps * RUNS / (speed := timed(steps)) < SECONDS:
        steps = int(min(20 * steps, 1.5 * SECONDS * speed / RUNS))
    return max(speed, timed(steps))


def table():
    print("Millions of steps per second, and Q-learning's speed divided by that.")
    print("An agent that needs a problem without an end gets such a torus, of the same size.")
    print(f"  {'':36}{'cliff':>17}{'10^6 states':>17}")
    reference = None
    for agent in dict.fromkeys([tdlab.QLearning(), *(agent() for agent in by_name().values()), *VARIANTS]):
        is_continuing = isinstance(agent, tdlab.DifferentialSarsa)
        small = rate(torus(7, True) if is_continuing else "cliff", agent)
        # A network is not for a million one-hot inputs.
        large = (
            np.nan
            if isinstance(agent, tdlab.DQN)
            else rate(torus(1000, is_continuing), agent, min(LONG, int(small / 20)))
        )
        rates = np.array([small, large])
        reference = rates if reference is None else reference
        cells = (
            f"{ours / 1e6:9.2f} {ratio:6.1f}x" for ours, ratio in zip(rates, reference / rates, strict=True)
        )
        print(f"  {agent!s:36}{''.join(cells)}", flush=True)


def traces():
    print("Sarsa(λ) on tori of growing size: nanoseconds per step, and bytes per run beside the table")
    for side in (10, 100, 1000):
        problem, cells = resolve(torus(side, False)), []
        for lam in (None, 0.5, 0.9, 0.99):
            agent = tdlab.Sarsa(lam=lam)
            extra = Layout(Job(problem, agent, 0).template()).bytes_per_run - 8 * 4 * side**2
            cells.append(f"λ={lam}: {1e9 / rate(problem, agent, LONG):3.0f} ns {extra:>9,} B")
        print(f"  {side**2:>9,} states   {'   '.join(cells)}")


def peer():
    print("Steps per second against MushroomRL")
    python = os.environ.get("MUSHROOM_PYTHON", sys.executable)
    output = subprocess.check_output([python, Path(__file__).with_name("mushroom_learners.py")])
    for name, theirs in json.loads(output.splitlines()[-1]).items():
        problem, agent = PEERS[name]
        ours = rate(problem, agent)
        print(f"  {name:22} {problem:13} {ours:11,.0f} against {theirs:6,.0f} ({ours / theirs:,.0f}x)")


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*were cut")  # Some agents never finish the cliff.
    for name in sys.argv[1:] or ["table", "traces", "peer"]:
        {"table": table, "traces": traces, "peer": peer}[name]()
