"""Checks of the files that a command is asked to write."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from tdlab.atomic import check_writable


def refuse_overwriting(inputs: Iterable[str | Path], **outputs: Path | None) -> None:
    """Before any work: each output, named by its option, can be written and is none of the inputs."""
    named = [Path(re.sub(r"(?<=\.py):.*", "", str(source))).expanduser() for source in inputs]
    sources = list(filter(os.path.exists, named))
    for option, path in outputs.items():
        if path is not None:
            check_writable(path)
            if path.expanduser().exists() and any(map(path.expanduser().samefile, sources)):
                raise ValueError(f"--{option} {path} would overwrite the input: choose another name")
