"""A film is what one panel of the page replays: clips of frames, each of which changes some weights."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tdlab.viewer.targets import Columns

# The kinds of frame. UPDATE is a move with its first update, and OPENING an update before the first move.
START, MOVE, UPDATE, FURTHER, END, OPENING = range(6)


@dataclass
class Clip:
    """An episode, a stretch of steps, or a sweep."""

    before: np.ndarray  # The weights at its first frame, flat.
    frames: Columns  # With "kind", and "changes": how many of `changes` are each frame's.
    changes: Columns  # "cell", "value" and "trace".
    steps: Columns = field(default_factory=dict)
    note: str = ""  # What its last frame says.

    @property
    def size(self) -> int:
        sheets = (self.frames, self.changes, self.steps)
        return self.before.nbytes + sum(column.nbytes for sheet in sheets for column in sheet.values())


@dataclass
class Film:
    facts: dict[str, Any]  # For the page, as JSON.
    arrays: Columns  # For the page too, in binary.
    clips: dict[int, Clip]  # By their numbers, in order.
    stride: int = 1  # Clips are kept whose number this divides, and the last.

    def thin(self, stride: int) -> None:
        last, self.stride = max(self.clips), stride
        self.clips = {k: clip for k, clip in self.clips.items() if k % stride == 0 or k == last}

    def joined(self) -> Columns:
        """All clips end to end. The first frame of each also makes the changes of those skipped before it."""
        weights = np.zeros_like(next(iter(self.clips.values())).before)
        parts: dict[str, list[np.ndarray]] = {}
        for clip in self.clips.values():
            jump = differences(weights, clip.before)
            frames = clip.frames | {"changes": clip.frames["changes"].copy()}
            frames["changes"][0] += len(jump["cell"])
            for prefix, sheet in [
                ("frame", frames),
                ("change", jump),
                ("change", clip.changes),
                ("step", clip.steps),
            ]:
                for name, column in sheet.items():
                    parts.setdefault(f"{prefix}.{name}", []).append(column)
            weights = clip.before.copy()
            weights[clip.changes["cell"]] = clip.changes["value"]
        clips = self.clips.values()
        return {name: np.concatenate(columns) for name, columns in parts.items()} | {
            "clip.number": np.array(list(self.clips), float),
            "clip.frames": np.array([len(clip.frames["kind"]) for clip in clips]),
            "clip.steps": np.array([len(clip.steps.get("reward", ())) for clip in clips]),
        }


def differences(old: np.ndarray, new: np.ndarray) -> Columns:
    """The changes that turn one array of weights into another."""
    cells = (old != new).nonzero()[0].astype(np.int32)
    if len(cells):
        cells = cells[~(np.isnan(old[cells]) & np.isnan(new[cells]))]
    return {"cell": cells, "value": new[cells], "trace": np.zeros(len(cells), np.float32)}
