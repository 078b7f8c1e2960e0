"""A finite model from a table with one row for each outcome."""

import difflib
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdlab import checks
from tdlab.problems.mdp import MDP
from tdlab.problems.spaces import Finite
from tdlab.problems.starts import start_distribution
from tdlab.tables.cells import TextTable
from tdlab.tables.header import Columns
from tdlab.tables.labels import from_cell
from tdlab.tables.numbers import decimal_mark, parse_number
from tdlab.tables.read import read_table
from tdlab.tables.table import Indices, Table

COLUMNS = Columns(("state", "action", "next_state", "probability", "reward"), ("terminated",))
GAMMA = 0.99
_SETTING = re.compile(
    r'[#",;|\s]*(gamma|γ|discount(?: factor)?|start(?: state)?)"?[ ]*[:=,;|\t][:=,;|\s]*(.*)', re.I
)
_GAMMA_IN_PROSE = re.compile(r"\b(gamm?a|γ|discount)\b\D{0,20}0?[.,]\d", re.I)


def read_model(path: str | os.PathLike[str], *, gamma: float | None = None, start: Any = None) -> MDP:
    """Read the columns state, action, next_state, probability, reward and, optionally, terminated.

    `start` is a state, or a dict of states' probabilities. Lines above the header may set `gamma: 0.9` and
    `start: label`; the arguments override them. By default γ is 0.99, and any live state may be the first.
    """
    table = read_table(path, COLUMNS)
    states, (s, s_next) = table.labels("state", "next_state")
    actions, (a,) = table.labels("action")
    ends = table.flags("terminated")
    table.refuse(a < 0, "action", "given in every row")
    s_next = checked_next_states(table, s, s_next, ends)
    p, r = table.numbers("probability"), table.numbers("reward")
    table.refuse((p < 0) | (p > 1 + 1e-6), "probability", "from 0 to 1, or a percentage such as 25%")

    terminal = np.bincount(s, minlength=len(states)) == 0
    stranded = terminal[s_next] & ~ends & (p > 0)
    if stranded.any():
        row = int(stranded.argmax())
        label = states[s_next[row]]
        near = difflib.get_close_matches(str(label), [str(states[i]) for i in np.unique(s)[:10_000]], 1)
        raise ValueError(
            f"{table.where(row)}: the next state {label!r} has no rows of its own, so no action: "
            + (f"did you mean {near[0]!r}? Otherwise " if near else "")
            + "add its rows, or mark this row as true in a column 'terminated'"
        )

    stated = _settings(table)
    if gamma is None:
        gamma = stated["gamma"] if "gamma" in stated else _default_gamma(table)
    start = stated.get("start") if start is None else start
    return MDP.from_outcomes(
        s,
        a,
        s_next,
        p,
        r,
        ends,
        states=states,
        actions=actions,
        gamma=checks.number("gamma", gamma, 0, 1),
        terminal=terminal,
        start=None if start is None else start_distribution(start, Finite(states, "start state")),
        name=Path(path).name,
        lines=table.lines,
    )


def checked_next_states(table: Table, s: Indices, s_next: Indices, ends: NDArray[np.bool_]) -> Indices:
    """Only a row that terminates may leave out its next state, which is then its own."""
    table.refuse(s < 0, "state", "given in every row")
    missing = s_next < 0
    table.refuse(missing & ~ends, "next_state", "given unless the row is terminated")
    return np.where(missing, s, s_next) if missing.any() else s_next


def _default_gamma(table: TextTable) -> float:
    for line, text in enumerate(table.above, 1):
        if _GAMMA_IN_PROSE.search(text):
            raise ValueError(
                f"{table.name}, line {line}: {text.strip()!r:.60} seems to give the discount: "
                "put it on a line of its own, such as 'gamma: 0.9'"
            )
    return GAMMA


def _settings(table: TextTable) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for line, text in enumerate(table.above, 1):
        if found := _SETTING.match(text):
            value = found[2].strip().rstrip(table.delimiter).strip().strip('"')
            name = "start" if found[1].lower().startswith("start") else "gamma"
            if name in settings:
                raise ValueError(f"{table.name}, line {line}: {name} is set twice")
            if name == "start":
                settings["start"] = from_cell(value)
            else:
                settings["gamma"] = parse_number(value, decimal_mark([value]) or ".")
                if not 0 <= settings["gamma"] <= 1:
                    raise ValueError(f"{table.name}, line {line}: gamma must be from 0 to 1, not {value!r}")
    return settings
