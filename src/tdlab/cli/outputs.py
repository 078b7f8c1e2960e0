"""Checks of the files that a command is asked to write."""

from collections.abc import Iterable
from pathlib import Path

from tdlab.atomic import check_writable


def refuse_overwriting(inputs: Iterable[Path], **outputs: Path | None) -> None:
    """Before any work: each output, named by its option, can be written and is none of the inputs."""
    sources = [source.expanduser() for source in inputs if source.expanduser().exists()]
    for option, path in outputs.items():
        if path is not None:
            check_writable(path)
            if path.expanduser().exists() and any(map(path.expanduser().samefile, sources)):
                raise ValueError(f"--{option} {path} would overwrite the input: choose another name")
