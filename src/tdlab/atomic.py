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
    if named.exists() and not os.access(named, os.W_OK):
        raise PermissionError(f"cannot write {path}: it is read-only")
    if named.is_file() or not named.exists():
        folder = named.resolve().parent
        if not folder.is_dir():
            raise FileNotFoundError(f"cannot write {path}: there is no folder {named.parent}")
        if not os.access(folder, os.W_OK):
            raise PermissionError(f"cannot write {path}: the folder {folder} is read-only")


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
    except OSError as error:
        if error.errno is None:
            raise
        # Windows replaces no file that is open.
        mend = ": if another program has it open, close it there" * isinstance(error, PermissionError)
        raise OSError(error.errno, f"cannot write {path}: {error.strerror}{mend}") from error
    finally:
        draft.unlink(missing_ok=True)
