"""A table that is already in memory: a DataFrame, a dict of arrays, a record array or a list of rows."""

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tdlab.problems.spaces import as_label
from tdlab.tables.distinct import distinct_numbers, distinct_objects
from tdlab.tables.header import Columns
from tdlab.tables.table import Indices, Table


class ArrayTable(Table):
    """Rows without names follow the order of `columns`. A 2-D array holds a vector in each row."""

    def __init__(self, data: Any, columns: Columns, name: str = "the data") -> None:
        self.name = name
        named = _named(data, columns)
        header = list(named)
        self.columns = {}
        arrays = {
            wanted: [_array(named[header[place]]) for place in places]
            for wanted, places in columns.locate(header, name).items()
        }
        together = [wanted for wanted in columns.vectors if len(arrays[wanted]) == 1]
        for wanted, stacked in zip(
            together, _stacked_alike([arrays[one][0] for one in together]), strict=True
        ):
            arrays[wanted] = [stacked]
        for wanted, parts in arrays.items():
            if wanted not in together:
                parts = list(map(_stacked, parts))
            if parts[0].ndim == 2 and (wanted in columns.vectors or parts[0].shape[1] == 1):
                parts = list(parts[0].T)
            if not parts or any(part.ndim != 1 for part in parts):
                raise ValueError(
                    f"{wanted} must have one entry for each row, not the shape {np.shape(parts)[1:]}"
                )
            self.columns[wanted] = parts
        lengths = {wanted: len(parts[0]) for wanted, parts in self.columns.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"the columns of {name} must be equally long, not {lengths}")
        if not len(self):
            raise ValueError(f"{name} has no rows")

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()))[0])

    def where(self, row: int) -> str:
        return f"{self.name}, row {row} (counting from 0)"

    def _cell(self, column: str, part: int, row: int) -> Any:
        (code,), cells = _distinct_cells(self.columns[column][part][row : row + 1])
        return _label(cells[code])

    def _floats(self, column: str, part: int) -> NDArray[np.float64]:
        cells = self.columns[column][part]
        if cells.dtype.kind in "mMc":  # NumPy would count a time in its own unit, and drop an imaginary part.
            raise ValueError(f"{self.name}: the {column} must be real numbers, not {cells.dtype}: convert it")
        try:
            return np.asarray(cells, np.float64)
        except (TypeError, ValueError):
            return np.array([_float(cell) for cell in cells])

    def _distinct(self, columns: Sequence[str], part: int = 0) -> tuple[Indices, list[Hashable]]:
        # Column by column, as joining two types would change the labels.
        indices, labels = [], list[Hashable]()
        for column in columns:
            codes, cells = _distinct_cells(self.columns[column][part])
            indices.append(codes + len(labels))
            labels += map(_label, cells)
        return np.concatenate(indices), labels


def _distinct_cells(cells: Any) -> tuple[Indices, list[Any]]:
    if cells.dtype.kind in "biuf":
        codes, numbers = distinct_numbers(cells.astype(np.float64) if cells.dtype.kind == "f" else cells)
        return codes, numbers.tolist()
    try:
        if hasattr(cells, "factorize"):
            codes, texts = cells.factorize()
            return codes.astype(np.int32) + 1, [None, *texts.tolist()]  # A gap has the code -1.
        return distinct_objects(cells.tolist())
    except TypeError:  # Lists, arrays and dicts are not hashable.
        return distinct_objects(map(as_label, cells))


def _label(cell: Any) -> Hashable:
    label = cell if type(cell) in (str, int) else as_label(cell)
    if isinstance(label, float):
        # One gap turns a DataFrame's integers into floats.
        return None if math.isnan(label) else int(label) if label.is_integer() else label
    return label


def _float(cell: Any) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError):
        return math.nan


def _named(data: Any, columns: Columns) -> Mapping[Any, Any]:
    if isinstance(data, Mapping):
        return data
    if hasattr(data, "columns"):
        levels = filter(None, getattr(getattr(data, "index", None), "names", ()))
        index = {name: data.index.get_level_values(name) for name in levels}
        return index | {name: data[name] for name in getattr(data, "column_names", data.columns)}
    if isinstance(data, np.ndarray) and data.dtype.names:
        return {name: data[name] for name in data.dtype.names}
    if not isinstance(data, Sequence | np.ndarray):
        raise TypeError(
            f"data must be a path, a DataFrame, a dict of arrays or a list of rows, not {type(data).__name__}"
        )
    if not len(data):
        raise ValueError("the data has no rows")
    if isinstance(data[0], Mapping):
        return {name: [row.get(name) for row in data] for name in dict.fromkeys(itertools.chain(*data))}
    names = getattr(data[0], "_fields", None) or columns.required + columns.optional[:1]
    for place, row in enumerate(data):
        if not hasattr(row, "__len__") or len(row) != len(names):
            raise ValueError(f"row {place} of the data must be ({', '.join(names)}), not {row!r:.80}")
    return dict(zip(names, data.T if isinstance(data, np.ndarray) else zip(*data, strict=True), strict=True))


def _array(column: Any) -> Any:
    """NumPy would turn a list that mixes numbers and text into text, so such lists stay objects."""
    if (
        hasattr(column, "factorize")
        and hasattr(column, "array")
        and isinstance(next(iter(column.array[:1]), 0), str)
    ):
        return column.array  # pandas numbers its texts without making an object of each.
    if hasattr(column, "isna") and np.asarray(column.isna()).any():  # Gaps in pandas are not all NaN.
        if column.dtype == np.float64 and (abs(column) > 2**53).any():
            raise ValueError(
                f"a gap has made the column {column.name!r} floats, which round integers as large as its own: "
                "build it with the dtype 'Int64'"
            )
        return np.asarray(column.to_numpy(dtype=object, na_value=None))
    if np.ma.is_masked(column):
        return np.where(column.mask, None, column.data)
    if hasattr(column, "__array__") or np.isscalar(column):
        return np.asarray(column)
    return np.fromiter(column, object)


def _stacked_alike(columns: list[Any]) -> list[Any]:
    """If one column also holds labels such as "end", the vectors of all stay labels, unless they are continuous."""
    stacked = list(map(_stacked, columns))
    matrices = [cells for cells in stacked if cells.ndim == 2]
    is_continuous = any(cells.dtype.kind == "f" and cells.shape[1] > 1 for cells in matrices)
    return stacked if len(matrices) == len(columns) or is_continuous else columns


def _stacked(cells: Any) -> Any:
    """Vectors of numbers as a matrix, in which None is a row of gaps. Other cells stay as they are."""
    if not isinstance(cells, np.ndarray) or cells.dtype != object or cells.ndim != 1:
        return cells
    first = next((cell for cell in cells if cell is not None), None)
    if not isinstance(first, np.ndarray | list | tuple):
        return cells
    given = [cell for cell in cells if cell is not None]
    try:
        vectors = np.array(given)
    except ValueError:
        return cells
    if vectors.ndim != 2 or vectors.dtype.kind not in "biuf":
        return cells
    # [0.5] is a point on a line, and (7,) a label.
    if vectors.shape[1] < 2 and (isinstance(first, tuple) or vectors.dtype.kind != "f"):
        return cells
    if len(given) == len(cells):
        return vectors
    matrix = np.full((len(cells), vectors.shape[1]), None)
    matrix[[cell is not None for cell in cells]] = vectors
    return matrix
