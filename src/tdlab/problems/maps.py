"""A grid world from a map typed as text."""

import collections
import difflib
import itertools
import math
import os
import re
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

from tdlab import checks
from tdlab.problems.grid import Cell, Grid
from tdlab.problems.gridworld import gridworld
from tdlab.problems.mdp import MDP
from tdlab.tables.numbers import decimal_mark, parse_number
from tdlab.tables.text import open_text

MAX_CHARACTERS = 20_000_000
KINDS = {"floor": ".F_·", "wall": "#W█■", "start": "S", "goal": "G", "pit": "HP", "cliff": "C"}
SETTINGS = ("gamma", "slip", "step", "bump", "goal", "pit", "cliff")
_SYNONYMS = {"γ": "gamma", "discount": "gamma", "noise": "slip", "living": "step", "hole": "pit"}
_ASSIGNMENT = re.compile(r"\s*([^\W\d][\w ]*?|\S)\s*[:=]\s*(\S.*?)(?:\s+(?:#|//).*)?\s*")
_BARE_SETTING = re.compile(  # Without its colon, it would pass for a title.
    rf"[\s,;]*({'|'.join([*SETTINGS, *_SYNONYMS])})[\s,;]+([-+−]?[\d.][\d.,/]*?%?)[\s,;]*", re.I
)
_MENTION = re.compile(r"\b(gamma|γ|discount|slip)\s*(?:[:=]|of|is)?\s*(\d*[.,]?\d+%?)", re.I)
_WORDS = re.compile(r"[^\W\d_]{2} [^\W\d_]{2}")
_REWARD = re.compile(r"[-+−]\d+(?:\.\d+)?")
_CELL = re.compile(rf"{_REWARD.pattern}|\S")


@dataclass
class _Legend:
    """What the symbols mean, as (kind, reward if stated), and the settings."""

    symbols: dict[str, tuple[str, float | None]] = field(
        default_factory=lambda: {symbol: (kind, None) for kind, some in KINDS.items() for symbol in some}
    )
    settings: dict[str, float] = field(default_factory=dict)

    def meaning(self, symbol: str) -> tuple[str, float | None] | None:
        if not symbol.strip():
            return "floor", None
        if _REWARD.fullmatch(symbol):
            reward = parse_number(symbol)
            return "pit" if reward < 0 else "goal", reward
        return self.symbols.get(symbol) or self.symbols.get(symbol.upper())

    def learn(self, key: str, value: str, where: str) -> None:
        key = key if len(key) == 1 and key != "γ" else _canonical(key)
        if len(key) == 1:
            word = re.match(r"[^\W\d]*", value)[0]  # type: ignore[index]
            kind = checks.one_of(f"kind of cell ({where})", _canonical(word) or "floor", KINDS)
            rest = value[len(word) :].strip(" ,")
            self.symbols[key] = kind, _number(rest, where) if rest else None
        elif key in self.settings:
            raise ValueError(f"{where}: {key} is set twice")
        elif difflib.get_close_matches(key, SETTINGS) or not math.isnan(parse_number(value)):
            self.settings[checks.one_of(f"setting ({where})", key, SETTINGS)] = _number(value, where)
        else:
            _check_title(value, where)

    def unknown_letters(self, line: str) -> set[str]:
        words = "".join(re.findall(r"[^\W\d_]{3,}", line))
        return {letter for letter in set(words) if self.meaning(letter) is None}

    def without_prose(self, lines: dict[int, str]) -> dict[int, str]:
        """Drop comments, and sentences above and below the map. What could be a mistyped row is kept."""
        texts = {
            number: text
            for number, line in lines.items()
            if not (text := line.strip()).startswith("//")
            and not (text.startswith("# ") and self.unknown_letters(text))
        }
        rows = [number for number, text in texts.items() if len(self.unknown_letters(text)) < 2]
        return {
            number: lines[number]
            for number, text in texts.items()
            if rows
            and (
                rows[0] <= number <= rows[-1]
                or (len(text) == len(texts[rows[0]]) and not _WORDS.search(text))
            )
        }


def _check_title(title: str, where: str) -> None:
    if (found := _MENTION.search(title)) and not title.lstrip().startswith(("#", "//")):
        raise ValueError(
            f"{where}: this title would not set {found[1]}: "
            f"give `{found[1]}: {found[2]}` a line of its own, and begin the title with //"
        )


