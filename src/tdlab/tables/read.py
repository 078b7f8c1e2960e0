"""Reading a CSV file as a spreadsheet saves it, or as a person types it."""

import contextlib
import csv
import itertools
import os
from collections.abc import Iterator, Sequence
from typing import TextIO

import numpy as np

from tdlab.progress import Progress
from tdlab.tables.header import Columns
from tdlab.tables.table import JOINT, TextTable
from tdlab.tables.text import open_text

DELIMITERS = ",;\t|"
HEADER_LINES = 100
MAX_LINE = 2**20
_BATCH = 512  # Few enough rows to stay in the processor's cache, and to spare the garbage collector.
_BLOCK = 32 * _BATCH


def read_table(path: str | os.PathLike[str], columns: Columns) -> TextTable:
    """Read the wanted columns. The separator is the one under which a line holds their names."""
    with open_text(path) as file, Progress(f"Reading {path}") as progress:
        above, header, delimiter, rest = _find_header(file, columns, str(path))
        places = columns.locate(header, f"{path}, line {len(above) + 1}")
        texts: dict[int, list[str]] = {place: [] for found in places.values() for place in found}
        lines = []
        size = os.fstat(file.fileno()).st_size
        batches = _batches(rest, delimiter, header, min(texts), len(above) + 1, str(path))
        while True:
            pieces: dict[int, list[str]] = {place: [] for place in texts}
            for cells, numbers in itertools.islice(batches, _BLOCK // _BATCH):
                lines.append(numbers)
                for place, piece in pieces.items():
                    piece.append(JOINT.join(cells[place :: len(header)]))
            if not any(pieces.values()):
                break
            for place, piece in pieces.items():
                texts[place].append(JOINT.join(piece))
            if size:
                progress.update(file.buffer.tell() / size)
    if not lines:
        raise ValueError(f"{path} has no rows below its header")
    blocks = {name: [texts[place] for place in found] for name, found in places.items()}
    return TextTable(str(path), blocks, np.concatenate(lines), delimiter, above)


def _find_header(
    file: TextIO, columns: Columns, path: str
) -> tuple[list[str], list[str], str, Iterator[str]]:
    seen: list[str] = []
    best: tuple[int, int, list[str], str] = (0, 0, [], "")
    while best[0] < len(columns.required) and len(seen) < HEADER_LINES and (line := file.readline(MAX_LINE)):
        if JOINT in line:
            raise ValueError(f'{path} is not UTF-8 text: save it as "CSV UTF-8"')
        for delimiter in DELIMITERS:
            with contextlib.suppress(csv.Error):
                names = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
                if (count := columns.count(names)) > best[0]:
                    best = (count, len(seen), names, delimiter)
        seen.append(line)
    count, place, header, delimiter = best
    if count < 2:
        raise ValueError(
            f"{path} has no header line with names separated by commas, semicolons or tabs. {columns}"
        )
    return seen[:place], header, delimiter, itertools.chain(seen[place + 1 :], file)


def _batches(
    source: Iterator[str], delimiter: str, header: list[str], key: int, offset: int, path: str
) -> Iterator[tuple[list[str], np.ndarray]]:
    """The cells of some rows, one row after another, and the line on which each row starts."""
    reader = csv.reader(_without_nul(source, path), delimiter=delimiter, skipinitialspace=True, strict=True)
    width = len(header)
    while True:
        first = offset + reader.line_num + 1
        rows: list[list[str]] = []
        try:
            rows.extend(itertools.islice(reader, _BATCH))
        except csv.Error as error:
            line = first + sum(map(_height, rows))
            raise ValueError(f"{path}, line {line}: {error}: check its quotation marks") from None
        if not rows:
            return
        numbers = np.arange(first, first + len(rows))
        if offset + reader.line_num != numbers[-1]:
            numbers = first + np.cumsum([0, *map(_height, rows[:-1])])
        cells = list(itertools.chain.from_iterable(rows))
        keys = cells[key::width]
        if set(map(len, rows)) != {width} or not all(map(str.strip, keys)) or header[key] in keys:
            kept = [i for i, row in enumerate(rows) if _holds_data(row, header, f"{path}, line {numbers[i]}")]
            cells = [cell for i in kept for cell in (rows[i] + [""] * width)[:width]]
            numbers = numbers[kept]
        if cells:
            yield cells, numbers


def _without_nul(lines: Iterator[str], path: str) -> Iterator[str]:
    """The same lines. NUL joins the cells later on, so none may hold it."""

    def checked() -> Iterator[list[str]]:
        while some := list(itertools.islice(lines, _BATCH)):
            if JOINT in "".join(some):
                raise ValueError(f"{path} holds NUL characters: it is damaged, or is not UTF-8 text")
            yield some

    return itertools.chain.from_iterable(checked())


def _height(row: Sequence[str]) -> int:
    return 1 + sum(cell.count("\n") + cell.count("\r") - cell.count("\r\n") for cell in row)


def _holds_data(row: list[str], header: list[str], where: str) -> bool:
    """False for an empty row, a comment and a repeated header."""
    if not "".join(row).strip("\x1a \t\xa0") or row == header:
        return False
    if len(row) != len(header) and row[0].startswith("#"):
        return False
    if "".join(row[len(header) :]).strip():
        raise ValueError(
            f"{where} has {len(row)} cells, and the header {len(header)}: "
            "put quotation marks around a cell that holds the separator"
        )
    return True
