"""`tdlab sweep`, which is `tdlab compare` under the name that people look for."""

import functools
from typing import Any

from tdlab.cli import compare


@functools.wraps(compare.command, assigned=("__annotations__",))
def command(**options: Any) -> None:
    """Compare every combination of listed settings, as in --alpha 0.1,0.5 --n 1,4, and find each agent's best."""
    compare.command(**options)
