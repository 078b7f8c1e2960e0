"""How a finite problem is drawn, where its states are the cells of a grid."""

from collections.abc import Mapping
from dataclasses import dataclass, field

Cell = tuple[int, int]
UP, RIGHT, DOWN, LEFT = (-1, 0), (0, 1), (1, 0), (0, -1)


@dataclass(frozen=True)
class Grid:
    """The state of cell (row, column) is row × width + column. Row 0 is at the top."""

    height: int
    width: int
    moves: tuple[Cell, ...] = (UP, RIGHT, DOWN, LEFT)  # The intended move of each action.
    walls: frozenset[Cell] = frozenset()
    starts: frozenset[Cell] = frozenset()
    goals: frozenset[Cell] = frozenset()
    pits: frozenset[Cell] = frozenset()  # Holes and cliffs: cells where the agent never stands.
    notes: Mapping[Cell, str] = field(default_factory=dict)  # Short marks, such as the wind.
