"""Fitting CSV logs of several shapes, beside the same job written by hand with pandas and SciPy.

python benchmarks/tables.py [ROWS]
"""

import multiprocessing
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from scipy import sparse

import tdlab

SHAPES = {
    "text labels": {},
    "17 digits, many states": {"digits": 17, "rows_a_state": 10},
    "20 more columns": {"more_columns": 20},
}


def write_log(path, rows, digits=4, rows_a_state=1000, more_columns=0):
    rng, S = np.random.default_rng(0), max(rows // rows_a_state, 10)
    s, a, hop = rng.integers([[S], [4], [20]], size=(3, rows))
    states = pd.Categorical([f"site {i}" for i in range(S)])
    columns = {
        "state": states[s],
        "action": pd.Categorical(["wait", "repair", "replace", "inspect"])[a],
        "reward": rng.normal(size=rows).round(digits),
        "next_state": states[(s + hop) % S],
        "terminated": hop == 0,
    }
    table = pd.DataFrame(
        columns | {f"sensor {i}": rng.integers(1000, size=rows) for i in range(more_columns)}
    )
    table.to_csv(path, index=False)


def numbered(frame):
    """Each row's pair of state and action and its next state, and the shape of P."""
    codes, states = pd.factorize(pd.concat([frame["state"], frame["next_state"]]))
    a, actions = pd.factorize(frame["action"])
    s, s_next = np.split(codes, 2)
    return s * len(actions) + a, s_next, (len(states) * len(actions), len(states))


def model_by_hand(path):
    frame = pd.read_csv(path)
    pairs, s_next, shape = numbered(frame)
    P = sparse.csr_array((frame["probability"], (pairs, s_next)), shape)
    assert np.allclose(P.sum(axis=1), 1)
    return P, np.bincount(pairs, frame["probability"] * frame["reward"], shape[0])


def fit_by_hand(path, gamma=0.99):
    """Modified policy iteration on the empirical model, until the values are within 1e-6."""
    frame = pd.read_csv(path)
    pairs, s_next, shape = numbered(frame)
    counts, on = np.bincount(pairs, minlength=shape[0]), ~frame["terminated"].to_numpy()
    R = np.where(counts, np.bincount(pairs, frame["reward"], shape[0]) / counts.clip(1), -1e6)
    P = sparse.csr_array((gamma / counts[pairs[on]], (pairs[on], s_next[on])), shape)
    v = np.zeros(shape[1])
    while True:
        q = (R + P @ v).reshape(len(v), -1)
        best = q.argmax(axis=1) + np.arange(0, q.size, q.shape[1])
        v, before = q.ravel()[best], v
        if abs(v - before).max() < 1e-6 * (1 - gamma):
            return v
        moves, rewards = P[best], R[best]
        for _ in range(20):
            v = rewards + moves @ v


def _work(job, small, large, pipe):
    job(small)
    pipe.send(psutil.Process().memory_info().rss)
    start = time.perf_counter()
    job(large)
    pipe.send(time.perf_counter() - start)


def measured(job, small, large):
    """The seconds that a new process takes after a small job, and the most memory that it gains."""
    mine, theirs = multiprocessing.Pipe()
    worker = multiprocessing.get_context("spawn").Process(target=_work, args=(job, small, large, theirs))
    worker.start()
    theirs.close()
    peak = before = mine.recv()
    while not mine.poll(0.005):
        peak = max(peak, psutil.Process(worker.pid).memory_info().rss)
    seconds = mine.recv()
    worker.join()
    return seconds, peak - before


def main(rows):
    jobs = {"pandas and SciPy": fit_by_hand, "pandas, only reading": pd.read_csv, "tdlab.fit": tdlab.fit}
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.csv"), Path(folder, "large.csv")
        for shape, options in SHAPES.items():
            write_log(small, rows // 10, **options)
            write_log(large, rows, **options)
            print(f"{shape}: {rows:,} rows, {large.stat().st_size / 1e6:.0f} MB")
            for name, job in jobs.items():
                seconds, memory = measured(job, small, large)
                print(f"  {name:22} {seconds:6.2f} s {memory / 1e6:6.0f} MB")


if __name__ == "__main__":
    main(int(float(sys.argv[1])) if len(sys.argv) > 1 else 1_000_000)
