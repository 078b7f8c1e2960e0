"""Reading a CSV file as a spreadsheet saves it, or as a person types it."""

import contextlib
import csv
import os
from collections.abc import Iterator
from typing import TextIO

import numpy as np

from tdlab.progress import Progress
from tdlab.tables.blocks import Block, Splitter
from tdlab.tables.cells import TextTable
from tdlab.tables.header import Columns
from tdlab.tables.text import open_text

DELIMITERS = ",;\t|"
HEADER_LINES = 100
MAX_LINE = 2**20  # Characters, as is a block.
BLOCK = 2**21


def read_table(path: str | os.PathLike[str], columns: Columns) -> TextTable:
    """Read the wanted columns. The separator is the one under which a line holds their names."""
    name = str(path)
    with open_text(path) as file, Progress(f"Reading {name}") as progress:
        above, header, delimiter = _find_header(file, columns, name)
        places = columns.locate(header, f"{name}, line {len(above) + 1}")
        # Actions are few, so their column is the quickest to search.
        wanted = places.get("action", []) + [place for found in places.values() for place in found]
        least_width = 1 + max(place for column in columns.required for place in places[column])
        splitter = Splitter(name, header, delimiter, list(dict.fromkeys(wanted)), least_width)
        parts = list(splitter.split_all(_blocks(file, len(above) + 2, name, progress)))
    if not parts:
        raise ValueError(f"{name} has no rows below its header")
    cells = {
        column: [[part.columns[place] for part in parts] for place in found]
        for column, found in places.items()
    }
    return TextTable(name, cells, [part.lines for part in parts], delimiter, above)


def _find_header(file: TextIO, columns: Columns, path: str) -> tuple[list[str], list[str], str]:
    """The lines above the header, its names and its separator. Failing a whole header, the nearest to one."""
    seen: list[str] = []
    best: tuple[int, int, list[str], str] = (0, 0, [], "")
    while best[0] < len(columns.required) and len(seen) < HEADER_LINES and (line := file.readline(MAX_LINE)):
        if "\0" in line:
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
    return seen[:place], header, delimiter


def _blocks(file: TextIO, line: int, path: str, progress: Progress) -> Iterator[Block]:
    size = os.fstat(file.fileno()).st_size
    while start := file.read(BLOCK):
        end = file.readline(MAX_LINE + 1)
        text = (start + end).encode()
        if b"\0" in text:
            raise ValueError(f"{path} holds NUL characters: it is damaged, or is not UTF-8 text")
        if not text.endswith((b"\n", b"\r")):
            text += b"\n"
        lines = range(line, line := line + _count_lines(text))
        if len(end) > MAX_LINE:
            raise ValueError(f"{path}, line {lines[-1]} is too long: the limit is {MAX_LINE:,} characters")
        yield Block(text, lines)
        if size:
            progress.update(file.buffer.tell() / size)


def _count_lines(text: bytes) -> int:
    """A line ends in LF, CR or both."""
    codes = np.frombuffer(text, np.uint8)
    ends = codes == ord("\n")
    if b"\r" in text:
        ends |= (codes == ord("\r")) & ~np.append(ends[1:], False)
    return int(np.count_nonzero(ends))
