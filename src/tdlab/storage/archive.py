"""The container: a zip file with one JSON document, whose arrays are .npy members. Nothing is pickled."""

import contextlib
import functools
import importlib.metadata
import json
import os
import platform
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tdlab import checks
from tdlab.atomic import replacing

FORMAT = 1
DOCUMENT = "tdlab.json"
ZIP_MARK = b"PK\x03\x04"

PathLike = str | os.PathLike[str]


class Refused(ValueError):
    """A file that is whole, and still cannot be used as asked."""


@functools.cache
def versions() -> dict[str, str]:
    libraries = {name: importlib.metadata.version(name) for name in ("tdlab", "numpy", "numba", "gymnasium")}
    return libraries | {"python": platform.python_version()}


def write(path: PathLike, document: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    text = json.dumps({"format": FORMAT, "versions": versions(), **document}, allow_nan=False)
    try:
        with replacing(path) as draft, zipfile.ZipFile(draft, "w") as archive:
            archive.writestr(DOCUMENT, text, zipfile.ZIP_DEFLATED)
            for name, array in arrays.items():
                with archive.open(f"{name}.npy", "w", force_zip64=array.nbytes > 2**30) as member:
                    np.lib.format.write_array(member, np.asarray(array, order="C"), allow_pickle=False)
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, f"cannot write {path}: {error.strerror}") from error


@contextlib.contextmanager
def blaming(path: PathLike) -> Iterator[None]:
    """Whatever goes wrong in making sense of a file is put down to damage."""
    try:
        yield
    except Refused:
        raise
    except Exception as error:
        raise ValueError(
            f"{path} is damaged or incomplete ({type(error).__name__}: {error}): use another copy"
        ) from error


def read(path: PathLike) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The document, and the arrays by name."""
    with Path(path).expanduser().open("rb") as file, blaming(path):
        foreign = f"{path} is not a file that tdlab saved"
        if (mark := file.read(len(ZIP_MARK))) != ZIP_MARK:
            raise Refused(foreign if mark else f"{path} is empty")
        with zipfile.ZipFile(file) as archive:
            if DOCUMENT not in archive.namelist():
                raise Refused(f"{foreign}: it has no {DOCUMENT}")
            return _contents(archive, path)


def _contents(archive: zipfile.ZipFile, path: PathLike) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    try:
        size = sum(member.file_size for member in archive.infolist())
        checks.fits_in_memory(f"loading {path}", size, "open it on a larger machine")
    except ValueError as error:
        raise Refused(str(error)) from None
    document = json.loads(archive.read(DOCUMENT))
    if document["format"] > FORMAT:
        raise Refused(
            f"{path} has format version {document['format']}, which is newer than the {FORMAT} that "
            f"tdlab {versions()['tdlab']} reads: upgrade tdlab"
        )
    arrays = {}
    for name in archive.namelist():
        if name.endswith(".npy"):
            with archive.open(name) as member:
                array = np.lib.format.read_array(member, allow_pickle=False, max_header_size=2**20)
                if member.read(1):  # The checksum is tested only at a member's end.
                    raise ValueError(f"{name} is longer than it says")
            arrays[name.removesuffix(".npy")] = array
    return document, arrays
