"""What all plots share."""

import os
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes

from tdlab import checks
from tdlab.atomic import replacing

# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#8C6D31"]
DASHES = ["-", "--", ":", "-."]
FORMATS = ("png", "pdf", "svg", "jpg", "jpeg", "eps", "webp")


def line_style(number: int) -> dict[str, Any]:
    return {
        "color": COLOURS[number % len(COLOURS)],
        "linestyle": DASHES[number // len(COLOURS) % len(DASHES)],
    }


def text(label: Any) -> str:
    """A user's words, which Matplotlib must neither read as mathematics nor hide for a leading underscore."""
    escaped = str(label).replace("$", r"\$")
    return f" {escaped}" if escaped.startswith("_") else escaped


def axes(ax: Axes | None, size: tuple[float, float] = (6.4, 4.0), **subplot: Any) -> Any:
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained").add_subplot(**subplot)


def entitle(ax: Axes, title: str) -> None:
    ax.set_title(title, fontsize="medium", y=1)  # Without y, each drawing searches for a place.


def legend(ax: Axes, **options: Any) -> None:
    ax.legend(fontsize="small", edgecolor="none", framealpha=0.85, **options)


def tidy(ax: Axes, x: str, y: str, title: str) -> None:
    ax.set(xlabel=x, ylabel=y)
    entitle(ax, title)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis="y", alpha=0.25, linewidth=0.6)


def checked_format(path: str | os.PathLike[str]) -> str:
    return checks.one_of("kind of image file", Path(path).suffix.lower().lstrip("."), FORMATS)


def save(figure: Any, path: str | os.PathLike[str], dpi: int = 130) -> None:
    """Write a figure, or that of some axes, in the format that the path's ending names."""
    kind = checked_format(path)
    with replacing(path) as draft:
        figure.figure.savefig(draft, format=kind, dpi=dpi)