def read_map(source: str | os.PathLike[str], *, gamma: float | None = None, slip: float | None = None) -> MDP:
    """Read a map from a file, or from text of several lines. The arguments override the map's own settings.

    The cells are . floor, # wall, S start, G goal, H pit, C cliff, and signed numbers, which end the episode
    with that reward. Lines such as `slip: 0.2` set gamma, slip, step, bump, goal, pit and cliff, and lines
    such as `~: floor -5` define more symbols. The actions are 0 up, 1 right, 2 down and 3 left.
    """
    name, text = _text(source)
    legend, lines = _Legend(), {}
    for number, line in enumerate(text.splitlines(), 1):
        found = _ASSIGNMENT.fullmatch(line) or _BARE_SETTING.fullmatch(line)
        if found and not line.lstrip().startswith(("# ", "//")):
            legend.learn(found[1], found[2], f"{name}, line {number}")
        elif line.strip(" \xa0[]\x1a"):
            lines[number] = line.replace("\xa0", " ")
    checks.fits_in_memory(
        name, 1500 * sum(len(line.replace(" ", "")) for line in lines.values()), "shrink it"
    )
    drawn = legend.without_prose(lines)
    for number in sorted(lines.keys() - drawn.keys()):
        _check_title(lines[number], f"{name}, line {number}")
    rows = _rows(drawn, legend, name)

    settings = {"gamma": 0.99, "slip": 0.0, "step": -1.0, "pit": -100.0, "cliff": -100.0} | legend.settings
    settings.setdefault("goal", settings["step"] if settings["step"] < 0 else 1.0)
    height, width = len(rows), len(next(iter(rows.values())))
    cells: dict[str, list[Cell]] = {kind: [] for kind in KINDS}
    rewards: dict[Cell, float] = {}
    notes: dict[Cell, str] = {}
    for symbol, places in _places(rows).items():
        meaning = legend.meaning(symbol)
        if meaning is None:
            row, column = divmod(places[0], width)
            raise ValueError(
                f"{name}, line {list(rows)[row]}: unknown symbol {symbol!r:.20} in cell {column + 1}. "
                "Use . # S G H C or a signed reward, define it on a line such as "
                f"'{symbol[0]}: wall', or start a comment with //"
            )
        if meaning == ("floor", None):
            continue
        kind, reward = meaning
        own = [divmod(place, width) for place in places]
        cells[kind] += own
        if reward is not None:
            notes |= dict.fromkeys(own, f"{reward:+g}")
        if reward is not None or kind in settings:
            rewards |= dict.fromkeys(own, settings[kind] if reward is None else reward)

    _, walls, starts, goals, pits, cliffs = map(frozenset, cells.values())
    if sum(map(len, (walls, goals, pits, cliffs))) == height * width:
        raise ValueError(f"{name} has no cell to stand on: add a start, S, or floor")
    if cliffs and not starts:
        raise ValueError(f"{name} has a cliff, which leads back to the start, but no start: add an S")
    return gridworld(
        Grid(height, width, walls=walls, starts=starts, goals=goals, pits=pits | cliffs, notes=notes),
        name=Path(name).name,
        gamma=checks.number("gamma", settings["gamma"] if gamma is None else gamma, 0, 1),
        slip=checks.number("slip", settings["slip"] if slip is None else slip, 0, 1),
        step=settings["step"],
        bump=settings.get("bump"),
        rewards=rewards,
        cliffs=cliffs,
    )


def _places(rows: dict[int, list[str]]) -> dict[str, list[int]]:
    """The states at which each symbol stands."""
    places = collections.defaultdict(list)
    for place, symbol in enumerate(itertools.chain.from_iterable(rows.values())):
        places[symbol].append(place)
    return places


def _text(source: str | os.PathLike[str]) -> tuple[str, str]:
    if isinstance(source, str) and "\n" in source:
        name, text = "map", source
    else:
        with open_text(source) as file:
            name, text = str(source), file.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"{name} is too large for a map: the limit is {MAX_CHARACTERS:,} characters")
    return name, text


def _canonical(word: str) -> str:
    word = re.sub(r"[ _](reward|probability|factor)$", "", word.lower())
    return _SYNONYMS.get(word, word)


def _number(text: str, where: str) -> float:
    value = parse_number(text, decimal_mark([text]) or ".")
    if not math.isfinite(value):
        raise ValueError(f"{where}: expected a number such as -0.5, not {text!r}")
    return value


def _rows(lines: dict[int, str], legend: _Legend, name: str) -> dict[int, list[str]]:
    """Split each line into cells: at separators, at spaces, or into single characters."""
    # Quotes and brackets come with a map that is pasted from a Python list.
    lines = {number: re.sub(r"""["'\[\]](\s*,\s*$)?""", "", line) for number, line in lines.items()}
    if not any(line.strip() for line in lines.values()):
        raise ValueError(f"{name} holds no map: type its rows with . for floor, # wall, S start and G goal")
    texts = textwrap.dedent("\n".join(lines.values())).split("\n")
    separator = next(
        (mark for mark in ",;\t" if all(mark in text.strip(" ") for text in lines.values())), None
    )
    rows = [text.split() for text in texts]
    if separator and not all(len(row) == 1 and len(row[0]) > 1 and separator == "\t" for row in rows):
        rows = [[cell.strip() for cell in line.split(separator)] for line in lines.values()]
    else:
        signed = any(sign in text for text in texts for sign in "-+−")
        rows = [_CELL.findall(text) if signed else list("".join(text.split())) for text in texts]
        used = set().union(*rows)
        if all(len(symbol) == 1 and legend.meaning(symbol) != ("floor", None) for symbol in used):
            widest = max(len(text.rstrip()) for text in texts)
            rows = [list(text[:widest]) for text in texts]  # With no symbol for the floor, spaces are.
    numbered = {number: row for number, row in zip(lines, rows, strict=True) if row}
    first, width = next((number, len(row)) for number, row in numbered.items())
    for number, row in numbered.items():
        if len(row) != width:
            raise ValueError(
                f"{name}, line {number} has {len(row)} cells, and line {first} has {width}: "
                "make the rows equally long, and start a comment with //"
            )
    return numbered
