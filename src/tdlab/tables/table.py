"""The columns of a table, as numbers, truth values or labels."""

import itertools
import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdlab.tables.distinct import distinct_numbers, distinct_objects
from tdlab.tables.labels import from_cell, in_order
from tdlab.tables.numbers import parse_number

Indices = NDArray[np.int32]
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

    def _cell(self, column: str, part: int, row: int) -> Any:
        """A cell as an error shows it."""
        raise NotImplementedError

    def _floats(self, column: str, part: int) -> NDArray[np.float64]:
        """NaN where a cell is not a number."""
        raise NotImplementedError

    def _distinct(self, columns: Sequence[str], part: int = 0) -> tuple[Indices, list[Hashable]]:
        """For each row of one column after another, an index into the labels of the distinct cells; and those.

        The label of an empty cell is None. Cells that differ may have the same label.
        """
        raise NotImplementedError

    def __contains__(self, column: str) -> bool:
        return column in self.columns

    def refuse(self, bad: NDArray[np.bool_], column: str, need: str, part: int = 0) -> None:
        """Raise for the first row that is `bad`."""
        if bad.any():
            row = int(bad.argmax())
            cell = self._cell(column, part, row)
            shown = "is empty" if cell in (None, "") else f"is {cell!r:.60}"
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
        codes, labels = self._distinct([column])
        words = ("" if label is None else str(label).strip().casefold() for label in labels)
        values = np.array([TRUTH.get(word, -1) for word in words], np.int8)[codes]
        self.refuse(values < 0, column, "true or false (or yes, no, 1, 0)")
        return values == 1

    def labels(self, *columns: str) -> tuple[list[Any], list[Indices]]:
        """The labels that some columns share, and each row's index among them: -1 for an empty cell."""
        codes, found = self._distinct(columns) if self.width(*columns) == 1 else self._tuples(columns)
        places, (_, *labels) = distinct_objects(itertools.chain([None], found))
        labels, rank = in_order(labels)
        indices = np.append(np.int32(-1), rank)[places[1:]]
        return labels, np.split(indices[codes], len(columns))

    def width(self, *columns: str) -> int:
        """How many parts the vectors of these columns have."""
        width, *others = {len(self.columns[column]) for column in columns}
        if others:
            raise ValueError(f"{self.name}: {' and '.join(columns)} must have the same number of dimensions")
        return width

    def _tuples(self, columns: Sequence[str]) -> tuple[Indices, list[Hashable]]:
        """What `_distinct` gives, for vectors. One with an empty part counts as empty."""
        joint = np.zeros(len(self) * len(columns), np.int32)
        tuples: list[tuple[Hashable, ...]] = [()]
        for part in range(self.width(*columns)):
            codes, labels = self._distinct(columns, part)
            joint, pairs = distinct_numbers(joint * np.int64(len(labels)) + codes)
            earlier, last = (half.tolist() for half in np.divmod(pairs, len(labels)))
            tuples = [(*tuples[i], labels[j]) for i, j in zip(earlier, last, strict=True)]
        return joint, [None if None in label else label for label in tuples]

    def has_fractions(self, column: str) -> bool:
        """Whether a column holds numbers, not all of them whole. Here (1,2) and 1/2 are labels."""
        parts = range(self.width(column))
        for part in parts:
            first = str(self._cell(column, part, 0))
            is_pair = "/" in first or isinstance(from_cell(first), tuple)
            if (
                is_pair
                or first.startswith("'")
                or all(math.isnan(parse_number(first, mark)) for mark in ".,")
            ):
                return False
        return any((self._floats(column, part) % 1 > 0).any() for part in parts)
