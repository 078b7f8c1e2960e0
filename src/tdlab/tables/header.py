"""Matching the names that people give to columns with the columns that are wanted."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

SYNONYMS = {
    "state": ("s", "from", "from_state", "current_state", "observation", "obs"),
    "action": ("a", "decision"),
    "next_state": ("s'", "state'", "to", "to_state", "new_state", "next_observation", "next_obs"),
    "probability": (
        "p",
        "prob",
        "transition_probability",
        "propensity",
        "action_probability",
        "action_prob",
        "behaviour_probability",
        "behavior_probability",
        "behaviour_prob",
        "behavior_prob",
    ),
    "reward": ("r",),
    "terminated": ("terminal", "done", "end", "is_terminal", "is_done", "terminates"),
    "episode": ("episode_id", "episode_number", "trajectory"),
}


def _key(name: str) -> str:
    """A name without its case, its punctuation and a unit in brackets."""
    return re.sub(r"\(.*\)|\[.*\]|[^\w']|_", "", name.replace("’", "'").replace("′", "'")).casefold()


@dataclass(frozen=True)
class Columns:
    """The columns that a table must or may have. A vector may span several: state_x, state_y."""

    required: tuple[str, ...]
    optional: tuple[str, ...] = ()
    vectors: tuple[str, ...] = ()

    def match(self, header: Sequence[Any]) -> dict[str, list[int]]:
        """Where each wanted column stands. Its own name goes before a synonym."""
        keys = [_key(str(name)) for name in header]
        found = {}
        for wanted in self.required + self.optional:
            for names in ([wanted, wanted + "s"], SYNONYMS.get(wanted, ())):
                spellings = set(map(_key, names))
                if places := [place for place, key in enumerate(keys) if key in spellings]:
                    found[wanted] = places
                    break
        return found

    def parts(self, header: Sequence[Any], wanted: str) -> dict[str, int]:
        """The columns that hold a vector, by the ends of their names."""
        pattern = re.compile(
            r"\s*" + wanted.replace("_", "[ _.-]?") + r"(?:[ _.\[-]+|(?=\d))(\w.*?)\]?\s*", re.I
        )
        matches = [(pattern.fullmatch(str(name)), place) for place, name in enumerate(header)]
        return {found[1].casefold(): place for found, place in matches if found}

    def count(self, header: Sequence[Any]) -> int:
        """How many of the required columns there are."""
        found = self.match(header)
        return sum(
            name in found or bool(name in self.vectors and self.parts(header, name)) for name in self.required
        )

    def locate(self, header: Sequence[Any], where: str) -> dict[str, list[int]]:
        """Match a header, or say what is wrong with it."""
        found = self.match(header)
        for wanted, places in found.items():
            if len(places) > 1:
                twins = " and ".join(repr(header[place]) for place in places)
                raise ValueError(f"{where}: the columns {twins} both give the {wanted}: remove or rename one")
        vectors = {name: self.parts(header, name) for name in self.vectors if name not in found}
        first = next(iter(vectors.values()), {})
        for wanted, parts in vectors.items():
            if parts and parts.keys() != first.keys():
                raise ValueError(
                    f"{where}: the columns of {' and '.join(vectors)} must have the same endings"
                )
            if parts:
                found[wanted] = [parts[ending] for ending in first]
        used = {place for places in found.values() for place in places}
        spare = {_key(str(name)): name for place, name in enumerate(header) if place not in used}
        for wanted in self.required + self.optional:
            # A misspelt optional column must not be dropped in silence.
            near = [] if wanted in found else difflib.get_close_matches(_key(wanted), spare, 1, 0.8)
            if near:
                raise ValueError(f"{where}: the column {spare[near[0]]!r} looks like {wanted!r}: rename it")
            if wanted in self.required and wanted not in found:
                raise ValueError(f"{where}: there is no column {wanted!r}. {self}")
        return found

    def __str__(self) -> str:
        return f"The columns are {', '.join(self.required)}, and optionally {', '.join(self.optional)}"
