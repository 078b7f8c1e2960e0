"""Opening a user's text file."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO


@contextlib.contextmanager
def open_text(path: str | os.PathLike[str]) -> Iterator[TextIO]:
    try:
        with Path(path).expanduser().open(encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeDecodeError:
        raise ValueError(
            f'{path} is not UTF-8 text: save it with the encoding UTF-8 (in a spreadsheet, as "CSV UTF-8")'
        ) from None
