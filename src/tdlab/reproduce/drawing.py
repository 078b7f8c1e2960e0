"""The little that the scripts share to look alike."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib import colormaps, pyplot
from matplotlib.axes import Axes

from tdlab.plots.style import entitle, line_style, tidy

MOST_MARKED = 25  # Points on a line.


def panels(columns: int = 1, rows: int = 1, size: tuple[float, float] = (5.0, 3.6), **subplot: Any) -> Any:
    """A figure and a flat list of its axes, each of this size in inches."""
    whole = size[0] * columns, size[1] * rows
    figure = pyplot.figure(figsize=whole, layout="constrained")
    return figure, list(figure.subplots(rows, columns, squeeze=False, subplot_kw=subplot).flat)


def lines(
    ax: Axes,
    curves: Mapping[str, Any],
    x: Any = None,
    *,
    labels: tuple[str, str],
    title: str = "",
    **more: Any,
) -> None:
    """Draw each curve against `x`: by default 1, 2, 3, ... A curve may also be a dict from x to y.

    `more` goes to `ax.set`. A long family of curves is shaded in order.
    """
    for place, (label, y) in enumerate(curves.items()):
        xs, ys = (list(y), list(y.values())) if isinstance(y, Mapping) else (x, y)
        style = line_style(place)
        if len(curves) > 6:
            style = {"color": colormaps["viridis"](0.9 * place / (len(curves) - 1))}
        marker = "o" * (len(ys) <= MOST_MARKED)
        xs = np.arange(1, len(ys) + 1) if xs is None else xs
        ax.plot(xs, ys, label=label, linewidth=1.3, marker=marker, markersize=2.5, **style)
    tidy(ax, *labels, title)
    ax.set(**more)
    if len(curves) > 6:
        ax.legend(frameon=False, fontsize="small", loc="center left", bbox_to_anchor=(1, 0.5))
    elif len(ax.lines) > 1:
        ax.legend(frameon=False, fontsize="small")


def heat(
    ax: Axes, table: Any, first: tuple[int, int], labels: tuple[str, str], title: str, **colours: Any
) -> None:
    """Colour `table[y, x]`, whose lower left cell is at `first`. `colours` goes to `imshow`."""
    (rows, columns), (x, y) = np.shape(table), np.subtract(first, 0.5)
    image = ax.imshow(table, origin="lower", extent=(x, x + columns, y, y + rows), aspect="auto", **colours)
    ax.figure.colorbar(image, ax=ax)
    ax.set(xlabel=labels[0], ylabel=labels[1])
    entitle(ax, title)
    ax.locator_params(integer=True, nbins=5)
