"""The columns of a table, as numbers, truth values or labels."""

import collections
import itertools
import re
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdlab.tables.labels import bare_word, from_cell, in_order
from tdlab.tables.numbers import EITHER, decimal_mark, parse_number

JOINT = "\0"
TRUTH = {
    **dict.fromkeys(["true", "t", "yes", "y", "1", "1.0", "1,0", "x", "wahr", "vrai", "verdadero"], 1),
    **dict.fromkeys(["false", "f", "no", "n", "0", "0.0", "0,0", "", "falsch", "faux", "falso"], 0),
}


class Table:
    """Named columns of equal length, whose errors name the row."""

    name: str
    columns: dict[str, list[Any]]  # One entry for each part of a vector.

    def __len__(self) -> int:
        raise NotImplementedError

    def where(self, row: int) -> str:
        raise NotImplementedError

    def _floats(self, column: str, part: int) -> NDArray[np.float64]:
        """NaN where a cell is not a number."""
        raise NotImplementedError

    def _distinct(self, column: str, part: int = 0) -> tuple[NDArray[np.int32], list[Any]]:
        """For each row an index into the distinct cells, and those cells."""
        raise NotImplementedError

    def _label(self, cell: Any) -> Hashable:
        """None for an empty cell."""
        raise NotImplementedError

    def _cell(self, column: str, part: int, row: int) -> Any:
        raise NotImplementedError

    def __contains__(self, column: str) -> bool:
        return column in self.columns

    def refuse(self, bad: NDArray[np.bool_], column: str, need: str, part: int = 0) -> None:
        """Raise for the first row that is `bad`."""
        if bad.any():
            row = int(bad.argmax())
            cell = self._cell(column, part, row)
            shown = "is empty" if cell is None or not str(cell).strip() else f"is {cell!r:.60}"
            raise ValueError(f"{self.where(row)}: the {column} {shown}, but must be {need}")

    def numbers(
        self, column: str, part: int = 0, unless: NDArray[np.bool_] | None = None
    ) -> NDArray[np.float64]:
        """Finite numbers, and 0 for any other cell in the rows marked by `unless`."""
        values = self._floats(column, part)
        bad = ~np.isfinite(values)
        self.refuse(bad if unless is None else bad & ~unless, column, "a finite number", part)
        return np.where(bad, 0.0, values) if bad.any() else values

    def flags(self, column: str) -> NDArray[np.bool_]:
        """Truth values. An empty cell is false, and so is a missing column."""
        if column not in self:
            return np.zeros(len(self), bool)
        codes, cells = self._distinct(column)
        words = ("" if cell is None else str(cell).strip().casefold() for cell in cells)
        values = np.array([TRUTH.get(word, -1) for word in words], np.int8)[codes]
        self.refuse(values < 0, column, "true or false (or yes, no, 1, 0)")
        return values == 1

    def labels(self, *columns: str) -> tuple[list[Any], list[NDArray[np.int32]]]:
        """The labels that some columns share, and each row's index among them: -1 for an empty cell."""
        places: dict[Hashable, int] = collections.defaultdict(itertools.count().__next__, {None: -1})
        indices = []
        for column in columns:
            codes, own = self._own_labels(column)
            found = np.fromiter(map(places.__getitem__, own), np.int32, len(own))
            indices.append(found[codes])
        labels, rank = in_order(list(places)[1:])
        rank = np.append(rank, np.int32(-1))
        return labels, [rank[index] for index in indices]

    def _own_labels(self, column: str) -> tuple[NDArray[Any], list[Any]]:
        """The labels of one column. Those of a vector are tuples, and are None if any part is empty."""
        parts = []
        for part in range(len(self.columns[column])):
            codes, cells = self._distinct(column, part)
            parts.append((codes, list(map(self._label, cells))))
        if len(parts) == 1:
            return parts[0]
        joint = np.zeros(len(self), np.int64)
        for codes, labels in parts:
            _, rows, joint = np.unique(joint * len(labels) + codes, return_index=True, return_inverse=True)
        tuples = zip(
            *([labels[code] for code in codes[rows].tolist()] for codes, labels in parts), strict=True
        )
        return joint, [None if None in label else label for label in tuples]

    def has_fractions(self, column: str) -> bool:
        """Whether a column holds numbers, not all of them whole."""
        parts = range(len(self.columns[column]))
        if any(np.isnan(parse_number(str(self._cell(column, part, 0)).replace(",", "."))) for part in parts):
            return False
        return any((self._floats(column, part) % 1 > 0).any() for part in parts)


