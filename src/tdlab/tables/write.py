"""Writing a table that is safe to open in a spreadsheet."""

import csv
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from tdlab.atomic import replacing
from tdlab.tables.labels import to_cell

_BLOCK = 65_536


def write_csv(path: str | os.PathLike[str], columns: Mapping[Any, Iterable[Any]]) -> None:
    """Write columns of equal length under their names. None and NaN give an empty cell.

    Text stays text in a spreadsheet, and a failure leaves an old file whole.
    """
    # Without the byte order mark, Excel does not take the file for UTF-8.
    with replacing(path) as draft, open(draft, "w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(to_cell, columns))
        writer.writerows(zip(*map(_cells, columns.values()), strict=True))


def _cells(column: Iterable[Any]) -> Iterator[Any]:
    if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in "biuf":
        blocks = (column[first : first + _BLOCK] for first in range(0, len(column), _BLOCK))
        return itertools.chain.from_iterable(
            block.tolist() if np.isfinite(block).all() else map(_shown, block.tolist()) for block in blocks
        )
    return map(_shown, map(to_cell, column))


def _shown(cell: Any) -> Any:
    # A spreadsheet takes -inf for a formula. With a space before it, it is text, and still a float.
    return None if cell != cell else " -inf" if cell == -np.inf else cell
