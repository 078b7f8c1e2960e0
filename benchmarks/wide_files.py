"""Logs, model files and maps, beside pandas."""

import functools
from pathlib import Path

import numpy as np
import pandas as pd
import planning_models as models
import tables
from wide_cases import Case, M, at, call, on, pair, random_model

import tdlab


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


def frame(rows):
    return [pd.read_csv(*log_file(rows))]


BY_HAND = "pandas and SciPy"
# fmt: off
CASES = [
    Case("fit: a log of 1,000 lines", None, at(1000, call(tdlab.fit, log_file)),
         BY_HAND, at(1000, call(tables.fit_by_hand, log_file))),
    Case("fit: a log of {} lines", 10 * M, call(tdlab.fit, log_file), BY_HAND, call(tables.fit_by_hand, log_file)),
    Case("fit: a DataFrame of {} rows", 2 * M, call(tdlab.fit, frame), "its file", call(tdlab.fit, log_file)),
    Case("fit: LSPI on {} rows", M, call(lambda log: tdlab.fit(log, "lspi", gamma=0.9), thermostat_log),
         "LSTD", call(lambda log: tdlab.fit(log, "lstd", gamma=0.9), thermostat_log)),
    Case("a model file of {} lines", M, call(tdlab.MDP.from_csv, model_file),
         BY_HAND, call(tables.model_by_hand, model_file)),
    Case("a map of {} cells", 250_000, call(tdlab.MDP.from_map, map_text),
         "such a grid from arrays", call(lambda cells: tdlab.MDP(*models.grid(round(cells**0.5))[:2], gamma=1))),
    Case("`to_csv`: 2 agents, {} runs", 1000, on(pair, lambda s: s.to_csv("curves.csv")),
         "pandas", on(pair, lambda s: s.to_pandas().to_csv("curves.csv", index=False))),
]
# fmt: on