def number_distinct(cells: Iterable[Any], count: int) -> tuple[NDArray[np.int32], list[Any]]:
    places: dict[Any, int] = collections.defaultdict(itertools.count().__next__)
    return np.fromiter(map(places.__getitem__, cells), np.int32, count), list(places)


class TextTable(Table):
    """A table from a file. Columns are blocks of joined text, in about the room that the file takes."""

    def __init__(
        self,
        name: str,
        columns: dict[str, list[Any]],
        lines: NDArray[np.int64],
        delimiter: str,
        above: list[str],
    ) -> None:
        self.name, self.columns, self.lines, self.delimiter = name, columns, lines, delimiter
        self.above = above  # The lines above the header.
        self._literal: set[Hashable] = set()

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, row: int) -> str:
        return f"{self.name}, line {self.lines[row]}"

    def _cells(self, column: str, part: int = 0) -> Iterator[str]:
        return itertools.chain.from_iterable(block.split(JOINT) for block in self.columns[column][part])

    def _cell(self, column: str, part: int, row: int) -> str:
        return next(itertools.islice(self._cells(column, part), row, None))

    def _label(self, cell: str) -> Hashable:
        label = from_cell(cell)
        if cell.startswith("'"):
            self._literal.add(label)
        return label

    def _distinct(self, column: str, part: int = 0) -> tuple[NDArray[np.int32], list[Any]]:
        return number_distinct(self._cells(column, part), len(self))

    def labels(self, *columns: str) -> tuple[list[Any], list[NDArray[np.int32]]]:
        labels, indices = super().labels(*columns)
        words: dict[str, str] = {}
        for place, label in enumerate(labels):
            if isinstance(label, str) and label not in self._literal and (word := bare_word(label)):
                other = words.setdefault(word, label)
                if other != label:
                    row = min(int((index == place).argmax()) for index in indices if place in index)
                    raise ValueError(
                        f"{self.where(row)}: {label!r} differs from {other!r} only in letter case or punctuation: "
                        "spell them alike, or put an apostrophe before one to keep them apart"
                    )
        return labels, indices

    def _floats(self, column: str, part: int) -> NDArray[np.float64]:
        blocks = self.columns[column][part]
        mark = decimal_mark(blocks) or self._mark_from_other_columns(column, part)
        return np.concatenate([_parse_block(block, mark) for block in blocks])

    def _mark_from_other_columns(self, column: str, part: int) -> str:
        doubtful = next(filter(None, map(_doubtful, self.columns[column][part])), None)
        if doubtful is None:
            return "."
        others = [name for name in ("probability", "reward") if name in self]
        if mark := decimal_mark(block for name in others for block in self.columns[name][0]):
            return mark
        # Semicolons are what a spreadsheet saves where the comma is the decimal mark.
        doubted = ".," if self.delimiter == ";" else ","
        bad = [any(mark in cell for mark in doubted) for cell in self._cells(column, part)]
        need = "written without a thousands separator, or with another number of decimals: it is ambiguous"
        self.refuse(np.array(bad), column, need, part)
        return "."


def _doubtful(block: str) -> re.Match[str] | None:
    return EITHER.search(block) if "." in block or "," in block else None


def _parse_block(block: str, mark: str) -> NDArray[np.float64]:
    if "_" not in block and (mark == "." or "." not in block):
        try:
            return np.array(block.replace(mark, ".").split(JOINT), np.float64)
        except ValueError:
            pass
    cells = block.split(JOINT)
    values = {cell: parse_number(cell, mark) for cell in set(cells)}
    return np.fromiter(map(values.__getitem__, cells), np.float64, len(cells))
