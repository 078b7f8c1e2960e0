"""Writing a table that is safe to open in a spreadsheet."""

import csv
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
        for first in range(0, len(column), _BLOCK):
            block = column[first : first + _BLOCK]
            yield from (
                block if np.isfinite(block).all() else np.array(list(_cells(list(block))), object)
            ).tolist()
    else:
        for cell in map(to_cell, column):
            # A spreadsheet takes -inf for a formula. With a space before it, it is text, and still a float.
            yield None if cell != cell else " -inf" if cell == -np.inf else cell
