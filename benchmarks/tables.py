"""Reading and fitting a CSV log, beside pandas and a bare pass of the csv module.

python benchmarks/tables.py [ROWS]
"""

import csv
import sys
import tempfile
import time
import tracemalloc
from collections import deque
from pathlib import Path

import numpy as np
import pandas as pd

from tdlab.offline.fit import fit
from tdlab.offline.log import read_log


def write_log(path: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    states, actions = [f"site {i}" for i in range(rows // 1000)], ["wait", "repair", "replace", "inspect"]
    with path.open("w", encoding="utf-8") as file:
        file.write("state,action,reward,next_state,terminated\n")
        for _ in range(10):
            s, a, hop = rng.integers([[len(states)], [4], [20]], size=(3, rows // 10))
            columns = s, a, rng.normal(size=len(s)).round(4), (s + hop) % len(states), hop == 0
            file.writelines(
                f"{states[s]},{actions[a]},{r},{states[after]},{ends}\n"
                for s, a, r, after, ends in zip(*(column.tolist() for column in columns), strict=True)
            )


def bare_csv(path: Path) -> None:
    with path.open(encoding="utf-8", newline="") as file:
        deque(csv.reader(file), 0)


def with_pandas(path: Path) -> None:
    frame = pd.read_csv(path)
    pd.factorize(pd.concat([frame["state"], frame["next_state"]]))
    pd.factorize(frame["action"])


def main(rows: int) -> None:
    jobs = {
        "pandas: read, number the labels": with_pandas,
        "csv module: split into cells": bare_csv,
        "tdlab: read, check, number": read_log,
        "tdlab: fit": fit,
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "log.csv")
        write_log(path, 10_000)
        fit(path)  # Compiles the solver.
        write_log(path, rows)
        size = path.stat().st_size
        print(f"{rows:,} rows, {size / 1e6:.0f} MB")
        seconds = []
        for name, job in jobs.items():
            start = time.perf_counter()
            job(path)
            seconds.append(time.perf_counter() - start)
            print(f"{name:32} {seconds[-1]:6.2f} s {seconds[-1] / seconds[0]:5.1f}x pandas")
        write_log(path, min(rows, 200_000))
        tracemalloc.start()
        fit(path)
        print(f"Peak memory of fit: {tracemalloc.get_traced_memory()[1] / path.stat().st_size:.1f}x the file")


if __name__ == "__main__":
    main(int(float(sys.argv[1])) if len(sys.argv) > 1 else 2_000_000)
