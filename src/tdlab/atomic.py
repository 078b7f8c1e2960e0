"""Writing a file so that a failure leaves the old one whole."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path


def check_writable(path: str | os.PathLike[str]) -> None:
    named = Path(path).expanduser()
    if named.is_dir():
        raise IsADirectoryError(f"cannot write {path}: it is a folder")
    if not named.exists() and not named.resolve().parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: there is no folder {named.parent}")


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a draft to write to, which takes the place of `path` only if the block succeeds."""
    check_writable(path)
    named = Path(path).expanduser()
    if named.exists() and not named.is_file():  # A pipe or a device cannot be replaced.
        yield named
        return
    target = named.resolve()
    draft = target.with_name(f".tdlab-{secrets.token_hex(8)}{target.suffix}")
    try:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
