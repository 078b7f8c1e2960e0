"""What a command is asked to write: files, and JSON."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from typer import Option

from tdlab.atomic import check_writable


def file_option(help: str) -> Any:
    return Option(help=help, metavar="FILE")


def refuse_overwriting(inputs: Iterable[str | Path], **outputs: Path | None) -> None:
    """Before any work: each output, named by its option, can be written, and is no input and no other output."""
    named = [Path(re.sub(r"(?<=\.py):.*", "", str(source))).expanduser() for source in inputs]
    sources = list(filter(os.path.exists, named))
    options: dict[Path, str] = {}
    for option, path in outputs.items():
        if path is not None:
            check_writable(path)
            if (other := options.setdefault(path.expanduser().resolve(), option)) != option:
                raise ValueError(f"--{other} and --{option} would both write {path}: choose another name")
            if path.expanduser().exists() and any(map(path.expanduser().samefile, sources)):
                raise ValueError(f"--{option} {path} would overwrite the input: choose another name")


def print_json(value: Any, indent: int | None = None) -> None:
    """JSON has no NaN and no infinity, so they become null. Any other unknown value becomes its text."""
    finite = json.loads(json.dumps(value, default=str), parse_constant=lambda _: None)
    print(json.dumps(finite, indent=indent))
